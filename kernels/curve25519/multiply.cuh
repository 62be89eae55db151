// Scalar multiplications on Edwards25519, and the ladder of X25519, over either field.
//
// Only the generator is known to have the prime order. Any other point is multiplied by exactly the
// integer k: by the odd one of k and k + 1, and then taken off again if that was too much.
//
// Each leaves a trace or a shadow of its steps, as on the other curves.
#pragma once

#include "curve/secret_table.cuh"
#include "curve25519/edwards.cuh"

namespace warpseal {

// The integer that `Point::plus` multiplies y - x by.
template <>
DEVICE u32 trace_of_term<Edwards25519>(const Limbs<2>& lowest, Mask negative) {
  return negative.select(lowest[0], lowest[1]);
}

namespace edwards {

using Scalar = C::Scalar;

DEVICE Digits<Scalar> rounded_up(Limbs<8> k, u32 window, Mask negative = Mask::from_word(0)) {
  k[0] |= 1;
  return {k, negative, window, window_count<Scalar>(window)};
}

// k G for a secret k below the order.
template <class F>
DEVICE Point<F> multiply_base(const SecretTable<C>& table, const Limbs<8>& k, u32& trace) {
  Digits<Scalar> digits(k, table.window());
  const auto term = [&](u32 position, const Digit& digit) {
    const Entry entry = table.entry(position, digit.index);
    // If it were put off, the kernel in doubles would spill.
    trace = opaque(trace + trace_of_term<C>({{entry[0], entry[8]}}, digit.negative));
    return entry;
  };
  const Digit digit = digits.next(0);
  auto sum = Point<F>::from_entry(term(0, digit), digit.negative);
  ROLLED
  for (u32 position = 1; position < digits.count(); position++) {
    const Digit next = digits.next(position);
    sum = sum.plus(term(position, next), next.negative);
  }
  return sum;
}

// Adds a walk's terms to any sum.
template <class F>
DEVICE Point<F> add_terms_vartime(Point<F> sum, TableWalk<C> walk, Shadow& shadow) {
  ROLLED
  while (!walk.is_over()) {
    const auto [entry, negative] = walk.next_vartime(shadow);
    sum = sum.plus(load<24>(entry), negative);
  }
  return sum;
}

// P, 3P, 5P and so on, then 2P, in global memory, with those of a launch's threads side by side.
template <class F>
class OddTerms {
 public:
  static constexpr u32 WINDOW = 4, COUNT = 1u << (WINDOW - 1);

  // A thread may have two. The second takes over the first one's place for 2P.
  DEVICE explicit OddTerms(u32* scratch, u32 which = 0)
      : words_(scratch + (size_t{which} * 4 * COUNT * thread_count() + thread_index()) * 8) {}

  // The z of P is 1.
  DEVICE void fill(Point<F> p) {
    put(0, p.to_term());
    p = p.doubled(F::one());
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

// k P for any point with z = 1, and any k below the order. The excess is the digit at position -1.
template <bool SECRET, class F>
DEVICE Point<F> multiply(const Point<F>& p, const u32* k, u32* scratch, Shadow& shadow) {
  constexpr int WINDOW = OddTerms<F>::WINDOW, LAST = window_count<Scalar>(WINDOW) - 1;
  OddTerms<F> terms(scratch);
  terms.fill(p);
  auto sum = Point<F>::identity();
  ROLLED
  for (int position = LAST; position >= (SECRET || k[0] % 2 == 0 ? -1 : 0); position--) {
    Digit digit = {k[0] % 2 * OddTerms<F>::COUNT, Mask::from_word(~0u)};
    if (position >= 0) {
      double_both(sum, shadow, position < LAST ? WINDOW : 0);
      digit = rounded_up(load<8>(k), WINDOW).at(position);
    }
    const auto pair = [&](int first) {
      return SECRET ? terms.select_pair(digit.index, first)
                    : terms.pair_vartime(digit.index, first);
    };
    sum = sum.template plus_pairs<true>(pair, digit.negative);
    shadow = shadow + digit.shadow().only_if(~Mask::if_equal(digit.index, OddTerms<F>::COUNT));
  }
  return sum;
}

}  // namespace edwards

// A point of Curve25519 or its twist, by u = x / z.
template <class F>
struct MontgomeryPoint {
  F x, z;
};

// k P and (k + 1) P, and the shadow of the integer whose bits say where the two changed places.
template <class F>
struct Rungs {
  MontgomeryPoint<F> p, q;
  Shadow swaps;
};

// For a secret k < 2^255 that is even, by RFC 7748's ladder. The sum of the two points does not
// depend on their order, so only the one that is doubled has to be chosen.
template <class F>
DEVICE Rungs<F> ladder(const Limbs<8>& u, const u32* k) {
  const F base = F::from_integer(u);
  MontgomeryPoint<F> p = {F::one(), F::zero()}, q = {base, F::one()};
  u32 last_bit = 0;
  Shadow swaps;
  ROLLED
  for (int position = 254; position >= 0; position--) {
    const u32 bit = k[position / 32] >> position % 32;
    const Mask swap = Mask::from_bit(bit ^ last_bit);
    last_bit = bit;
    swaps = swaps.doubled() + Shadow{1}.only_if(swap);

    const auto a = p.x + p.z, b = p.x - p.z, c = q.x + q.z, d = q.x - q.z;
    const F da = d * a, cb = c * b;
    const F aa = Sum<F, 2>::select(swap, c, a).squared();
    const F bb = Sum<F, 2>::select(swap, d, b).squared();
    q = {(da + cb).squared(), base * (da - cb).squared()};
    const auto e = aa - bb;
    p = {aa * bb, e * (aa + times_small(e, 121665))};
  }
  return {p, q, swaps};
}

}  // namespace warpseal
