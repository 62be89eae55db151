// ECDSA (FIPS 186-5). An input is the digest's leftmost bits, as an integer of the order's width.
#pragma once

#include "scheme/verification.cuh"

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

// The last step of signing: writes r and s = (z + r d) / k. The recovery id says which point
// verifying will find: bit 0 that its y is odd, and bit 1 that its x is r + n.
template <class C, bool WITH_RECOVERY_ID = false>
KERNEL_BODY void ecdsa_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  using Integer = typename Scalar::Integer;
  for_each_ecdsa_nonce<C>(
      launch, [&](u32 item, const Integer& r, const Scalar& inverse, Mask usable) {
        const PrivateScalar<Scalar> key(launch, item);
        const auto product = Scalar::from_integer(r).times(key.value);
        const auto z = Scalar::reduce(Scalar::read(launch.inputs, item));
        auto s = inverse.times(Scalar::add(z, product));
        const Mask lowered = is_too_high<Scalar>(launch, s);
        s = select(lowered, Scalar::subtract({}, s), s);
        const Mask done = end_signing(launch, item, key.valid, usable & ~is_zero(s));
        if constexpr (WITH_RECOVERY_ID) {
          constexpr int N = Scalar::LIMBS;
          static_assert(Scalar::BYTES == 4 * N);
          const Mask odd = Mask::from_bit(launch.integer<N>(Y, item)[0]) ^ lowered;
          const Mask low = Scalar::is_reduced(launch.integer<N>(X, item));
          u8* signature = launch.outputs + size_t{item} * (8 * N + 1);
          write_unaligned(signature, masked(done, r));
          write_unaligned(signature + 4 * N, masked(done, s));
          signature[8 * N] = done.select(odd.select(1, 0) | low.select(0, 2), 0);
        } else {
          Scalar::write(launch.outputs, 2 * item, masked(done, r));
          Scalar::write(launch.outputs, 2 * item + 1, masked(done, s));
        }
      });
}

// The last step of presigning: writes the entries that crates/cpu/src/weierstrass/presigned.rs
// describes.
template <class C>
KERNEL_BODY void ecdsa_presign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  using Integer = typename Scalar::Integer;
  for_each_ecdsa_nonce<C>(
      launch, [&](u32 item, const Integer& r, const Scalar& inverse, Mask usable) {
        Scalar::write(launch.outputs, 2 * item, masked(usable, r));
        constexpr auto host_radix =
            power_of_two((Scalar::LIMBS + 1) / 2 * 64, Scalar::Modulus::value());
        Scalar::write(launch.outputs, 2 * item + 1, masked(usable, inverse.times(host_radix)));
        launch.statuses[item] = DONE;
      });
}

// The first step of verifying: validates the key and the ranges, and finds z / s and r / s.
template <class C>
KERNEL_BODY void ecdsa_verify_scalars(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  const auto part = [&](u32 item, u32 i) { return Scalar::read(launch.signatures, 2 * item + i); };
  const auto scaled = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::reduce(part(item, 1)));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<N>(PREFIX), scaled, [&](u32 item, const Scalar& inverse) {
        const auto r = part(item, 0);
        const Mask in_range = is_valid_scalar<Scalar>(r) & is_valid_scalar<Scalar>(part(item, 1)) &
                              ~is_too_high<Scalar>(launch, part(item, 1));
        if (!begin_verification<C>(launch, item, in_range)) return;
        const auto w = Scalar::from_montgomery(inverse.to_integer());  // as for the nonces
        launch.put(SCALAR, item, w.times(Scalar::reduce(Scalar::read(launch.inputs, item))));
        launch.put(SECOND_SCALAR, item, w.times(r));
      });
}

// The last step of verifying.
template <class C>
KERNEL_BODY void ecdsa_verify_point(const Launch& launch) {
  end_verification<C>(launch, [&](u32 item) {
    const auto r = C::Scalar::read(launch.signatures, 2 * item);
    return has_x_vartime<C>(launch, item, r);
  });
}

// The first step of recovering a key, (s R - z G) / r. R takes the place of a public key.
template <class C>
KERNEL_BODY void ecdsa_recover_scalars_vartime(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  const auto signature = [&](u32 item) { return launch.signatures + size_t{item} * (8 * N + 1); };
  const auto scaled = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::reduce(read_unaligned<N>(signature(item))));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<N>(PREFIX), scaled, [&](u32 item, const Scalar& inverse) {
        auto x = read_unaligned<N>(signature(item));
        const auto s = read_unaligned<N>(signature(item) + 4 * N);
        const u32 id = signature(item)[8 * N];
        const Mask in_range = is_valid_scalar<Scalar>(x) & is_valid_scalar<Scalar>(s) &
                              ~is_too_high<Scalar>(launch, s);
        Affine<C> point;
        const bool found = in_range.holds_vartime() && id < 4 &&
                           (id < 2 || !add_to(x, Scalar::modulus())) &&
                           decode_point_vartime(2 + id % 2, x, nullptr, point);
        launch.statuses[item] = found ? UNDECIDED : INVALID_SIGNATURE;
        if (!found) return;
        const auto w = Scalar::from_montgomery(inverse.to_integer());
        const auto z = Scalar::reduce(Scalar::read(launch.inputs, item));
        launch.put(SCALAR, item, Scalar::subtract({}, w.times(z)));
        launch.put(SECOND_SCALAR, item, w.times(s));
        launch.put(X, item, point.x);
        launch.put(Y, item, point.y);
      });
}

// Any finite point is the key.
template <class C>
KERNEL_BODY void ecdsa_recover_point(const Launch& launch) {
  end_verification<C>(launch, [](u32) { return true; });
}

}  // namespace warpseal
