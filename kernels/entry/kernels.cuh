// Names the kernels of a curve. The block sizes are those of `Shape` in
// crates/gpu/src/curves/shape.rs.
//
// No kernel that sees a secret may spill registers, since nothing wipes local memory. `make lint`
// checks that.
#pragma once

#include "scheme/ecdh.cuh"
#include "scheme/ecdsa.cuh"
#include "scheme/nonce.cuh"

// clang-format off
#define SIZED_STEP(name, threads, blocks, ...) \
  KERNEL(name, threads, blocks) { warpseal::__VA_ARGS__(launch); }

// Above 256 bits a thread needs all 255 registers, and a multiprocessor runs only 256 threads.
#define UNLESS_WIDE(C, usual, wide) (C::Field::LIMBS > 8 ? wide : usual)

// Blocks of 128 threads: four fill a multiprocessor at 128 registers each, and three at 168.
#define STEP(name, ...) SIZED_STEP(name, 128, 2, __VA_ARGS__)
#define HEAVY_STEP(name, C, blocks, ...) SIZED_STEP(name, 128, UNLESS_WIDE(C, blocks, 2), __VA_ARGS__)

// With 384 threads `multiply_base` is as fast as with 512, and has the registers not to spill.
#define CURVE_KERNELS(curve, C)                                                      \
  SIZED_STEP(curve##_multiply_base, UNLESS_WIDE(C, 384, 256), 1, multiply_base<C>)   \
  HEAVY_STEP(curve##_multiply_point, C, 3, multiply_point<C>)                        \
  HEAVY_STEP(curve##_multiply_twice_vartime, C, 4, multiply_twice_vartime<C>)        \
  STEP(curve##_table_bases, table_bases<C>)                                          \
  STEP(curve##_table_entries, table_entries<C>)                                      \
  STEP(curve##_check_secret_table, check_secret_table<C>)                            \
  STEP(curve##_load_private_keys, load_private_keys<C>)                              \
  STEP(curve##_normalize, normalize<C>)                                              \
  STEP(curve##_encode_points, encode_points<C>)                                      \
  STEP(curve##_ecdh_load, ecdh_load<C>)                                              \
  STEP(curve##_ecdh_write, ecdh_write<C>)

#define ECDSA_KERNELS(curve, C)                                                \
  STEP(curve##_ecdsa_sign, ecdsa_sign<C>)                                      \
  STEP(curve##_ecdsa_presign, ecdsa_presign<C>)                                \
  STEP(curve##_ecdsa_verify_scalars, ecdsa_verify_scalars<C>)                  \
  STEP(curve##_ecdsa_verify_point, ecdsa_verify_point<C>)

#define NONCE_KERNELS(curve, C)                                     \
  STEP(curve##_random_nonces, random_nonces<C>)                     \
  STEP(curve##_rfc6979_sha224, rfc6979_nonces<C, warpseal::Sha224>) \
  STEP(curve##_rfc6979_sha256, rfc6979_nonces<C, warpseal::Sha256>) \
  STEP(curve##_rfc6979_sha384, rfc6979_nonces<C, warpseal::Sha384>) \
  STEP(curve##_rfc6979_sha512, rfc6979_nonces<C, warpseal::Sha512>)
// clang-format on
