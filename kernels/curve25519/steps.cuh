// The steps that Ed25519, X25519 and batch arithmetic share, with the names and the planes of those
// in scheme/points.cuh. A point is (X, Y) over ZZ. Bytes are little-endian, and so are limbs.
//
// The steps that take a field are the heavy ones, and are compiled for both.
#pragma once

#include "curve25519/multiply.cuh"
#include "field/shared_inverse.cuh"
#include "scheme/launch.cuh"

namespace warpseal {
namespace edwards {

// The 32 bytes number `index` of a column.
DEVICE Limbs<8> read(const u8* column, u32 index) {
  return load<8>(reinterpret_cast<const u32*>(column) + size_t{index} * 8);
}

DEVICE void write(u8* column, u32 index, const Limbs<8>& value) {
  store(reinterpret_cast<u32*>(column) + size_t{index} * 8, value);
}

DEVICE Limbs<8> clamped(Limbs<8> scalar) {
  scalar[0] &= ~7u;
  scalar[7] = (scalar[7] & 0x7fffffff) | 0x40000000;
  return scalar;
}

template <class F>
DEVICE void put_point(const Launch& launch, u32 item, const Point<F>& point) {
  launch.put(X, item, point.x.to_integer());
  launch.put(Y, item, point.y.to_integer());
  launch.put(ZZ, item, point.z.to_integer());
}

template <class F>
DEVICE Point<F> affine_point(const Launch& launch, u32 item) {
  return Point<F>::from_affine(launch.integer<8>(X, item), launch.integer<8>(Y, item));
}

// The point becomes SCALAR G, for a secret SCALAR below the order.
template <class F>
KERNEL_BODY void multiply_base(const Launch& launch) {
  const SecretTable<C> table(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) {
    put_point(launch, item, multiply_base<F>(table, launch.integer<8>(SCALAR, item)));
  }
}

// The point becomes SCALAR P, for a secret SCALAR below the order and the affine P in X and Y.
template <class F>
KERNEL_BODY void multiply_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const u32* k = launch.plane<8>(SCALAR, item);
    put_point(launch, item, multiply<true>(affine_point<F>(launch, item), k, launch.scratch));
  }
}

// The point becomes SCALAR G - SECOND_SCALAR A, for public scalars below the order. A is the item's
// key: its table if it has one, else -A stands in X and Y. An item that has failed gets the
// identity.
template <class F>
KERNEL_BODY void multiply_twice_vartime(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    auto sum = Point<F>::identity();
    if (launch.statuses[item] == UNDECIDED) {
      const Table key_table = {launch.key_table_of(item), launch.key_window};
      if (!key_table.entries) {
        const u32* k = launch.plane<8>(SECOND_SCALAR, item);
        sum = multiply<false>(affine_point<F>(launch, item), k, launch.scratch);
      }
      // One copy of the addition serves both tables.
      ROLLED
      for (int of_key = key_table.entries != nullptr; of_key >= 0; of_key--) {
        Table table = launch.table;
        if (of_key) table = key_table;
        const auto k = launch.integer<8>(of_key ? SECOND_SCALAR : SCALAR, item);
        sum = add_multiple_vartime(sum, table, k, Mask::from_bit(of_key));
      }
    }
    put_point(launch, item, sum);
  }
}

// X over ZZ becomes the u of SCALAR P, for a clamped SCALAR and the u of P in X.
template <class F>
KERNEL_BODY void climb_ladder(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto point = ladder<F>(launch.integer<8>(X, item), launch.plane<8>(SCALAR, item));
    launch.put(X, item, point.x.to_integer());
    launch.put(ZZ, item, point.z.to_integer());
  }
}

// Divides X by ZZ, and Y too if the launch needs it. They mean nothing if ZZ is zero.
KERNEL_BODY void normalize(const Launch& launch) {
  using F = Integer25519;
  const auto z = [&](u32 item) { return launch.residue<F>(ZZ, item); };
  for_each_inverse<F>(launch.items, launch.plane<8>(PREFIX), z, [&](u32 item, const F& inverse) {
    launch.put(X, item, launch.residue<F>(X, item) * inverse);
    if (launch.flags & NEEDS_Y) launch.put(Y, item, launch.residue<F>(Y, item) * inverse);
  });
}

// The encoding of the normalized point.
DEVICE Limbs<8> encoded_point(const Launch& launch, u32 item) {
  return encode(launch.integer<8>(X, item), launch.integer<8>(Y, item));
}

KERNEL_BODY void encode_points(const Launch& launch) {
  u8* column = launch.flags & TO_PUBLIC_KEYS ? launch.public_keys : launch.outputs;
  ROLLED
  for (const u32 item : launch.share()) write(column, item, encoded_point(launch, item));
}

}  // namespace edwards
}  // namespace warpseal
