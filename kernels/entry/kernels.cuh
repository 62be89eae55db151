// Names the kernels of a curve. The block sizes are those of `Shape` in crates/gpu/src/plan.rs.
//
// No kernel that sees a secret may spill registers, since nothing wipes local memory. `make lint`
// checks that.
#pragma once

#include "scheme/ecdsa.cuh"
#include "scheme/nonce.cuh"

// clang-format off
#define SIZED_STEP(name, threads, blocks, ...) \
  KERNEL(name, threads, blocks) { warpseal::__VA_ARGS__(launch); }

// Four blocks of 128 threads fill a multiprocessor's registers at 128 each.
#define STEP(name, ...) SIZED_STEP(name, 128, 4, __VA_ARGS__)

// For steps that need more registers than that, or that never fill a multiprocessor.
#define ROOMY_STEP(name, ...) SIZED_STEP(name, 128, 2, __VA_ARGS__)

// With 384 threads `multiply_base` is as fast as with 512, and has the registers not to spill.
#define CURVE_KERNELS(curve, C)                                   \
  SIZED_STEP(curve##_multiply_base, 384, 1, multiply_base<C>)     \
  STEP(curve##_multiply_twice_vartime, multiply_twice_vartime<C>) \
  STEP(curve##_table_bases, table_bases<C>)                       \
  STEP(curve##_table_entries, table_entries<C>)                   \
  STEP(curve##_check_secret_table, check_secret_table<C>)         \
  STEP(curve##_load_private_keys, load_private_keys<C>)           \
  STEP(curve##_encode_points, encode_points<C>)                   \
  ROOMY_STEP(curve##_normalize, normalize<C>)

#define ECDSA_KERNELS(curve, C)                                     \
  ROOMY_STEP(curve##_ecdsa_sign, ecdsa_sign<C>)                     \
  ROOMY_STEP(curve##_ecdsa_presign, ecdsa_presign<C>)               \
  ROOMY_STEP(curve##_ecdsa_verify_scalars, ecdsa_verify_scalars<C>) \
  STEP(curve##_ecdsa_verify_point, ecdsa_verify_point<C>)

#define NONCE_KERNELS(curve, C)                                           \
  STEP(curve##_random_nonces, random_nonces<C>)                           \
  STEP(curve##_rfc6979_sha224, rfc6979_nonces<C, warpseal::Sha224>)       \
  STEP(curve##_rfc6979_sha256, rfc6979_nonces<C, warpseal::Sha256>)       \
  ROOMY_STEP(curve##_rfc6979_sha384, rfc6979_nonces<C, warpseal::Sha384>) \
  ROOMY_STEP(curve##_rfc6979_sha512, rfc6979_nonces<C, warpseal::Sha512>)
// clang-format on
