#include "curve/brainpoolp256r1.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(brainpoolp256r1, warpseal::BrainpoolP256r1)
