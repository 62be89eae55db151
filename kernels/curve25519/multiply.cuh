// Scalar multiplications on Edwards25519, and the ladder of X25519, over either field.
//
// Only the generator is known to have the prime order. Any other point is multiplied by exactly the
// integer k: by the odd one of k and k + 1, and then taken off again if that was too much.
#pragma once

#include "curve/secret_table.cuh"
#include "curve25519/edwards.cuh"

namespace warpseal {
namespace edwards {

using Scalar = C::Scalar;

DEVICE Digits<Scalar> rounded_up(Limbs<8> k, u32 window) {
  k[0] |= 1;
  return {k, Mask::from_word(0), window, window_count<Scalar>(window)};
}

// k G for a secret k below the order.
template <class F>
DEVICE Point<F> multiply_base(const SecretTable<C>& table, const Limbs<8>& k) {
  Digits<Scalar> digits(k, table.window());
  const Digit digit = digits.next(0);
  const Entry first = table.entry(0, digit.index);
  const auto plus = Integer25519::from_integer(first.slice<8>(0));
  const auto minus = Integer25519::from_integer(first.slice<8>(8));
  const auto x = select(digit.negative, (minus - plus).to_integer(), (plus - minus).to_integer());
  auto sum = Point<F>::from_affine(x, (plus + minus).to_integer());
  ROLLED
  for (u32 position = 1; position < digits.count(); position++) {
    const Digit next = digits.next(position);
    sum = sum.plus(table.entry(position, next.index), next.negative);
  }
  return sum;
}

// sum + k P, or sum - k P, for a public k below the order, from a table of P.
template <class F>
DEVICE Point<F> add_multiple_vartime(Point<F> sum, const Table& table, const Limbs<8>& k,
                                     Mask negative) {
  auto digits = rounded_up(k, table.window);
  ROLLED
  for (u32 position = 0; position < digits.count() + (~k[0] & 1); position++) {
    const bool is_excess = position == digits.count();
    const Digit digit = is_excess ? Digit{0, Mask::from_word(~0u)} : digits.next(position);
    const Entry entry = load<24>(table.entry<C>(is_excess ? 0 : position, digit.index));
    sum = sum.plus(entry, digit.negative ^ negative);
  }
  return sum;
}

// P, 3P, 5P and so on, then 2P, in global memory, with those of a launch's threads side by side.
template <class F>
class OddTerms {
 public:
  static constexpr u32 WINDOW = 4, COUNT = 1u << (WINDOW - 1);

  DEVICE OddTerms(u32* scratch, Point<F> p) : words_(scratch + size_t{thread_index()} * 8) {
    put(0, p.to_term());
    p = p.doubled();
    put(COUNT, p.to_term());
    ROLLED
    for (u32 i = 1; i < COUNT; i++) {
      const auto pair = [&](int first) { return pair_vartime(i == 1 ? 0 : COUNT, first); };
      p = p.template plus_pairs<true>(pair, Mask::from_word(0));
      put(i, p.to_term());
    }
  }

  // Two integers of a term, from number `first` on.
  DEVICE Limbs<16> pair_vartime(u32 index, int first) const {
    const auto low = load<8>(place(index, first)), high = load<8>(place(index, first + 1));
    Limbs<16> pair;
    UNROLLED
    for (int i = 0; i < 16; i++) pair[i] = low.or_zero(i) | high.or_zero(i - 8);
    return pair;
  }

  // Reads those of every term, and keeps one's; or for an index beyond them, the identity's.
  DEVICE Limbs<16> select_pair(u32 index, int first) const {
    Limbs<16> chosen = {{first == 0}};
    chosen[8] = first == 0 ? 1 : 2;
    ROLLED
    for (u32 i = 0; i < COUNT; i++) {
      chosen = select(Mask::if_zero(index ^ i), pair_vartime(i, first), chosen);
    }
    return chosen;
  }

 private:
  DEVICE u32* place(u32 index, int part) const {
    return words_ + size_t{(4 * index + part) * thread_count()} * 8;
  }

  DEVICE void put(u32 index, const Term& term) {
    UNROLLED
    for (int part = 0; part < 4; part++) store(place(index, part), term.slice<8>(8 * part));
  }

  u32* words_;
};

// k P for any point, and any k below the order. The excess is the digit at position -1.
template <bool SECRET, class F>
DEVICE Point<F> multiply(const Point<F>& p, const u32* k, u32* scratch) {
  constexpr int WINDOW = OddTerms<F>::WINDOW, LAST = window_count<Scalar>(WINDOW) - 1;
  const OddTerms<F> terms(scratch, p);
  auto sum = Point<F>::identity();
  ROLLED
  for (int position = LAST; position >= (SECRET || k[0] % 2 == 0 ? -1 : 0); position--) {
    Digit digit = {k[0] % 2 * OddTerms<F>::COUNT, Mask::from_word(~0u)};
    if (position >= 0) {
      ROLLED
      for (int i = position < LAST ? WINDOW : 0; i > 0; i--) sum = sum.doubled();
      digit = rounded_up(load<8>(k), WINDOW).at(position);
    }
    const auto pair = [&](int first) {
      return SECRET ? terms.select_pair(digit.index, first)
                    : terms.pair_vartime(digit.index, first);
    };
    sum = sum.template plus_pairs<true>(pair, digit.negative);
  }
  return sum;
}

}  // namespace edwards

// A point of Curve25519 or its twist, by u = x / z.
template <class F>
struct MontgomeryPoint {
  F x, z;
};

// k P for a secret k < 2^255 that is even, by RFC 7748's ladder. The sum of the two points does not
// depend on their order, so only the one that is doubled has to be chosen.
template <class F>
DEVICE MontgomeryPoint<F> ladder(const Limbs<8>& u, const u32* k) {
  const F base = F::from_integer(u);
  MontgomeryPoint<F> p = {F::one(), F::zero()}, q = {base, F::one()};
  u32 last_bit = 0;
  ROLLED
  for (int position = 254; position >= 0; position--) {
    const u32 bit = k[position / 32] >> position % 32;
    const Mask swap = Mask::from_bit(bit ^ last_bit);
    last_bit = bit;

    const auto a = p.x + p.z, b = p.x - p.z, c = q.x + q.z, d = q.x - q.z;
    const F da = d * a, cb = c * b;
    const F aa = Sum<F, 2>::select(swap, c, a).squared();
    const F bb = Sum<F, 2>::select(swap, d, b).squared();
    q = {(da + cb).squared(), base * (da - cb).squared()};
    const auto e = aa - bb;
    p = {aa * bb, e * (aa + times_small(e, 121665))};
  }
  return p;
}

}  // namespace warpseal
