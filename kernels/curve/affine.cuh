// Affine points of a curve y^2 = x^3 + ax + b of prime order.
//
// A curve C is a struct with the residue types `Field` and `Scalar`, of equal width, the form `A`
// of its a, and the integers `b()`, `generator_x()` and `generator_y()`. Its order is below its
// prime.
#pragma once

#include "field/residue.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

// Each has its own doubling. With ANY, the curve also has `a()`.
enum class Coefficient { MINUS_THREE, ZERO, ANY };

// Invariant: on the curve, and so never infinity. The order is odd, so y is never zero.
template <class C>
struct Affine {
  using F = typename C::Field;
  static constexpr int N = F::LIMBS;

  F x, y;

  static DEVICE Affine generator() {
    constexpr auto x = C::generator_x(), y = C::generator_y();
    return {F::from_integer(x), F::from_integer(y)};
  }

  static DEVICE Affine load_from(const u32* at) {
    return {F::from_montgomery(load<N>(at)), F::from_montgomery(load<N>(at + N))};
  }

  DEVICE void store_to(u32* at) const {
    store(at, x.montgomery());
    store(at + N, y.montgomery());
  }

  DEVICE Affine negated_if(Mask mask) const { return {x, y.negated_if(mask)}; }

  DEVICE Affine spoiled_unless(const F& zero) const { return {x.spoiled_unless(zero), y}; }

  static DEVICE F times_a(const F& x) {
    if constexpr (C::A == Coefficient::MINUS_THREE) {
      return -(x + x + x);
    } else if constexpr (C::A == Coefficient::ZERO) {
      return F::zero();
    } else {
      return a() * x;
    }
  }

  // x^3 + ax + b.
  static DEVICE F y_squared(const F& x) {
    constexpr auto b = C::b();
    return x.squared() * x + times_a(x) + F::from_integer(b);
  }

  // (3 x^2 + a z^4) / 2, given zz = z^2: the numerator of the tangent's slope.
  static DEVICE F half_tangent(const F& x, const F& zz) {
    if constexpr (C::A == Coefficient::MINUS_THREE) {
      const F product = (x - zz) * (x + zz);
      return product + product.halved();
    } else if constexpr (C::A == Coefficient::ZERO) {
      const F square = x.squared();
      return square + square.halved();
    } else {
      const F square = x.squared();
      return square + (square + a() * zz.squared()).halved();
    }
  }

 private:
  static DEVICE F a() {
    constexpr auto a = times_power_of_two(C::a(), F::Modulus::RADIX_BITS, F::Modulus::value());
    return F::from_montgomery(a);
  }
};

}  // namespace warpseal
