#include "curve/p224.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(p224, warpseal::P224)
SPREAD_KERNELS(p224, warpseal::P224)
NONCE_KERNELS(p224, warpseal::P224)
ECDSA_KERNELS(p224, warpseal::P224)
