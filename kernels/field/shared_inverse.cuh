// Montgomery's trick: a thread inverts the values of all its items with one inversion, and three
// multiplications each. Constant time.
#pragma once

#include "field/residue.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

// Calls `use(item, 1 / value(item))` for every `step`-th item from `first` on, last first.
// `value` is asked twice for each. Zero counts as one, so that it cannot spoil the other items.
// `prefixes` has room for one integer an item, and `use` may overwrite its item's.
template <class F, class Value, class Use>
KERNEL_BODY void for_each_inverse(u32 items, u32* prefixes, Value value, Use use,
                                  u32 first = thread_index(), u32 step = thread_count()) {
  constexpr int N = F::LIMBS;
  const auto unit = [&](u32 item) {
    const F x = value(item);
    return F::select(x.is_zero(), F::one(), x);
  };

  u32 item = first;
  if (item >= items) return;
  F running = F::one();
  ROLLED
  for (; item < items; item += step) {
    store(prefixes + size_t{item} * N, running.montgomery());
    running = running * unit(item);
  }
  running = running.inverse();
  ROLLED
  while (item != first) {
    item -= step;
    const F inverse = running * F::from_montgomery(load<N>(prefixes + size_t{item} * N));
    running = running * unit(item);
    use(item, inverse);
  }
}

}  // namespace warpseal
