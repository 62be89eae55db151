#include "entry/curve25519.cuh"
#include "field/p25519_double.cuh"

HEAVY_25519_KERNELS(curve25519_double, warpseal::Double25519<1>, 2)
