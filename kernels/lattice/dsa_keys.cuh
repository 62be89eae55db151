// ML-DSA's public key of a seed (FIPS 204, algorithm 6). The matrix is expanded after the first
// step.
#pragma once

#include "lattice/dsa.cuh"

namespace warpseal::lattice {

template <class P>
struct DsaKeys {
  static constexpr u32 SECRETS = P::COLUMNS + P::ROWS;

  struct alignas(16) State {
    u64 secret_seed[8];
    // s1 and then s2, as the half-bytes that were not rejected.
    u32 halves[SECRETS][32];
    u32 is_complete[16];
  };

  // A thread for each item.
  static KERNEL_BODY void split_seed(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const auto seed = load_lanes<4>(launch.private_key<32>(item));
    const auto state = Shake256::of(Shake256::tail(P::ROWS | P::COLUMNS << 8, 2), seed);
    publish_rho<P>(launch.record(item), state);
    store_lanes(launch.state<State>(unit).secret_seed, part_of<8, 4>(state));
  }

  // RejBoundedPoly, a thread for each polynomial. It always takes two blocks of output. With an ETA
  // of 4 that is too little for about one key in 10,000, which the CPU then computes.
  static KERNEL_BODY void sample_secrets(const Launch& launch) {
    constexpr u32 LIMIT = P::ETA == 2 ? 15 : 9, HALVES = 16 * Shake256::RATE;
    const u32 unit = thread_index() / SECRETS, index = thread_index() % SECRETS;
    if (unit >= launch.items) return;
    State& own = launch.state<State>(unit);
    auto state = Shake256::padded(Shake256::tail(index, 2), load_lanes<8>(own.secret_seed));
    const Column<2 * HALVES / 8 + 1> words;
    // The last eight that were kept. The final store to a word comes when those are its own.
    u32 count = 0, latest = 0;
    ROLLED
    for (int block = 0; block < 2; block++) {
      keccak::permute(state);
      UNROLLED
      for (u32 i = 0; i < HALVES; i++) {
        const u32 half = word_of(state, i / 8) >> i % 8 * 4 & 15;
        // Whether a half-byte is rejected says nothing of those that are kept.
        const u32 is_kept = declassified((half - LIMIT) >> 31);
        latest = funnel_right(latest, half, 4 * is_kept);
        words[count / 8] = latest;
        count += is_kept;
      }
    }
    UNROLLED
    for (u32 at = 0; at < 32; at += 4) {
      store(own.halves[index] + at,
            Limbs<4>{{words[at], words[at + 1], words[at + 2], words[at + 3]}});
    }
    own.is_complete[index] = count >= 256;
    words.wipe();
  }

  // t1 of t = A s1 + s2, a warp for each item.
  static KERNEL_BODY void finish(const Launch& launch) {
    const u32 unit = warp::index(), lane = lane_in_warp();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const State& own = launch.state<State>(unit);
    const auto& matrix = Expansion<P>::of(launch, item).matrix;
    const Exchange exchange;
    warp::prefetch(own);
    warp::prefetch(matrix[0]);
    // An incomplete polynomial has stray words, so its key is wrong, and must not leave the card.
    const bool is_complete = warp::votes(lane < SECRETS && !own.is_complete[lane]) == 0;
    const u32 shown = 0 - u32(is_complete);

    Spectrum s1[P::COLUMNS];
    UNROLLED
    for (u32 j = 0; j < P::COLUMNS; j++) s1[j] = DsaRing::forward(exchange, secret(own.halves[j]));
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      if (i + 1 < P::ROWS) warp::prefetch(matrix[i + 1]);
      ProductSum sum;
      sum.add(matrix[i], s1);
      Polynomial t = sum.polynomial(exchange);
      const Polynomial s2 = secret(own.halves[P::COLUMNS + i]);
      UNROLLED
      for (int n = 0; n < 8; n++) t[n] = (DsaRing::canonical(t[n] + s2[n]) + 4095) >> 13 & shown;
      pack<10>(exchange, launch.record(item) + 8 + 80 * i, t);
    }
    if (lane == 0) launch.conclude(item, Outcome(~shown & u32(Outcome::REDO)));
  }

 private:
  // CoeffFromHalfByte. Below 16, a fifth is 205 / 1024 rounded down.
  static DEVICE Polynomial secret(const u32* halves) {
    Polynomial s = unpack<4>(halves);
    UNROLLED
    for (int n = 0; n < 8; n++) s[n] = P::ETA - s[n] + (P::ETA == 2 ? 5 * (s[n] * 205 >> 10) : 0);
    return s;
  }
};

}  // namespace warpseal::lattice
