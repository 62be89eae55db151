// XYZZ coordinates, (x / zz, y / zzz) with zz^3 = zzz^2: the cheapest addition of an affine point.
// Infinity has zz = zzz = 0.
#pragma once

#include "curve/jacobian.cuh"

namespace warpseal {

template <class C>
struct Xyzz {
  using F = typename C::Field;

  F x, y, zz, zzz;

  static DEVICE Xyzz infinity() { return {F::zero(), F::zero(), F::zero(), F::zero()}; }
  static DEVICE Xyzz from(const Affine<C>& p) { return {p.x, p.y, F::one(), F::one()}; }

  static DEVICE Xyzz from(const Jacobian<C>& p) {
    const F zz = p.z.squared();
    return {p.x, p.y, zz, zz * p.z};
  }

  static DEVICE Xyzz twice(const Affine<C>& p) {
    const F slope = Affine<C>::half_tangent(p.x, F::one());
    const Chord<F> sum(p.x, p.y, p.y, slope, Mask::from_word(~0u));
    return {sum.x, sum.y, sum.hh, sum.hhh};
  }

  // 4M + 2S. p is neither q nor -q.
  static DEVICE Xyzz sum_of_distinct(const Affine<C>& p, const Affine<C>& q) {
    CHECK(!p.x.equals(q.x).holds_vartime());
    const Chord<F> sum(p.x, p.y, q.x - p.x, q.y - p.y);
    return {sum.x, sum.y, sum.hh, sum.hhh};
  }

  // 8M + 2S. This point is neither infinity nor q.
  DEVICE Xyzz plus_distinct(const Affine<C>& q) const {
    const F h = q.x * zz - x, r = q.y * zzz - y;
    CHECK(!(zz.is_zero() | (h.is_zero() & r.is_zero())).holds_vartime());
    const Chord<F> sum(x, y, h, r);
    return {sum.x, sum.y, zz * sum.hh, zzz * sum.hhh};
  }

  // 9M + 2S. This point is not infinity. If it is q, the same steps follow its tangent.
  DEVICE Xyzz plus(const Affine<C>& q) const {
    const F h = q.x * zz - x, r = q.y * zzz - y;
    const Mask same = h.is_zero() & r.is_zero();
    const F rise = settled(F::select(same, Affine<C>::half_tangent(x, zz), r));
    const Chord<F> sum(x, y, run(same, y, h), rise, same);
    return {sum.x, sum.y, zz * sum.hh, zzz * sum.hhh};
  }

  // 13M + 2S. As above, and q is not infinity either.
  DEVICE Xyzz plus(const Xyzz& q) const {
    const Xyzz p = over_denominators_of(q);
    const F h = q.x * zz - p.x, r = q.y * zzz - p.y;
    const Mask same = h.is_zero() & r.is_zero();
    const F rise = F::select(same, Affine<C>::half_tangent(p.x, p.zz), r);
    const Chord<F> sum(p.x, p.y, run(same, p.y, h), rise, same);
    return {sum.x, sum.y, p.zz * sum.hh, p.zzz * sum.hhh};
  }

  // For any point.
  DEVICE Xyzz doubled() const {
    const Chord<F> sum(x, y, y, Affine<C>::half_tangent(x, zz), Mask::from_word(~0u));
    return {sum.x, sum.y, zz * sum.hh, zzz * sum.hhh};
  }

  // y^2 = x^3 + a x zz^2 + b zz^3, and the invariant. Infinity passes, as the formulas leave it.
  DEVICE Mask is_on_curve() const {
    constexpr auto b = times_power_of_two(C::b(), F::Modulus::RADIX_BITS, F::Modulus::value());
    const F square = zz.squared(), cube = square * zz;
    const F right = x * (x.squared() + Affine<C>::times_a(square)) + F::from_montgomery(b) * cube;
    return y.squared().equals(right) & zzz.squared().equals(cube);
  }

  // For any two points.
  IN_LINE Xyzz plus_vartime(const Affine<C>& q) const {
    if (zz.is_zero().holds_vartime()) return from(q.spoiled_unless(zz));
    const F h = q.x * zz - x, r = q.y * zzz - y;
    if ((h.is_zero() & r.is_zero()).holds_vartime()) return twice(q.spoiled_unless(h));
    const ChordSum<F> chord(x, h);
    const F sum_zz = zz * chord.hh;
    const auto sum = chord.numerators(y, r);
    return {sum.x, sum.y, sum_zz, zzz * chord.hhh};
  }

 private:
  // The denominator of the slope. Where the points are the same h is zero, and if a fault only says
  // so, the sum leaves the curve.
  static DEVICE F run(Mask same, const F& y, const F& h) {
    return h + F::select(same, y, F::zero());
  }

  // The same value, computed at once. The compiler would put a selection off until its use and keep
  // both candidates, for which P-521 lacks the registers.
  static DEVICE F settled(const F& value) {
    auto limbs = value.montgomery();
    UNROLLED
    for (int i = 0; i < F::LIMBS; i++) limbs[i] = opaque(limbs[i]);
    return F::from_montgomery(limbs);
  }

  DEVICE Xyzz over_denominators_of(const Xyzz& q) const {
    return {x * q.zz, y * q.zzz, zz * q.zz, zzz * q.zzz};
  }
};

}  // namespace warpseal
