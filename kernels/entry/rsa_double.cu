#include "entry/rsa.cuh"
#include "rsa/exponentiate.cuh"
#include "rsa/signed_doubles.cuh"
#include "rsa/wide_doubles.cuh"

RSA_STEP(rsa_double_signed_22, 2, rsa::exponentiate<warpseal::SignedDoubleMultiplier<24, 22>>)
RSA_STEP(rsa_double_signed_17, 2, rsa::exponentiate<warpseal::SignedDoubleMultiplier<23, 17>>)
RSA_STEP(rsa_double_signed_23, 2, rsa::exponentiate<warpseal::SignedDoubleMultiplier<23, 23>>)
RSA_STEP(rsa_double_wide_10, 3, rsa::exponentiate<warpseal::WideDoubleMultiplier<10>>)
RSA_STEP(rsa_double_wide_15, 2, rsa::exponentiate<warpseal::WideDoubleMultiplier<15>>)
