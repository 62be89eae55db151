// Builds and checks the tables of Edwards25519, which are laid out as in curve/table.cuh.
#pragma once

#include "curve/secret_table.cuh"
#include "curve25519/edwards.cuh"
#include "scheme/launch.cuh"

namespace warpseal {
namespace edwards {

DEVICE void store_entry(u32* entry, const Point<Integer25519>& point) {
  const auto inverse = point.z.inverse(), x = point.x * inverse, y = point.y * inverse;
  store(entry, (y + x).halved().to_integer());
  store(entry + 8, (y - x).halved().to_integer());
  store(entry + 16, (d() * x * y).to_integer());
}

// Fills entry 0 of every window, for the valid key in `public_keys` or else for G.
KERNEL_BODY void table_bases(const Launch& launch) {
  constexpr Limbs<8> generator_x = C::generator_x(), generator_y = C::generator_y();
  Limbs<8> x = generator_x, y = generator_y;
  if (launch.public_keys) {
    y = load<8>(reinterpret_cast<const u32*>(launch.public_keys));
    if (!decode_vartime(x, y)) return;
  }
  const Table table = launch.table;
  ROLLED
  for (const u32 position : Share{thread_index(), window_count<C::Scalar>(table.window)}) {
    auto base = Point<Integer25519>::from_affine(x, y);
    ROLLED
    for (u32 i = 0; i < position * table.window; i++) base = base.doubled();
    store_entry(table.entry<C>(position, 0), base);
  }
}

// Fills the other entries from entry 0.
KERNEL_BODY void table_entries(const Launch& launch) {
  const Table table = launch.table;
  ROLLED
  for (const u32 at : launch.entries()) {
    const u32 position = at / table.window_size(), index = at % table.window_size();
    if (index == 0) continue;
    const Entry base = load<24>(table.entry<C>(position, 0));
    auto multiple = Point<Integer25519>::identity();
    ROLLED
    for (int bit = table.window - 1; bit >= 0; bit--) {
      multiple = multiple.doubled();
      if ((2 * index + 1) >> bit & 1) multiple = multiple.plus(base, Mask::from_word(0));
    }
    store_entry(table.entry<C>(position, index), multiple);
  }
}

// As in scheme/points.cuh.
KERNEL_BODY void table_check(const Launch& launch) {
  using F = Integer25519;
  const Table table = launch.table;
  const auto entry = [&](u32 at) { return load<24>(table.entry<C>(0, at)); };
  const auto part = [&](u32 at, int i) {
    return F::from_integer(load<8>(table.entry<C>(0, at) + 8 * i));
  };
  ROLLED
  for (const u32 at : launch.entries()) {
    constexpr Limbs<8> generator_x = C::generator_x(), generator_y = C::generator_y();
    Limbs<8> x = generator_x, y = generator_y;
    if (at > 0) {
      x = (part(at - 1, 0) - part(at - 1, 1)).to_integer();
      y = (part(at - 1, 0) + part(at - 1, 1)).to_integer();
    } else if (launch.inputs) {
      y = load<8>(reinterpret_cast<const u32*>(launch.inputs));
      if (!decode_vartime(x, y)) fail_launch();
    }
    auto due = Point<F>::from_affine(x, y);
    ROLLED
    for (u32 i = 0; i < table.steps_to(at); i++)
      due = due.plus(entry(table.base_before(at)), Mask::from_word(0));
    const F own_x = part(at, 0) - part(at, 1), own_y = part(at, 0) + part(at, 1);
    const Mask right = (own_x * due.z).equals(due.x) & (own_y * due.z).equals(due.y) &
                       part(at, 2).equals(d() * own_x * own_y);
    if (!(right & ~due.z.is_zero()).holds_vartime()) fail_launch();
    if (launch.secret_table.entries) copy_lowest_limbs<C>(table, at);
  }
}

// As in scheme/points.cuh. An entry (a, b, c) has c = d (a^2 - b^2) and c^2 = d (4 a b - 1).
KERNEL_BODY void check_secret_table(const Launch& launch) {
  using F = Integer25519;
  ROLLED
  for (const u32 at : Share{thread_index(), launch.secret_table.size<C>()}) {
    F parts[3];
    UNROLLED
    for (int i = 0; i < 3; i++) {
      const auto integer = load<8>(launch.secret_table.entry<C>(0, at) + 8 * i);
      if (!F::is_reduced(integer).holds_vartime()) fail_launch();
      parts[i] = F::from_integer(integer);
    }
    const auto [a, b, c] = parts;
    const Mask whole = c.equals(d() * (a + b) * (a - b)) &
                       c.squared().equals(d() * ((a + a) * (b + b) - F::one()));
    if (!whole.holds_vartime()) fail_launch();
  }
}

}  // namespace edwards
}  // namespace warpseal
