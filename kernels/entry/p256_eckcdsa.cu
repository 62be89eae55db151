#include "curve/p256.cuh"
#include "entry/eckcdsa.cuh"

ECKCDSA_KERNELS(p256_eckcdsa, warpseal::P256)
