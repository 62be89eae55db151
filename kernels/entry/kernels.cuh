// Names the kernels of a curve. The block sizes are those of `Shape` in
// crates/gpu/src/curves/shape.rs.
//
// No kernel that sees a secret may spill registers, since nothing wipes local memory. `make lint`
// checks that.
#pragma once

#include "scheme/ecdh.cuh"
#include "scheme/ecdsa.cuh"
#include "scheme/nonce.cuh"
#include "scheme/public_keys.cuh"
#include "scheme/spread.cuh"

// clang-format off
#define SIZED_STEP(name, threads, blocks, ...) \
  KERNEL(name, threads, blocks) { warpseal::__VA_ARGS__(launch); }

// Above 256 bits a thread needs all 255 registers, and a multiprocessor runs only 256 threads.
#define UNLESS_WIDE(C, usual, wide) (C::Field::LIMBS > 8 ? wide : usual)

// Blocks of 128 threads: four fill a multiprocessor at 128 registers each, and three at 168.
#define STEP(name, ...) SIZED_STEP(name, 128, 2, __VA_ARGS__)
#define HEAVY_STEP(name, C, blocks, ...) SIZED_STEP(name, 128, UNLESS_WIDE(C, blocks, 2), __VA_ARGS__)

// One block a multiprocessor, which copies the secret table or a part of it.
#define TABLE_STEP(name, C, ...) SIZED_STEP(name, UNLESS_WIDE(C, 384, 256), 1, __VA_ARGS__)

// With 384 threads `multiply_base` is as fast as with 512, and has the registers not to spill.
#define CURVE_KERNELS(curve, C)                                                      \
  TABLE_STEP(curve##_multiply_base, C, multiply_base<C>)                             \
  HEAVY_STEP(curve##_multiply_point, C, 3, multiply_point<C>)                        \
  HEAVY_STEP(curve##_multiply_twice_vartime, C, 4, multiply_twice_vartime<C>)        \
  STEP(curve##_table_bases, table_bases<C>)                                          \
  STEP(curve##_table_entries, table_entries<C>)                                      \
  STEP(curve##_table_check, table_check<C>)                                          \
  STEP(curve##_check_secret_table, check_secret_table<C>)                            \
  STEP(curve##_load_private_keys, load_private_keys<C>)                              \
  STEP(curve##_normalize, normalize<C>)                                              \
  STEP(curve##_encode_points, encode_points<C>)                                      \
  TABLE_STEP(curve##_check_public_keys, C, check_public_keys<C>)                     \
  STEP(curve##_ecdh_load, ecdh_load<C>)                                              \
  STEP(curve##_ecdh_write, ecdh_write<C>)                                            \
  STEP(curve##_ecdh_check, ecdh_check<C>)

// For small launches on curves of up to 256 bits. A wider one lacks the registers.
#define SPREAD_KERNELS(curve, C)                                                        \
  SIZED_STEP(curve##_multiply_base_by_warps, 256, 1, multiply_base_by_warps<C>)         \
  STEP(curve##_multiply_twice_by_teams_vartime, multiply_twice_by_teams_vartime<C>)

// The last step of verifying by a rule, and its check.
#define VERDICT_KERNELS(prefix, ...)                                 \
  STEP(prefix##_point, verify_point<warpseal::__VA_ARGS__>)          \
  HEAVY_STEP(prefix##_check, warpseal::__VA_ARGS__::Curve, 4, verify_check<warpseal::__VA_ARGS__>)

#define ECDSA_KERNELS(curve, C)                                                \
  STEP(curve##_ecdsa_invert, ecdsa_invert<C>)                                  \
  STEP(curve##_ecdsa_sign, ecdsa_sign<C>)                                      \
  TABLE_STEP(curve##_ecdsa_check, C, ecdsa_check<C>)                           \
  STEP(curve##_ecdsa_presign, ecdsa_presign<C>)                                \
  TABLE_STEP(curve##_ecdsa_check_presigned, C, ecdsa_check_presigned<C>)       \
  STEP(curve##_ecdsa_verify_scalars, ecdsa_verify_scalars<C>)                  \
  VERDICT_KERNELS(curve##_ecdsa_verify, EcdsaRule<C>)

// It needs scheme/recovery_id.cuh.
#define RECOVERY_KERNELS(curve, C)                                                     \
  STEP(curve##_ecdsa_sign_recoverable, ecdsa_sign<C, true>)                            \
  TABLE_STEP(curve##_ecdsa_check_recoverable, C, ecdsa_check<C, true>)                 \
  VERDICT_KERNELS(curve##_ecdsa_verify_id, RecoveryIdRule<C>)                          \
  STEP(curve##_ecdsa_recover_scalars_vartime, ecdsa_recover_scalars_vartime<C>)        \
  STEP(curve##_ecdsa_recover_point, verify_point<warpseal::RecoveringRule<C>>)         \
  STEP(curve##_ecdsa_recover_check_vartime, ecdsa_recover_check_vartime<C>)

#define NONCE_KERNELS(curve, C)                                     \
  STEP(curve##_random_nonces, random_nonces<C>)                     \
  STEP(curve##_rfc6979_sha224, rfc6979_nonces<C, warpseal::Sha224>) \
  STEP(curve##_rfc6979_sha256, rfc6979_nonces<C, warpseal::Sha256>) \
  STEP(curve##_rfc6979_sha384, rfc6979_nonces<C, warpseal::Sha384>) \
  STEP(curve##_rfc6979_sha512, rfc6979_nonces<C, warpseal::Sha512>)
// clang-format on
