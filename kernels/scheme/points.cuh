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
DEVICE void put_point(const Launch& launch, u32 item, const Xyzz<C>& point) {
  launch.put(X, item, point.x);
  launch.put(Y, item, point.y);
  launch.put(ZZ, item, point.zz);
  launch.put(ZZZ, item, point.zzz);
}

// With its receipt.
template <class C>
DEVICE void put_product(const Launch& launch, u32 item, const Xyzz<C>& point, u32 steps) {
  put_point(launch, item, point);
  receipt_of<C::Field::LIMBS>(launch, item) = receipt(item, steps, point.x.montgomery()[0]);
}

template <class C>
DEVICE Affine<C> base_of(const Launch& launch, u32 item) {
  using F = typename C::Field;
  return {launch.residue<F>(BASE_X, item), launch.residue<F>(BASE_Y, item)};
}

// The base becomes the encoded point. If that is none, G stands in and it returns false.
template <class C>
DEVICE bool load_base_vartime(const Launch& launch, u32 item, const Encoding<C>& encoding) {
  Affine<C> point;
  const bool is_point = decode_point_vartime(encoding, point);
  if (!is_point) point = Affine<C>::generator();
  launch.put(BASE_X, item, point.x);
  launch.put(BASE_Y, item, point.y);
  return is_point;
}

// The product is SCALAR G, for a secret SCALAR < n.
template <class C>
KERNEL_BODY void multiply_base(const Launch& launch) {
  const SecretTable<C> table(launch.secret_table);
  ROLLED
  for (const u32 item : launch.share()) {
    u32 trace = 0;
    const auto product =
        multiply_fixed(table, launch.integer<C::Scalar::LIMBS>(SCALAR, item), trace);
    put_product(launch, item, product, trace);
  }
}

// The product is SCALAR times the base, for a secret SCALAR < n.
template <class C>
KERNEL_BODY void multiply_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    // The multiples come first, since they need the registers that the scalar takes.
    const OddMultiples<C, SECRET_WINDOW> multiples(launch.scratch, base_of<C>(launch, item));
    const auto scalar = launch.integer<C::Scalar::LIMBS>(SCALAR, item);
    Shadow shadow;
    const auto product = multiply(multiples, scalar, shadow);
    put_product(launch, item, product, shadow.canonical());
  }
}

// Fails the launch if the secret table has been damaged, as it can be on a card without ECC. A bad
// entry would spoil exactly the signatures whose nonces have its digit, and so reveal that digit.
template <class C>
KERNEL_BODY void check_secret_table(const Launch& launch) {
  using F = typename C::Field;
  const Table table = launch.secret_table;
  const u32 total = table.size<C>();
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

// The product is SCALAR G + SECOND_SCALAR Q, for public scalars below n. Q is the item's key:
// its table if it has one, else the base. An item that has failed gets infinity.
template <class C>
KERNEL_BODY void multiply_twice_vartime(const Launch& launch) {
  using F = typename C::Field;
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) {
      put_point(launch, item, Xyzz<C>::infinity());
      continue;
    }
    const bool has_table = launch.key_table_of(item) != nullptr;
    auto sum = Xyzz<C>::infinity();
    Shadow shadow;
    if (!has_table) {
      const auto key = base_of<C>(launch, item);
      const u32* k = launch.plane<F::LIMBS>(SECOND_SCALAR, item);
      if constexpr (HAS_ENDOMORPHISM<C>) {
        sum = Xyzz<C>::from(multiply_by_halves_vartime(key, k, launch.scratch, shadow));
      } else {
        sum = Xyzz<C>::from(multiply_vartime(key, k, launch.scratch, shadow));
      }
    }
    // One copy of the addition serves both tables.
    ROLLED
    for (int of_key = has_table; of_key >= 0; of_key--) {
      Table table = launch.table;
      if (of_key) table = {launch.key_table_of(item), launch.key_window};
      TableWalk<C> walk(table, launch.integer<F::LIMBS>(of_key ? SECOND_SCALAR : SCALAR, item));
      // Not added to infinity: a fault that hid the infinity would double the term unseen. The
      // shadow starts anew with the sum, in case a fault leads here.
      if (of_key) {
        shadow = {opaque(0)};
        sum = Xyzz<C>::from(next_term_vartime(walk, shadow));
      }
      sum = add_terms_vartime(sum, walk, shadow);
    }
    put_product(launch, item, sum, shadow.canonical());
  }
}

// Finds AFFINE_X, and AFFINE_Y if the launch needs it, for every `step`-th item from `first` on.
// They mean nothing if ZZ is zero.
template <class C>
KERNEL_BODY void normalize(const Launch& launch, u32 first = thread_index(),
                           u32 step = thread_count()) {
  using F = typename C::Field;
  const bool needs_y = launch.flags & NEEDS_Y;
  const auto denominator = [&](u32 item) { return launch.residue<F>(needs_y ? ZZZ : ZZ, item); };
  const auto divide = [&](u32 item, F inverse) {
    if (needs_y) {
      launch.put(AFFINE_Y, item, (launch.residue<F>(Y, item) * inverse).to_integer());
      inverse = (launch.residue<F>(ZZ, item) * inverse).squared();
    }
    launch.put(AFFINE_X, item, (launch.residue<F>(X, item) * inverse).to_integer());
  };
  for_each_inverse<F>(launch.items, launch.plane<F::LIMBS>(AFFINE_X), denominator, divide, first,
                      step);
}

// The first step of building `launch.table`, for the valid key in `public_keys` or else for G.
template <class C>
KERNEL_BODY void table_bases(const Launch& launch) {
  auto point = Affine<C>::generator();
  if (launch.public_keys && !decode_point_vartime(Encoding<C>(launch.public_keys), point)) return;
  build_window_bases_vartime(launch.table, point);
}

template <class C>
KERNEL_BODY void table_entries(const Launch& launch) {
  ROLLED
  for (const u32 at : launch.entries()) build_entry_vartime<C>(launch.table, at);
}

// The last step fails the launch unless each entry follows from the one before, and the first is
// the point. `inputs` has a second copy of the key. A table that is also `secret_table` is then
// completed.
template <class C>
KERNEL_BODY void table_check(const Launch& launch) {
  const Table table = launch.table;
  const auto entry = [&](u32 at) { return Affine<C>::load_from(table.entry<C>(0, at)); };
  ROLLED
  for (const u32 at : launch.entries()) {
    auto first = Affine<C>::generator();
    if (at == 0 && launch.inputs && !decode_point_vartime(Encoding<C>(launch.inputs), first))
      fail_launch();
    auto due = Xyzz<C>::from(at == 0 ? first : entry(at - 1));
    ROLLED
    for (u32 i = 0; i < table.steps_to(at); i++)
      due = due.plus_vartime(entry(table.base_before(at)));
    const Mask right = (entry(at).x * due.zz).equals(due.x) & (entry(at).y * due.zzz).equals(due.y);
    if (!(right & ~due.zz.is_zero()).holds_vartime()) fail_launch();
    if (launch.secret_table.entries) copy_lowest_limbs<C>(table, at);
  }
}

}  // namespace warpseal
