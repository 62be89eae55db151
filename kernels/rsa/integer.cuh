// Arithmetic modulo an odd m that fills its limbs, shared by a team: L limbs of 32 bits a thread.
// Constant time. R is 2^32 to the power of all limbs. Numbers are below R, and so below 2m.
#pragma once

#include "field/modulus.cuh"
#include "limbs/memory.cuh"
#include "rsa/shares.cuh"

namespace warpseal {

// Sees what a product does on its way, and by default ignores it.
struct Unwatched {
  DEVICE void add_quotient(u32) {}
  template <int L>
  DEVICE void drop(Mask, const Limbs<L>&) {}
  DEVICE void lower(Mask) {}
};

template <int L>
class IntegerMultiplier {
 public:
  static constexpr int WORDS = L;
  using Number = Limbs<L>;

  // `modulus` has `words` words, lowest first, as all numbers in memory have.
  DEVICE IntegerMultiplier(const Team& team, const u32* modulus, u32 words)
      : team_(team), m_(read(modulus, words)), inverse_(0 - word_inverse(modulus[0])) {}

  DEVICE Number read(const u32* at, [[maybe_unused]] u32 words = 0) const {
    CHECK(words == 0 || words == L * team_.size());
    return load<L>(at + team_.rank() * L);
  }

  DEVICE void write(u32* at, const Number& x) const { store(at + team_.rank() * L, x); }

  // As `write`, and returns the bit above the words. `room` is for multipliers with other limbs.
  DEVICE u32 finish(u32* at, u32, const Number& x, u32*) const {
    write(at, x);
    return 0;
  }

  // 2^bit.
  DEVICE Number power_of_two(u32 bit) const {
    Number power;
    UNROLLED
    for (int i = 0; i < L; i++) power[i] = team_.rank() * L + i == bit / 32 ? 1u << bit % 32 : 0;
    return power;
  }

  DEVICE Number plain_one() const { return power_of_two(0); }

  // R - m. The 1 cannot carry, since m is odd.
  DEVICE Number one() const {
    Number negated;
    UNROLLED
    for (int i = 0; i < L; i++) negated[i] = ~m_[i];
    negated[0] += team_.is_first().select(1, 0);
    return negated;
  }

  // a b / R. With SQUARE, b is a, and each thread takes half of its products with each other one.
  //
  // In each round one thread's share of b goes to all. Each multiplies it by its own share of a,
  // adds the multiple of m that clears the first thread's lower half, and passes its own lower half
  // down. What exceeds its limbs it keeps until the end.
  template <bool SQUARE = false, class Watch = Unwatched>
  DEVICE Number multiply(const Number& a, const Number& b, Watch&& watch = {}) const {
    Limbs<L + 1> sum = {};
    ROLLED
    for (u32 round = 0; round < team_.size(); round++) {
      const auto total = add_product<SQUARE>(sum, a, team_.of(round, b));
      const auto cleared = clear(total.template slice<L>(0), watch);
      // The first thread's lower half is zero, and so may go round to the last.
      const Number passed = team_.of(team_.rank() + 1, cleared.template slice<L>(0));
      watch.drop(team_.is_last(), passed);
      sum = total.template slice<L + 1>(L);
      add_to(sum, cleared.template slice<L + 1>(L));
      add_to(sum, passed.template slice<L + 1>(0));
    }
    Number result = sum.template slice<L>(0);
    const Mask carried = add_across(team_, result, {{team_.from_below(sum[L])}});
    const Mask overflow = carried | Mask::from_bit(team_.of(team_.size() - 1, sum[L]));
    watch.lower(overflow);
    return lowered_if(overflow, result);
  }

  DEVICE Number square(const Number& a) const { return multiply<true>(a, a); }

  // x - m modulo R where the mask is set. The subtraction is always made.
  DEVICE Number lowered_if(Mask mask, Number x) const {
    subtract_across(team_, x, masked(mask, m_));
    return x;
  }

  // x mod m.
  DEVICE Number reduced(const Number& x) const {
    Number lower = x;
    return select(subtract_across(team_, lower, m_), x, lower);
  }

  // a + b mod m, for a, b < m.
  DEVICE Number add(Number a, const Number& b) const {
    const Mask carried = add_across(team_, a, b);
    return reduced(lowered_if(carried, a));
  }

  // a - b mod m, for a, b < m.
  DEVICE Number subtract(Number a, const Number& b) const {
    const Mask negative = subtract_across(team_, a, b);
    add_across(team_, a, masked(negative, m_));
    return a;
  }

  DEVICE Mask are_equal(const Number& a, const Number& b) const {
    return Mask::if_zero(team_.votes(~is_equal(a, b)));
  }

 protected:
  // low + q m, for the q that the first thread finds limb by limb.
  template <class Watch>
  DEVICE Limbs<2 * L> clear(const Number& low, Watch& watch) const {
    ProductSum<L> sum(low);
    u32 carry = 0;
    UNROLLED
    for (int i = 0; i < L; i++) {
      const u32 quotient = team_.of(0, (u32(sum.column(i)) + carry) * inverse_);
      watch.add_quotient(quotient);
      sum.add_row(i, m_, quotient, 0);
      carry = (sum.column(i) + carry) >> 32;
    }
    return sum.total();
  }

  Team team_;
  Number m_;
  u32 inverse_;
};

}  // namespace warpseal
