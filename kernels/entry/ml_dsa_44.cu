#include "entry/lattice.cuh"
#include "lattice/dsa_keys.cuh"
#include "lattice/dsa_sign.cuh"
#include "lattice/dsa_verify.cuh"

DSA_KERNELS(ml_dsa_44, Dsa44)
