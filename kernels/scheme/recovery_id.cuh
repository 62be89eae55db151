// ECDSA signatures with a recovery id: verifying them, and recovering their keys.
#pragma once

#include "scheme/ecdsa.cuh"
#include "scheme/public_keys.cuh"

namespace warpseal {

// The product must be the point that the id names. `Launch::contexts` has each item's id as one
// byte, so that r and s stay aligned.
template <class C>
struct RecoveryIdRule : EcdsaRule<C> {
  static constexpr bool IS_NORMALIZED = true;

  static DEVICE bool accepts(const Launch& launch, u32 item) {
    return is_equal(ecdsa_r<C>(launch, item), EcdsaRule<C>::part(launch, item, 0))
               .holds_vartime() &&
           recovery_id<C>(launch, item, Mask::from_word(0)) == launch.contexts.at(item)[0];
  }
};

// A signature whose key is (s R - z G) / r. Here r, s and the id lie together.
template <class C>
struct Recoverable {
  using Scalar = typename C::Scalar;
  static constexpr int N = Scalar::LIMBS;

  Limbs<N> r, s;
  u32 id;

  DEVICE Recoverable(const Launch& launch, u32 item) {
    const u8* bytes = launch.signatures + size_t{item} * (8 * N + 1);
    r = read_unaligned<N>(bytes);
    s = read_unaligned<N>(bytes + 4 * N);
    id = bytes[8 * N];
  }

  // R, which takes the place of a public key. The tag is zero if the signature is malformed.
  DEVICE Encoding<C> point_vartime(const Launch& launch) const {
    auto x = r;
    const bool has_x = is_pair_in_range<Scalar>(launch, r, s).holds_vartime() && id < 4 &&
                       (id < 2 || !add_to(x, Scalar::modulus()));
    return {has_x ? 2 + id % 2 : 0, x};
  }
};

// The first step of recovering.
template <class C>
KERNEL_BODY void ecdsa_recover_scalars_vartime(const Launch& launch) {
  using Scalar = typename C::Scalar;
  const auto r = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::reduce(Recoverable<C>(launch, item).r));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<Scalar::LIMBS>(SCALAR), r, [&](u32 item, const Scalar& inverse) {
        const Recoverable<C> signature(launch, item);
        const bool found = load_base_vartime(launch, item, signature.point_vartime(launch));
        launch.statuses[item] = found ? UNDECIDED : INVALID_SIGNATURE;
        if (!found) return;
        const auto w = Scalar::from_montgomery(inverse.to_integer());
        launch.put(SCALAR, item, Scalar::subtract({}, w.times(ecdsa_z<C>(launch, item))));
        launch.put(SECOND_SCALAR, item, w.times(signature.s));
      });
}

// For `verify_point`: any finite product is the key.
template <class C>
struct RecoveringRule {
  using Curve = C;

  static DEVICE bool accepts(const Launch&, u32) { return true; }
};

template <class C>
KERNEL_BODY void ecdsa_recover_check_vartime(const Launch& launch) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    const Recoverable<C> signature(launch, item);
    bool has_key = confirm_base_vartime(launch, item, signature.point_vartime(launch));
    if (has_key) {
      const auto minus_z = C::Scalar::subtract({}, ecdsa_z<C>(launch, item));
      const auto scalars = confirm_quotients<C>(launch, item, minus_z, signature.s, signature.r);
      has_key = confirm_combination_vartime<C, true>(launch, item, scalars);
    }
    const Mask right = holds_product<C>(launch, item, point_slot<C>(launch, item));
    launch.ledger.require(
        is_settled(launch, item, Mask::from_bit(!has_key), INVALID_SIGNATURE, right));
  }
}

}  // namespace warpseal
