// Arithmetic modulo an odd prime. Everything here is constant time.
#pragma once

#include <type_traits>

#include "field/divsteps.cuh"
#include "field/modulus.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

// The bytes of an integer below the modulus, in a batch's columns. They need not fill the limbs.
template <class M>
constexpr int INTEGER_BYTES = (M::BITS + 7) / 8;

// The residue x, held as x R mod m. Invariant: that integer is below m, so equal residues have
// equal limbs.
template <class M>
class Residue {
 public:
  using Modulus = M;
  static constexpr int LIMBS = M::LIMBS, BYTES = INTEGER_BYTES<M>;
  using Integer = Limbs<LIMBS>;

  Residue() = default;

  static DEVICE Residue zero() { return from_montgomery({}); }
  static DEVICE Residue one() { return from_montgomery(radix_power<1>()); }
  static DEVICE Integer modulus() {
    constexpr Integer m = M::value();
    return m;
  }

  // Integer number `index` of a column. It may be any that has BYTES bytes.
  static DEVICE Integer read(const u8* column, u32 index) {
    return read_integer<LIMBS, BYTES>(column, index);
  }
  static DEVICE void write(u8* column, u32 index, const Integer& x) {
    write_integer<LIMBS, BYTES>(column, index, x);
  }

  static DEVICE Mask is_reduced(const Integer& x) { return is_less(x, modulus()); }

  // x < m.
  static DEVICE Residue from_integer(const Integer& x) {
    if constexpr (M::RADIX_BITS == 0) {
      return from_montgomery(x);
    } else {
      return from_montgomery(x) * from_montgomery(radix_power<2>());
    }
  }

  // Takes back what `montgomery` gave.
  static DEVICE Residue from_montgomery(const Integer& limbs) {
    CHECK(is_reduced(limbs).holds_vartime());
    Residue residue;
    residue.limbs_ = limbs;
    return residue;
  }

  // Any x, modulo m.
  static DEVICE Integer reduce(Integer x) {
    if constexpr (M::BITS == 32 * LIMBS) {
      const Mask negative = subtract_from(x, modulus());
      return add_modulus_if<M>(negative, x);
    } else if constexpr (M::RADIX_BITS == 0) {
      return M::reduce(x.template slice<2 * LIMBS>(0));
    } else {
      return montgomery_reduce<M>(wide_product(x, radix_power<1>()));
    }
  }

  // Any x of up to twice the width, modulo m.
  template <int WIDTH>
  static DEVICE Integer reduce_wide(const Limbs<WIDTH>& x) {
    static_assert(WIDTH <= 2 * LIMBS);
    constexpr Integer limb_radix = power_of_two(32 * LIMBS + M::RADIX_BITS, M::value());
    const Integer high = from_montgomery(limb_radix).times(reduce(x.template slice<LIMBS>(LIMBS)));
    return add(high, reduce(x.template slice<LIMBS>(0)));
  }

  // a + b mod m, for a, b < m.
  static DEVICE Integer add(Integer a, const Integer& b) {
    const u32 carry = add_to(a, b);
    const Mask borrow = subtract_from(a, modulus());
    return add_modulus_if<M>(Mask::from_word(borrow.word() + carry), a);
  }

  // a - b mod m, for a, b < m.
  static DEVICE Integer subtract(Integer a, const Integer& b) {
    const Mask negative = subtract_from(a, b);
    return add_modulus_if<M>(negative, a);
  }

  DEVICE Integer to_integer() const {
    if constexpr (M::RADIX_BITS == 0) {
      return limbs_;
    } else {
      return M::reduce(limbs_.template slice<2 * LIMBS>(0));
    }
  }
  DEVICE const Integer& montgomery() const { return limbs_; }

  // The integer this * x mod m, for x < m: one multiplication and no conversion.
  DEVICE Integer times(const Integer& x) const { return (*this * from_montgomery(x)).limbs_; }

  DEVICE Residue operator+(const Residue& b) const {
    return from_montgomery(add(limbs_, b.limbs_));
  }
  DEVICE Residue operator-(const Residue& b) const {
    return from_montgomery(subtract(limbs_, b.limbs_));
  }
  DEVICE Residue operator-() const { return zero() - *this; }
  DEVICE Residue operator*(const Residue& b) const {
    if constexpr (IS_LONG) {
      return from_montgomery(call_product(limbs_, b.limbs_));
    } else {
      return from_montgomery(M::reduce(wide_product(limbs_, b.limbs_)));
    }
  }
  DEVICE Residue squared() const {
    if constexpr (IS_LONG) {
      return from_montgomery(call_square(limbs_));
    } else {
      return from_montgomery(M::reduce(wide_square(limbs_)));
    }
  }

  // a b - c d, which is not zero. Where products are inlined, the two share one reduction.
  static DEVICE Residue difference_of_products(const Residue& a, const Residue& b, const Residue& c,
                                               const Residue& d) {
    if constexpr (IS_LONG) {
      return a * b - c * d;
    } else {
      return reduced_difference(wide_product(a.limbs_, b.limbs_), wide_product(c.limbs_, d.limbs_));
    }
  }

  // As above, for a b - c^2.
  static DEVICE Residue product_less_square(const Residue& a, const Residue& b, const Residue& c) {
    if constexpr (IS_LONG) {
      return a * b - c.squared();
    } else {
      return reduced_difference(wide_product(a.limbs_, b.limbs_), wide_square(c.limbs_));
    }
  }

  DEVICE Residue halved() const {
    Integer even = limbs_;
    const u32 carry = add_to(even, masked(Mask::from_bit(limbs_[0]), modulus()));
    return from_montgomery(shift_right(even, 1, carry));
  }

  // This residue is not zero, which lets m - x stand unreduced.
  DEVICE Residue negated_if(Mask mask) const {
    Integer negated = modulus();
    subtract_from(negated, limbs_);
    return from_montgomery(warpseal::select(mask, negated, limbs_));
  }

  // Zero for zero.
  DEVICE Residue inverse() const { return from_montgomery(divide<M>(radix_power<2>(), limbs_)); }

  // Constant time in this residue; the exponent is public. A prime of special shape gives exponents
  // with long runs of ones, and sixteen of those take one multiplication.
  DEVICE Residue power(const Integer& exponent) const {
    Residue ones = *this;
    ROLLED
    for (int run = 1; run < 16; run *= 2) ones = ones.squared_times(run) * ones;
    Residue result = one();
    ROLLED
    for (int left = M::BITS; left > 0;) {
      const bool run = left >= 16 && (bits_from(exponent, left - 16) & 0xffff) == 0xffff;
      left -= run ? 16 : 1;
      result = result.squared_times(run ? 16 : 1);
      if (bits_from(exponent, left) & 1) result = result * select(Mask::from_bit(run), ones, *this);
    }
    return result;
  }

  DEVICE Residue squared_times(int count) const {
    Residue result = *this;
    ROLLED
    for (int i = 0; i < count; i++) result = result.squared();
    return result;
  }

  // The same residue if `zero` is, as a branch has just found. If a fault took that branch, it is
  // another one.
  DEVICE Residue spoiled_unless(const Residue& zero) const {
    Integer limbs = limbs_;
    limbs[0] ^= zero.limbs_[0];
    return from_montgomery(limbs);
  }

  DEVICE Mask is_zero() const { return warpseal::is_zero(limbs_); }
  DEVICE Mask equals(const Residue& b) const { return is_equal(limbs_, b.limbs_); }

  static DEVICE Residue select(Mask mask, const Residue& if_set, const Residue& if_clear) {
    return from_montgomery(warpseal::select(mask, if_set.limbs_, if_clear.limbs_));
  }

 private:
  static DEVICE Residue reduced_difference(Limbs<2 * LIMBS> wide, const Limbs<2 * LIMBS>& less) {
    const Mask negative = subtract_from(wide, less);
    const Integer high = add_modulus_if<M>(negative, wide.template slice<LIMBS>(LIMBS));
    UNROLLED
    for (int i = 0; i < LIMBS; i++) wide[LIMBS + i] = high[i];
    return from_montgomery(M::reduce(wide));
  }

  // A long multiplication is called, not inlined. Inlined, the compiler overlaps several of them
  // and spills registers, and a point's formula outgrows the instruction cache.
  static constexpr bool IS_LONG = LIMBS > 8 || std::is_base_of_v<AnyModulus<M, LIMBS>, M>;

  static OUT_OF_LINE Integer call_product(Integer a, Integer b) {
    return M::reduce(wide_product(a, b));
  }
  static OUT_OF_LINE Integer call_square(Integer a) { return M::reduce(wide_square(a)); }

  template <int EXPONENT>
  static DEVICE Integer radix_power() {
    constexpr Integer power = power_of_two(M::RADIX_BITS * EXPONENT, M::value());
    return power;
  }

  Integer limbs_;
};

}  // namespace warpseal
