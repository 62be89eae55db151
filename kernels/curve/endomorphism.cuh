// Gallant, Lambert and Vanstone's method, for a 256-bit curve with a = 0. There (beta x, y) is
// lambda (x, y), so k P = k1 P + k2 lambda P with two scalars of half the length.
//
// The curve's `Endomorphism` has beta; the odd a and b for which (a, -b) and (a + b, a) span the
// pairs with i + j lambda = 0 modulo n; and a / n and b / n, times 2^384. 2a + b < 2^129.
#pragma once

#include "curve/digits.cuh"

namespace warpseal {

template <class C, class = void>
constexpr bool HAS_ENDOMORPHISM = false;
template <class C>
constexpr bool HAS_ENDOMORPHISM<C, std::void_t<typename C::Endomorphism>> = true;

// (k1, k2) = (k, 0) - c1 (a, -b) - c2 (a + b, a), where c1 and c2 are within 1 of k a / n and of
// k b / n. Their parities are chosen to make both halves odd, as `Digits` needs them.
template <class C>
class Halves {
 public:
  using Scalar = typename C::Scalar;

  DEVICE explicit Halves(const Limbs<8>& k) {
    using E = typename C::Endomorphism;
    constexpr auto a = E::a(), b = E::b();
    constexpr auto a_over_n = E::a_over_n(), b_over_n = E::b_over_n();
    const Half c1 = nearby(k, a_over_n, ~k[0]), c2 = nearby(k, b_over_n, k[0]);
    const Half c2_a = times(c2, a);
    halves_[0] = k.slice<5>(0);
    subtract_from(halves_[0], times(c1, a));
    subtract_from(halves_[0], c2_a);
    subtract_from(halves_[0], times(c2, b));
    halves_[1] = times(c1, b);
    subtract_from(halves_[1], c2_a);
  }

  static CONSTEXPR u32 count(u32 window) { return (129 + window - 1) / window; }

  DEVICE Digits<Scalar> digits(bool second, u32 window) const {
    const Half half = select(Mask::from_bit(second), halves_[1], halves_[0]);
    const Mask negative = Mask::from_bit(half[4] >> 31);
    Half negated = {};
    subtract_from(negated, half);
    const Half magnitude = select(negative, negated, half);
    CHECK(magnitude[0] & 1 && magnitude[4] < 2);
    return {magnitude.slice<8>(0), negative, window, count(window)};
  }

  // The second half counts 2^16 times in a shadow, so that it cannot pass for the first.
  static DEVICE Shadow weighted(Shadow shadow, bool second) { return shadow.doubled(16 * second); }

  DEVICE Shadow shadow() const {
    const auto of = [](const Half& half) { return Shadow::of(half) - Shadow{half[4] >> 31}; };
    return of(halves_[0]) + weighted(of(halves_[1]), true);
  }

 private:
  // In two's complement.
  using Half = Limbs<5>;

  static DEVICE Half nearby(const Limbs<8>& k, const Limbs<8>& ratio, u32 parity) {
    Half c = wide_product(k, ratio).slice<5>(12);
    add_to(c, {{(c[0] ^ parity) & 1}});
    return c;
  }

  static DEVICE Half times(const Half& x, const Half& y) { return wide_product(x, y).slice<5>(0); }

  Half halves_[2];
};

}  // namespace warpseal
