#include "curve/brainpoolp256r1.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(brainpoolp256r1, warpseal::BrainpoolP256r1)
SPREAD_KERNELS(brainpoolp256r1, warpseal::BrainpoolP256r1)
NONCE_KERNELS(brainpoolp256r1, warpseal::BrainpoolP256r1)
ECDSA_KERNELS(brainpoolp256r1, warpseal::BrainpoolP256r1)
