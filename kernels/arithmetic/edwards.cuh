// Batch arithmetic on Edwards25519, under the names that the other curves' steps have. Points are
// affine, the identity is (0, 1), and integers are little-endian. The (0, 0) of an item that has
// failed is no point, and whatever comes of it is masked.
#pragma once

#include "arithmetic/elementwise.cuh"
#include "curve25519/steps.cuh"

namespace warpseal {
namespace edwards {

DEVICE void store_point(const Launch& launch, u32 item, const Limbs<8>& x, const Limbs<8>& y,
                        u32 status) {
  const Points<C> points(launch.result);
  points.put(item, masked(Mask::if_zero(status), x), 0);
  points.put(item, masked(Mask::if_zero(status), y), 1);
  points.status(item) = status;
}

KERNEL_BODY void load_points(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    Limbs<8> x = {}, y = read(launch.inputs, item);
    const u32 status = decode_vartime(x, y) ? u32{DONE} : u32{INVALID_POINT};
    store_point(launch, item, x, y, first_failure(launch.statuses[item], status));
  }
}

KERNEL_BODY void load_integers(const Launch& launch) {
  const Integers<C> integers(launch.result);
  ROLLED
  for (const u32 item : launch.share()) {
    const auto value = read(launch.inputs, item);
    const u32 range = launch.flags & SCALARS
                          ? Scalar::is_reduced(value).select(DONE, INVALID_SCALAR)
                          : C::Field::is_reduced(value).select(DONE, INVALID_FIELD_ELEMENT);
    const u32 status = first_failure(launch.statuses[item], range);
    integers.put(item, masked(Mask::if_zero(status), value));
    integers.status(item) = status;
  }
}

KERNEL_BODY void read_points(const Launch& launch) {
  const auto points = Points<C>::operand(launch, 0);
  ROLLED
  for (const u32 item : launch.share()) {
    write(launch.outputs, item, encode(points.get(item, 0), points.get(item, 1)));
    launch.statuses[item] = points.status(item);
  }
}

KERNEL_BODY void read_integers(const Launch& launch) {
  const auto integers = Integers<C>::operand(launch, 0);
  ROLLED
  for (const u32 item : launch.share()) {
    write(launch.outputs, item, integers.get(item));
    launch.statuses[item] = integers.status(item);
  }
}

// Before `multiply_base` or `multiply_point`.
KERNEL_BODY void place_factors(const Launch& launch) {
  const auto points = Points<C>::operand(launch, 1);
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, Integers<C>::operand(launch, 0).get(item));
    if (!launch.operands[1]) continue;
    launch.put(BASE_X, item, points.get(item, 0));
    launch.put(BASE_Y, item, points.get(item, 1));
  }
}

// In place of `place_factors` and `multiply_base`, for public scalars.
KERNEL_BODY void multiply_base_vartime(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto k = Integers<C>::operand(launch, 0).get(item);
    const auto zero = Point<C::Field>::identity();
    Shadow unused;
    put_point(launch, item, add_terms_vartime(zero, {launch.table, k}, unused));
  }
}

// After `normalize`.
KERNEL_BODY void collect_products(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const u32 of_point = launch.operands[1] ? Points<C>::operand(launch, 1).status(item) : u8{DONE};
    const u32 status = first_failure(Integers<C>::operand(launch, 0).status(item), of_point);
    store_point(launch, item, launch.integer<8>(AFFINE_X, item), launch.integer<8>(AFFINE_Y, item),
                status);
  }
}

// With c = d x1 x2 y1 y2, the sum is ((x1 y2 + y1 x2) / (1 + c), (y1 y2 + x1 x2) / (1 - c)).
KERNEL_BODY void add_points(const Launch& launch) {
  using F = C::Field;
  using P = warpseal::Point<C>;
  const auto first = Points<C>::operand(launch, 0), second = Points<C>::operand(launch, 1);
  SharedInversion<F, Points<C>> inversion(launch.items, Points<C>(launch.result));
  ROLLED
  for (const u32 item : inversion.sweep()) {
    const P p = P::at(first, item), q = P::at(second, item);
    inversion.gather(item, F::one() - (d() * (p.x * q.x) * (p.y * q.y)).squared());
  }
  inversion.invert();
  ROLLED
  for (const u32 item : inversion.sweep()) {
    const P p = P::at(first, item), q = P::at(second, item);
    const F xx = p.x * q.x, yy = p.y * q.y, c = d() * xx * yy, one = F::one();
    const F cross = (p.x + p.y) * (q.x + q.y) - xx - yy;
    const F inverse = inversion.scatter(item, one - c.squared());
    const F x = cross * (one - c) * inverse, y = (yy + xx) * (one + c) * inverse;
    const u32 status = first_failure(first.status(item), second.status(item));
    store_point(launch, item, x.to_integer(), y.to_integer(), status);
  }
}

}  // namespace edwards
}  // namespace warpseal
