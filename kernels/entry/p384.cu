#include "curve/p384.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(p384, warpseal::P384)
NONCE_KERNELS(p384, warpseal::P384)
ECDSA_KERNELS(p384, warpseal::P384)
