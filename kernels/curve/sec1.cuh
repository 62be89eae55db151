// Points as bytes, by SEC 1. A slot has a tag and room for both coordinates, compressed or not.
#pragma once

#include "curve/affine.cuh"
#include "field/root.cuh"

namespace warpseal {

template <class C>
constexpr u32 POINT_SLOT = 1 + 2 * C::Field::BYTES;

// The parts of what may be a point. `y_bytes` are read only after the tag 4.
template <class C>
struct Encoding {
  using F = typename C::Field;

  u32 tag;
  typename F::Integer x;
  const u8* y_bytes;

  DEVICE Encoding(u32 tag, const typename F::Integer& x) : tag(tag), x(x), y_bytes(nullptr) {}
  DEVICE explicit Encoding(const u8* slot)
      : tag(slot[0]),
        x(read_unaligned<F::LIMBS, F::BYTES>(slot + 1)),
        y_bytes(slot + 1 + F::BYTES) {}

  DEVICE typename F::Integer y() const { return read_unaligned<F::LIMBS, F::BYTES>(y_bytes); }

  // Whether it names these coordinates.
  DEVICE bool names_vartime(const Affine<C>& point) const {
    if (tag < 2 || tag > 4 || !is_equal(point.x.to_integer(), x).holds_vartime()) return false;
    const auto own_y = point.y.to_integer();
    return tag == 4 ? is_equal(own_y, y()).holds_vartime() : (own_y[0] ^ tag) % 2 == 0;
  }
};

// Returns false, and leaves `point` meaningless, unless it encodes a point of the curve.
template <class C>
DEVICE bool decode_point_vartime(const Encoding<C>& encoding, Affine<C>& point) {
  using F = typename C::Field;
  const u32 tag = encoding.tag;
  if (tag < 2 || tag > 4 || !F::is_reduced(encoding.x).holds_vartime()) return false;
  point.x = F::from_integer(encoding.x);

  const F square = Affine<C>::y_squared(point.x);
  if (tag == 4) {
    const auto y = encoding.y();
    if (!F::is_reduced(y).holds_vartime()) return false;
    point.y = F::from_integer(y);
  } else {
    point.y = root_candidate_vartime(square);
    if ((point.y.to_integer()[0] ^ tag) & 1) point.y = -point.y;
  }
  return point.y.squared().equals(square).holds_vartime();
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

// Whether the slot is as `encode_point` leaves it.
template <int N, int BYTES = 4 * N>
DEVICE Mask holds_point(const u8* slot, const Limbs<N>& x, const Limbs<N>& y) {
  return Mask::if_equal(slot[0], 4) & is_equal(read_unaligned<N, BYTES>(slot + 1), x) &
         is_equal(read_unaligned<N, BYTES>(slot + 1 + BYTES), y);
}

}  // namespace warpseal
