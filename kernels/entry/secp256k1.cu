#include "curve/secp256k1.cuh"

#include "entry/kernels.cuh"
#include "scheme/recovery_id.cuh"

CURVE_KERNELS(secp256k1, warpseal::Secp256k1)
SPREAD_KERNELS(secp256k1, warpseal::Secp256k1)
NONCE_KERNELS(secp256k1, warpseal::Secp256k1)
ECDSA_KERNELS(secp256k1, warpseal::Secp256k1)
RECOVERY_KERNELS(secp256k1, warpseal::Secp256k1)
