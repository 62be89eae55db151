#include "entry/kernels.cuh"
#include "scheme/bip340.cuh"

STEP(secp256k1_bip340_nonces, bip340::nonces)
STEP(secp256k1_bip340_sign, bip340::sign)
TABLE_STEP(secp256k1_bip340_check, warpseal::Secp256k1, bip340::check)
STEP(secp256k1_bip340_verify_scalars, verify_scalars<warpseal::bip340::Rule>)
VERDICT_KERNELS(secp256k1_bip340_verify, bip340::Rule)
