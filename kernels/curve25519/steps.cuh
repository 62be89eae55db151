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

// With its receipt.
template <class F>
DEVICE void put_product(const Launch& launch, u32 item, const Point<F>& point, u32 steps) {
  receipt_of<8>(launch, item) = receipt(item, steps, point.x.to_integer()[0]);
  put_point(launch, item, point);
}

template <class F>
DEVICE Point<F> base_point(const Launch& launch, u32 item) {
  return Point<F>::from_affine(launch.integer<8>(BASE_X, item), launch.integer<8>(BASE_Y, item));
}

// The product is SCALAR G, for a secret SCALAR below the order.
template <class F>
KERNEL_BODY void multiply_base(const Launch& launch) {
  const SecretTable<C> table(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) {
    u32 trace = 0;
    const auto product = multiply_base<F>(table, launch.integer<8>(SCALAR, item), trace);
    put_product(launch, item, product, trace);
  }
}

// The product is SCALAR times the base, for a secret SCALAR below the order. Only batch arithmetic
// uses it, which reads no receipt.
template <class F>
KERNEL_BODY void multiply_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const u32* k = launch.plane<8>(SCALAR, item);
    Shadow unused;
    put_point(launch, item, multiply<true>(base_point<F>(launch, item), k, launch.scratch, unused));
  }
}

// The product is SCALAR G - SECOND_SCALAR A, for public scalars below the order. A is the item's
// key: its table if it has one, else the base is -A. An item that has failed gets the
// identity.
template <class F>
KERNEL_BODY void multiply_twice_vartime(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    auto sum = Point<F>::identity();
    Shadow shadow;
    if (launch.statuses[item] == UNDECIDED) {
      const u32* k = launch.plane<8>(SECOND_SCALAR, item);
      const u32* entries = launch.key_table_of(item);
      // The compiler would keep the whole pointer for the loop below, and spill it.
      const u32 has_table = opaque(entries != nullptr);
      if (!has_table) {
        sum = multiply<false>(base_point<F>(launch, item), k, launch.scratch, shadow);
        shadow = Shadow{} - shadow;
      } else if (k[0] % 2 == 0) {
        // Rounding k up takes off one A too many. To start from it saves an addition.
        sum = Point<F>::from_entry(load<24>(entries), Mask::from_word(0));
        shadow = {1};
      }
      // One copy of the addition serves both tables.
      ROLLED
      for (int of_key = has_table; of_key >= 0; of_key--) {
        Table table = launch.table;
        if (of_key) table = {launch.key_table_of(item), launch.key_window};
        const auto scalar = launch.integer<8>(of_key ? SECOND_SCALAR : SCALAR, item);
        const auto digits = of_key ? rounded_up(scalar, table.window, ~Mask::from_word(0))
                                   : Digits<Scalar>(scalar, table.window);
        sum = add_terms_vartime(sum, {table, digits}, shadow);
      }
    }
    put_product(launch, item, sum, shadow.canonical());
  }
}

// X over ZZ becomes the u of SCALAR P, and Y over ZZZ that of the next multiple, for a clamped
// SCALAR and the u of P in BASE_X.
template <class F>
KERNEL_BODY void climb_ladder(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto rungs = ladder<F>(launch.integer<8>(BASE_X, item), launch.plane<8>(SCALAR, item));
    const auto x = rungs.p.x.to_integer();
    launch.put(X, item, x);
    launch.put(ZZ, item, rungs.p.z.to_integer());
    launch.put(Y, item, rungs.q.x.to_integer());
    launch.put(ZZZ, item, rungs.q.z.to_integer());
    receipt_of<8>(launch, item) = receipt(item, rungs.swaps.canonical(), x[0]);
  }
}

// Finds AFFINE_X, and AFFINE_Y if the launch needs it. They mean nothing if ZZ is zero.
KERNEL_BODY void normalize(const Launch& launch) {
  using F = Integer25519;
  const auto z = [&](u32 item) { return launch.residue<F>(ZZ, item); };
  for_each_inverse<F>(launch.items, launch.plane<8>(AFFINE_X), z, [&](u32 item, const F& inverse) {
    launch.put(AFFINE_X, item, launch.residue<F>(X, item) * inverse);
    if (launch.flags & NEEDS_Y) launch.put(AFFINE_Y, item, launch.residue<F>(Y, item) * inverse);
  });
}

// The encoding of the normalized product.
DEVICE Limbs<8> encoded_point(const Launch& launch, u32 item) {
  return encode(launch.integer<8>(AFFINE_X, item), launch.integer<8>(AFFINE_Y, item));
}

DEVICE u8* points_column(const Launch& launch) {
  return launch.flags & TO_OWN_KEYS ? launch.own_keys : launch.outputs;
}

KERNEL_BODY void encode_points(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share())
    write(points_column(launch), item, encoded_point(launch, item));
}

}  // namespace edwards
}  // namespace warpseal
