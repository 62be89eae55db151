#include "curve/sm2.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(sm2, warpseal::Sm2)
SPREAD_KERNELS(sm2, warpseal::Sm2)
STEP(sm2_random_nonces, random_nonces<warpseal::Sm2>)
