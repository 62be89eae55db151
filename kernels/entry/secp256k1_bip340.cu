#include "entry/kernels.cuh"
#include "scheme/bip340.cuh"

STEP(secp256k1_bip340_nonces, bip340::nonces)
STEP(secp256k1_bip340_sign, bip340::sign)
STEP(secp256k1_bip340_verify_scalars, bip340::verify_scalars)
STEP(secp256k1_bip340_verify_point, bip340::verify_point)
