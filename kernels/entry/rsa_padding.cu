#include "entry/rsa.cuh"
#include "hash/sha1.cuh"
#include "hash/sha3.cuh"
#include "rsa/padding.cuh"

// clang-format off
#define HASH_KERNELS(name, H)                                       \
  RSA_STEP(rsa_padding_mask_##name, 2, rsa::mask<warpseal::H>)             \
  RSA_STEP(rsa_padding_verify_pss_##name, 2, rsa::verify_pss<warpseal::H>)
// clang-format on

HASH_KERNELS(sha1, Sha1)
HASH_KERNELS(sha224, Sha224)
HASH_KERNELS(sha256, Sha256)
HASH_KERNELS(sha384, Sha384)
HASH_KERNELS(sha512, Sha512)
HASH_KERNELS(sha3_224, Sha3<224>)
HASH_KERNELS(sha3_256, Sha3<256>)
HASH_KERNELS(sha3_384, Sha3<384>)
HASH_KERNELS(sha3_512, Sha3<512>)
RSA_STEP(rsa_padding_verify_pkcs1, 2, rsa::verify_pkcs1)
RSA_STEP(rsa_padding_decode_oaep, 2, rsa::decode_oaep)
