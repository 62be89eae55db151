// Montgomery's trick: a thread inverts the values of all its items with one inversion, and three
// multiplications each. Constant time.
#pragma once

#include "field/residue.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

// Calls `use(item, 1 / value(item))` for each of this thread's share of `items`, last first.
// `value` is asked twice for each. Zero counts as one, so that it cannot spoil the other items.
// `prefixes` has room for one integer an item.
template <class F, class Value, class Use>
KERNEL_BODY void for_each_inverse(u32 items, u32* prefixes, Value value, Use use) {
  constexpr int N = F::LIMBS;
  const auto unit = [&](u32 item) {
    const F x = value(item);
    return F::select(x.is_zero(), F::one(), x);
  };

  u32 item = thread_index();
  if (item >= items) return;
  F running = F::one();
  ROLLED
  for (; item < items; item += thread_count()) {
    store(prefixes + size_t{item} * N, running.montgomery());
    running = running * unit(item);
  }
  running = running.inverse();
  ROLLED
  while (item != thread_index()) {
    item -= thread_count();
    const F inverse = running * F::from_montgomery(load<N>(prefixes + size_t{item} * N));
    running = running * unit(item);
    use(item, inverse);
  }
}

}  // namespace warpseal
