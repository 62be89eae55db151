#include "curve/p384.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(p384, warpseal::P384)
