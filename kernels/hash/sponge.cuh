// SHA-3 and SHAKE (FIPS 202) on inputs that come as whole 64-bit lanes, one thread to a state.
//
// An input is some whole lanes and a `tail`: up to seven more bytes, and then the function's
// suffix.
#pragma once

#include "hash/sha3.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

template <int N>
using Lanes = Words<u64, N>;

template <int N>
DEVICE Lanes<N> load_lanes(const void* at) {
  Lanes<N> lanes;
  UNROLLED
  for (int i = 0; i < N; i++) lanes[i] = static_cast<const u64*>(at)[i];
  return lanes;
}

template <int N>
DEVICE void store_lanes(void* at, const Lanes<N>& lanes) {
  UNROLLED
  for (int i = 0; i < N; i++) static_cast<u64*>(at)[i] = lanes[i];
}

// N lanes of a hash's output, from FIRST on.
template <int N, int FIRST = 0>
DEVICE Lanes<N> part_of(const keccak::State& state) {
  Lanes<N> lanes;
  UNROLLED
  for (int i = 0; i < N; i++) lanes[i] = state[FIRST + i];
  return lanes;
}

template <int LANES, u64 SUFFIX>
struct Sponge {
  static constexpr int RATE = LANES;

  // The tail of an input that ends in `count` little-endian `bytes`.
  static CONSTEXPR u64 tail(u64 bytes = 0, int count = 0) { return bytes | SUFFIX << 8 * count; }

  // The state of an input that fits one block. Each permutation of it gives RATE lanes of output.
  template <int... N>
  static DEVICE keccak::State padded(u64 tail, const Lanes<N>&... pieces) {
    static_assert((N + ...) < RATE);
    keccak::State state = {};
    int at = 0;
    (append(state, at, pieces), ...);
    state[(N + ...)] = tail;
    state[RATE - 1] ^= LAST_BIT;
    return state;
  }

  // The first RATE lanes of the state are the hash of an input that fits one block.
  template <int... N>
  static KERNEL_BODY keccak::State of(u64 tail, const Lanes<N>&... pieces) {
    keccak::State state = padded(tail, pieces...);
    keccak::permute(state);
    return state;
  }

  // The same for an input of any length. It asks `lane_at` once for each whole lane.
  template <class Source>
  static KERNEL_BODY keccak::State of_long(u32 lanes, const Source& lane_at, u64 tail) {
    keccak::State state = {};
    ROLLED
    for (u32 at = 0; at <= lanes; at += RATE) {
      UNROLLED
      for (u32 i = 0; i < RATE; i++) {
        state[i] ^= at + i < lanes ? lane_at(at + i) : at + i == lanes ? tail : 0;
      }
      if (at + RATE > lanes) state[RATE - 1] ^= LAST_BIT;
      keccak::permute(state);
    }
    return state;
  }

  // Writes the first WORDS words of output of a `padded` state. Threads write far apart, so each
  // store is 16 bytes wide: the last lane of every second block waits for the first of the next.
  template <u32 WORDS>
  static KERNEL_BODY void squeeze(keccak::State& state, u32* to) {
    static_assert(RATE % 2 == 1 && WORDS % 4 == 0);
    u64 waiting = 0;
    ROLLED
    for (u32 lane = 0; lane < WORDS / 2; lane += RATE) {
      keccak::permute(state);
      const auto put = [&](u32 at, u64 low, u64 high) {
        if (at < WORDS / 2) {
          store(to + 2 * at, Limbs<4>{{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}});
        }
      };
      if (lane % 2 == 0) {
        UNROLLED
        for (u32 i = 0; i + 1 < RATE; i += 2) put(lane + i, state[i], state[i + 1]);
        waiting = state[RATE - 1];
      } else {
        put(lane - 1, waiting, state[0]);
        UNROLLED
        for (u32 i = 1; i < RATE; i += 2) put(lane + i, state[i], state[i + 1]);
      }
    }
  }

 private:
  static constexpr u64 LAST_BIT = u64{1} << 63;

  template <int N>
  static DEVICE void append(keccak::State& state, int& at, const Lanes<N>& piece) {
    UNROLLED
    for (int i = 0; i < N; i++) state[at + i] = piece[i];
    at += N;
  }
};

using Shake128 = Sponge<21, 0x1f>;
using Shake256 = Sponge<17, 0x1f>;
using Sha3x256 = Sponge<17, 0x06>;
using Sha3x512 = Sponge<9, 0x06>;

// Word i of a state's output.
DEVICE u32 word_of(const keccak::State& state, int i) { return state[i / 2] >> i % 2 * 32; }

}  // namespace warpseal
