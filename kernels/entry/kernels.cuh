// Names the kernels of a curve. The block sizes are those of `Shape` in crates/gpu/src/plan.rs.
#pragma once

#include "scheme/ecdsa.cuh"
#include "scheme/nonce.cuh"

// Four blocks of 128 threads fill a multiprocessor's registers at 128 each.
#define STEP(name, ...) \
  KERNEL(name, 128, 4) { warpseal::__VA_ARGS__(launch); }

#define CURVE_KERNELS(curve, C)                                                 \
  KERNEL(curve##_multiply_base, 512, 1) { warpseal::multiply_base<C>(launch); } \
  KERNEL(curve##_table_entries, 128, 4) {                                       \
    warpseal::build_window_entries_vartime<C>(launch.table);                    \
  }                                                                             \
  STEP(curve##_table_bases, table_bases<C>)                                     \
  STEP(curve##_multiply_twice_vartime, multiply_twice_vartime<C>)               \
  STEP(curve##_normalize, normalize<C>)                                         \
  STEP(curve##_load_private_keys, load_private_keys<C>)                         \
  STEP(curve##_encode_points, encode_points<C>)

#define ECDSA_KERNELS(curve, C)                               \
  STEP(curve##_ecdsa_sign, ecdsa_sign<C>)                     \
  STEP(curve##_ecdsa_presign, ecdsa_presign<C>)               \
  STEP(curve##_ecdsa_verify_scalars, ecdsa_verify_scalars<C>) \
  STEP(curve##_ecdsa_verify_point, ecdsa_verify_point<C>)

// HMAC with 64-bit words does not fit 128 registers, and a spill would leave secrets in memory.
#define RFC6979_KERNEL(name, C, H) \
  KERNEL(name, 128, 1) { warpseal::rfc6979_nonces<C, warpseal::H>(launch); }

#define NONCE_KERNELS(curve, C)                     \
  STEP(curve##_random_nonces, random_nonces<C>)     \
  RFC6979_KERNEL(curve##_rfc6979_sha224, C, Sha224) \
  RFC6979_KERNEL(curve##_rfc6979_sha256, C, Sha256) \
  RFC6979_KERNEL(curve##_rfc6979_sha384, C, Sha384) \
  RFC6979_KERNEL(curve##_rfc6979_sha512, C, Sha512)
