#include "curve/p256.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(p256, warpseal::P256)
SPREAD_KERNELS(p256, warpseal::P256)
NONCE_KERNELS(p256, warpseal::P256)
ECDSA_KERNELS(p256, warpseal::P256)
