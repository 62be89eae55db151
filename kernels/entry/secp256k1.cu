#include "curve/secp256k1.cuh"

#include "entry/kernels.cuh"

CURVE_KERNELS(secp256k1, warpseal::Secp256k1)
NONCE_KERNELS(secp256k1, warpseal::Secp256k1)
ECDSA_KERNELS(secp256k1, warpseal::Secp256k1)
