#include "curve/p224.cuh"
#include "entry/eckcdsa.cuh"

ECKCDSA_KERNELS(p224_eckcdsa, warpseal::P224)
