// ECDSA (FIPS 186-5). An input is the digest's leftmost bits, as an integer of the order's width.
#pragma once

#include "scheme/verification.cuh"

namespace warpseal {

// Whether the launch wants a low s, and this one is not.
template <class Scalar>
DEVICE Mask is_too_high(const Launch& launch, const typename Scalar::Integer& s) {
  return Mask::from_bit(launch.flags / LOW_S) & is_less(shift_right(Scalar::modulus(), 1), s);
}

// The step before the last. Half of each block normalizes the products. Meanwhile the other half
// puts 1 / k in SECOND_SCALAR, since the two inversions are most of a small launch's time.
template <class C>
KERNEL_BODY void ecdsa_invert(const Launch& launch) {
  using Scalar = typename C::Scalar;
  const u32 half = block_size() / 2;
  const u32 first = block_index() * half + thread_in_block() % half, step = thread_count() / 2;
  if (thread_in_block() < half) return normalize<C>(launch, first, step);
  // Reading k as it stands gives the residue k / R, whose inverse is R / k. Its plain integer is
  // 1 / k in Montgomery's form: one reduction, where converting k would take two multiplications.
  for_each_inverse<Scalar>(
      launch.items, launch.plane<Scalar::LIMBS>(SECOND_SCALAR),
      [&](u32 item) { return launch.residue<Scalar>(SCALAR, item); },
      [&](u32 item, const Scalar& inverse) {
        launch.put(SECOND_SCALAR, item, inverse.to_integer());
      },
      first, step);
}

template <class C>
DEVICE typename C::Scalar::Integer ecdsa_r(const Launch& launch, u32 item) {
  return C::Scalar::reduce(launch.integer<C::Scalar::LIMBS>(AFFINE_X, item));
}

template <class C>
DEVICE typename C::Scalar::Integer ecdsa_z(const Launch& launch, u32 item) {
  return C::Scalar::reduce(C::Scalar::read(launch.inputs, item));
}

template <class C>
DEVICE Mask has_usable_nonce(const Launch& launch, u32 item) {
  return ~(is_zero(launch.integer<C::Scalar::LIMBS>(SCALAR, item)) |
           is_zero(ecdsa_r<C>(launch, item)));
}

// It names the normalized product, or its negative: bit 0 says that its y is odd, and bit 1 that
// its x is r + n.
template <class C>
DEVICE u32 recovery_id(const Launch& launch, u32 item, Mask negative) {
  constexpr int N = C::Scalar::LIMBS;
  const Mask odd = Mask::from_bit(launch.integer<N>(AFFINE_Y, item)[0]) ^ negative;
  return odd.select(1, 0) | C::Scalar::is_reduced(launch.integer<N>(AFFINE_X, item)).select(0, 2);
}

// The last step of signing: writes r and s = (z + r d) / k.
template <class C, bool WITH_RECOVERY_ID = false>
KERNEL_BODY void ecdsa_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    const PrivateScalar<Scalar> key(launch, item);
    const auto r = ecdsa_r<C>(launch, item);
    const auto sum =
        Scalar::add(ecdsa_z<C>(launch, item), Scalar::from_integer(r).times(key.value));
    auto s = launch.residue<Scalar>(SECOND_SCALAR, item).times(sum);
    const Mask lowered = is_too_high<Scalar>(launch, s);
    s = select(lowered, Scalar::subtract({}, s), s);
    const Mask done =
        end_signing(launch, item, key.valid, has_usable_nonce<C>(launch, item) & ~is_zero(s));
    if constexpr (WITH_RECOVERY_ID) {
      static_assert(Scalar::BYTES == 4 * N);
      u8* signature = launch.outputs + size_t{item} * (8 * N + 1);
      write_unaligned(signature, masked(done, r));
      write_unaligned(signature + 4 * N, masked(done, s));
      signature[8 * N] = done.select(recovery_id<C>(launch, item, lowered), 0);
    } else {
      Scalar::write(launch.outputs, 2 * item, masked(done, r));
      Scalar::write(launch.outputs, 2 * item + 1, masked(done, s));
    }
  }
}

// a b / R, for a, b < n. An equation among such products holds if it does without the R.
template <class Scalar>
DEVICE Scalar scaled_product(const typename Scalar::Integer& a, const typename Scalar::Integer& b) {
  return Scalar::from_montgomery(a) * Scalar::from_montgomery(b);
}

template <class Scalar>
DEVICE Scalar scaled(const typename Scalar::Integer& a) {
  return Scalar::from_montgomery(Scalar::from_montgomery(a).to_integer());
}

// s k = z + r d, on the bytes that will be sent. A low s may have the other sign.
template <class C, bool WITH_RECOVERY_ID = false>
KERNEL_BODY void ecdsa_check(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const u8* with_id = launch.outputs + size_t{item} * (8 * N + 1);
    const auto part = [&](u32 i) {
      return WITH_RECOVERY_ID ? read_unaligned<N>(with_id + 4 * N * i)
                              : Scalar::read(launch.outputs, 2 * item + i);
    };
    const PrivateScalar<Scalar> key(launch, item);
    const auto r = part(0);
    right = right & ~is_zero(r) & is_equal(r, ecdsa_r<C>(launch, item));
    const auto due =
        scaled_product<Scalar>(r, key.value) + scaled<Scalar>(ecdsa_z<C>(launch, item));

    const auto s = part(1);
    right = right & is_valid_scalar<Scalar>(s) & ~is_too_high<Scalar>(launch, s);
    const auto found = scaled_product<Scalar>(s, launch.integer<N>(SCALAR, item));
    const Mask lowered = Mask::from_bit(launch.flags / LOW_S) & (found + due).is_zero();
    right = right & (found.equals(due) | lowered);
    if constexpr (WITH_RECOVERY_ID) {
      right = right & Mask::if_equal(with_id[8 * N], recovery_id<C>(launch, item, lowered));
    }
    require_signed(launch, item, key.valid, right);
  });
}

// The radix of the host's arithmetic.
template <class Scalar>
DEVICE typename Scalar::Integer host_radix() {
  constexpr auto radix = power_of_two((Scalar::LIMBS + 1) / 2 * 64, Scalar::Modulus::value());
  return radix;
}

// The last step of presigning: writes the entries that crates/cpu/src/weierstrass/presigned.rs
// describes.
template <class C>
KERNEL_BODY void ecdsa_presign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  ROLLED
  for (const u32 item : launch.share()) {
    const Mask usable = has_usable_nonce<C>(launch, item);
    const auto secret = launch.residue<Scalar>(SECOND_SCALAR, item).times(host_radix<Scalar>());
    Scalar::write(launch.outputs, 2 * item, masked(usable, ecdsa_r<C>(launch, item)));
    Scalar::write(launch.outputs, 2 * item + 1, masked(usable, secret));
  }
}

// The host passes over an entry whose r is zero.
template <class C>
KERNEL_BODY void ecdsa_check_presigned(const Launch& launch) {
  using Scalar = typename C::Scalar;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const auto secret = Scalar::read(launch.outputs, 2 * item + 1);
    const auto found = scaled_product<Scalar>(secret, launch.integer<Scalar::LIMBS>(SCALAR, item));
    right = right & Scalar::is_reduced(secret) & found.equals(scaled<Scalar>(host_radix<Scalar>()));
    const auto r = Scalar::read(launch.outputs, 2 * item);
    launch.ledger.require(is_zero(r) | (right & is_equal(r, ecdsa_r<C>(launch, item))));
  });
}

template <class Scalar>
DEVICE Mask is_pair_in_range(const Launch& launch, const typename Scalar::Integer& r,
                             const typename Scalar::Integer& s) {
  return is_valid_scalar<Scalar>(r) & is_valid_scalar<Scalar>(s) & ~is_too_high<Scalar>(launch, s);
}

// The item's two scalars, which it requires to be `first / divisor` and `second / divisor`.
template <class C, class Integer = typename C::Scalar::Integer>
DEVICE Combination<C> confirm_quotients(const Launch& launch, u32 item, const Integer& first,
                                        const Integer& second, const Integer& divisor) {
  using Scalar = typename C::Scalar;
  const auto quotient = [&](Plane plane, const Integer& dividend) {
    const auto found = launch.integer<Scalar::LIMBS>(plane, item);
    launch.ledger.require(Scalar::is_reduced(found) &
                          scaled_product<Scalar>(found, divisor).equals(scaled<Scalar>(dividend)));
    return found;
  };
  return {quotient(SCALAR, first), quotient(SECOND_SCALAR, second)};
}

// As scheme/verification.cuh describes it. Its scalars take an inversion, so `ecdsa_verify_scalars`
// finds them, and `scalars` only confirms those.
template <class C>
struct EcdsaRule {
  using Curve = C;
  static constexpr bool IS_NORMALIZED = false;

  static DEVICE typename C::Scalar::Integer part(const Launch& launch, u32 item, u32 i) {
    return C::Scalar::read(launch.signatures, 2 * item + i);
  }

  static DEVICE Mask is_in_range(const Launch& launch, u32 item) {
    return is_pair_in_range<typename C::Scalar>(launch, part(launch, item, 0),
                                                part(launch, item, 1));
  }

  static DEVICE Combination<C> scalars(const Launch& launch, u32 item) {
    return confirm_quotients<C>(launch, item, ecdsa_z<C>(launch, item), part(launch, item, 0),
                                part(launch, item, 1));
  }

  static DEVICE bool accepts(const Launch& launch, u32 item) {
    return has_x_vartime<C>(launch, item, part(launch, item, 0));
  }
};

// The first step of verifying: validates the key and the ranges, and finds z / s and r / s.
template <class C>
KERNEL_BODY void ecdsa_verify_scalars(const Launch& launch) {
  using Scalar = typename C::Scalar;
  using Rule = EcdsaRule<C>;
  const auto s = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::reduce(Rule::part(launch, item, 1)));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<Scalar::LIMBS>(SCALAR), s, [&](u32 item, const Scalar& inverse) {
        if (!begin_verification<C>(launch, item, Rule::is_in_range(launch, item))) return;
        const auto w = Scalar::from_montgomery(inverse.to_integer());  // as for the nonces
        launch.put(SCALAR, item, w.times(ecdsa_z<C>(launch, item)));
        launch.put(SECOND_SCALAR, item, w.times(Rule::part(launch, item, 0)));
      });
}

}  // namespace warpseal
