#include "arithmetic/edwards.cuh"
#include "entry/kernels.cuh"

STEP(curve25519_arithmetic_load_points, edwards::load_points)
STEP(curve25519_arithmetic_load_integers, edwards::load_integers)
STEP(curve25519_arithmetic_read_points, edwards::read_points)
STEP(curve25519_arithmetic_read_integers, edwards::read_integers)
STEP(curve25519_arithmetic_place_factors, edwards::place_factors)
STEP(curve25519_arithmetic_collect_products, edwards::collect_products)
STEP(curve25519_arithmetic_multiply_fields, multiply_fields<warpseal::Edwards25519>)
SIZED_STEP(curve25519_arithmetic_multiply_base_vartime, 128, 4, edwards::multiply_base_vartime)
SIZED_STEP(curve25519_arithmetic_invert_fields, 384, 1, invert_fields<warpseal::Edwards25519>)
SIZED_STEP(curve25519_arithmetic_add_points, 384, 1, edwards::add_points)
