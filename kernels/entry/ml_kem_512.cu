#include "entry/lattice.cuh"
#include "lattice/kem_steps.cuh"

KEM_KERNELS(ml_kem_512, Kem512)
