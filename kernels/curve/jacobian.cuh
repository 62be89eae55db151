// Jacobian coordinates, (x / z^2, y / z^3): the cheapest doubling. Infinity has z = 0.
#pragma once

#include "curve/affine.cuh"

namespace warpseal {

// The part of an addition that every coordinate system shares. The first point is (x1, y1) and the
// second (x1 + h, y1 + r), over the same denominators. The sum's are theirs times h^2 and h^3.
template <class F>
struct Chord {
  F hh, hhh;  // h^2 and h^3
  F v, w;     // the first point over the new denominators
  F x, y;     // the sum

  DEVICE Chord(const F& x1, const F& y1, const F& h, const F& r)
      : Chord(x1, y1, h, r, Mask::from_word(0)) {}

  // Where `tangent` is set, the second point is the first again, and r / h is the slope there.
  DEVICE Chord(const F& x1, const F& y1, const F& h, const F& r, Mask tangent) {
    hh = h.squared();
    hhh = hh * h;
    v = x1 * hh;
    w = y1 * hhh;
    x = r.squared() - F::select(tangent, F::zero(), hhh) - v - v;
    y = r * (v - x) - w;
  }
};

// As `Chord`, with one reduction less, where the first point is not needed again. The sum's y is
// never zero: for infinity it is -r^3.
template <class F>
struct ChordSum {
  F hh, hhh, v;

  DEVICE ChordSum(const F& x1, const F& h) : hh(h.squared()), hhh(hh * h), v(x1 * hh) {}

  // The sum's x and y. They take the most registers, so h and h^2 should be used up before.
  struct Numerators {
    F x, y;
  };
  DEVICE Numerators numerators(const F& y1, const F& r) const {
    const F x = r.squared() - hhh - v - v;
    return {x, F::difference_of_products(r, v - x, y1, hhh)};
  }
};

template <class C>
struct Jacobian {
  using F = typename C::Field;

  F x, y, z;

  static DEVICE Jacobian from(const Affine<C>& p) { return {p.x, p.y, F::one()}; }

  // 4M + 4S where a = -3, for any point. The usual result is scaled by 1/2, which trades its small
  // multiples for one halving. The new y is not zero, since the order is odd; nor is it for
  // infinity, which is (t^2, t^3, 0).
  DEVICE Jacobian doubled() const {
    const F slope = Affine<C>::half_tangent(x, z.squared());
    const F yy = y.squared(), t = x * yy;
    const F x3 = slope.squared() - t - t;
    return {x3, F::product_less_square(slope, t - x3, yy), y * z};
  }

  // 8M + 3S. This point is neither infinity nor q.
  DEVICE Jacobian plus_distinct(const Affine<C>& q) const {
    const F zz = z.squared();
    const F h = q.x * zz - x, r = q.y * (zz * z) - y;
    CHECK(!(z.is_zero() | (h.is_zero() & r.is_zero())).holds_vartime());
    return along(h, r);
  }

  // 8M + 3S, for any two points.
  IN_LINE Jacobian plus_vartime(const Affine<C>& q) const {
    if (z.is_zero().holds_vartime()) return from(q.spoiled_unless(z));
    const F zz = z.squared();
    const F h = q.x * zz - x, r = q.y * (zz * z) - y;
    if ((h.is_zero() & r.is_zero()).holds_vartime()) return from(q.spoiled_unless(h)).doubled();
    return along(h, r);
  }

  // Not for infinity.
  DEVICE Affine<C> to_affine() const {
    const F inverse = z.inverse(), square = inverse.squared();
    return {x * square, y * (square * inverse)};
  }

 private:
  IN_LINE Jacobian along(const F& h, const F& r) const {
    const F sum_z = z * h;
    const auto sum = ChordSum<F>(x, h).numerators(y, r);
    return {sum.x, sum.y, sum_z};
  }
};

}  // namespace warpseal
