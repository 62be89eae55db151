// Vectors that stay on the card. `Vector` in crates/gpu/src/arithmetic has the same layout.
//
// A vector is a row of tiles, each with the 32 items of one warp. Within a tile the integers lie
// column by column, so that each load of a warp reads consecutive bytes. After them comes a status
// byte for each item. An item that has failed holds zeros.
#pragma once

#include "scheme/launch.cuh"

namespace warpseal {

constexpr u32 TILE = 32;

// The codes of `Status` in crates/core that only batch arithmetic gives.
enum VectorStatus : u8 {
  INVALID_POINT = 16,
  INVALID_SCALAR = 17,
  INVALID_FIELD_ELEMENT = 18,
  NOT_INVERTIBLE = 19,
};

// With ONE_FIRST or ONE_SECOND, that operand has one item, which serves all. With SCALARS, the
// integers that are loaded or read are scalars, and else elements of the field.
enum VectorFlag : u32 { ONE_FIRST = 1 << 16, ONE_SECOND = 1 << 17, SCALARS = 1 << 18 };

// Each item has PARTS integers of N limbs.
template <int N, int PARTS>
class Vector {
 public:
  DEVICE explicit Vector(u32* words, bool is_one = false)
      : words_(words), item_mask_(is_one ? 0 : ~0u) {}

  static DEVICE Vector operand(const Launch& launch, int which) {
    return Vector(const_cast<u32*>(launch.operands[which]), launch.flags & ONE_FIRST << which);
  }

  // One of several vectors that lie back to back in the workspace.
  static DEVICE Vector temporary(const Launch& launch, u32 index) {
    return Vector(launch.workspace + size_t{(launch.items + TILE - 1) / TILE} * TILE_WORDS * index);
  }

  DEVICE Limbs<N> get(u32 item, int part = 0) const {
    Limbs<N> value;
    UNROLLED
    for (int i = 0; i < N; i += UNIT) {
      const auto unit = load<UNIT>(place(item, part * N + i));
      UNROLLED
      for (int j = 0; j < UNIT; j++) value[i + j] = unit[j];
    }
    return value;
  }

  DEVICE void put(u32 item, const Limbs<N>& value, int part = 0) const {
    UNROLLED
    for (int i = 0; i < N; i += UNIT) {
      store(place(item, part * N + i), value.template slice<UNIT>(i));
    }
  }

  DEVICE u8& status(u32 item) const {
    return reinterpret_cast<u8*>(tile(item) + TILE * N * PARTS)[(item & item_mask_) % TILE];
  }

 private:
  // The words that one load moves.
  static constexpr int UNIT = N % 4 ? 1 : 4;
  // The statuses are padded, to keep every tile on a cache line's boundary.
  static constexpr u32 TILE_WORDS = TILE * (N * PARTS + 1);

  DEVICE u32* tile(u32 item) const {
    return words_ + size_t{(item & item_mask_) / TILE} * TILE_WORDS;
  }
  DEVICE u32* place(u32 item, int word) const {
    return tile(item) + (item & item_mask_) % TILE * UNIT + word * TILE;
  }

  u32* words_;
  u32 item_mask_;
};

// Scalars are held as plain integers, and elements of the field as `Residue` holds them.
template <class C>
using Integers = Vector<C::Field::LIMBS, 1>;

template <class C>
using Points = Vector<C::Field::LIMBS, 2>;

// An affine point, or infinity as (0, 0). The order is odd, so no other point has y = 0.
template <class C>
struct Point {
  using F = typename C::Field;

  F x, y;

  static DEVICE Point infinity() { return {F::zero(), F::zero()}; }
  static DEVICE Point from(const Affine<C>& p) { return {p.x, p.y}; }

  static DEVICE Point at(const Points<C>& points, u32 item) {
    return {F::from_montgomery(points.get(item, 0)), F::from_montgomery(points.get(item, 1))};
  }

  DEVICE void store_at(const Points<C>& points, u32 item) const {
    points.put(item, x.montgomery(), 0);
    points.put(item, y.montgomery(), 1);
  }

  static DEVICE Point select(Mask mask, const Point& if_set, const Point& if_clear) {
    return {F::select(mask, if_set.x, if_clear.x), F::select(mask, if_set.y, if_clear.y)};
  }

  DEVICE Mask is_infinity() const { return y.is_zero(); }

  // The sum with the point that has `other_x` on the line of this slope. Both are finite.
  DEVICE Point along(const F& slope, const F& other_x) const {
    const F sum_x = slope.squared() - x - other_x;
    return {sum_x, slope * (x - sum_x) - y};
  }

  // The slope of the tangent, times y.
  DEVICE F tangent_rise() const { return Affine<C>::half_tangent(x, F::one()); }
};

DEVICE u32 first_failure(u32 first, u32 second) {
  return Mask::if_zero(first).select(second, first);
}

}  // namespace warpseal
