// What the verifications of all schemes share, before and after `multiply_twice_vartime`.
//
// A scheme gives a rule: a struct with its `Curve`, whether the product `IS_NORMALIZED`, and three
// functions of a launch and an item. `is_in_range` judges the signature's form, `scalars` gives the
// combination to compute, and `accepts` judges the finite product.
#pragma once

#include "check/products.cuh"

namespace warpseal {

// Loads the key, unless it has a table, and sets the status. Returns whether the item still needs
// its two scalars.
template <class C>
DEVICE bool begin_verification(const Launch& launch, u32 item, Mask signature_in_range) {
  const bool has_key = launch.key_table_of(item) ||
                       load_base_vartime(launch, item, Encoding<C>(launch.public_key_of(item)));
  const u32 status =
      has_key ? signature_in_range.select(UNDECIDED, INVALID_SIGNATURE) : u32{INVALID_PUBLIC_KEY};
  launch.statuses[item] = status;
  return status == UNDECIDED;
}

// The first step.
template <class Rule>
KERNEL_BODY void verify_scalars(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (!begin_verification<typename Rule::Curve>(launch, item, Rule::is_in_range(launch, item)))
      continue;
    const auto scalars = Rule::scalars(launch, item);
    launch.put(SCALAR, item, scalars.of_generator);
    launch.put(SECOND_SCALAR, item, scalars.of_key);
  }
}

// The last step gives each item that is still open its verdict. Infinity is never valid.
template <class Rule>
KERNEL_BODY void verify_point(const Launch& launch) {
  constexpr int N = Rule::Curve::Field::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    const bool finite = !is_zero(launch.integer<N>(ZZ, item)).holds_vartime();
    launch.statuses[item] = finite && Rule::accepts(launch, item) ? DONE : INVALID_SIGNATURE;
  }
}

// Reaches each verdict again, from the inputs and the product.
template <class Rule, class C = typename Rule::Curve>
KERNEL_BODY void verify_check(const Launch& launch) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    const bool has_key =
        launch.key_table_of(item) ||
        confirm_base_vartime(launch, item, Encoding<C>(launch.public_key_of(item)));
    const bool is_valid = has_key && Rule::is_in_range(launch, item).holds_vartime() &&
                          confirm_combination_vartime<C, Rule::IS_NORMALIZED>(
                              launch, item, Rule::scalars(launch, item)) &&
                          Rule::accepts(launch, item);
    const u32 due = is_valid ? DONE : has_key ? INVALID_SIGNATURE : INVALID_PUBLIC_KEY;
    launch.ledger.require(launch.statuses[item] == due);
  }
}

// Whether the x of the item's finite product is r modulo n, without an inversion. Since
// n < p < 2n, that x is r or r + n.
template <class C>
DEVICE bool has_x_vartime(const Launch& launch, u32 item, typename C::Scalar::Integer r) {
  using F = typename C::Field;
  const F zz = launch.residue<F>(ZZ, item);
  const auto x = launch.residue<F>(X, item).to_integer();
  if (is_equal(zz.times(r), x).holds_vartime()) return true;
  if (add_to(r, C::Scalar::modulus()) || !F::is_reduced(r).holds_vartime()) return false;
  return is_equal(zz.times(r), x).holds_vartime();
}

// Gives each item its own copy of its public key, uncompressed, for a digest that covers it.
template <class C>
KERNEL_BODY void decompress_keys_vartime(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const u8* given = launch.public_keys + size_t{launch.key_of(item)} * POINT_SLOT<C>;
    u8* own = launch.own_keys + size_t{item} * POINT_SLOT<C>;
    Affine<C> key;
    if (!decode_point_vartime(Encoding<C>(given), key)) {
      for (u32 i = 0; i < POINT_SLOT<C>; i++) own[i] = 0;
      continue;
    }
    encode_point<C::Field::LIMBS, C::Field::BYTES>(own, key.x.to_integer(), key.y.to_integer());
  }
}

}  // namespace warpseal
