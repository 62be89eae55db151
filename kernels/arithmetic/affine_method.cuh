// Scalar multiplication by gECC's batched affine method, with windows. Constant time.
//
// All items advance together, a round at a time, and each round shares its inversions. One kernel
// runs every round. The points lie in temporary vectors between rounds, and the prefixes in
// `launch.scratch`, which the host asks the L2 cache to keep. Each kernel leaves the few additions
// that can meet P + P or P - P to `add_points`.
#pragma once

#include "arithmetic/factors.cuh"
#include "arithmetic/inversion.cuh"
#include "curve/secret_table.cuh"

namespace warpseal {

// Every addition reads and writes all buckets, so wider windows cost more than they save.
constexpr u32 BUCKET_WINDOW = 3;
constexpr u32 BUCKETS = 1u << (BUCKET_WINDOW - 1);

// Leaves temporary vectors B_0 to B_3 for which k P is the sum of (2j + 1) B_j. It uses two more.
//
// Round i doubles the power 2^i P. Where a window starts, it also adds that power, with the
// digit's sign, to the bucket of the digit's size. Neither needs the other's result, so the two are
// fused: the product of their denominators is gathered as one, with one prefix, and is computed
// again to part their inverses.
//
// A bucket is empty, or a signed sum of earlier powers, which is not zero and below 2^i / 7 in
// size. Since 2^i 8 / 7 < n in every window, it is neither the power nor its negative.
template <class C>
KERNEL_BODY void fill_buckets(const Launch& launch) {
  using F = typename C::Field;
  using P = Point<C>;
  const Factors<C> factors(launch);
  const auto bucket = [&](u32 index) { return Points<C>::temporary(launch, index); };
  // `chosen` has a copy of the bucket that the next window adds to.
  const Points<C> powers = bucket(BUCKETS), chosen = bucket(BUCKETS + 1);
  const auto gap = [&](u32 item, const P& power) {
    return unless_zero(P::at(chosen, item).x - power.x);
  };

  SharedInversion<F, Integers<C>> inversion(launch.items, Integers<C>(launch.scratch));
  ROLLED
  for (const u32 item : inversion.sweep()) {
    const P power = factors.finite_point(item);
    power.store_at(powers, item);
    P::infinity().store_at(chosen, item);
    ROLLED
    for (u32 index = 0; index < BUCKETS; index++) {
      P::infinity().store_at(bucket(index), item);
      bucket(index).status(item) = factors.status(item);
    }
    inversion.gather(item, power.y * gap(item, power));
  }

  constexpr u32 WINDOWS = window_count<typename C::Scalar>(BUCKET_WINDOW);
  ROLLED
  for (u32 round = 0; round <= (WINDOWS - 1) * BUCKET_WINDOW; round++) {
    const u32 position = round / BUCKET_WINDOW, phase = round % BUCKET_WINDOW;
    inversion.invert();
    ROLLED
    for (const u32 item : inversion.sweep()) {
      const P power = P::at(powers, item);
      F over_y = inversion.scatter(item, phase == 0 ? power.y * gap(item, power) : power.y);
      F over_gap = over_y;
      if (phase == 0) {
        over_gap = over_y * power.y;
        over_y = over_y * gap(item, power);
      }
      const P twice = power.along(power.tangent_rise() * over_y, power.x);
      twice.store_at(powers, item);
      inversion.gather(item, phase + 1 == BUCKET_WINDOW ? twice.y * gap(item, twice) : twice.y);
      if (phase != 0) continue;

      const Digits<typename C::Scalar> digits(factors.scalar_for_point(item), BUCKET_WINDOW);
      const Digit digit = digits.at(position);
      const u32 next_index = digits.at(position + 1).index;
      const P old = P::at(chosen, item), term = {power.x, power.y.negated_if(digit.negative)};
      const P sum =
          P::select(old.is_infinity(), term, term.along((old.y - term.y) * over_gap, old.x));
      P next = sum;
      ROLLED
      for (u32 index = 0; index < BUCKETS; index++) {
        const Mask here = Mask::if_zero(digit.index ^ index);
        const P kept = P::select(here, sum, P::at(bucket(index), item));
        kept.store_at(bucket(index), item);
        next = P::select(Mask::if_zero(next_index ^ index), kept, next);
      }
      next.store_at(chosen, item);
    }
  }
}

// Leaves two temporary vectors whose sum is k G: the last window's entry of the secret table, and
// the sum of the others. `multiply_fixed` shows that only their addition can be exceptional.
template <class C>
KERNEL_BODY void sum_base_windows(const Launch& launch) {
  using F = typename C::Field;
  using P = Point<C>;
  const SecretTable<C> table(launch.secret_table);
  const Factors<C> factors(launch);
  const auto sums = Points<C>::temporary(launch, 0), last_terms = Points<C>::temporary(launch, 1);
  const u32 last = window_count<typename C::Scalar>(table.window()) - 1;
  const u32 pages = ((last + 1) * launch.secret_table.window_size() + BANKS - 1) / BANKS;

  SharedInversion<F, Integers<C>> inversion(launch.items, Integers<C>(launch.scratch),
                                            pages * BANKS * ENTRY_WORDS<C>);
  ROLLED
  for (u32 position = 0; position < last; position++) {
    if (position > 0) inversion.invert();
    ROLLED
    for (const u32 item : inversion.sweep()) {
      const Digits<typename C::Scalar> digits(factors.scalar(item), table.window());
      const auto term = [&](u32 at) { return P::from(table.select(at, digits.at(at))); };
      P sum = term(position);
      if (position > 0) {
        const P old = P::at(sums, item);
        sum = old.along((sum.y - old.y) * inversion.scatter(item, sum.x - old.x), sum.x);
      }
      sum.store_at(sums, item);
      if (position + 1 < last) {
        inversion.gather(item, term(position + 1).x - sum.x);
      } else {
        term(last).store_at(last_terms, item);
        sums.status(item) = last_terms.status(item) = factors.status(item);
      }
    }
  }
}

}  // namespace warpseal
