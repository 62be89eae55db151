// The steps that put vectors through the curve's own multiplications, in scheme/points.cuh. There
// a thread keeps one item in its registers from start to end, and needs one inversion.
#pragma once

#include "arithmetic/factors.cuh"
#include "scheme/points.cuh"

namespace warpseal {

// Before `multiply_base` or `multiply_point`.
template <class C>
KERNEL_BODY void place_factors(const Launch& launch) {
  const Factors<C> factors(launch);
  ROLLED
  for (const u32 item : launch.share()) {
    if (factors.has_points()) {
      const auto point = factors.finite_point(item);
      launch.put(SCALAR, item, factors.scalar_for_point(item));
      launch.put(BASE_X, item, point.x);
      launch.put(BASE_Y, item, point.y);
    } else {
      launch.put(SCALAR, item, factors.scalar(item));
    }
  }
}

// In place of `place_factors` and `multiply_base`, for public scalars.
template <class C>
KERNEL_BODY void multiply_base_vartime(const Launch& launch) {
  const Factors<C> factors(launch);
  ROLLED
  for (const u32 item : launch.share()) {
    const auto scalar = factors.scalar(item);
    Shadow unused;
    put_point(launch, item, add_terms_vartime(Xyzz<C>::infinity(), {launch.table, scalar}, unused));
  }
}

// After `normalize`. An item that has failed had a scalar of zero, and so is infinity.
template <class C>
KERNEL_BODY void collect_products(const Launch& launch) {
  using F = typename C::Field;
  const Factors<C> factors(launch);
  const Points<C> products(launch.result);
  ROLLED
  for (const u32 item : launch.share()) {
    const Mask finite = ~launch.residue<F>(ZZ, item).is_zero();
    const auto coordinate = [&](Plane plane) {
      return F::from_integer(masked(finite, launch.integer<F::LIMBS>(plane, item)));
    };
    Point<C>{coordinate(AFFINE_X), coordinate(AFFINE_Y)}.store_at(products, item);
    products.status(item) = factors.status(item);
  }
}

}  // namespace warpseal
