// A kernel's number is its limbs a thread, or a key's bits. crates/gpu/src/rsa/multiplier.rs has
// the teams that go with them, and how many blocks of each a multiprocessor runs.
#include "entry/rsa.cuh"
#include "rsa/exponentiate.cuh"
#include "rsa/quick.cuh"
#include "rsa/steps.cuh"

// clang-format off
#define PRIVATE_KERNELS(L)                                         \
  RSA_STEP(rsa_prepare_moduli_##L, 2, rsa::prepare_moduli<L>)      \
  RSA_STEP(rsa_prepare_primes_##L, 2, rsa::prepare_primes<L>)      \
  RSA_STEP(rsa_blind_##L, 2, rsa::blind<L>)                        \
  RSA_STEP(rsa_unblind_##L, 2, rsa::unblind<L>)                    \
  RSA_STEP(rsa_find_difference_##L, 2, rsa::find_difference<L>)    \
  RSA_STEP(rsa_recombine_##L, 2, rsa::recombine<L>)                \
  RSA_STEP(rsa_check_private_##L, 2, rsa::check_private<L>)

#define RSA_KERNELS(L)                                             \
  PRIVATE_KERNELS(L)                                               \
  RSA_STEP(rsa_check_moduli_##L, 2, rsa::check_moduli<L>)

#define EXPONENTIATION(L, ...) \
  RSA_STEP(rsa_exponentiate_##L, 3, rsa::exponentiate<warpseal::__VA_ARGS__>)
// clang-format on

KERNEL_OF(warpseal::rsa::Launch, rsa_add_range, 128, 2) { launch.ledger.add_range(); }

PRIVATE_KERNELS(4)
RSA_KERNELS(12)
RSA_KERNELS(16)
RSA_STEP(rsa_apply_public_key_2048, 3, rsa::apply_public_key<16, 4>)
RSA_STEP(rsa_apply_public_key_3072, 4, rsa::apply_public_key<12, 8>)
RSA_STEP(rsa_apply_public_key_4096, 3, rsa::apply_public_key<16, 8>)
EXPONENTIATION(2, QuickMultiplier<2, 16>)
EXPONENTIATION(4, QuickMultiplier<4>)
EXPONENTIATION(6, QuickMultiplier<6>)
EXPONENTIATION(12, IntegerMultiplier<12>)
EXPONENTIATION(16, IntegerMultiplier<16>)
