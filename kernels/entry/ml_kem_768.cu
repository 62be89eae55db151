#include "entry/lattice.cuh"
#include "lattice/kem_steps.cuh"

KEM_KERNELS(ml_kem_768, Kem768)
