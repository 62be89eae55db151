// Halves the doublings of a verification, by Antipa and others' method as Pornin applies it to
// EdDSA.
//
// A short t makes t k short too, modulo the order 8 L of the whole group. An odd t below L has no
// factor in common with that. So S G - k A is R exactly if (t S) G - (t k) A - t R is the identity,
// also where A or R has a part of small order.
#pragma once

#include "curve25519/multiply.cuh"

namespace warpseal {
namespace edwards {

// An odd t, and t k modulo 8 L by its size and sign. All are below L.
struct ShortScalars {
  Limbs<8> multiplier, product;
  bool is_negative;
};

// x / 2^192, to 22 bits, for x >= 2^124.
DEVICE float roughly(const Limbs<8>& x) {
  float value = 0;
  UNROLLED
  for (int i = 3; i < 8; i++) value = value * 0x1p-32f + float(x[i]);
  return value * 0x1p32f;
}

// x times a word, modulo 2^256.
DEVICE Limbs<8> times_word(const Limbs<8>& x, u32 factor) {
  return P25519Prime::multiply_add(x, factor, {}).slice<8>(0);
}

// Euclid's algorithm on 8 L and k, stopped halfway. Each remainder is its multiplier times k, with
// signs that alternate, and of two neighbouring multipliers one is odd. Nearly always both results
// are below 2^132. If a huge quotient stalls it, the multiplier is 1.
DEVICE ShortScalars shorten_vartime(const Limbs<8>& k) {
  ShortScalars larger = {{}, times_word(Scalar::modulus(), 8), true}, smaller = {{{1}}, k, false};
  ROLLED
  for (int step = 0; step < 256; step++) {
    if (is_less(smaller.product, Limbs<8>{{0, 0, 0, 1 << 28}}).holds_vartime()) {
      if (smaller.multiplier[0] % 2 == 1) return smaller;
      if (Scalar::is_reduced(larger.product).holds_vartime()) return larger;
      break;
    }
    // It is never too large. What it lacks, the next step makes up for.
    const float ratio = roughly(larger.product) / roughly(smaller.product) * (1 - 0x1p-19f);
    const u32 quotient = ratio < 1 ? 1 : ratio < 0x1p31f ? u32(ratio) : 1u << 31;
    subtract_from(larger.product, times_word(smaller.product, quotient));
    add_to(larger.multiplier, times_word(smaller.multiplier, quotient));
    if (is_less(larger.product, smaller.product).holds_vartime()) {
      const ShortScalars rest = larger;
      larger = smaller;
      smaller = rest;
    }
  }
  return {{{1}}, k, false};
}

// Whether they are as `shorten_vartime` promises for k.
DEVICE Mask are_short_scalars_of(const Limbs<8>& k, const ShortScalars& found) {
  const Limbs<8>&t = found.multiplier, &size = found.product;
  const Mask in_range = Scalar::is_reduced(t) & Scalar::is_reduced(size) & Mask::from_bit(t[0]);
  const auto product = found.is_negative ? Scalar::subtract({}, size) : size;
  const u32 low = found.is_negative ? 0 - size[0] : size[0];
  return in_range & is_equal(Scalar::from_integer(t).times(k), product) &
         Mask::if_zero((t[0] * k[0] - low) % 8);
}

// The multiples of P count 2^16 times in a shadow, so that they cannot pass for those of Q.
DEVICE Shadow weighted(Shadow shadow, bool is_of_p) { return shadow.doubled(16 * is_of_p); }

// +-a P + b Q, with one chain of doublings, for an odd b. `point(0)` is P and `point(1)` is Q, with
// z = 1. The scalars lie in memory, where their top bits do not count, and take the steps of the
// longer.
template <class F, class Points>
DEVICE Point<F> multiply_both_vartime(Points point, const u32* a, Mask is_negative, const u32* b,
                                      u32* scratch, Shadow& shadow) {
  using Terms = OddTerms<F>;
  static_assert(Terms::WINDOW == 4);
  const auto terms = [&](u32 which) { return Terms(scratch, which); };
  ROLLED
  for (u32 which = 0; which < 2; which++) terms(which).fill(point(which));

  int count = 33;
  ROLLED
  for (int i = count; i < 64; i++) {
    if (((a[i / 8] | b[i / 8]) >> i % 8 * 4 & (i < 63 ? 15 : 7)) != 0) count = i + 1;
  }
  auto sum = Point<F>::identity();
  // Two steps to a window. Step -1 takes off the excess of an even a.
  ROLLED
  for (int step = 2 * count - 1; step >= (a[0] % 2 == 0 ? -1 : 0); step--) {
    const u32 which = step >= 0 && step % 2 == 1;
    Digit digit = {0, Mask::from_word(~0u)};
    if (step >= 0) {
      double_both(sum, shadow, which == 1 && step < 2 * count - 1 ? Terms::WINDOW : 0);
      // As in curve/digits.cuh, straight from memory.
      const u32 *k = which ? b : a, word = step / 16, above = word < 7 ? k[word + 1] : 0;
      const u32 bits =
          funnel_right(word < 7 ? k[word] : k[7] << 1 >> 1, above, step / 2 % 8 * 4 + 1);
      const Mask negative = ~Mask::from_bit(bits >> 3 | (step / 2 + 1 == count));
      digit = {(bits ^ negative.word()) % 8, negative};
    }
    if (which == 0) digit.negative = digit.negative ^ is_negative;
    const auto pair = [&](int first) { return terms(which).pair_vartime(digit.index, first); };
    sum = sum.template plus_pairs<true>(pair, digit.negative);
    shadow = shadow + weighted(digit.shadow(), which == 0);
  }
  return sum;
}

}  // namespace edwards
}  // namespace warpseal
