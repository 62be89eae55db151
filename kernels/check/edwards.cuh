// Checks the multiplications of curve25519/steps.cuh, as check/products.cuh does on other curves.
#pragma once

#include "curve25519/steps.cuh"

namespace warpseal {
namespace edwards {

DEVICE Integer25519 coordinate(const Launch& launch, Plane plane, u32 item) {
  return launch.residue<Integer25519>(plane, item);
}

DEVICE Mask has_receipt(const Launch& launch, u32 item, u32 steps) {
  const u32 due = receipt(item, steps, launch.integer<8>(X, item)[0]);
  return Mask::if_equal(receipt_of<8>(launch, item), due);
}

// Whether the product is on the curve, and has the receipt for these steps.
DEVICE Mask is_sound(const Launch& launch, u32 item, u32 steps) {
  const auto xx = coordinate(launch, X, item).squared(), yy = coordinate(launch, Y, item).squared();
  const auto zz = coordinate(launch, ZZ, item).squared();
  const Mask on_curve = ~zz.is_zero() & ((yy - xx - zz) * zz).equals(d() * xx * yy);
  return on_curve & has_receipt(launch, item, steps);
}

// Whether a plane has the plain quotient.
DEVICE Mask is_quotient(const Launch& launch, Plane plane, u32 item, const Integer25519& dividend,
                        const Integer25519& divisor) {
  return Integer25519::is_reduced(launch.integer<8>(plane, item)) &
         (coordinate(launch, plane, item) * divisor).equals(dividend);
}

DEVICE Mask is_normalized(const Launch& launch, u32 item) {
  const auto z = coordinate(launch, ZZ, item);
  return is_quotient(launch, AFFINE_X, item, coordinate(launch, X, item), z) &
         is_quotient(launch, AFFINE_Y, item, coordinate(launch, Y, item), z);
}

// The frame of a kernel that checks whether products are SCALAR G. It calls `check(item, whether
// that one is)`.
template <class Check>
KERNEL_BODY void for_each_multiple_of_generator(const Launch& launch, Check check) {
  launch.ledger.add_range();
  const Traces<C> traces(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) {
    check(item, is_sound(launch, item, traces.of(launch.integer<8>(SCALAR, item))));
  }
}

// Whether the ladder took the steps of k, and its two points still differ by the one with this u.
//
// The ladder has no y to test. But the u of P, Q and P - Q satisfy one equation, on the curve and
// on its twist alike, and a step that starts from wrong points does not return to it.
DEVICE Mask is_sound_ladder(const Launch& launch, u32 item, const Integer25519& u,
                            const Limbs<8>& k) {
  const auto x1 = coordinate(launch, X, item), z1 = coordinate(launch, ZZ, item);
  const auto x2 = coordinate(launch, Y, item), z2 = coordinate(launch, ZZZ, item);
  const auto xx = x1 * x2, zz = z1 * z2, xz = x1 * z2, zx = z1 * x2;
  const auto middle = ((xx + zz) * (xz + zx) + times_small(xx * zz, 2 * 486662)) * u;
  const Mask differ_by_u =
      (((xz - zx) * u).squared() + (xx - zz).squared()).equals(middle + middle);

  auto swaps = shift_right(k, 1);
  UNROLLED
  for (int i = 0; i < 8; i++) swaps[i] ^= k[i];
  // Zeros satisfy any equation, and only u = 0 leads to them.
  const Mask is_point = u.is_zero() | ~(x2.is_zero() & z2.is_zero());
  return differ_by_u & is_point & has_receipt(launch, item, Shadow::of(swaps).canonical());
}

}  // namespace edwards
}  // namespace warpseal
