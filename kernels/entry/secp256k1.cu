#include "curve/secp256k1.cuh"

#include "entry/kernels.cuh"
#include "scheme/recovery_id.cuh"

CURVE_KERNELS(secp256k1, warpseal::Secp256k1)
NONCE_KERNELS(secp256k1, warpseal::Secp256k1)
ECDSA_KERNELS(secp256k1, warpseal::Secp256k1)
STEP(secp256k1_ecdsa_sign_recoverable, ecdsa_sign<warpseal::Secp256k1, true>)
STEP(secp256k1_ecdsa_verify_recovery_id, ecdsa_verify_recovery_id<warpseal::Secp256k1>)
STEP(secp256k1_ecdsa_recover_scalars_vartime, ecdsa_recover_scalars_vartime<warpseal::Secp256k1>)
STEP(secp256k1_ecdsa_recover_point, ecdsa_recover_point<warpseal::Secp256k1>)
