#include "curve/p521.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(p521, warpseal::P521)
NONCE_KERNELS(p521, warpseal::P521)
ECDSA_KERNELS(p521, warpseal::P521)
