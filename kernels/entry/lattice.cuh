// Names the kernels of a parameter set. `blocks` of each fit a multiprocessor without spilling
// registers, which nothing would wipe. crates/gpu/src/lattice/plan.rs has their order and shapes.
#pragma once

#include "lattice/launch.cuh"

// clang-format off
#define LATTICE_STEP(name, blocks, ...)                                                       \
  KERNEL_OF(warpseal::lattice::Launch, name, warpseal::lattice::BLOCK, blocks) {              \
    using namespace warpseal::lattice;                                                        \
    __VA_ARGS__(launch);                                                                      \
  }

#define DSA_KERNELS(name, P)                                                                  \
  LATTICE_STEP(name##_expand_vartime, 4, expand_vartime<P>)                                   \
  LATTICE_STEP(name##_split_seed, 4, DsaKeys<P>::split_seed)                                  \
  LATTICE_STEP(name##_sample_secrets, 4, DsaKeys<P>::sample_secrets)                          \
  LATTICE_STEP(name##_finish_key, warpseal::lattice::P::ROWS < 8 ? 3 : 2, DsaKeys<P>::finish) \
  LATTICE_STEP(name##_verify_begin, 4, DsaVerification<P>::begin)                             \
  LATTICE_STEP(name##_verify_commit, 2, DsaVerification<P>::commit)                           \
  LATTICE_STEP(name##_verify_end, 4, DsaVerification<P>::end)                                 \
  LATTICE_STEP(name##_load_keys, 4, DsaSigning<P>::load_keys)                                 \
  LATTICE_STEP(name##_begin, 3, DsaSigning<P>::begin)                                         \
  LATTICE_STEP(name##_draw_masks, 4, DsaSigning<P>::draw_masks)                               \
  LATTICE_STEP(name##_commit, warpseal::lattice::P::ROWS < 8 ? 3 : 2, DsaSigning<P>::commit)  \
  LATTICE_STEP(name##_challenge, 4, DsaSigning<P>::challenge)                                 \
  LATTICE_STEP(name##_respond, 4, DsaSigning<P>::respond)                                     \
  LATTICE_STEP(name##_settle_vartime, 4, DsaSigning<P>::settle_vartime)

#define KEM_KERNELS(name, P)                                                                  \
  LATTICE_STEP(name##_expand_vartime, 4, expand_vartime<P>)                                   \
  LATTICE_STEP(name##_split_seed, 4, KemSteps<P>::split_seed)                                 \
  LATTICE_STEP(name##_draw_key_noise, 4, KemSteps<P>::draw_noise<2 * P::ROWS>)                \
  LATTICE_STEP(name##_finish_key, warpseal::lattice::P::ROWS < 4 ? 5 : 4, KemSteps<P>::finish_key)                                 \
  LATTICE_STEP(name##_encapsulate, 4, KemSteps<P>::encapsulate)                               \
  LATTICE_STEP(name##_draw_noise, 4, KemSteps<P>::draw_noise<2 * P::ROWS + 1>)                \
  LATTICE_STEP(name##_encrypt, 4, KemSteps<P>::encrypt<false>)                                \
  LATTICE_STEP(name##_decrypt, 4, KemSteps<P>::decrypt)                                       \
  LATTICE_STEP(name##_derive, 4, KemSteps<P>::derive)                                         \
  LATTICE_STEP(name##_encrypt_again, 4, KemSteps<P>::encrypt<true>)                           \
  LATTICE_STEP(name##_select, 4, KemSteps<P>::select)
// clang-format on
