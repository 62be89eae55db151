// Names the kernels of a curve's batch arithmetic. The block sizes are those of `sharing_grid` in
// crates/gpu/src/arithmetic/program.rs, and of `Shape::Plain`.
#pragma once

#include "arithmetic/affine_method.cuh"
#include "arithmetic/elementwise.cuh"
#include "arithmetic/jacobian_method.cuh"
#include "arithmetic/transfer.cuh"

// clang-format off
#define VECTOR_STEP(curve, step, C, threads, blocks) \
  KERNEL(curve##_arithmetic_##step, threads, blocks) { warpseal::step<C>(launch); }

// One block a multiprocessor, as large as its registers allow, shares the inversions.
#define SHARING_STEP(curve, step, C) VECTOR_STEP(curve, step, C, C::Field::LIMBS > 8 ? 256 : 384, 1)

#define ARITHMETIC_KERNELS(curve, C)                                              \
  VECTOR_STEP(curve, load_points, C, 128, 2)                                      \
  VECTOR_STEP(curve, load_integers, C, 128, 2)                                    \
  VECTOR_STEP(curve, read_points, C, 128, 2)                                      \
  VECTOR_STEP(curve, read_integers, C, 128, 2)                                    \
  VECTOR_STEP(curve, multiply_fields, C, 128, 2)                                  \
  VECTOR_STEP(curve, place_factors, C, 128, 2)                                    \
  VECTOR_STEP(curve, collect_products, C, 128, 2)                                 \
  VECTOR_STEP(curve, multiply_base_vartime, C, 128, C::Field::LIMBS > 8 ? 2 : 4)  \
  SHARING_STEP(curve, invert_fields, C)                                           \
  SHARING_STEP(curve, add_points, C)                                              \
  SHARING_STEP(curve, fill_buckets, C)                                            \
  SHARING_STEP(curve, sum_base_windows, C)
// clang-format on
