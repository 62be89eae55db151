// Checks the multiplications of scheme/points.cuh, at a few hundredths of their cost.
//
// A fault in a coordinate, or in a table, leaves the curve and stays off it. A fault in a scalar, a
// digit or the count of steps gives a wrong point of the curve, but shows in the receipt.
#pragma once

#include "scheme/points.cuh"

namespace warpseal {

// Whether the product is on the curve, and has the receipt for these steps.
template <class C>
DEVICE Mask is_sound(const Launch& launch, u32 item, u32 steps) {
  using F = typename C::Field;
  const auto part = [&](Plane plane) { return launch.residue<F>(plane, item); };
  const Xyzz<C> point = {part(X), part(Y), part(ZZ), part(ZZZ)};
  const u32 due = receipt(item, steps, point.x.montgomery()[0]);
  return point.is_on_curve() & Mask::if_equal(receipt_of<F::LIMBS>(launch, item), due);
}

// Whether the product is finite, and `normalize` has found its x, and its y if the launch needs it.
template <class C>
DEVICE Mask is_normalized(const Launch& launch, u32 item) {
  using F = typename C::Field;
  Mask right = ~launch.residue<F>(ZZ, item).is_zero();
  ROLLED
  for (u32 i = 0; i <= (launch.flags & NEEDS_Y); i++) {
    const auto affine = launch.integer<F::LIMBS>(Plane(AFFINE_X + i), item);
    const auto scaled = launch.residue<F>(Plane(ZZ + i), item).times(affine);
    right = right & F::is_reduced(affine) &
            is_equal(scaled, launch.residue<F>(Plane(X + i), item).to_integer());
  }
  return right;
}

// Whether the normalized product is SCALAR G.
template <class C>
DEVICE Mask is_multiple_of_generator(const Launch& launch, u32 item, const Traces<C>& traces) {
  const auto k = launch.integer<C::Scalar::LIMBS>(SCALAR, item);
  const Mask sound = C::Scalar::is_reduced(k) & is_sound<C>(launch, item, traces.of(k));
  return sound & is_normalized<C>(launch, item);
}

// The frame of a kernel that checks such products. It calls `check(item, whether that one is)`.
template <class C, class Check>
KERNEL_BODY void for_each_multiple_of_generator(const Launch& launch, Check check) {
  launch.ledger.add_range();
  const Traces<C> traces(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) check(item, is_multiple_of_generator(launch, item, traces));
}

// Whether the normalized product is k times the base.
template <class C>
DEVICE Mask is_multiple_of_base(const Launch& launch, u32 item,
                                const typename C::Scalar::Integer& k) {
  const u32 steps = Digits<typename C::Scalar>::shadow_of(k).canonical();
  return is_sound<C>(launch, item, steps) & is_normalized<C>(launch, item);
}

// Checks what `load_base_vartime` did, and returns the same. A base that is off the curve shows in
// its product, so only a refusal needs the square root again.
template <class C>
DEVICE bool confirm_base_vartime(const Launch& launch, u32 item, const Encoding<C>& encoding) {
  if (encoding.names_vartime(base_of<C>(launch, item))) return true;
  Affine<C> point;
  launch.ledger.require(!decode_point_vartime(encoding, point));
  return false;
}

// The factors of G and of the key.
template <class C>
struct Combination {
  typename C::Scalar::Integer of_generator, of_key;
};

// Requires that the product is this combination. Returns whether it is finite.
template <class C, bool IS_NORMALIZED>
DEVICE bool confirm_combination_vartime(const Launch& launch, u32 item,
                                        const Combination<C>& scalars) {
  using Form = Digits<typename C::Scalar>;
  Shadow of_key = Form::shadow_of(scalars.of_key);
  if constexpr (HAS_ENDOMORPHISM<C>) {
    if (launch.team <= 1 && !launch.key_table_of(item)) of_key = Halves<C>(scalars.of_key).shadow();
  }
  const u32 steps = (Form::shadow_of(scalars.of_generator) + of_key).canonical();
  launch.ledger.require(is_sound<C>(launch, item, steps));
  const bool is_finite = !is_zero(launch.integer<C::Field::LIMBS>(ZZ, item)).holds_vartime();
  if (IS_NORMALIZED && is_finite) launch.ledger.require(is_normalized<C>(launch, item));
  return is_finite;
}

}  // namespace warpseal
