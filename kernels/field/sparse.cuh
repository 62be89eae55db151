// Montgomery's reduction by additions alone, for a prime that is a sum of a few +-2^(32 j).
#pragma once

#include "field/modulus.cuh"

namespace warpseal {

// The coefficient of 2^(32 j) when m is written with signed limbs.
template <int N>
struct SignedLimbs {
  i32 at[N + 1];

  CONSTEXPR explicit SignedLimbs(const Limbs<N>& m) : at{} {
    i64 carry = 0;
    for (int j = 0; j <= N; j++) {
      carry += m.or_zero(j);
      at[j] = i32(carry);
      carry = (carry - at[j]) >> 32;
    }
  }

  CONSTEXPR bool is_sparse() const {
    for (const i32 coefficient : at) {
      if (coefficient < -1 || coefficient > 1) return false;
    }
    return true;
  }
};

template <class M, int N>
struct SparseModulus {
  static constexpr int LIMBS = N, BITS = 32 * N, RADIX_BITS = 32 * N;

  // Forms t + q m - m R column by column. The lowest coefficient is +-1, so the limb of q that
  // clears a column is that column, or its negative. What remains is R times a number in [-m, m).
  static DEVICE Limbs<N> reduce(const Limbs<2 * N>& t) {
    constexpr SignedLimbs<N> m(M::value());
    static_assert(m.is_sparse());
    Limbs<N> q = {}, high = {};
    i64 column = 0;
    UNROLLED_ON_BOTH
    for (int i = 0; i < 2 * N; i++) {
      i64 terms = t[i];
      UNROLLED_ON_BOTH
      for (int j = 1; j <= N; j++) terms += m.at[j] * i64{q.or_zero(i - j)};
      column += i >= N ? terms - m.at[i - N] : terms;
      if (i >= N) {
        high[i - N] = column;
      } else if (m.at[0] < 0) {
        q[i] = column;
      } else {
        q[i] = -column;
        column += q[i];
      }
      column >>= 32;
    }
    return add_modulus_if<M>(Mask::from_word(column - m.at[N]), high);
  }
};

}  // namespace warpseal
