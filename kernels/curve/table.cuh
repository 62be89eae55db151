// Tables of a fixed point P in global memory: entry j of window i is (2j + 1) 2^(wi) P.
#pragma once

#include "curve/digits.cuh"
#include "curve/xyzz.cuh"

namespace warpseal {

// An entry is an affine point, unless its curve says otherwise.
template <class C>
constexpr int ENTRY_WORDS = 2 * C::Field::LIMBS;

// 2^window < n, so that no entry is infinity.
struct Table {
  u32* entries;
  u32 window;

  DEVICE u32 window_size() const { return 1u << (window - 1); }

  template <class C>
  DEVICE u32 size() const {
    return window_count<typename C::Scalar>(window) * window_size();
  }

  // Entries are numbered on through the windows. Each is the one before, plus so many times the
  // first entry of that one's window.
  DEVICE u32 steps_to(u32 at) const { return at == 0 ? 0 : at % window_size() == 0 ? 1 : 2; }
  DEVICE u32 base_before(u32 at) const { return (at - 1) / window_size() * window_size(); }

  template <class C>
  DEVICE u32* entry(u32 position, u32 index) const {
    return entries + size_t{position * window_size() + index} * ENTRY_WORDS<C>;
  }
};

// Fills entry 0 of every window.
template <class C>
DEVICE void build_window_bases_vartime(const Table& table, const Affine<C>& point) {
  const u32 windows = window_count<typename C::Scalar>(table.window);
  ROLLED
  for (u32 position = thread_index(); position < windows; position += thread_count()) {
    auto base = Jacobian<C>::from(point);
    ROLLED
    for (u32 i = 0; i < position * table.window; i++) base = base.doubled();
    base.to_affine().store_to(table.entry<C>(position, 0));
  }
}

// Fills any other entry from entry 0 of its window.
template <class C>
DEVICE void build_entry_vartime(const Table& table, u32 at) {
  const u32 position = at / table.window_size(), index = at % table.window_size();
  if (index == 0) return;
  const auto base = Affine<C>::load_from(table.entry<C>(position, 0));
  Jacobian<C> multiple = {C::Field::one(), C::Field::one(), C::Field::zero()};
  ROLLED
  for (int bit = table.window - 1; bit >= 0; bit--) {
    multiple = multiple.doubled();
    if ((2 * index + 1) >> bit & 1) multiple = multiple.plus_vartime(base);
  }
  multiple.to_affine().store_to(table.entry<C>(position, index));
}

// Walks through the entries of a table that the digits of a public scalar name. They lie at random
// in far more memory than the cache holds, so each is fetched a step ahead.
template <class C>
class TableWalk {
 public:
  struct Stop {
    const u32* entry;
    Mask negative;
  };

  DEVICE TableWalk(const Table& table, const Digits<typename C::Scalar>& digits)
      : table_(table), digits_(digits), ahead_(digits_.next(0)) {}
  DEVICE TableWalk(const Table& table, const typename C::Scalar::Integer& k)
      : TableWalk(table, Digits<typename C::Scalar>(k, table.window)) {}

  DEVICE bool is_over() const { return position_ >= digits_.count(); }

  // The shadow takes the digit.
  DEVICE Stop next_vartime(Shadow& shadow) {
    const Digit digit = ahead_.unpacked();
    const Stop stop = {entry_ahead(), digit.negative};
    shadow = shadow + digit.shadow().doubled(position_ * table_.window);
    ahead_ = digits_.next(++position_);
    UNROLLED
    for (int i = 0; i < ENTRY_WORDS<C>; i += 8) {
      if (!is_over()) prefetch(entry_ahead() + i);
    }
    return stop;
  }

 private:
  DEVICE const u32* entry_ahead() const {
    return table_.entry<C>(position_, ahead_.unpacked().index);
  }

  Table table_;
  Digits<typename C::Scalar> digits_;
  PackedDigit ahead_;
  u32 position_ = 0;
};

template <class C>
DEVICE Affine<C> next_term_vartime(TableWalk<C>& walk, Shadow& shadow) {
  const auto [entry, negative] = walk.next_vartime(shadow);
  return Affine<C>::load_from(entry).negated_if(negative);
}

// Adds the rest of a walk's terms to any sum.
template <class C>
IN_LINE Xyzz<C> add_terms_vartime(Xyzz<C> sum, TableWalk<C> walk, Shadow& shadow) {
  ROLLED
  while (!walk.is_over()) sum = sum.plus_vartime(next_term_vartime(walk, shadow));
  return sum;
}

}  // namespace warpseal
