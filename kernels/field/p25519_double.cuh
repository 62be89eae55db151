// The field of 2^255 - 19 in five signed limbs of radix 2^51, held as doubles. Constant time.
//
// Why it is exact, with U = 2^50 + 2^20:
//  - A limb of `Double25519<TERMS>` is an integer of size at most TERMS U. With TERMS <= 7 that is
//    below 2^53, so sums and differences need no rounding.
//  - Factors with A B <= 7 have limb products p of size below 2^103. So p + 3 2^103 lies between
//    2^104 and 2^105, where rounding down leaves floor(p / 2^52) in the low bits of the double. A
//    second fused multiply-add finds p mod 2^52 the same way, without rounding.
//  - Those bits are summed as integers. With the upper columns folded in, times 19, a column is
//    below 2^60 in size. One round of carries, each below 2^14, brings the limbs back within U.
//
// The types enforce the bounds when compiling, and the emulated device checks every limb too.
#pragma once

#include "field/p25519.cuh"
#include "limbs/doubles.cuh"

namespace warpseal {

template <int TERMS>
class Double25519 {
  static_assert(TERMS <= 7);

 public:
  Double25519() = default;

  // Carries, if the other has more terms.
  template <int OTHER>
  DEVICE Double25519(const Double25519<OTHER>& other) {
    UNROLLED
    for (int i = 0; i < 5; i++) limbs_[i] = other.limbs_[i];
    if constexpr (OTHER > TERMS) carry();
    check();
  }

  static DEVICE Double25519 zero() { return Double25519(Limbs<8>{}); }
  static DEVICE Double25519 one() { return Double25519(Limbs<8>{{1}}); }

  // x < 2^255. Its limbs are not balanced, and so count as two terms.
  static DEVICE Double25519<2> from_integer(const Limbs<8>& x) { return Double25519<2>(x); }

  // Below the prime.
  DEVICE Limbs<8> to_integer() const {
    // Adding 2p, limb by limb, makes every limb positive.
    const Double25519<1> small = *this;
    Limbs<9> sum = {};
    u64 carry = 0;
    UNROLLED
    for (int i = 0; i < 5; i++) {
      carry += bits_of(small.limbs_[i] + 0x3p51) - bits_of(0x3p51) + 2 * (LOW_51 - 18 * (i == 0));
      const u64 digit = i < 4 ? carry & LOW_51 : carry;
      const int at = 51 * i / 32, shift = 51 * i % 32;
      sum[at] |= u32(digit << shift);
      sum[at + 1] |= u32(digit >> (32 - shift));
      if (shift > 0) sum[at + 2] |= u32(digit >> 32 >> (32 - shift));
      carry >>= 51;
    }
    return P25519Prime::fold(sum);
  }

  template <int B>
  DEVICE Double25519<TERMS + B> operator+(const Double25519<B>& b) const {
    Double25519<TERMS + B> sum;
    UNROLLED
    for (int i = 0; i < 5; i++) sum.limbs_[i] = limbs_[i] + b.limbs_[i];
    sum.check();
    return sum;
  }

  template <int B>
  DEVICE Double25519<TERMS + B> operator-(const Double25519<B>& b) const {
    Double25519<TERMS + B> difference;
    UNROLLED
    for (int i = 0; i < 5; i++) difference.limbs_[i] = limbs_[i] - b.limbs_[i];
    difference.check();
    return difference;
  }

  template <int B>
  DEVICE Double25519<1> operator*(const Double25519<B>& b) const {
    static_assert(TERMS * B <= 7);
    Columns columns;
    UNROLLED
    for (int i = 0; i < 5; i++) {
      UNROLLED
      for (int j = 0; j < 5; j++) columns.add(i + j, limbs_[i], b.limbs_[j], 1);
    }
    return columns.reduced();
  }

  DEVICE Double25519<1> squared() const {
    static_assert(TERMS * TERMS <= 7);
    Columns columns;
    UNROLLED
    for (int i = 0; i < 5; i++) {
      columns.add(2 * i, limbs_[i], limbs_[i], 1);
      UNROLLED
      for (int j = i + 1; j < 5; j++) {
        if constexpr (TERMS == 1) {
          columns.add(i + j, 2 * limbs_[i], limbs_[j], 1);
        } else {
          columns.add(i + j, limbs_[i], limbs_[j], 2);
        }
      }
    }
    return columns.reduced();
  }

  friend DEVICE Double25519<1> times_small(const Double25519& x, u32 factor) {
    Columns columns;
    UNROLLED
    for (int i = 0; i < 5; i++) columns.add(i, x.limbs_[i], factor, 1);
    return columns.reduced();
  }

  static DEVICE Double25519 select(Mask mask, const Double25519& set, const Double25519& clear) {
    Double25519 chosen;
    UNROLLED
    for (int i = 0; i < 5; i++) {
      chosen.limbs_[i] = warpseal::select(mask, set.limbs_[i], clear.limbs_[i]);
    }
    return chosen;
  }

 private:
  template <int>
  friend class Double25519;

  static constexpr u64 LOW_51 = (u64{1} << 51) - 1;

  // The bits of doubles, summed modulo 2^64. What their exponents add is known when compiling.
  class Columns {
   public:
    // `weight` is 1 or 2.
    DEVICE void add(int column, double a, double b, int weight) {
      const double high = multiply_add_down(a, b, 0x3p103);
      const double low = multiply_add_down(a, b, (0x3p103 + 0x1p52) - high);
      CHECK(high >= 0x1p104 && high < 0x1p105 && low >= 0x1p52 && low < 0x1p53);
      sums_[weight - 1][column] += bits_of(low);
      sums_[weight][column + 1] += bits_of(high);
      excess_[column] += weight * bits_of(0x1p52);
      excess_[column + 1] += 2 * weight * bits_of(0x3p103);
    }

    // Half a limb is added before the carries and taken off after, which balances the limbs.
    DEVICE Double25519<1> reduced() const {
      i64 folded[5];
      UNROLLED
      for (int i = 0; i < 5; i++) {
        folded[i] = 19 * sum(i + 5) + sum(i) + ((u64{1} << 50) - 19 * excess_[i + 5] - excess_[i]);
        CHECK(folded[i] < i64{1} << 60 && folded[i] > -(i64{1} << 60));
      }
      Double25519<1> result;
      UNROLLED
      for (int i = 0; i < 5; i++) {
        // The carry is raised by 2^15, so that the sum stays among the doubles from 2^52 on.
        const u32 carry = i32(folded[(i + 4) % 5] >> 51) * (i == 0 ? 19 : 1) + (1 << 15);
        const u64 bits = ((folded[i] & LOW_51) | bits_of(0x1p52)) + carry;
        result.limbs_[i] = from_bits(bits) - (0x1p52 + 0x1p50 + 0x1p15);
      }
      result.check();
      return result;
    }

   private:
    DEVICE u64 sum(int i) const { return sums_[0][i] + 2 * (sums_[1][i] + 2 * sums_[2][i]); }

    // Those of weight 1, 2 and 4. A high half counts twice in the next column.
    u64 sums_[3][10] = {};
    u64 excess_[10] = {};
  };

  DEVICE explicit Double25519(const Limbs<8>& x) {
    CHECK(x[7] >> 31 == 0);
    UNROLLED
    for (int i = 0; i < 5; i++) {
      const int at = 51 * i / 32, shift = 51 * i % 32;
      const u32 low = funnel_right(x[at], x[at + 1], shift);
      const u32 high = funnel_right(x[at + 1], x.or_zero(at + 2), shift);
      limbs_[i] = from_bits(((u64{high} << 32 | low) & LOW_51) | bits_of(0x1p52)) - 0x1p52;
    }
    check();
  }

  // Adding and taking off 3 2^102 rounds a limb to the nearest multiple of 2^51.
  DEVICE void carry() {
    double carries[5];
    UNROLLED
    for (int i = 0; i < 5; i++) carries[i] = (limbs_[i] + 0x3p102) - 0x3p102;
    UNROLLED
    for (int i = 0; i < 5; i++) {
      limbs_[i] = (limbs_[i] - carries[i]) + carries[(i + 4) % 5] * (i == 0 ? 0x13p-51 : 0x1p-51);
    }
  }

  DEVICE void check() const {
    UNROLLED
    for ([[maybe_unused]] const double limb : limbs_) {
      CHECK(limb <= TERMS * (0x1p50 + 0x1p20) && -limb <= TERMS * (0x1p50 + 0x1p20));
    }
  }

  double limbs_[5];
};

template <int TERMS>
struct SumOf<Double25519<1>, TERMS> {
  using Type = Double25519<TERMS>;
};

}  // namespace warpseal
