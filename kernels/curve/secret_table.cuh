// Multiplication of a fixed point by a secret scalar, from a table in shared memory.
#pragma once

#include "curve/table.cuh"

namespace warpseal {

// A copy of a table with windows of up to 7 bits. Its entries run on through pages of 32, and a
// page has a row for each word of an entry. A window is two pages, or all or part of one: `entry`
// reads its first and its last page, and keeps one.
//
// An entry has WORDS words.
template <class C, int WORDS = ENTRY_WORDS<C>>
class SecretTable {
 public:
  // Every thread of the block takes part.
  DEVICE explicit SecretTable(const Table& table) : words_(shared_memory()), window_(table.window) {
    const u32 total = window_count<typename C::Scalar>(window_) * table.window_size();
    for (u32 at = thread_in_block(); at < total; at += block_size()) {
      const auto entry = load<WORDS>(table.entries + at * WORDS);
      u32* column = words_ + at / BANKS * PAGE + at % BANKS;
      UNROLLED
      for (int i = 0; i < WORDS; i++) column[i * BANKS] = entry[i];
    }
    block_barrier();
  }

  DEVICE u32 window() const { return window_; }

  DEVICE Affine<C> select(u32 position, const Digit& digit) const {
    using F = typename C::Field;
    const auto words = entry(position, digit.index);
    const Affine<C> point = {F::from_montgomery(words.template slice<F::LIMBS>(0)),
                             F::from_montgomery(words.template slice<F::LIMBS>(F::LIMBS))};
    return point.negated_if(digit.negative);
  }

  DEVICE Limbs<WORDS> entry(u32 position, u32 index) const {
    const u32 start = position << (window_ - 1), end = (position + 1) << (window_ - 1);
    const u32* first = words_ + start / BANKS * PAGE;
    const u32* last = words_ + (end - 1) / BANKS * PAGE;
    const u32 bank = (start + index) % BANKS;
    const Mask in_last = Mask::from_bit(index / BANKS);
    Limbs<WORDS> entry;
    UNROLLED
    for (int i = 0; i < WORDS; i++) {
      entry[i] = in_last.select(read_secret_bank(last + i * BANKS, bank),
                                read_secret_bank(first + i * BANKS, bank));
    }
    return entry;
  }

 private:
  static constexpr u32 PAGE = WORDS * BANKS;

  u32* words_;
  u32 window_;
};

// The word that a term leaves in a trace, from the lowest limbs of its entry's first two integers:
// the lowest limb of its y, unless its curve says otherwise.
template <class C>
DEVICE u32 trace_of_term(const Limbs<2>& lowest, Mask negative) {
  return negative.select(C::Field::modulus()[0] - lowest[1], lowest[1]);
}

// After its entries, a secret table has those two limbs of each again. They are copied once the
// table has been checked, so a later change of the entries shows too.
template <class C>
DEVICE Table lowest_limbs_of(const Table& table) {
  return {table.entry<C>(window_count<typename C::Scalar>(table.window), 0), table.window};
}

template <class C>
DEVICE void copy_lowest_limbs(const Table& table, u32 at) {
  const u32* entry = table.entry<C>(0, at);
  store(lowest_limbs_of<C>(table).entries + 2 * at, Limbs<2>{{entry[0], entry[C::Field::LIMBS]}});
}

// A multiplication leaves a trace: the sum of a word of each term that it has added. This finds the
// trace that is due, at a hundredth of the cost.
template <class C>
class Traces {
 public:
  // Every thread of the block takes part.
  DEVICE explicit Traces(const Table& table) : table_(lowest_limbs_of<C>(table)) {}

  DEVICE u32 of(const typename C::Scalar::Integer& k) const {
    Digits<typename C::Scalar> digits(k, table_.window());
    u32 trace = 0;
    ROLLED
    for (u32 position = 0; position < digits.count(); position++) {
      const Digit digit = digits.next(position);
      trace += trace_of_term<C>(table_.entry(position, digit.index), digit.negative);
    }
    return trace;
  }

 private:
  SecretTable<C, 2> table_;
};

template <class C>
DEVICE Affine<C> traced(const Affine<C>& term, u32& trace) {
  trace += term.y.montgomery()[0];
  return term;
}

// k P for k < n, from a table of three windows or more.
//
// Before window i the sum is an odd multiple of P below 2^(wi) in size, and the term an even one
// below 2^(w (i + 1)). Their sum and difference are thus non-zero, and below n in size in every
// window but the last. Only there can the two points be equal.
template <class C>
DEVICE Xyzz<C> multiply_fixed(const SecretTable<C>& table, const typename C::Scalar::Integer& k,
                              u32& trace) {
  Digits<typename C::Scalar> digits(k, table.window());
  const auto term = [&](u32 position) {
    return traced(table.select(position, digits.next(position)), trace);
  };
  const u32 last = digits.count() - 1;
  CHECK(last >= 2);

  const Affine<C> first = term(0);
  auto sum = Xyzz<C>::sum_of_distinct(first, term(1));
  ROLLED
  for (u32 position = 2; position < last; position++) sum = sum.plus_distinct(term(position));
  return sum.plus(term(last));
}

}  // namespace warpseal
