#include "curve/sm2.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(sm2, warpseal::Sm2)
