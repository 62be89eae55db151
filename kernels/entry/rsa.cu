// A kernel's number is its limbs a thread. crates/gpu/src/rsa/multiplier.rs has the teams that go
// with them, and how many blocks of each a multiprocessor runs.
#include "entry/rsa.cuh"
#include "rsa/exponentiate.cuh"
#include "rsa/steps.cuh"

// clang-format off
#define RSA_KERNELS(L)                                             \
  RSA_STEP(rsa_prepare_moduli_##L, 2, rsa::prepare_moduli<L>)      \
  RSA_STEP(rsa_check_moduli_##L, 2, rsa::check_moduli<L>)          \
  RSA_STEP(rsa_prepare_primes_##L, 2, rsa::prepare_primes<L>)      \
  RSA_STEP(rsa_apply_public_key_##L, 2, rsa::apply_public_key<L>)  \
  RSA_STEP(rsa_blind_##L, 2, rsa::blind<L>)                        \
  RSA_STEP(rsa_unblind_##L, 2, rsa::unblind<L>)                    \
  RSA_STEP(rsa_find_difference_##L, 2, rsa::find_difference<L>)    \
  RSA_STEP(rsa_recombine_##L, 2, rsa::recombine<L>)                \
  RSA_STEP(rsa_check_private_##L, 2, rsa::check_private<L>)

#define EXPONENTIATION(L) \
  RSA_STEP(rsa_exponentiate_##L, 3, rsa::exponentiate<warpseal::IntegerMultiplier<L>>)
// clang-format on

KERNEL_OF(warpseal::rsa::Launch, rsa_add_range, 128, 2) { launch.ledger.add_range(); }

RSA_KERNELS(12)
RSA_KERNELS(16)
EXPONENTIATION(4)
EXPONENTIATION(6)
EXPONENTIATION(12)
EXPONENTIATION(16)
