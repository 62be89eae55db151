// The kernels that the SM2 suite adds to those of its curve.
#include "entry/kernels.cuh"
#include "scheme/sm2.cuh"
#include "scheme/sm2_encryption.cuh"

STEP(sm2_suite_decompress_keys_vartime, decompress_keys_vartime<warpseal::Sm2>)
STEP(sm2_suite_digests, sm2_digests)
STEP(sm2_suite_sign, sm2_sign<warpseal::Sm2>)
STEP(sm2_suite_presign, sm2_presign<warpseal::Sm2>)
STEP(sm2_suite_verify_scalars, sm2_verify_scalars<warpseal::Sm2>)
STEP(sm2_suite_verify_point, sm2_verify_point<warpseal::Sm2>)
STEP(sm2_suite_encrypt_load, sm2_encrypt_load)
STEP(sm2_suite_encrypt, sm2_encrypt)
STEP(sm2_suite_decrypt, sm2_decrypt)
