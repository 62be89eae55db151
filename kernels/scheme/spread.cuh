// The multiplications of scheme/points.cuh for a launch that would leave most of the card idle.
// Several threads share each item, which takes more work and less time.
#pragma once

#include "limbs/team.cuh"
#include "scheme/points.cuh"

namespace warpseal {

// A block has this many warps, and as many items as a warp has threads.
constexpr u32 SHARING_WARPS = 8;

// A warp's partial sums and their traces, on their way to another warp through shared memory.
template <class C>
class Handover {
 public:
  DEVICE explicit Handover(u32 warp)
      : words_(shared_memory() + warp * (4 * N + 1) * WARP + lane_in_warp()) {}

  DEVICE void give(const Xyzz<C>& sum, u32 trace) const {
    const F parts[4] = {sum.x, sum.y, sum.zz, sum.zzz};
    UNROLLED
    for (int i = 0; i < 4 * N; i++) words_[i * WARP] = parts[i / N].montgomery()[i % N];
    words_[4 * N * WARP] = trace;
  }

  // Wipes what it takes.
  DEVICE Xyzz<C> take(u32& trace) const {
    Limbs<4 * N + 1> all;
    UNROLLED
    for (int i = 0; i <= 4 * N; i++) {
      all[i] = words_[i * WARP];
      words_[i * WARP] = 0;
    }
    trace += all[4 * N];
    const auto part = [&](int i) { return F::from_montgomery(all.template slice<N>(i * N)); };
    return {part(0), part(1), part(2), part(3)};
  }

 private:
  using F = typename C::Field;
  static constexpr int N = F::LIMBS;

  u32* words_;
};

// As `multiply_base`. Each warp adds up a run of windows, so its threads still read the same rows
// of the table, and then the runs add up as a tree.
//
// A run's sum is an odd multiple of its first window's point. So two runs side by side have a sum
// and a difference that are not zero, and below 2n in size. They are even, and so not n, unless the
// first window is among them; and they are below n unless the last one is. Only the root of the
// tree can meet equal or opposite points.
template <class C>
KERNEL_BODY void multiply_base_by_warps(const Launch& launch) {
  using Scalar = typename C::Scalar;
  const SecretTable<C> table(launch.secret_table);
  const u32 warp = thread_in_block() / WARP, item = block_index() * WARP + lane_in_warp();
  const bool has_item = item < launch.items;

  auto sum = Xyzz<C>::infinity();
  u32 trace = 0;
  if (has_item) {
    const Digits<Scalar> digits(launch.integer<Scalar::LIMBS>(SCALAR, item), table.window());
    const auto term = [&](u32 at) { return traced(table.select(at, digits.at(at)), trace); };
    const u32 first = warp * digits.count() / SHARING_WARPS;
    const u32 end = (warp + 1) * digits.count() / SHARING_WARPS;
    CHECK(first + 2 <= end);
    const Affine<C> start = term(first);
    sum = Xyzz<C>::sum_of_distinct(start, term(first + 1));
    ROLLED
    for (u32 at = first + 2; at < end; at++) sum = sum.plus_distinct(term(at));
  }
  // The table's memory is free after this.
  block_barrier();
  ROLLED
  for (u32 gap = 1; gap < SHARING_WARPS; gap *= 2) {
    if (has_item && warp % (2 * gap) == gap) Handover<C>(warp).give(sum, trace);
    block_barrier();
    if (has_item && warp % (2 * gap) == 0) sum = sum.plus(Handover<C>(warp + gap).take(trace));
  }
  if (has_item && warp == 0) put_product(launch, item, sum, trace);
}

// A public point, with the shadow of the steps that led to it.
template <class C>
struct Shadowed {
  using F = typename C::Field;

  Xyzz<C> point;
  Shadow shadow;

  // Both are called, not inlined: code that runs once costs more to fetch than to run.
  static OUT_OF_LINE Shadowed twice(Shadowed p) { return {p.point.doubled(), p.shadow.doubled()}; }

  static OUT_OF_LINE Shadowed sum_vartime(Shadowed p, Shadowed q) {
    const Shadow both = p.shadow + q.shadow;
    if (p.point.zz.is_zero().holds_vartime()) return {q.beside(p), both};
    if (q.point.zz.is_zero().holds_vartime()) return {p.beside(q), both};
    return {p.point.plus(q.point), both};
  }

  // Its sum with infinity.
  DEVICE Xyzz<C> beside(const Shadowed& infinity) const {
    return {point.x.spoiled_unless(infinity.point.zz), point.y, point.zz, point.zzz};
  }

  // It is finite.
  DEVICE Shadowed negated_if(Mask mask) const {
    return {{point.x, point.y.negated_if(mask), point.zz, point.zzz}, shadow.negated_if(mask)};
  }

  DEVICE Shadowed of(const Team& team, u32 rank) const {
    const auto part = [&](const F& own) {
      return F::from_montgomery(team.of(rank, own.montgomery()));
    };
    return {{part(point.x), part(point.y), part(point.zz), part(point.zzz)},
            {team.of(rank, shadow.word)}};
  }
};

// 2^(gap rank) P for each thread of a team of four or more.
//
// The doublings are one chain, which no thread can shorten. But with w = a z^4 at hand, the eight
// products of a doubling form three rounds, and three threads take a round's products side by side.
template <class C>
DEVICE Shadowed<C> spaced_multiples_vartime(const Team& team, const Affine<C>& p, u32 gap) {
  using F = typename C::Field;
  const Team four(4);
  const Mask is_first = four.is_first(), is_second = Mask::if_equal(four.rank(), 1);
  const auto of = [&](u32 rank, const F& own) {
    return F::from_montgomery(four.of(rank, own.montgomery()));
  };
  // a^2, b^2 and b c.
  const auto products = [&](const F& a, const F& b, const F& c) {
    const F left = F::select(is_first, a, b);
    return left * F::select(is_first | is_second, left, c);
  };

  auto chain = Jacobian<C>::from(p), kept = chain;
  u32 doublings = 0, kept_doublings = 0;
  F w = Affine<C>::times_a(F::one());
  ROLLED
  for (u32 rank = 1; rank < team.size(); rank++) {
    ROLLED
    for (u32 i = 0; i < gap; i++) {
      const F first = products(chain.x, chain.y, chain.z);
      const F xx = of(0, first), slope = xx + (xx + w).halved();
      chain.z = of(2, first);
      const F second = products(slope, of(1, first), chain.x);
      const F yyyy = of(1, second), t = of(2, second);
      chain.x = of(0, second) - t - t;
      const F third = F::select(is_first, slope, yyyy) * F::select(is_first, t - chain.x, w);
      chain.y = of(0, third) - yyyy;
      w = of(1, third);
      doublings = opaque(doublings + 1);
    }
    if (rank != team.rank()) continue;
    kept = chain;
    kept_doublings = doublings;
  }
  return {Xyzz<C>::from(kept), Shadow{1}.doubled(kept_doublings, team.rank() * gap)};
}

// This thread's part of k P: a run of k's digits, times its own multiple of P.
template <class C>
DEVICE Shadowed<C> share_of_multiple_vartime(const Team& team, const Affine<C>& p,
                                             const typename C::Scalar::Integer& k) {
  using S = Shadowed<C>;
  constexpr u32 WINDOW = 2, COUNT = window_count<typename C::Scalar>(WINDOW);
  static_assert(COUNT % 16 == 0);
  const u32 run = COUNT / team.size();
  const S once = spaced_multiples_vartime(team, p, run * WINDOW);
  const S thrice = S::sum_vartime(S::twice(once), once);

  const Digits<typename C::Scalar> digits(k, WINDOW);
  const auto term = [&](u32 i) {
    const Digit digit = digits.at(team.rank() * run + i);
    S chosen = once;
    if (digit.index == 1) chosen = thrice;
    return chosen.negated_if(digit.negative);
  };
  S sum = term(run - 1);
  ROLLED
  for (int i = run - 2; i >= 0; i--) sum = S::sum_vartime(S::twice(S::twice(sum)), term(i));
  return sum;
}

// `sum` plus this thread's part of k P, from a table of P.
template <class C>
DEVICE Shadowed<C> add_share_vartime(const Team& team, Shadowed<C> sum, const Table& table,
                                     const typename C::Scalar::Integer& k) {
  const Digits<typename C::Scalar> digits(k, table.window);
  ROLLED
  for (u32 position = team.rank(); position < digits.count(); position += team.size()) {
    const Digit digit = digits.at(position);
    const auto entry = Affine<C>::load_from(table.entry<C>(position, digit.index));
    const Shadow shadow = digit.shadow().doubled(position * table.window);
    sum = sum.sum_vartime(sum, {Xyzz<C>::from(entry.negated_if(digit.negative)), shadow});
  }
  return sum;
}

// As `multiply_twice_vartime`, with a team of 4, 8 or 16 for each item.
template <class C>
KERNEL_BODY void multiply_twice_by_teams_vartime(const Launch& launch) {
  using S = Shadowed<C>;
  const Team team(launch.team);
  const u32 item = team.index();
  if (item >= launch.items) return;
  const auto scalar = [&](Plane plane) { return launch.integer<C::Scalar::LIMBS>(plane, item); };
  const Table key_table = {launch.key_table_of(item), launch.key_window};
  const bool is_open = launch.statuses[item] == UNDECIDED,
             needs_chain = is_open && !key_table.entries;

  S sum = {Xyzz<C>::infinity(), {}};
  if (team.is_needed_in_warp(needs_chain)) {
    auto key = Affine<C>::generator();
    typename C::Scalar::Integer k = {{1}};
    if (needs_chain) {
      key = base_of<C>(launch, item);
      k = scalar(SECOND_SCALAR);
    }
    const S share = share_of_multiple_vartime(team, key, k);
    if (needs_chain) sum = share;
  }
  if (is_open) {
    if (key_table.entries) sum = add_share_vartime(team, sum, key_table, scalar(SECOND_SCALAR));
    sum = add_share_vartime(team, sum, launch.table, scalar(SCALAR));
  }
  ROLLED
  for (u32 gap = 1; gap < team.size(); gap *= 2)
    sum = S::sum_vartime(sum, sum.of(team, team.rank() ^ gap));
  if (team.rank() == 0) put_product(launch, item, sum.point, sum.shadow.canonical());
}

}  // namespace warpseal
