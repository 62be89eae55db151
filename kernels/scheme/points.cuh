// The steps that every scheme on a curve shares: scalar multiplications and the way back to
// affine coordinates.
#pragma once

#include "curve/sec1.cuh"
#include "curve/secret_table.cuh"
#include "curve/variable_base.cuh"
#include "field/shared_inverse.cuh"
#include "scheme/launch.cuh"

namespace warpseal {

template <class C>
DEVICE void put_x(const Launch& launch, u32 item, const Xyzz<C>& point) {
  launch.put(X, item, point.x);
  launch.put(ZZ, item, point.zz);
}

template <class C>
DEVICE void put_point(const Launch& launch, u32 item, const Xyzz<C>& point) {
  put_x(launch, item, point);
  if (!(launch.flags & NEEDS_Y)) return;
  launch.put(Y, item, point.y);
  launch.put(ZZZ, item, point.zzz);
}

// The point becomes SCALAR G, for a secret SCALAR < n.
template <class C>
KERNEL_BODY void multiply_base(const Launch& launch) {
  const SecretTable<C> table(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) {
    const auto last = multiply_fixed(table, launch.integer<C::Scalar::LIMBS>(SCALAR, item));
    // On the second side the compiler drops the work for y.
    if (launch.flags & NEEDS_Y) {
      put_point(launch, item, last.finish());
    } else {
      put_x(launch, item, last.finish());
    }
  }
}

// The point becomes SCALAR P, for a secret SCALAR < n and the affine P in X and Y.
template <class C>
KERNEL_BODY void multiply_point(const Launch& launch) {
  using F = typename C::Field;
  ROLLED
  for (const u32 item : launch.share()) {
    const Affine<C> point = {launch.residue<F>(X, item), launch.residue<F>(Y, item)};
    const auto scalar = launch.integer<F::LIMBS>(SCALAR, item);
    put_point(launch, item, multiply(point, scalar, launch.scratch));
  }
}

// Fails the launch if the secret table has been damaged, as it can be on a card without ECC. A bad
// entry would spoil exactly the signatures whose nonces have its digit, and so reveal that digit.
template <class C>
KERNEL_BODY void check_secret_table(const Launch& launch) {
  using F = typename C::Field;
  const Table table = launch.secret_table;
  const u32 total = window_count<typename C::Scalar>(table.window) * table.window_size();
  ROLLED
  for (const u32 at : Share{thread_index(), total}) {
    const u32* entry = table.entry<C>(0, at);
    const Mask reduced =
        F::is_reduced(load<F::LIMBS>(entry)) & F::is_reduced(load<F::LIMBS>(entry + F::LIMBS));
    if (!reduced.holds_vartime()) fail_launch();
    const auto point = Affine<C>::load_from(entry);
    if (!point.y.squared().equals(Affine<C>::y_squared(point.x)).holds_vartime()) fail_launch();
  }
}

// The point becomes SCALAR G + SECOND_SCALAR Q, for public scalars below n. Q is the item's key:
// its table if it has one, else the affine point in X and Y. An item that has failed gets infinity.
template <class C>
KERNEL_BODY void multiply_twice_vartime(const Launch& launch) {
  using F = typename C::Field;
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) {
      put_point(launch, item, Xyzz<C>::infinity());
      continue;
    }
    const auto scalar = [&](Plane plane) { return launch.integer<F::LIMBS>(plane, item); };
    const Table key_table = {launch.key_table_of(item), launch.key_window};

    auto sum = Xyzz<C>::infinity();
    if (!key_table.entries) {
      const Affine<C> key = {launch.residue<F>(X, item), launch.residue<F>(Y, item)};
      if constexpr (HAS_ENDOMORPHISM<C>) {
        sum = Xyzz<C>::from(multiply_by_halves_vartime(key, scalar(SECOND_SCALAR), launch.scratch));
      } else {
        sum = Xyzz<C>::from(multiply_vartime(key, scalar(SECOND_SCALAR), launch.scratch));
      }
    }
    // One copy of the addition serves both tables.
    ROLLED
    for (int of_key = key_table.entries != nullptr; of_key >= 0; of_key--) {
      Table table = launch.table;
      if (of_key) table = key_table;
      sum = add_multiple_vartime(sum, table, scalar(of_key ? SECOND_SCALAR : SCALAR));
    }
    put_point(launch, item, sum);
  }
}

// X, and Y if the launch needs it, become the point's affine coordinates as plain integers. They
// mean nothing if ZZ is zero.
template <class C>
KERNEL_BODY void normalize(const Launch& launch) {
  using F = typename C::Field;
  const bool needs_y = launch.flags & NEEDS_Y;
  const auto denominator = [&](u32 item) { return launch.residue<F>(needs_y ? ZZZ : ZZ, item); };
  for_each_inverse<F>(launch.items, launch.plane<F::LIMBS>(PREFIX), denominator,
                      [&](u32 item, F inverse) {
                        if (needs_y) {
                          launch.put(Y, item, (launch.residue<F>(Y, item) * inverse).to_integer());
                          inverse = (launch.residue<F>(ZZ, item) * inverse).squared();
                        }
                        launch.put(X, item, (launch.residue<F>(X, item) * inverse).to_integer());
                      });
}

// The first step of building `launch.table`, for the valid key in `public_keys` or else for G.
template <class C>
KERNEL_BODY void table_bases(const Launch& launch) {
  auto point = Affine<C>::generator();
  if (launch.public_keys && !decode_point_vartime(launch.public_keys, point)) return;
  build_window_bases_vartime(launch.table, point);
}

template <class C>
KERNEL_BODY void table_entries(const Launch& launch) {
  build_window_entries_vartime<C>(launch.table);
}

// The first step of deriving public keys: SCALAR becomes the private key.
template <class C>
KERNEL_BODY void load_private_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const PrivateScalar<typename C::Scalar> key(launch, item);
    launch.put(SCALAR, item, key.value);
    launch.statuses[item] = key.valid.select(DONE, INVALID_PRIVATE_KEY);
  }
}

// Writes the normalized points out, uncompressed.
template <class C>
KERNEL_BODY void encode_points(const Launch& launch) {
  constexpr int N = C::Field::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    u8* column = launch.flags & TO_PUBLIC_KEYS ? launch.public_keys : launch.outputs;
    encode_point<N, C::Field::BYTES>(column + size_t{item} * POINT_SLOT<C>,
                                     launch.integer<N>(X, item), launch.integer<N>(Y, item));
  }
}

}  // namespace warpseal
