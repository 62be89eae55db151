#include "entry/kernels.cuh"
#include "scheme/ed25519_short.cuh"

STEP(ed25519_prehash, ed25519::prehash)
STEP(ed25519_load_private_keys, ed25519::load_private_keys)
TABLE_STEP(ed25519_check_public_keys, warpseal::Edwards25519, ed25519::check_public_keys)
STEP(ed25519_expand_keys, ed25519::expand_keys)
STEP(ed25519_nonces, ed25519::nonces)
STEP(ed25519_sign, ed25519::sign)
TABLE_STEP(ed25519_check, warpseal::Edwards25519, ed25519::check)
STEP(ed25519_verify_keys, ed25519::verify_keys)
STEP(ed25519_verify_scalars, ed25519::verify_scalars)
STEP(ed25519_verify_point, ed25519::verify_point)
STEP(ed25519_verify_check, ed25519::verify_check)
STEP(ed25519_verify_short_scalars, ed25519::verify_short_scalars)
SIZED_STEP(ed25519_multiply_thrice_vartime, 128, 4, ed25519::multiply_thrice_vartime)
STEP(ed25519_verify_short_point, ed25519::verify_short_point)
STEP(ed25519_verify_short_check, ed25519::verify_short_check)
