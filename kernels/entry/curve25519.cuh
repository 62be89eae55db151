// Names the heavy kernels of Curve25519 over one field. `blocks` is how many of
// `multiply_point` a multiprocessor runs, as crates/gpu/src/curve25519/field.rs has it.
#pragma once

#include "curve25519/steps.cuh"
#include "entry/kernels.cuh"

// clang-format off
#define HEAVY_25519_KERNELS(module, F, blocks)                                            \
  SIZED_STEP(module##_multiply_base, 384, 1, edwards::multiply_base<F>)                   \
  SIZED_STEP(module##_multiply_point, 128, blocks, edwards::multiply_point<F>)            \
  SIZED_STEP(module##_climb_ladder, 128, 3, edwards::climb_ladder<F>)                     \
  SIZED_STEP(module##_multiply_twice_vartime, 128, 4, edwards::multiply_twice_vartime<F>)
// clang-format on
