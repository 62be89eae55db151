// Unsigned integers of N 32-bit limbs, lowest first. Everything here is constant time.
#pragma once

#include "limbs/carry.cuh"
#include "limbs/mask.cuh"

namespace warpseal {

template <int N>
struct Limbs {
  u32 limb[N];

  CONSTEXPR u32& operator[](int i) { return limb[i]; }
  CONSTEXPR const u32& operator[](int i) const { return limb[i]; }

  // The limb at i, or zero beyond either end.
  CONSTEXPR u32 or_zero(int i) const { return i >= 0 && i < N ? limb[i] : 0; }

  // COUNT limbs starting at `first`.
  template <int COUNT>
  CONSTEXPR Limbs<COUNT> slice(int first) const {
    Limbs<COUNT> part{};
    UNROLLED_ON_BOTH
    for (int i = 0; i < COUNT; i++) part[i] = or_zero(first + i);
    return part;
  }
};

// A constant from its lower-case hexadecimal digits.
template <int N, size_t LENGTH>
CONSTEXPR Limbs<N> hex(const char (&digits)[LENGTH]) {
  static_assert(LENGTH - 1 <= 8 * N);
  Limbs<N> value{};
  for (size_t i = 0; i + 1 < LENGTH; i++) {
    const char digit = digits[LENGTH - 2 - i];
    value[i / 8] |= u32(digit <= '9' ? digit - '0' : digit - 'a' + 10) << (i % 8 * 4);
  }
  return value;
}

// a += b modulo 2^(32N); returns the carry, 0 or 1.
template <int N>
DEVICE u32 add_to(Limbs<N>& a, const Limbs<N>& b) {
  AddChain chain;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) a[i] = chain.add(a[i], b[i]);
  return chain.add(0, 0);
}

// a -= b modulo 2^(32N); returns whether it borrowed.
template <int N>
DEVICE Mask subtract_from(Limbs<N>& a, const Limbs<N>& b) {
  SubChain chain;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) a[i] = chain.sub(a[i], b[i]);
  return Mask::from_word(chain.sub(0, 0));
}

template <int N>
DEVICE Mask is_less(Limbs<N> a, const Limbs<N>& b) {
  return subtract_from(a, b);
}

template <int N>
DEVICE Mask is_zero(const Limbs<N>& a) {
  u32 any = 0;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) any |= a[i];
  return Mask::if_zero(any);
}

template <int N>
DEVICE Mask is_equal(const Limbs<N>& a, const Limbs<N>& b) {
  u32 any = 0;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) any |= a[i] ^ b[i];
  return Mask::if_zero(any);
}

template <int N>
DEVICE Limbs<N> select(Mask mask, const Limbs<N>& if_set, const Limbs<N>& if_clear) {
  Limbs<N> chosen;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) chosen[i] = mask.select(if_set[i], if_clear[i]);
  return chosen;
}

// `value` where the mask is set, else zero.
template <int N>
DEVICE Limbs<N> masked(Mask mask, const Limbs<N>& value) {
  return select(mask, value, Limbs<N>{});
}

// (top:a) >> shift, for shift < 32.
template <int N>
DEVICE Limbs<N> shift_right(const Limbs<N>& a, u32 shift, u32 top = 0) {
  Limbs<N> shifted;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) shifted[i] = funnel_right(a[i], i + 1 < N ? a[i + 1] : top, shift);
  return shifted;
}

// a << shift, for 0 < shift < 32.
template <int N>
DEVICE Limbs<N> shift_left(const Limbs<N>& a, u32 shift) {
  Limbs<N> shifted;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) shifted[i] = funnel_right(a.or_zero(i - 1), a[i], 32 - shift);
  return shifted;
}

// The 32 bits of a from a public position on. A run-time index would move a to local memory.
template <int N>
DEVICE u32 bits_from(const Limbs<N>& a, u32 position) {
  u32 low = 0, high = 0;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) {
    const Mask here = Mask::if_zero(position / 32 ^ i);
    low = here.select(a[i], low);
    high = here.select(a.or_zero(i + 1), high);
  }
  return funnel_right(low, high, position % 32);
}

}  // namespace warpseal
