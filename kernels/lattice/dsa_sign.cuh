// ML-DSA's signing (FIPS 204, algorithm 7).
//
// Attempts run in rounds. In each, the items that still wait share a budget of attempts, so the
// fewer they are, the more each tries at once. Of an item's accepted attempts the first counts, as
// if they had run in order. What still waits after the last round is left to the CPU.
//
// Whether an attempt is accepted is public. Why it is not is secret, so each takes every test.
#pragma once

#include "lattice/dsa_challenge.cuh"

namespace warpseal::lattice {

// The launch's `queue` has the number of waiting items for each round, two lists of their units
// that take turns, and each item's last attempt.
class Round {
 public:
  static constexpr u32 MOST = 63;

  // The bounds keep a fault in the queue from reaching other memory.
  DEVICE explicit Round(const Launch& launch)
      : launch_(launch),
        waiting(least(launch.queue[launch.round], launch.items)),
        each(launch.budget <= waiting || waiting == 0 ? 1 : least(launch.budget / waiting, WARP)) {}

  DEVICE bool has(u32 slot) const { return slot < waiting * each; }

  DEVICE u32 unit_at(u32 position) const {
    return least(list(launch_, launch_.round)[position], launch_.items - 1);
  }

  static DEVICE u32* list(const Launch& launch, u32 round) {
    return launch.queue + MOST + 1 + round % 2 * launch.items;
  }

  static DEVICE u32& last_attempt(const Launch& launch, u32 item) {
    return launch.queue[MOST + 1 + 2 * launch.items + item];
  }

 private:
  static DEVICE u32 least(u32 a, u32 b) { return a < b ? a : b; }

  const Launch& launch_;

 public:
  const u32 waiting, each;
};

template <class P>
struct DsaSigning {
  // |c s1| and |c s2| are at most BETA, so one product gives both from s2 + 2^SMALL_BITS s1.
  static constexpr int SMALL_BITS = 9;
  static_assert(P::BETA < 1 << (SMALL_BITS - 1) && P::COLUMNS <= P::ROWS);

  // The transforms of a private key. They last for one pass.
  struct alignas(16) Vectors {
    i32 small[P::ROWS][256], t0[P::ROWS][256];

    static DEVICE Vectors& of(const Launch& launch, u32 key) {
      return reinterpret_cast<Vectors*>(launch.vectors)[launch.reversed(key, launch.keys)];
    }
  };

  struct alignas(16) State {
    u64 mu[8], mask_seed[8];
    u32 next_attempt;
  };

  struct alignas(16) Attempt {
    // The commitment's hash, and then y, which becomes z. That is how a signature begins.
    u64 hash[P::COMMITMENT_LANES];
    u32 masks[P::COLUMNS][8 * P::Z_BITS];
    // Twice the low bits of w, and 1 more where its high bits are not zero.
    i32 lows[P::ROWS][256];
    HighBits<P> w1;
    Challenge challenge;
    // A bit for each of a thread's coefficients.
    u8 hints[P::ROWS][WARP];
    u32 is_accepted;

    static DEVICE Attempt& of(const Launch& launch, u32 slot) {
      CHECK(sizeof(Attempt) <= launch.attempt_bytes);
      return *reinterpret_cast<Attempt*>(launch.attempts + size_t{slot} * launch.attempt_bytes);
    }
  };

  // A warp for each row of each key.
  static KERNEL_BODY void load_keys(const Launch& launch) {
    constexpr u32 SMALL_WORDS = 8 * P::ETA_BITS;
    const u32 unit = warp::index() / P::ROWS, i = warp::index() % P::ROWS;
    if (unit >= launch.keys) return;
    const u32 key = launch.reversed(unit, launch.keys);
    const u32* s1 = launch.private_key<P::PRIVATE_KEY_BYTES>(key) + 32;
    const u32 *s2 = s1 + SMALL_WORDS * P::COLUMNS, *t0 = s2 + SMALL_WORDS * P::ROWS;
    const Exchange exchange;

    Polynomial small = unpack_below<P::ETA_BITS>(P::ETA, s2 + SMALL_WORDS * i);
    if (i < P::COLUMNS) {
      const Polynomial upper = unpack_below<P::ETA_BITS>(P::ETA, s1 + SMALL_WORDS * i);
      UNROLLED
      for (int n = 0; n < 8; n++) small[n] += upper[n] * (1 << SMALL_BITS);
    }
    Vectors& vectors = Vectors::of(launch, key);
    store_spectrum(vectors.small[i], DsaRing::forward(exchange, small));
    const Polynomial low = unpack_below<13>(1 << 12, t0 + 8 * 13 * i);
    store_spectrum(vectors.t0[i], DsaRing::forward(exchange, low));
  }

  // A thread for each item. A pass that `resumes` repeats only the last attempt of the one before.
  static KERNEL_BODY void begin(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit <= Round::MOST) launch.queue[unit] = unit == 0 ? launch.items : 0;
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    State& own = launch.state<State>(unit);
    Round::list(launch, 0)[unit] = unit;
    own.next_attempt = launch.resumes ? Round::last_attempt(launch, item) : 0;

    const auto mu = message_representative<P>(launch, item);
    store_lanes(own.mu, mu);
    const auto rnd = launch.randomness(item, mu);
    const auto k = load_lanes<4>(launch.private_key<P::PRIVATE_KEY_BYTES>(launch.key_of(item)) + 8);
    store_lanes(own.mask_seed, part_of<8>(Shake256::of(Shake256::tail(), k, rnd, mu)));
  }

  // ExpandMask, a thread for each polynomial of each attempt.
  static KERNEL_BODY void draw_masks(const Launch& launch) {
    const Round round(launch);
    const u32 slot = thread_index() / P::COLUMNS, j = thread_index() % P::COLUMNS;
    if (!round.has(slot)) return;
    const State& own = launch.state<State>(round.unit_at(slot / round.each));
    const u32 counter = (own.next_attempt + slot % round.each) * P::COLUMNS + j;
    auto state =
        Shake256::padded(Shake256::tail(counter & 0xffff, 2), load_lanes<8>(own.mask_seed));
    Shake256::squeeze<8 * P::Z_BITS>(state, Attempt::of(launch, slot).masks[j]);
  }

  // w = A y, a warp for each attempt.
  static KERNEL_BODY void commit(const Launch& launch) {
    const Round round(launch);
    const u32 slot = warp::index();
    if (!round.has(slot)) return;
    const u32 key = launch.key_of(launch.item_of(round.unit_at(slot / round.each)));
    const auto& matrix = Expansion<P>::of(launch, key).matrix;
    Attempt& attempt = Attempt::of(launch, slot);
    const Exchange exchange;
    warp::prefetch(attempt.masks);

    Spectrum y[P::COLUMNS];
    UNROLLED
    for (u32 j = 0; j < P::COLUMNS; j++) {
      y[j] = DsaRing::forward(exchange, unpack_below<P::Z_BITS>(P::GAMMA_1, attempt.masks[j]));
    }
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      ProductSum sum;
      sum.add(matrix[i], y);
      Polynomial w = sum.polynomial(exchange);
      UNROLLED
      for (int n = 0; n < 8; n++) {
        const auto [high, low] = decompose<P>(w[n]);
        attempt.lows[i][WARP * n + lane_in_warp()] = 2 * low + (u32(-high) >> 31);
        w[n] = high;
      }
      pack<P::W1_BITS>(exchange, attempt.w1.words[i], w);
    }
  }

  // A thread for each attempt.
  static KERNEL_BODY void challenge(const Launch& launch) {
    const Round round(launch);
    const u32 slot = thread_index();
    if (!round.has(slot)) return;
    Attempt& attempt = Attempt::of(launch, slot);
    const auto hash = attempt.w1.hash(launch.state<State>(round.unit_at(slot / round.each)).mu);
    store_lanes(attempt.hash, hash);
    attempt.challenge = Challenge::of<P>(hash, launch.ledger);
  }

  // z, the hints and the tests, a warp for each attempt.
  //
  // With w0 the low bits of w, those of w - c s2 pass their test exactly if w0 - c s2 does, and are
  // then equal to it. A hint is due where adding c t0 takes that out of the range of low bits:
  // above GAMMA_2, or down to -GAMMA_2, which is still in it if the high bits are zero.
  static KERNEL_BODY void respond(const Launch& launch) {
    const Round round(launch);
    const u32 slot = warp::index(), lane = lane_in_warp();
    if (!round.has(slot)) return;
    const u32 key = launch.key_of(launch.item_of(round.unit_at(slot / round.each)));
    const Vectors& vectors = Vectors::of(launch, key);
    Attempt& attempt = Attempt::of(launch, slot);
    const Exchange exchange;
    warp::prefetch(attempt.masks);
    warp::prefetch(attempt.lows);

    const Spectrum c = attempt.challenge.spectrum(exchange);
    i32 margins = 0;
    u32 weight = 0;
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      Polynomial cs = times(exchange, c, vectors.small[i]);
      const Polynomial ct0 = times(exchange, c, vectors.t0[i]);
      u32 hints = 0;
      UNROLLED
      for (int n = 0; n < 8; n++) {
        const i32 cs1 = (cs[n] + (1 << (SMALL_BITS - 1))) >> SMALL_BITS;
        const i32 low = attempt.lows[i][WARP * n + lane];
        const i32 r0 = (low >> 1) - (cs[n] - cs1 * (1 << SMALL_BITS)), moved = r0 + ct0[n];
        margins |= margin(r0, P::GAMMA_2 - P::BETA) | margin(ct0[n], P::GAMMA_2);
        const u32 hint = u32((P::GAMMA_2 - moved) | (moved + P::GAMMA_2 - (low & 1))) >> 31;
        hints |= hint << n;
        weight += hint;
        cs[n] = cs1;
      }
      attempt.hints[i][lane] = hints;
      if (i >= P::COLUMNS) continue;
      Polynomial fields = unpack<P::Z_BITS>(attempt.masks[i]);
      UNROLLED
      for (int n = 0; n < 8; n++) {
        fields[n] -= cs[n];
        margins |= margin(P::GAMMA_1 - fields[n], P::GAMMA_1 - P::BETA);
      }
      pack<P::Z_BITS>(exchange, attempt.masks[i], fields);
    }
    const u32 total = warp::sum(weight + (margins >> 31 & (P::OMEGA + 1)));
    const u32 is_accepted = declassified((total - (P::OMEGA + 1)) >> 31);
    if (lane == 0) attempt.is_accepted = is_accepted;
  }

  // A warp for each waiting item. It reads only verdicts, and an accepted attempt's signature.
  static KERNEL_BODY void settle_vartime(const Launch& launch) {
    const Round round(launch);
    const u32 position = warp::index(), lane = lane_in_warp(), first = position * round.each;
    if (position >= round.waiting) return;
    const u32 unit = round.unit_at(position), item = launch.item_of(unit);
    const u32 accepted =
        warp::votes(lane < round.each && Attempt::of(launch, first + lane).is_accepted);
    const u32 last =
        accepted ? warp::count_bits_vartime(~accepted & (accepted - 1)) : round.each - 1;
    const bool waits = !accepted && launch.round + 1 < launch.rounds;
    if (lane == 0) {
      u32& next_attempt = launch.state<State>(unit).next_attempt;
      Round::last_attempt(launch, item) = next_attempt + last;
      next_attempt += round.each;
      if (waits) {
        const u32 ticket = warp::take_ticket(launch.queue + launch.round + 1);
        if (ticket < launch.items) Round::list(launch, launch.round + 1)[ticket] = unit;
      }
    }
    if (waits) return;

    const Attempt& attempt = Attempt::of(launch, first + last);
    u32* record = launch.record(item);
    for (u32 at = 4 * lane; at < launch.record_bytes / 4 - 4; at += 4 * WARP) {
      const bool is_copied = accepted && at < P::HINTS_AT / 4;
      store(record + at,
            is_copied ? load<4>(reinterpret_cast<const u32*>(&attempt) + at) : Limbs<4>{});
    }
    warp::meet();
    if (accepted) write_hints_vartime(attempt, reinterpret_cast<u8*>(record) + P::HINTS_AT);
    if (lane == 0) launch.conclude(item, accepted ? Outcome::DONE : Outcome::REDO);
  }

 private:
  static KERNEL_BODY Polynomial times(const Exchange& exchange, const Spectrum& c,
                                      const i32* kept) {
    ProductSum product;
    product.add(c, load_spectrum(kept));
    return product.polynomial(exchange);
  }

  // HintBitPack, over zeros.
  static DEVICE void write_hints_vartime(const Attempt& attempt, u8* bytes) {
    const u32 lane = lane_in_warp();
    u32 count = 0;
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      // They are part of the signature.
      const u32 own = declassified(attempt.hints[i][lane]);
      UNROLLED
      for (int n = 0; n < 8; n++) {
        const u32 all = warp::votes(own >> n & 1);
        const u32 at = count + warp::count_bits_vartime(all & ((1u << lane) - 1));
        if ((own >> n & 1) && at < P::OMEGA) bytes[at] = WARP * n + lane;
        count += warp::count_bits_vartime(all);
      }
      if (lane == 0) bytes[P::OMEGA + i] = count;
    }
  }
};

}  // namespace warpseal::lattice
