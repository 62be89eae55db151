#include "curve/p224.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(p224, warpseal::P224)
