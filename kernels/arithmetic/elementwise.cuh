// Products and inverses in the field, and sums of points. Constant time. The result is never one
// of the operands, and holds the prefixes of the shared inversion until it is written.
#pragma once

#include "arithmetic/inversion.cuh"

namespace warpseal {

template <class C>
KERNEL_BODY void multiply_fields(const Launch& launch) {
  using F = typename C::Field;
  const auto a = Integers<C>::operand(launch, 0), b = Integers<C>::operand(launch, 1);
  const Integers<C> products(launch.result);
  ROLLED
  for (const u32 item : launch.share()) {
    const u32 status = first_failure(a.status(item), b.status(item));
    products.put(item, F::from_montgomery(a.get(item)).times(b.get(item)));
    products.status(item) = status;
  }
}

template <class C>
KERNEL_BODY void invert_fields(const Launch& launch) {
  using F = typename C::Field;
  const auto values = Integers<C>::operand(launch, 0);
  const Integers<C> inverses(launch.result);
  SharedInversion<F, Integers<C>> inversion(launch.items, inverses);
  ROLLED
  for (const u32 item : inversion.sweep()) {
    inversion.gather(item, unless_zero(F::from_montgomery(values.get(item))));
  }
  inversion.invert();
  ROLLED
  for (const u32 item : inversion.sweep()) {
    const F value = F::from_montgomery(values.get(item));
    const Mask zero = value.is_zero();
    const u32 status = first_failure(values.status(item), zero.select(NOT_INVERTIBLE, DONE));
    inverses.put(item, masked(~zero, inversion.scatter(item, unless_zero(value)).montgomery()));
    inverses.status(item) = status;
  }
}

// p + q for any two points, and so 2p too. Where they have the same x the slope is the tangent's,
// which needs no look at q's y until the second sweep.
template <class C>
KERNEL_BODY void add_points(const Launch& launch) {
  using F = typename C::Field;
  using P = Point<C>;
  const auto first = Points<C>::operand(launch, 0), second = Points<C>::operand(launch, 1);
  const Points<C> sums(launch.result);
  const auto run = [](const P& p, const P& q) {
    return unless_zero(F::select(p.x.equals(q.x), p.y, q.x - p.x));
  };

  SharedInversion<F, Points<C>> inversion(launch.items, sums);
  ROLLED
  for (const u32 item : inversion.sweep()) {
    inversion.gather(item, run(P::at(first, item), P::at(second, item)));
  }
  inversion.invert();
  ROLLED
  for (const u32 item : inversion.sweep()) {
    const P p = P::at(first, item), q = P::at(second, item);
    const u32 status = first_failure(first.status(item), second.status(item));
    const F inverse = inversion.scatter(item, run(p, q));
    const Mask same_x = p.x.equals(q.x), opposite = same_x & ~p.y.equals(q.y);
    P sum = p.along(F::select(same_x, p.tangent_rise(), q.y - p.y) * inverse, q.x);
    sum = P::select(opposite, P::infinity(), sum);
    sum = P::select(p.is_infinity(), q, P::select(q.is_infinity(), p, sum));
    P::select(Mask::if_zero(status), sum, P::infinity()).store_at(sums, item);
    sums.status(item) = status;
  }
}

}  // namespace warpseal
