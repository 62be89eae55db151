#include "scheme/ed25519.cuh"

#include "entry/kernels.cuh"

STEP(ed25519_prehash, ed25519::prehash)
STEP(ed25519_load_private_keys, ed25519::load_private_keys)
STEP(ed25519_nonces, ed25519::nonces)
STEP(ed25519_sign, ed25519::sign)
STEP(ed25519_verify_keys, ed25519::verify_keys<true>)
STEP(ed25519_verify_keys_cofactorless, ed25519::verify_keys<false>)
STEP(ed25519_verify_scalars, ed25519::verify_scalars)
STEP(ed25519_verify_point, ed25519::verify_point)
