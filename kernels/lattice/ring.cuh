// Z_Q[X] / (X^256 + 1), and its number-theoretic transform by one warp.
//
// Values are signed and not fully reduced. Nothing here branches on one or divides one.
#pragma once

#include "lattice/shared.cuh"

namespace warpseal::lattice {

// A constant w with |w| < Q / 2, and round(2^32 w / Q), for Shoup's product.
struct alignas(8) Factor {
  i32 value, quotient;
};

template <i32 Q>
CONSTEXPR i64 power(i64 base, u32 exponent) {
  i64 result = 1;
  for (; exponent > 0; exponent /= 2, base = base * base % Q) {
    if (exponent % 2) result = result * base % Q;
  }
  return result;
}

template <i32 Q>
CONSTEXPR Factor factor_of(i64 residue) {
  const i64 w = residue > Q / 2 ? residue - Q : residue;
  return {i32(w), i32((w * (i64{1} << 32) + (w < 0 ? -Q : Q) / 2) / Q)};
}

// Entry k is the root to the power of k's LAYERS bits in reverse.
template <i32 Q, int LAYERS>
CONSTEXPR Words<Factor, 1 << LAYERS> twiddles_of(i64 root) {
  Words<Factor, 1 << LAYERS> table{};
  for (u32 k = 0; k < 1u << LAYERS; k++) {
    u32 reversed = 0;
    for (int bit = 0; bit < LAYERS; bit++) reversed |= (k >> bit & 1) << (LAYERS - 1 - bit);
    table.word[k] = factor_of<Q>(power<Q>(root, reversed));
  }
  return table;
}

template <i32 Q, int LAYERS, i64 ROOT>
GLOBAL_MEMORY Words<Factor, 1 << LAYERS> TWIDDLES = twiddles_of<Q, LAYERS>(ROOT);

// floor(n / D) for n < 2^30. The reciprocal is too large by less than D / 2^SHIFT, and n D <
// 2^SHIFT.
template <u32 D>
DEVICE u32 divided_by(u32 n) {
  constexpr int SHIFT = 31 + (D >> 18 ? 18 : D >> 17 ? 17 : 11);
  static_assert(D >> (SHIFT - 31) == 1);
  constexpr u32 RECIPROCAL = ((u64{1} << SHIFT) + D - 1) / D;
  CHECK(n < 1u << 30);
  return u64{n} * RECIPROCAL >> SHIFT;
}

// ROOT has the order 2^(LAYERS + 1). `inverse` also multiplies by SCALE.
template <i32 MODULUS, int LAYERS, i64 ROOT, i64 SCALE>
struct Ring {
  static constexpr i32 Q = MODULUS;
  static_assert(power<Q>(ROOT, 1 << LAYERS) == Q - 1 && i64{Q} << LAYERS < i64{1} << 31);

  // For any v the result is at most 3 Q / 4 in size: the quotient is off by 1/2 + |v| / 2^33.
  static DEVICE i32 times_any(i32 v, Factor w) {
    const u32 quotient = (i64{v} * w.quotient + (i64{1} << 31)) >> 32;
    return u32(v) * u32(w.value) - quotient * u32(Q);
  }

  // The same for the values within a transform. If those are below 2^32 / Q, two products suffice,
  // as in Plantard's method: the low word of the first is the fraction of v w / Q, and off by less
  // than 1 / (2 Q).
  static DEVICE i32 times(i32 v, Factor w) {
    if constexpr (i64{Q} << LAYERS >= (i64{1} << 32) / Q) return times_any(v, w);
    CHECK(-(Q << LAYERS) <= v && v <= Q << LAYERS);
    return (i64{i32(u32(v) * u32(w.quotient))} * Q + (i64{1} << 31)) >> 32;
  }

  static DEVICE i32 reduced(i32 v) {
    constexpr Factor ONE = factor_of<Q>(1);
    return times_any(v, ONE);
  }

  // From (-Q, Q) to [0, Q).
  static DEVICE u32 canonical(i32 v) {
    CHECK(-Q < v && v < Q);
    return v + (Q & v >> 31);
  }

  static DEVICE Factor twiddle(u32 k) { return TWIDDLES<Q, LAYERS, ROOT>.word[k]; }

  // Each layer adds at most 3 Q / 4 to the size of the values.
  static KERNEL_BODY Spectrum forward(const Exchange& exchange, Polynomial polynomial) {
    const u32 lane = lane_in_warp();
    spread<4, 2, 1>(polynomial.value, 1);
    auto middle = exchange.rearrange<Layout::MIDDLE>(polynomial);
    spread<4, 2, 1>(middle.value, 8 + lane / 4);
    Spectrum spectrum = exchange.rearrange<Layout::QUADS>(middle);
    UNROLLED
    for (int half = 0; half < 2; half++) {
      if constexpr (LAYERS == 8) {
        spread<2, 1>(spectrum.value + 4 * half, 64 + 32 * half + lane);
      } else {
        spread<2>(spectrum.value + 4 * half, 64 + 32 * half + lane);
      }
    }
    return spectrum;
  }

  // Takes values below Q in size, since each layer can double them. Gives at most 3 Q / 4, so a
  // coefficient that is known to be below Q / 4 in size comes out as that very integer.
  static KERNEL_BODY Polynomial inverse(const Exchange& exchange, Spectrum spectrum) {
    const u32 lane = lane_in_warp();
    UNROLLED
    for (int i = 0; i < 8; i++) CHECK(-Q < spectrum[i] && spectrum[i] < Q);
    UNROLLED
    for (int half = 0; half < 2; half++) {
      if constexpr (LAYERS == 8) {
        gather<2, 1>(spectrum.value + 4 * half, 64 + 32 * half + lane);
      } else {
        gather<2>(spectrum.value + 4 * half, 64 + 32 * half + lane);
      }
    }
    auto middle = exchange.rearrange<Layout::MIDDLE>(spectrum);
    gather<4, 2, 1>(middle.value, 8 + lane / 4);
    Polynomial polynomial = exchange.rearrange<Layout::STRIDED>(middle);
    gather<4, 2, 1>(polynomial.value, 1);
    constexpr Factor LAST = factor_of<Q>(SCALE * power<Q>(1 << LAYERS, Q - 2) % Q);
    UNROLLED
    for (int i = 0; i < 8; i++) polynomial[i] = times(polynomial[i], LAST);
    return polynomial;
  }

 private:
  static constexpr i64 INVERSE_ROOT = power<Q>(ROOT, Q - 2);

  // Cooley-Tukey butterflies on 2 GAP values under the twiddle k, and then on each half of them.
  template <int GAP, int... LATER>
  static KERNEL_BODY void spread(i32* v, u32 k) {
    const Factor w = twiddle(k);
    UNROLLED
    for (int i = 0; i < GAP; i++) {
      const i32 product = times(v[i + GAP], w);
      v[i + GAP] = v[i] - product;
      v[i] += product;
    }
    if constexpr (sizeof...(LATER) > 0) {
      spread<LATER...>(v, 2 * k);
      spread<LATER...>(v + GAP, 2 * k + 1);
    }
  }

  // Undoes `spread`, but for a factor of two in each layer.
  template <int GAP, int... LATER>
  static KERNEL_BODY void gather(i32* v, u32 k) {
    if constexpr (sizeof...(LATER) > 0) {
      gather<LATER...>(v, 2 * k);
      gather<LATER...>(v + GAP, 2 * k + 1);
    }
    const Factor w = TWIDDLES<Q, LAYERS, INVERSE_ROOT>.word[k];
    UNROLLED
    for (int i = 0; i < GAP; i++) {
      const i32 difference = v[i] - v[i + GAP];
      v[i] += v[i + GAP];
      v[i + GAP] = times(difference, w);
    }
  }
};

}  // namespace warpseal::lattice
