// The prime 2^255 - 19, and its field in 32-bit integer limbs.
#pragma once

#include "field/residue.cuh"

namespace warpseal {

struct P25519Prime {
  static constexpr int LIMBS = 8, BITS = 255, RADIX_BITS = 0;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed");
  }

  // 2^256 is 38.
  static DEVICE Limbs<8> reduce(const Limbs<16>& t) {
    return fold(multiply_add(t.slice<8>(8), 38, t.slice<8>(0)));
  }

  // a factor + b, as the even and the odd sum of `ProductSum`.
  static DEVICE Limbs<9> multiply_add(const Limbs<8>& a, u32 factor, const Limbs<8>& b) {
    Limbs<9> even = b.slice<9>(0);
    AddChain chain;
    UNROLLED_ON_BOTH
    for (int i = 0; i < 8; i += 2) chain.multiply_add(even[i], even[i + 1], a[i], factor);
    even[8] = chain.add(0, 0);
    AddChain total;
    UNROLLED_ON_BOTH
    for (int i = 1; i < 8; i += 2) {
      const u64 odd = u64{a[i]} * factor;
      even[i] = total.add(even[i], odd);
      even[i + 1] = total.add(even[i + 1], odd >> 32);
    }
    return even;
  }

  // x mod p, for x < 2^280. The bits from 255 on fold down as a multiple of 19, with one 19 too
  // many: bit 255 is then set exactly if the result is at least p, and otherwise that 19 comes off.
  static DEVICE Limbs<8> fold(const Limbs<9>& x) {
    Limbs<8> sum = fold_once(x, 19);
    subtract_from(sum, {{19 * (~sum[7] >> 31)}});
    sum[7] &= 0x7fffffff;
    return sum;
  }

  // x + extra modulo p, and below 2^255 + 2^30.
  static DEVICE Limbs<8> fold_once(const Limbs<9>& x, u32 extra = 0) {
    CHECK(x[8] >> 24 == 0);
    Limbs<8> sum = x.slice<8>(0);
    sum[7] &= 0x7fffffff;
    add_to(sum, {{19 * funnel_right(x[7], x[8], 31) + extra}});
    return sum;
  }
};

using Integer25519 = Residue<P25519Prime>;

// For a factor below 2^24.
DEVICE Integer25519 times_small(const Integer25519& x, u32 factor) {
  const auto product = P25519Prime::multiply_add(x.to_integer(), factor, {});
  return Integer25519::from_integer(P25519Prime::fold(product));
}

// x^((p - 5) / 8), which is x^(4 (2^250 - 1) + 1). Only its result is fully reduced.
DEVICE Integer25519 power_for_root(const Integer25519& x) {
  const auto loosely = [](const Limbs<16>& t) {
    return P25519Prime::fold_once(P25519Prime::multiply_add(t.slice<8>(8), 38, t.slice<8>(0)));
  };
  // The exponent is a run of ones. Steps alternate: one doubles it, and the next adds a one if
  // that bit of 250 is set. The last appends 01.
  Limbs<8> power = x.to_integer();
  ROLLED
  for (int step = 13, run = 1; step >= -1; step--) {
    const bool doubles = step > 0 && step % 2 == 1;
    const int shift = doubles ? run : step < 0 ? 2 : 250 >> step / 2 & 1;
    if (shift == 0) continue;
    const Limbs<8> factor = doubles ? power : x.to_integer();
    ROLLED
    for (int i = 0; i < shift; i++) power = loosely(wide_square(power));
    power = loosely(wide_product(power, factor));
    run += shift;
  }
  return Integer25519::from_integer(P25519Prime::fold(power.slice<9>(0)));
}

// Any integer of 256 bits. It can only be multiplied, which reduces it.
struct Factor25519 {
  Limbs<8> limbs;

  DEVICE explicit Factor25519(const Limbs<8>& integer) : limbs(integer) {}
  DEVICE Factor25519(const Integer25519& x) : limbs(x.to_integer()) {}

  DEVICE Integer25519 squared() const {
    return Integer25519::from_integer(P25519Prime::reduce(wide_square(limbs)));
  }

  static DEVICE Factor25519 select(Mask mask, const Factor25519& if_set,
                                   const Factor25519& if_clear) {
    return Factor25519(warpseal::select(mask, if_set.limbs, if_clear.limbs));
  }
};

DEVICE Integer25519 operator*(const Factor25519& a, const Factor25519& b) {
  return Integer25519::from_integer(P25519Prime::reduce(wide_product(a.limbs, b.limbs)));
}

// a + b, which will only be multiplied.
template <class A, class B>
DEVICE auto sum_as_factor(const A& a, const B& b) {
  return a + b;
}

DEVICE Factor25519 sum_as_factor(const Integer25519& a, const Integer25519& b) {
  Limbs<8> sum = a.to_integer();
  add_to(sum, b.to_integer());
  return Factor25519(sum);
}

// The type that holds a sum of up to TERMS elements of F as a factor, without further work.
template <class F, int TERMS>
struct SumOf {
  using Type = Factor25519;
};

template <class F, int TERMS>
using Sum = typename SumOf<F, TERMS>::Type;

}  // namespace warpseal
