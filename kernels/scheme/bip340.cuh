// Schnorr signatures on secp256k1 (BIP-340), of messages as they are. A key or a nonce whose point
// has an odd y counts as its negative.
#pragma once

#include "curve/secp256k1.cuh"
#include "hash/pieces.cuh"
#include "scheme/verification.cuh"

namespace warpseal {
namespace bip340 {

using C = Secp256k1;
using Scalar = C::Scalar;

// SHA-256's state after the first block of each tagged hash.
CONSTEXPR Limbs<8> aux_tag() {
  return hex<8>("24dd32194eba7e70ca0fabb90fa3166d3afbe4b14c44df974aac2739249e850a");
}
CONSTEXPR Limbs<8> nonce_tag() {
  return hex<8>("46615b35f4bfbff79f8dc67183627ab3602171805735866121a29e5468b07b4c");
}
CONSTEXPR Limbs<8> challenge_tag() {
  return hex<8>("9cecba112392538111679112d1627e0f97c87550003cc76590f6116433e9b66a");
}

// The tagged hash of `first`, the key's x and the message, modulo n.
template <class Piece>
DEVICE Limbs<8> hash_to_scalar(const Limbs<8>& tag, const Piece& first, const Launch& launch,
                               u32 item) {
  const Span key = {launch.public_key_of(item) + 1, 32}, message = launch.messages.at(item);
  const auto digest = continue_hash<Sha256>(to_bytes(tag), 1, first, key, message);
  return Scalar::reduce(leading_integer<8>(digest));
}

DEVICE Limbs<8> negated_if(Mask mask, const Limbs<8>& scalar) {
  return select(mask, Scalar::subtract({}, scalar), scalar);
}

DEVICE Mask has_odd_key(const Launch& launch, u32 item) {
  return has_odd_y<C>(launch.public_key_of(item));
}

// SCALAR becomes the nonce. Where the launch has a seed, it held the auxiliary randomness; else
// that is zero.
KERNEL_BODY void nonces(const Launch& launch) {
  constexpr Limbs<8> aux_state = aux_tag(), tag = nonce_tag();
  ROLLED
  for (const u32 item : launch.share()) {
    const auto aux = launch.seed ? launch.integer<8>(SCALAR, item) : Limbs<8>{};
    auto hidden = leading_integer<8>(Hasher<Sha256>::finish(to_bytes(aux), to_bytes(aux_state), 1));
    const auto d = negated_if(has_odd_key(launch, item), PrivateScalar<Scalar>(launch, item).value);
    UNROLLED
    for (int i = 0; i < 8; i++) hidden[i] ^= d[i];
    launch.put(SCALAR, item, hidden);
    launch.put(SCALAR, item,
               hash_to_scalar(tag, LimbBytes{launch.plane<8>(SCALAR, item)}, launch, item));
  }
}

// k + e d, where the challenge e covers these bytes of the product's x.
template <class Piece>
DEVICE Limbs<8> find_s(const Launch& launch, u32 item, const Piece& x) {
  constexpr Limbs<8> tag = challenge_tag();
  const auto e = hash_to_scalar(tag, x, launch, item);
  const auto d = negated_if(has_odd_key(launch, item), PrivateScalar<Scalar>(launch, item).value);
  const Mask odd = Mask::from_bit(launch.integer<8>(AFFINE_Y, item)[0]);
  const auto k = negated_if(odd, launch.integer<8>(SCALAR, item));
  return Scalar::add(k, Scalar::from_integer(e).times(d));
}

// The last step of signing: writes the product's x, and s.
KERNEL_BODY void sign(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto s = find_s(launch, item, LimbBytes{launch.plane<8>(AFFINE_X, item)});
    const Mask valid_key = PrivateScalar<Scalar>(launch, item).valid;
    const Mask done =
        end_signing(launch, item, valid_key, ~is_zero(launch.integer<8>(SCALAR, item)));
    write_integer(launch.outputs, 2 * item, masked(done, launch.integer<8>(AFFINE_X, item)));
    write_integer(launch.outputs, 2 * item + 1, masked(done, s));
  }
}

KERNEL_BODY void check(const Launch& launch) {
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const auto s = find_s(launch, item, Span{launch.outputs + size_t{item} * 64, 32});
    right = right &
            is_equal(read_integer<8>(launch.outputs, 2 * item), launch.integer<8>(AFFINE_X, item)) &
            is_equal(read_integer<8>(launch.outputs, 2 * item + 1), s);
    require_signed(launch, item, PrivateScalar<Scalar>(launch, item).valid, right);
  });
}

// As scheme/verification.cuh describes it: s G - e Q has the x of r, and an even y.
struct Rule {
  using Curve = C;
  static constexpr bool IS_NORMALIZED = true;

  static DEVICE Mask is_in_range(const Launch& launch, u32 item) {
    return Scalar::is_reduced(read_integer<8>(launch.signatures, 2 * item + 1));
  }

  static DEVICE Combination<C> scalars(const Launch& launch, u32 item) {
    constexpr Limbs<8> tag = challenge_tag();
    const auto e =
        hash_to_scalar(tag, Span{launch.signatures + size_t{item} * 64, 32}, launch, item);
    return {read_integer<8>(launch.signatures, 2 * item + 1),
            negated_if(~has_odd_key(launch, item), e)};
  }

  // No x equals an r of p or more.
  static DEVICE bool accepts(const Launch& launch, u32 item) {
    const auto r = read_integer<8>(launch.signatures, 2 * item);
    return is_equal(launch.integer<8>(AFFINE_X, item), r).holds_vartime() &&
           launch.integer<8>(AFFINE_Y, item)[0] % 2 == 0;
  }
};

}  // namespace bip340
}  // namespace warpseal
