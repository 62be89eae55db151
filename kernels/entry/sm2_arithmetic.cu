#include "curve/sm2.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(sm2, warpseal::Sm2)
