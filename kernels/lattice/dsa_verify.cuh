// ML-DSA's verification (FIPS 204, algorithm 8). Everything here is public.
#pragma once

#include "lattice/dsa_challenge.cuh"

namespace warpseal::lattice {

template <class P>
struct DsaVerification {
  struct alignas(16) State {
    u64 mu[8];
    Challenge challenge;
    // A bit for each coefficient.
    u32 hints[P::ROWS][8];
    HighBits<P> w1;
    u32 has_valid_hints, has_short_z;
  };

  // A thread for each item.
  static KERNEL_BODY void begin(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    State& own = launch.state<State>(unit);
    const u32* signature = launch.operand<P::SIGNATURE_BYTES>(item);
    store_lanes(own.mu, message_representative<P>(launch, item));
    own.challenge = Challenge::of<P>(load_lanes<P::COMMITMENT_LANES>(signature), launch.ledger);
    own.has_valid_hints = read_hints(reinterpret_cast<const u8*>(signature) + P::HINTS_AT, own);
  }

  // w1 = UseHint(h, A z - c t1 2^13), a warp for each item.
  static KERNEL_BODY void commit(const Launch& launch) {
    const u32 unit = warp::index(), lane = lane_in_warp();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit), key = launch.key_of(item);
    State& own = launch.state<State>(unit);
    const auto& matrix = Expansion<P>::of(launch, key).matrix;
    const u32* packed = launch.operand<P::SIGNATURE_BYTES>(item) + P::Z_AT / 4;
    const Exchange exchange;
    warp::prefetch<P::HINTS_AT - P::Z_AT>(packed);
    warp::prefetch<P::PUBLIC_KEY_BYTES>(launch.public_key(key));
    warp::prefetch(matrix[0]);

    Spectrum z[P::COLUMNS];
    i32 margins = 0;
    UNROLLED
    for (u32 j = 0; j < P::COLUMNS; j++) {
      const Polynomial part = unpack_below<P::Z_BITS>(P::GAMMA_1, packed + 8 * P::Z_BITS * j);
      UNROLLED
      for (int n = 0; n < 8; n++) margins |= margin(part[n], P::GAMMA_1 - P::BETA);
      z[j] = DsaRing::forward(exchange, part);
    }
    const bool is_short = warp::votes(margins < 0) == 0;
    if (lane == 0) own.has_short_z = is_short;

    const Spectrum c = own.challenge.spectrum(exchange);
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      if (i + 1 < P::ROWS) warp::prefetch(matrix[i + 1]);
      Polynomial t1 = unpack<10>(launch.public_key(key) + 8 + 80 * i);
      UNROLLED
      for (int n = 0; n < 8; n++) t1[n] *= -(1 << 13);
      ProductSum sum;
      sum.add(c, DsaRing::forward(exchange, t1));
      sum.add(matrix[i], z);
      Polynomial w = sum.polynomial(exchange);
      UNROLLED
      for (int n = 0; n < 8; n++) w[n] = use_hint(own.hints[i][n] >> lane & 1, w[n]);
      pack<P::W1_BITS>(exchange, own.w1.words[i], w);
    }
  }

  // A thread for each item.
  static KERNEL_BODY void end(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const State& own = launch.state<State>(unit);
    const auto found = own.w1.hash(own.mu);
    const auto due = load_lanes<P::COMMITMENT_LANES>(launch.operand<P::SIGNATURE_BYTES>(item));
    bool is_valid = own.has_valid_hints == 1 && own.has_short_z == 1;
    UNROLLED
    for (int i = 0; i < P::COMMITMENT_LANES; i++) is_valid &= found[i] == due[i];
    launch.conclude(item, is_valid ? Outcome::DONE : Outcome::INVALID_SIGNATURE);
  }

 private:
  // HintBitUnpack. It accepts only the one encoding that each set of hints has.
  static DEVICE bool read_hints(const u8* bytes, State& own) {
    bool is_valid = true;
    u32 at = 0;
    ROLLED
    for (u32 i = 0; i < P::ROWS; i++) {
      const u32 stated = bytes[P::OMEGA + i], end = stated < P::OMEGA ? stated : P::OMEGA;
      is_valid &= at <= stated && stated == end;
      Limbs<8> bits = {};
      ROLLED
      for (i32 before = -1; at < end; at++) {
        const i32 place = bytes[at];
        is_valid &= before < place;
        before = place;
        UNROLLED
        for (int w = 0; w < 8; w++) bits[w] |= u32(w == place / 32) << place % 32;
      }
      store(own.hints[i], bits);
    }
    ROLLED
    for (; at < P::OMEGA; at++) is_valid &= bytes[at] == 0;
    return is_valid;
  }

  static DEVICE i32 use_hint(u32 hint, i32 value) {
    const auto [high, low] = decompose<P>(value);
    const u32 moved = high + hint * (low > 0 ? 1 : P::PARTS - 1);
    return moved < P::PARTS ? moved : moved - P::PARTS;
  }
};

}  // namespace warpseal::lattice
