// A kernel's number is its limbs a thread. crates/gpu/src/rsa/multiplier.rs has the teams that go
// with them, and how many blocks of each a multiprocessor runs.
#include "entry/kernels.cuh"
#include "rsa/exponentiate.cuh"
#include "rsa/steps.cuh"

// clang-format off
#define RSA_KERNELS(L)                                                    \
  STEP(rsa_prepare_moduli_##L, rsa::prepare_moduli<L>)                    \
  STEP(rsa_prepare_primes_##L, rsa::prepare_primes<L>)                    \
  SIZED_STEP(rsa_apply_public_key_##L, 128, 3, rsa::apply_public_key<L>)  \
  STEP(rsa_blind_##L, rsa::blind<L>)                                      \
  STEP(rsa_unblind_##L, rsa::unblind<L>)                                  \
  STEP(rsa_find_difference_##L, rsa::find_difference<L>)                  \
  STEP(rsa_recombine_##L, rsa::recombine<L>)

#define EXPONENTIATION(L) \
  SIZED_STEP(rsa_exponentiate_##L, 128, 3, rsa::exponentiate<warpseal::IntegerMultiplier<L>>)
// clang-format on

RSA_KERNELS(12)
RSA_KERNELS(16)
EXPONENTIATION(4)
EXPONENTIATION(6)
EXPONENTIATION(12)
EXPONENTIATION(16)
