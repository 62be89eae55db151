// ECDSA (FIPS 186-5). An input is the digest's leftmost bits, as an integer of the order's width.
#pragma once

#include "scheme/points.cuh"

namespace warpseal {

// Whether the launch wants a low s, and this one is not.
template <class Scalar>
DEVICE Mask is_too_high(const Launch& launch, const typename Scalar::Integer& s) {
  return Mask::from_bit(launch.flags / LOW_S) & is_less(shift_right(Scalar::modulus(), 1), s);
}

// Calls `use(item, r, 1 / k, usable)` for the nonces in SCALAR, whose points are normalized.
template <class C, class Use>
KERNEL_BODY void for_each_ecdsa_nonce(const Launch& launch, Use use) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  // Reading k as it stands gives the residue k / R, whose inverse is R / k. Its plain integer is
  // 1 / k in Montgomery's form: one reduction, where converting k would take two multiplications.
  const auto scaled = [&](u32 item) { return launch.residue<Scalar>(SCALAR, item); };
  for_each_inverse<Scalar>(launch.items, launch.plane<N>(PREFIX), scaled,
                           [&](u32 item, const Scalar& inverse) {
                             const auto r = Scalar::reduce(launch.integer<N>(X, item));
                             use(item, r, Scalar::from_montgomery(inverse.to_integer()),
                                 ~(scaled(item).is_zero() | is_zero(r)));
                           });
}

// The last step of signing: writes r and s = (z + r d) / k.
template <class C>
KERNEL_BODY void ecdsa_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  using Integer = typename Scalar::Integer;
  for_each_ecdsa_nonce<C>(
      launch, [&](u32 item, const Integer& r, const Scalar& inverse, Mask usable) {
        const PrivateScalar<Scalar> key(launch, item);
        const auto z = Scalar::reduce(read_integer<Scalar::LIMBS>(launch.inputs, item));
        auto s = inverse.times(Scalar::add(z, Scalar::from_integer(r).times(key.value)));
        s = select(is_too_high<Scalar>(launch, s), Scalar::subtract({}, s), s);
        usable = usable & ~is_zero(s);
        write_integer(launch.outputs, 2 * item, masked(usable & key.valid, r));
        write_integer(launch.outputs, 2 * item + 1, masked(usable & key.valid, s));
        launch.statuses[item] = key.valid.select(usable.select(DONE, REDO), INVALID_PRIVATE_KEY);
      });
}

// The last step of presigning: writes the entries that crates/cpu/src/presigned.rs describes.
template <class C>
KERNEL_BODY void ecdsa_presign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  using Integer = typename Scalar::Integer;
  for_each_ecdsa_nonce<C>(
      launch, [&](u32 item, const Integer& r, const Scalar& inverse, Mask usable) {
        write_integer(launch.outputs, 2 * item, masked(usable, r));
        constexpr auto host_radix =
            power_of_two((Scalar::LIMBS + 1) / 2 * 64, Scalar::Modulus::value());
        write_integer(launch.outputs, 2 * item + 1, masked(usable, inverse.times(host_radix)));
        launch.statuses[item] = DONE;
      });
}

// The first step of verifying: validates the key and the ranges, and finds z / s and r / s.
template <class C>
KERNEL_BODY void ecdsa_verify_scalars(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  const auto part = [&](u32 item, u32 i) {
    return read_integer<N>(launch.signatures, 2 * item + i);
  };
  const auto scaled = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::reduce(part(item, 1)));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<N>(PREFIX), scaled, [&](u32 item, const Scalar& inverse) {
        const auto r = part(item, 0);
        const Mask in_range = is_valid_scalar<Scalar>(r) & is_valid_scalar<Scalar>(part(item, 1)) &
                              ~is_too_high<Scalar>(launch, part(item, 1));
        const bool has_key = load_public_key_vartime<C>(launch, item);
        launch.statuses[item] =
            has_key ? in_range.select(UNDECIDED, INVALID_SIGNATURE) : u32{INVALID_PUBLIC_KEY};
        if (!in_range.declassify()) return;
        const auto w = Scalar::from_montgomery(inverse.to_integer());  // as for the nonces
        launch.put(SCALAR, item, w.times(Scalar::reduce(read_integer<N>(launch.inputs, item))));
        launch.put(SECOND_SCALAR, item, w.times(r));
      });
}

// Whether the item's point is finite and its x is r modulo n, without an inversion. Since
// n < p < 2n, that x is r or r + n.
template <class C>
DEVICE bool has_x_vartime(const Launch& launch, u32 item, typename C::Scalar::Integer r) {
  using F = typename C::Field;
  const F zz = launch.residue<F>(ZZ, item);
  if (zz.is_zero().declassify()) return false;
  const auto x = launch.residue<F>(X, item).to_integer();
  if (is_equal(zz.times(r), x).declassify()) return true;
  if (add_to(r, C::Scalar::modulus()) || !F::is_reduced(r).declassify()) return false;
  return is_equal(zz.times(r), x).declassify();
}

// The last step of verifying.
template <class C>
KERNEL_BODY void ecdsa_verify_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    const auto r = read_integer<C::Scalar::LIMBS>(launch.signatures, 2 * item);
    launch.statuses[item] = has_x_vartime<C>(launch, item, r) ? DONE : INVALID_SIGNATURE;
  }
}

}  // namespace warpseal
