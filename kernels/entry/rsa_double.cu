#include "entry/kernels.cuh"
#include "rsa/exponentiate.cuh"
#include "rsa/signed_doubles.cuh"
#include "rsa/wide_doubles.cuh"

STEP(rsa_double_signed_22, rsa::exponentiate<warpseal::SignedDoubleMultiplier<24, 22>>)
STEP(rsa_double_signed_17, rsa::exponentiate<warpseal::SignedDoubleMultiplier<23, 17>>)
STEP(rsa_double_signed_23, rsa::exponentiate<warpseal::SignedDoubleMultiplier<23, 23>>)
SIZED_STEP(rsa_double_wide_10, 128, 3, rsa::exponentiate<warpseal::WideDoubleMultiplier<10>>)
STEP(rsa_double_wide_15, rsa::exponentiate<warpseal::WideDoubleMultiplier<15>>)
