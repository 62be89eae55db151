#include "entry/kernels.cuh"
#include "hash/sha1.cuh"
#include "rsa/padding.cuh"

// clang-format off
#define HASH_KERNELS(name, H)                                       \
  STEP(rsa_padding_mask_##name, rsa::mask<warpseal::H>)             \
  STEP(rsa_padding_verify_pss_##name, rsa::verify_pss<warpseal::H>)
// clang-format on

HASH_KERNELS(sha1, Sha1)
HASH_KERNELS(sha224, Sha224)
HASH_KERNELS(sha256, Sha256)
HASH_KERNELS(sha384, Sha384)
HASH_KERNELS(sha512, Sha512)
STEP(rsa_padding_verify_pkcs1, rsa::verify_pkcs1)
STEP(rsa_padding_decode_oaep, rsa::decode_oaep)
