// The kernels that the SM2 suite adds to those of its curve.
#include "entry/kernels.cuh"
#include "scheme/sm2.cuh"
#include "scheme/sm2_encryption.cuh"

STEP(sm2_suite_decompress_keys_vartime, decompress_keys_vartime<warpseal::Sm2>)
STEP(sm2_suite_digests, sm2_digests)
STEP(sm2_suite_sign, sm2_sign<warpseal::Sm2>)
TABLE_STEP(sm2_suite_check, warpseal::Sm2, sm2_check<warpseal::Sm2>)
STEP(sm2_suite_presign, sm2_presign<warpseal::Sm2>)
TABLE_STEP(sm2_suite_check_presigned, warpseal::Sm2, sm2_check_presigned<warpseal::Sm2>)
STEP(sm2_suite_verify_scalars, verify_scalars<warpseal::Sm2Rule>)
VERDICT_KERNELS(sm2_suite_verify, Sm2Rule)
STEP(sm2_suite_encrypt_load, sm2_encrypt_load)
STEP(sm2_suite_encrypt, sm2_encrypt)
TABLE_STEP(sm2_suite_check_c1, warpseal::Sm2, sm2_check_c1)
STEP(sm2_suite_check_encrypted, sm2_check_encrypted)
STEP(sm2_suite_decrypt, sm2_decrypt)
STEP(sm2_suite_check_decrypted, sm2_check_decrypted)
