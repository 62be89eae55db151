// Padding and HMAC for messages whose layout is known at compile time, so that they stay in
// registers. A message is a string of big-endian 32-bit words.
#pragma once

#include "hash/sha2.cuh"
#include "limbs/limbs.cuh"

namespace warpseal {

template <int COUNT>
using Bytes = Words<u32, COUNT>;

template <int N>
DEVICE Bytes<N> to_bytes(const Limbs<N>& integer) {
  Bytes<N> bytes;
  UNROLLED
  for (int i = 0; i < N; i++) bytes[i] = integer[N - 1 - i];
  return bytes;
}

// The integer that the first N words spell.
template <int N, int COUNT>
DEVICE Limbs<N> leading_integer(const Bytes<COUNT>& bytes) {
  static_assert(N <= COUNT);
  Limbs<N> integer;
  UNROLLED
  for (int i = 0; i < N; i++) integer[i] = bytes[N - 1 - i];
  return integer;
}

template <int A, int B>
DEVICE Bytes<A + B> operator+(const Bytes<A>& a, const Bytes<B>& b) {
  Bytes<A + B> joined;
  UNROLLED
  for (int i = 0; i < A; i++) joined[i] = a[i];
  UNROLLED
  for (int i = 0; i < B; i++) joined[A + i] = b[i];
  return joined;
}

// `byte`, then `rest`, then three zero bytes that fill the last word.
template <int COUNT>
DEVICE Bytes<COUNT + 1> after_byte(u32 byte, const Bytes<COUNT>& rest) {
  Bytes<COUNT + 1> shifted;
  UNROLLED
  for (int i = 0; i <= COUNT; i++) {
    shifted[i] = funnel_right(i < COUNT ? rest[i] : 0, i > 0 ? rest[i - 1] : byte, 8);
  }
  return shifted;
}

template <class H>
struct Hasher {
  using Digest = Bytes<H::DIGEST_WORDS>;
  using State = typename H::State;
  static constexpr int PER_WORD = sizeof(typename H::Word) / 4;
  static constexpr int BLOCK_WORDS = 16 * PER_WORD;

  static DEVICE void compress(State& state, const u32* words) {
    typename H::Block block;
    UNROLLED
    for (int i = 0; i < 16; i++) {
      block[i] =
          PER_WORD == 1 ? words[i] : u64{words[PER_WORD * i]} << 32 | words[PER_WORD * (i + 1) - 1];
    }
    H::compress(state, block);
  }

  static DEVICE Digest digest(const State& state) {
    Digest digest;
    UNROLLED
    for (int i = 0; i < H::DIGEST_WORDS; i++) {
      digest[i] = state[i / PER_WORD] >> (32 * (PER_WORD - 1 - i % PER_WORD));
    }
    return digest;
  }

  // Hashes `message`, less its last UNUSED bytes, which are zero. `state` has taken `blocks`.
  template <int UNUSED = 0, int COUNT>
  static DEVICE Digest finish(const Bytes<COUNT>& message, State state = H::initial(),
                              u32 blocks = 0) {
    constexpr int LENGTH = 4 * COUNT - UNUSED;
    constexpr int TOTAL = ((LENGTH / 4 + 2 * PER_WORD) / BLOCK_WORDS + 1) * BLOCK_WORDS;
    auto padded = message + Bytes<TOTAL - COUNT>{};
    padded[LENGTH / 4] |= 0x80000000u >> (LENGTH % 4 * 8);
    padded[TOTAL - 1] = 8 * LENGTH + 32 * BLOCK_WORDS * blocks;
    UNROLLED
    for (int at = 0; at < TOTAL; at += BLOCK_WORDS) compress(state, padded.word + at);
    return digest(state);
  }
};

// HMAC (RFC 2104) under a key of the digest's length.
template <class H>
class Hmac {
 public:
  using Digest = typename Hasher<H>::Digest;

  DEVICE explicit Hmac(const Digest& key)
      : inner_(padded(key, 0x36363636)), outer_(padded(key, 0x5c5c5c5c)) {}

  template <int UNUSED = 0, int COUNT>
  DEVICE Digest of(const Bytes<COUNT>& message) const {
    return Hasher<H>::finish(Hasher<H>::template finish<UNUSED>(message, inner_, 1), outer_, 1);
  }

 private:
  static DEVICE typename H::State padded(const Digest& key, u32 pad) {
    auto block = key + Bytes<Hasher<H>::BLOCK_WORDS - H::DIGEST_WORDS>{};
    UNROLLED
    for (u32& word : block.word) word ^= pad;
    auto state = H::initial();
    Hasher<H>::compress(state, block.word);
    return state;
  }

  typename H::State inner_, outer_;
};

}  // namespace warpseal
