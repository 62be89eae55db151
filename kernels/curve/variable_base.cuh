// Multiplication of a point that has no table, by fixed signed windows. A shadow, which starts at
// zero, takes every doubling and addition that the point takes.
#pragma once

#include "curve/endomorphism.cuh"
#include "curve/xyzz.cuh"

namespace warpseal {

// P, 3P, 5P and so on, affine, in global memory: three integers an entry, with those of a launch's
// threads side by side. Local memory would interleave them word by word, and scatter a coordinate
// over many sectors.
//
// Where a = 0, no formula tells the curve from one that is scaled by some z. With SCALED, the
// entries are affine on such a curve, which takes no inversion, and the third integer is beta x.
template <class C, u32 WINDOW, bool SCALED = false>
class OddMultiples {
 public:
  static constexpr u32 COUNT = 1u << (WINDOW - 1);

  // Each multiple is the last one plus 2P, with both over the same z, which makes the addition
  // 4M + 2S and leaves 2P over the new z. One inversion of the last z, and the ratios of
  // successive ones, then make them all affine. n > 2^WINDOW + 1, so no addition is exceptional.
  DEVICE OddMultiples(u32* scratch, const Affine<C>& p)
      : words_(scratch + size_t{thread_index()} * N) {
    put(0, 0, p.x);
    put(0, 1, p.y);
    const F slope = Affine<C>::half_tangent(p.x, F::one());
    const Chord<F> tangent(p.x, p.y, p.y, slope, Mask::from_word(~0u));
    Jacobian<C> twice = {tangent.x, tangent.y, p.y};
    F x = tangent.v, y = tangent.w;
    ROLLED
    for (u32 i = 1; i < COUNT; i++) {
      const F h = x - twice.x;
      const Chord<F> sum(twice.x, twice.y, h, y - twice.y);
      twice = {sum.v, sum.w, twice.z * h};
      x = sum.x;
      y = sum.y;
      put(i, 0, x);
      put(i, 1, y);
      put(i, 2, h);
    }
    F inverse = F::one();
    if constexpr (!SCALED) inverse = twice.z.inverse();
    ROLLED
    for (u32 i = COUNT - 1; i > 0; i--) {
      const F square = inverse.squared();
      put(i, 0, get(i, 0) * square);
      put(i, 1, get(i, 1) * (square * inverse));
      inverse = inverse * get(i, 2);
    }
    if constexpr (SCALED) add_images(p, twice.z);
  }

  // The z that a sum of SCALED entries lacks.
  DEVICE const auto& scale() const { return scale_; }

  DEVICE Affine<C> at_vartime(const Digit& digit, bool image = false) const {
    const Affine<C> entry = {get(digit.index, image ? 2 : 0), get(digit.index, 1)};
    return entry.negated_if(digit.negative);
  }

  // Reads every entry, keeps one, and adds that one's digit to the shadow.
  DEVICE Affine<C> select(const Digit& digit, Shadow& shadow) const {
    Affine<C> chosen = {get(0, 0), get(0, 1)};
    Digit kept = {0, digit.negative};
    ROLLED
    for (u32 i = 1; i < COUNT; i++) {
      const Mask here = Mask::if_zero(digit.index ^ i);
      chosen = {F::select(here, get(i, 0), chosen.x), F::select(here, get(i, 1), chosen.y)};
      kept.index = here.select(i, kept.index);
    }
    shadow = shadow + kept.shadow();
    return chosen.negated_if(digit.negative);
  }

 private:
  using F = typename C::Field;
  static constexpr int N = F::LIMBS;

  DEVICE void add_images(const Affine<C>& p, const F& z) {
    constexpr auto beta =
        times_power_of_two(C::Endomorphism::beta(), F::Modulus::RADIX_BITS, F::Modulus::value());
    const F zz = z.squared();
    scale_ = z;
    put(0, 0, p.x * zz);
    put(0, 1, p.y * (zz * z));
    ROLLED
    for (u32 i = 0; i < COUNT; i++) put(i, 2, get(i, 0) * F::from_montgomery(beta));
  }

  DEVICE u32* place(u32 index, u32 part) const {
    return words_ + size_t{(3 * index + part) * thread_count()} * N;
  }
  DEVICE F get(u32 index, u32 part) const {
    return F::from_montgomery(load<N>(place(index, part)));
  }
  DEVICE void put(u32 index, u32 part, const F& value) {
    store(place(index, part), value.montgomery());
  }

  u32* words_;
  typename C::Field scale_;
};

// A secret digit costs a pass over the whole table, so that table is half as large.
constexpr u32 SECRET_WINDOW = 4;
constexpr u32 PUBLIC_WINDOW = 5;

// As `multiply_vartime`, with half the doublings. The two halves take turns to add.
template <class C>
IN_LINE Jacobian<C> multiply_by_halves_vartime(const Affine<C>& p, const u32* k, u32* scratch,
                                               Shadow& shadow) {
  const OddMultiples<C, PUBLIC_WINDOW, true> multiples(scratch, p);
  constexpr int LAST = 2 * Halves<C>::count(PUBLIC_WINDOW) - 1;
  const Halves<C> halves(load<8>(k));
  StoredDigits<LAST + 1> digits;
  ROLLED
  for (u32 half = 0; half < 2; half++)
    digits.put_vartime(halves.digits(half, PUBLIC_WINDOW), half, 2);
  const auto term = [&](u32 step) {
    const Digit digit = digits.at(step);
    shadow = shadow + Halves<C>::weighted(digit.shadow(), step % 2);
    return multiples.at_vartime(digit, step % 2);
  };

  auto sum = Jacobian<C>::from(term(LAST));
  ROLLED
  for (int step = LAST - 1; step >= 0; step--) {
    double_both(sum, shadow, step % 2 * PUBLIC_WINDOW);
    sum = sum.plus_vartime(term(step));
  }
  return {sum.x, sum.y, sum.z * multiples.scale()};
}

// k P for a public k < n, which is read once the multiples no longer need its registers. `scratch`
// has room for the odd multiples of every thread.
template <class C>
IN_LINE Jacobian<C> multiply_vartime(const Affine<C>& p, const u32* k, u32* scratch,
                                     Shadow& shadow) {
  constexpr int COUNT = window_count<typename C::Scalar>(PUBLIC_WINDOW);
  static_assert((COUNT - 1) * PUBLIC_WINDOW > 32 * (C::Scalar::LIMBS - 1));
  const OddMultiples<C, PUBLIC_WINDOW> multiples(scratch, p);
  Digits<typename C::Scalar> digits(load<C::Scalar::LIMBS>(k), PUBLIC_WINDOW);
  const auto term = [&](u32 position) {
    const Digit digit = digits.previous(position);
    shadow = shadow + digit.shadow();
    return multiples.at_vartime(digit);
  };

  auto sum = Jacobian<C>::from(term(COUNT - 1));
  ROLLED
  for (int position = COUNT - 2; position >= 0; position--) {
    double_both(sum, shadow, PUBLIC_WINDOW);
    sum = sum.plus_vartime(term(position));
  }
  return sum;
}

// k P for a public P and a secret k < n.
//
// Before each addition the sum is a positive even multiple of P, and the term an odd one. Only in
// the last can the sum come near enough to n for the two to be the same point.
template <class C>
DEVICE Xyzz<C> multiply(const OddMultiples<C, SECRET_WINDOW>& multiples,
                        const typename C::Scalar::Integer& k, Shadow& shadow) {
  const Digits<typename C::Scalar> digits(k, SECRET_WINDOW);

  auto sum = Jacobian<C>::from(multiples.select(digits.at(digits.count() - 1), shadow));
  ROLLED
  for (u32 position = digits.count() - 2;; position--) {
    double_both(sum, shadow, SECRET_WINDOW);
    const Affine<C> term = multiples.select(digits.at(position), shadow);
    if (position == 0) return Xyzz<C>::from(sum).plus(term);
    sum = sum.plus_distinct(term);
  }
}

}  // namespace warpseal
