// What a field needs to know of its modulus, and the reduction that works for any odd one.
//
// A modulus is a struct with `LIMBS`, `BITS`, `RADIX_BITS` and `value()`, and `reduce(t)`, which
// returns t / R mod m in [0, m). R is 2^RADIX_BITS: 2^(32 LIMBS) for Montgomery's reduction, or 1.
// t is below m 2^(32 LIMBS) and no non-zero multiple of m, as a product of two residues is.
#pragma once

#include "limbs/product.cuh"

namespace warpseal {

// power 2^exponent mod m, at compile time.
template <int N>
CONSTEXPR Limbs<N> times_power_of_two(Limbs<N> power, int exponent, const Limbs<N>& m) {
  for (int step = 0; step < exponent; step++) {
    Limbs<N> doubled{}, reduced{};
    u64 carry = 0, borrow = 0;
    for (int i = 0; i < N; i++) {
      carry += 2 * u64{power[i]};
      doubled[i] = u32(carry);
      carry >>= 32;
      const u64 difference = u64{doubled[i]} - m[i] - borrow;
      reduced[i] = u32(difference);
      borrow = difference >> 63;
    }
    power = carry < borrow ? doubled : reduced;
  }
  return power;
}

template <int N>
CONSTEXPR Limbs<N> power_of_two(int exponent, const Limbs<N>& m) {
  return times_power_of_two(Limbs<N>{{1}}, exponent, m);
}

// 1 / odd modulo 2^32. Each of Newton's steps doubles the three bits that are right at first.
CONSTEXPR u32 word_inverse(u32 odd) {
  u32 inverse = odd;
  for (int step = 0; step < 4; step++) inverse *= 2 - odd * inverse;
  return inverse;
}

// value + m if `negative`, modulo 2^(32 LIMBS): takes [-m, m) to [0, m).
template <class M>
DEVICE Limbs<M::LIMBS> add_modulus_if(Mask negative, Limbs<M::LIMBS> value) {
  constexpr auto m = M::value();
  add_to(value, masked(negative, m));
  return value;
}

// Montgomery's reduction in its subtracting form, for any t < m R.
//
// Limb by limb it finds the q < R for which q m and t agree in their low halves. The difference
// of the high halves is then (t - q m) / R, which lies in (-m, m).
template <class M>
DEVICE Limbs<M::LIMBS> montgomery_reduce(const Limbs<2 * M::LIMBS>& t) {
  constexpr int N = M::LIMBS;
  constexpr auto m = M::value();
  constexpr u32 m_inverse = word_inverse(m[0]);

  ProductSum<N> multiple;
  u32 carry = 0;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) {
    multiple.add_row(i, m, (t[i] - u32(multiple.column(i)) - carry) * m_inverse, 0);
    carry = (multiple.column(i) + carry) >> 32;
  }
  Limbs<N> high = t.template slice<N>(N);
  const Mask negative = subtract_from(high, multiple.total().template slice<N>(N));
  return add_modulus_if<M>(negative, high);
}

// The base of a modulus that has no useful shape.
template <class M, int N>
struct AnyModulus {
  static constexpr int LIMBS = N, RADIX_BITS = 32 * N;
  static DEVICE Limbs<N> reduce(const Limbs<2 * N>& t) { return montgomery_reduce<M>(t); }
};

}  // namespace warpseal
