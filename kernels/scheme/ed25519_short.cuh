// Verifies Ed25519 signatures under keys that have no table, by curve25519/short_scalars.cuh. These
// steps follow `verify_scalars` and `verify_keys`, and give the verdicts of `verify_point`.
#pragma once

#include "curve25519/short_scalars.cuh"
#include "scheme/ed25519.cuh"

namespace warpseal {
namespace ed25519 {

// Nothing is normalized or signed here, which leaves these planes free. The sign of t k is the top
// bit of t's.
constexpr Plane MINUS_R = AFFINE_X, MULTIPLIER = DIGEST, SHORT_PRODUCT = ZZZ;
constexpr u32 SIGN = 1u << 31;

DEVICE ShortScalars short_scalars(const Launch& launch, u32 item) {
  auto t = launch.integer<8>(MULTIPLIER, item);
  const bool is_negative = t[7] & SIGN;
  t[7] &= ~SIGN;
  return {t, launch.integer<8>(SHORT_PRODUCT, item), is_negative};
}

DEVICE Limbs<8> times_s(const Launch& launch, u32 item, const Limbs<8>& t) {
  return Scalar::from_integer(t).times(read(launch.signatures, 2 * item + 1));
}

// Decodes R, which must be the one encoding of a point, and finds the three scalars.
KERNEL_BODY void verify_short_scalars(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    if (!load_negative_vartime(launch, MINUS_R, item, read(launch.signatures, 2 * item))) {
      launch.statuses[item] = INVALID_SIGNATURE;
      continue;
    }
    auto found = shorten_vartime(launch.integer<8>(SECOND_SCALAR, item));
    launch.put(SCALAR, item, times_s(launch, item, found.multiplier));
    launch.put(SHORT_PRODUCT, item, found.product);
    found.multiplier[7] |= found.is_negative ? SIGN : 0;
    launch.put(MULTIPLIER, item, found.multiplier);
  }
}

// The product is (t S) G - (t k) A - t R. An item that has failed gets none.
KERNEL_BODY void multiply_thrice_vartime(const Launch& launch) {
  using F = Integer25519;
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    const u32* t = launch.plane<8>(MULTIPLIER, item);
    const Mask is_negative = Mask::from_bit(t[7] / SIGN);
    const auto point = [&](u32 which) {
      const Plane plane = which ? MINUS_R : BASE_X;
      return Point<F>::from_affine(launch.integer<8>(plane, item),
                                   launch.integer<8>(Plane(plane + 1), item));
    };
    Shadow shadow;
    auto sum = multiply_both_vartime<F>(point, launch.plane<8>(SHORT_PRODUCT, item), is_negative, t,
                                        launch.scratch, shadow);
    sum = add_terms_vartime(sum, {launch.table, launch.integer<8>(SCALAR, item)}, shadow);
    put_product(launch, item, sum, shadow.canonical());
  }
}

DEVICE u32 short_verdict(const Launch& launch, u32 item) {
  const Mask is_identity = is_zero(launch.integer<8>(X, item)) &
                           is_equal(launch.integer<8>(Y, item), launch.integer<8>(ZZ, item));
  return is_identity.select(DONE, INVALID_SIGNATURE);
}

KERNEL_BODY void verify_short_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] == UNDECIDED) launch.statuses[item] = short_verdict(launch, item);
  }
}

// Once k has been hashed again.
KERNEL_BODY void verify_short_check(const Launch& launch) {
  for_each_open_item(launch, [&](u32 item) -> u32 {
    if (!confirm_negative_vartime(launch, MINUS_R, item, read(launch.signatures, 2 * item))) {
      return INVALID_SIGNATURE;
    }
    const ShortScalars found = short_scalars(launch, item);
    launch.ledger.require(are_short_scalars_of(launch.integer<8>(SECOND_SCALAR, item), found));
    const Shadow of_key = Shadow::of(found.product).negated_if(Mask::from_bit(found.is_negative));
    const Shadow steps = Digits<Scalar>::shadow_of(times_s(launch, item, found.multiplier)) +
                         weighted(of_key, true) + Shadow::of(found.multiplier);
    launch.ledger.require(edwards::is_sound(launch, item, steps.canonical()));
    return short_verdict(launch, item);
  });
}

}  // namespace ed25519
}  // namespace warpseal
