#include "curve/p256.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(p256, warpseal::P256)
