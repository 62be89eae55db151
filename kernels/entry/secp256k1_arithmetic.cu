#include "curve/secp256k1.cuh"
#include "entry/arithmetic.cuh"

ARITHMETIC_KERNELS(secp256k1, warpseal::Secp256k1)
