// Montgomery multiplication in limbs of 52 bits, two fused multiply-adds to a product. A team
// shares a number, L limbs a thread. Constant time.
//
// Why it is exact: a product p of limbs is below 2^104. So p + 2^104, rounded down, has
// floor(p / 2^52) in its low bits, and a second multiply-add finds p mod 2^52 without rounding. A
// column sums at most 4 L such halves as integers before it is carried, and so stays below 2^60.
// R = 2^(52 L T) is over 4m, so numbers stay below 2m with no final subtraction (Orup).
#pragma once

#include "limbs/doubles.cuh"
#include "rsa/digits.cuh"

namespace warpseal {

template <int L>
class WideDoubleMultiplier {
 public:
  // Between multiplications a limb is two words.
  static constexpr int WORDS = (L + 1) / 2 * 4;
  using Number = Limbs<WORDS>;

  DEVICE WideDoubleMultiplier(const Team& team, const u32* modulus, u32 words) : team_(team) {
    CHECK(52 * L * team.size() >= 32 * words + 2);
    const auto m = Digits::read(team, modulus, words);
    UNROLLED
    for (int i = 0; i < L; i++) m_[i] = to_double(m.digit[i]);
    const u64 lowest = u64{modulus[1]} << 32 | modulus[0];
    inverse_ = 0 - lowest;
    UNROLLED
    for (int step = 0; step < 5; step++) inverse_ *= 2 + lowest * inverse_;
  }

  DEVICE Number read(const u32* at, u32 words) const {
    return packed(Digits::read(team_, at, words));
  }
  DEVICE Number plain_one() const { return {{team_.is_first().select(1, 0)}}; }

  // Writes x, and returns the bit above its words.
  DEVICE u32 finish(u32* at, u32 words, const Number& x, u32* room) const {
    Digits digits;
    UNROLLED
    for (int i = 0; i < L; i++) digits.digit[i] = limb(x, i);
    return digits.write(team_, at, words, room);
  }

  // a b / R, a row for each limb of b. With SQUARE, b is a, and a row skips the limbs below its
  // own.
  template <bool SQUARE = false>
  DEVICE Number multiply(const Number& a, const Number& b) const {
    double factors[L];
    UNROLLED
    for (int j = 0; j < L; j++) factors[j] = to_double(limb(a, j));
    Digits sum = {};
    ROLLED
    for (u32 round = 0; round < team_.size(); round++) {
      Columns columns;
      UNROLLED
      for (int j = 0; j < L; j++) columns.sums[j] = sum.digit[j];
      UNROLLED
      for (int i = 0; i < L; i++) {
        const double row = SQUARE ? from_bits(team_.of(round, bits_of(factors[i])))
                                  : to_double(team_.of(round, limb(b, i)));
        UNROLLED
        for (int j = SQUARE ? i : 0; j < L; j++)
          columns.add(i + j, factors[j], row, SQUARE && j > i ? 2 : 1);
        const double q = to_double(team_.of(0, columns.sums[i] * inverse_ & Digits::DIGIT));
        UNROLLED
        for (int j = 0; j < L; j++) columns.add(i + j, m_[j], q, 1);
        // The first thread's lowest limb is zero, and so may go round to the last.
        const u64 lowest = columns.total(i);
        columns.sums[i + 1] += lowest >> 52;
        columns.sums[i + L] += team_.of(team_.rank() + 1, lowest & Digits::DIGIT);
      }
      UNROLLED
      for (int j = 0; j < L; j++) sum.digit[j] = columns.total(L + j);
    }
    sum.normalize(team_);
    return packed(sum);
  }

  DEVICE Number square(const Number& a) const { return multiply<true>(a, a); }

 private:
  using Digits = TeamDigits<52, L>;

  // The bits of doubles, summed modulo 2^64. What their exponents add is known when compiling, and
  // leaves the low 52 bits alone.
  struct Columns {
    u64 sums[2 * L] = {}, excess[2 * L] = {};

    DEVICE void add(int column, double a, double b, int weight) {
      const double high = multiply_add_down(a, b, 0x1p104);
      const double low = multiply_add_down(a, b, (0x1p104 + 0x1p52) - high);
      CHECK(high < 0x1p105 && low >= 0x1p52 && low < 0x1p53);
      sums[column] += weight * bits_of(low);
      sums[column + 1] += weight * bits_of(high);
      excess[column] += weight * bits_of(0x1p52);
      excess[column + 1] += weight * bits_of(0x1p104);
    }

    DEVICE u64 total(int column) const {
      CHECK((sums[column] - excess[column]) >> 60 == 0);
      return sums[column] - excess[column];
    }
  };

  static DEVICE u64 limb(const Number& x, int i) { return u64{x[2 * i + 1]} << 32 | x[2 * i]; }
  static DEVICE double to_double(u64 x) { return from_bits(x | bits_of(0x1p52)) - 0x1p52; }

  static DEVICE Number packed(const Digits& digits) {
    Number x = {};
    UNROLLED
    for (int i = 0; i < 2 * L; i++) x[i] = digits.digit[i / 2] >> (i % 2 * 32);
    return x;
  }

  Team team_;
  u64 inverse_;
  double m_[L];
};

}  // namespace warpseal
