// Points as bytes, by SEC 1. A slot has a tag and room for both coordinates, compressed or not.
#pragma once

#include "curve/affine.cuh"
#include "field/root.cuh"

namespace warpseal {

template <class C>
constexpr u32 POINT_SLOT = 1 + 8 * C::Field::LIMBS;

// Returns false, and leaves `point` meaningless, unless the slot holds a point of the curve.
template <class C>
DEVICE bool decode_point_vartime(const u8* slot, Affine<C>& point) {
  using F = typename C::Field;
  constexpr int N = F::LIMBS;
  const u32 tag = slot[0];
  const auto x = read_unaligned<N>(slot + 1);
  if (tag < 2 || tag > 4 || !F::is_reduced(x).declassify()) return false;
  point.x = F::from_integer(x);

  const F square = Affine<C>::y_squared(point.x);
  if (tag == 4) {
    const auto y = read_unaligned<N>(slot + 1 + 4 * N);
    if (!F::is_reduced(y).declassify()) return false;
    point.y = F::from_integer(y);
  } else {
    point.y = root_candidate_vartime(square);
    if ((point.y.to_integer()[0] ^ tag) & 1) point.y = -point.y;
  }
  return point.y.squared().equals(square).declassify();
}

template <int N>
DEVICE void encode_point(u8* slot, const Limbs<N>& x, const Limbs<N>& y) {
  slot[0] = 4;
  write_unaligned(slot + 1, x);
  write_unaligned(slot + 1 + 4 * N, y);
}

}  // namespace warpseal
