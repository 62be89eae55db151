// Points as bytes, by SEC 1. A slot has a tag and room for both coordinates, compressed or not.
#pragma once

#include "curve/affine.cuh"
#include "field/root.cuh"

namespace warpseal {

template <class C>
constexpr u32 POINT_SLOT = 1 + 2 * C::Field::BYTES;

// Returns false, and leaves `point` meaningless, unless these are the parts of a point of the
// curve. `y_bytes` are read only after the tag 4.
template <class C>
DEVICE bool decode_point_vartime(u32 tag, const typename C::Field::Integer& x, const u8* y_bytes,
                                 Affine<C>& point) {
  using F = typename C::Field;
  if (tag < 2 || tag > 4 || !F::is_reduced(x).holds_vartime()) return false;
  point.x = F::from_integer(x);

  const F square = Affine<C>::y_squared(point.x);
  if (tag == 4) {
    const auto y = read_unaligned<F::LIMBS, F::BYTES>(y_bytes);
    if (!F::is_reduced(y).holds_vartime()) return false;
    point.y = F::from_integer(y);
  } else {
    point.y = root_candidate_vartime(square);
    if ((point.y.to_integer()[0] ^ tag) & 1) point.y = -point.y;
  }
  return point.y.squared().equals(square).holds_vartime();
}

template <class C>
DEVICE bool decode_point_vartime(const u8* slot, Affine<C>& point) {
  using F = typename C::Field;
  const auto x = read_unaligned<F::LIMBS, F::BYTES>(slot + 1);
  return decode_point_vartime(slot[0], x, slot + 1 + F::BYTES, point);
}

template <class C>
DEVICE Mask has_odd_y(const u8* slot) {
  return Mask::from_bit(slot[slot[0] == 4 ? POINT_SLOT<C> - 1 : 0]);
}

template <int N, int BYTES = 4 * N>
DEVICE void encode_point(u8* slot, const Limbs<N>& x, const Limbs<N>& y) {
  slot[0] = 4;
  write_unaligned<N, BYTES>(slot + 1, x);
  write_unaligned<N, BYTES>(slot + 1 + BYTES, y);
}

}  // namespace warpseal
