// Names the kernels that EC-KCDSA adds to those of its curve.
#pragma once

#include "entry/kernels.cuh"
#include "scheme/eckcdsa.cuh"

// clang-format off
#define ECKCDSA_KERNELS(module, C)                                      \
  STEP(module##_load_private_keys, eckcdsa_load_private_keys<C>)        \
  STEP(module##_decompress_keys_vartime, decompress_keys_vartime<C>)    \
  STEP(module##_sha224, eckcdsa_hash_x<C, warpseal::Sha224>)            \
  STEP(module##_sha256, eckcdsa_hash_x<C, warpseal::Sha256>)            \
  STEP(module##_sha384, eckcdsa_hash_x<C, warpseal::Sha384>)            \
  STEP(module##_sha512, eckcdsa_hash_x<C, warpseal::Sha512>)            \
  STEP(module##_sign, eckcdsa_sign<C>)                                  \
  TABLE_STEP(module##_check, C, eckcdsa_check<C>)                       \
  STEP(module##_verify_scalars, verify_scalars<warpseal::EckcdsaRule<C>>) \
  VERDICT_KERNELS(module##_verify, EckcdsaRule<C>)
// clang-format on
