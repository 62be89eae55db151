// SHA-3 (FIPS 202). Every index into the state is a constant, which keeps it in registers.
#pragma once

#include "hash/pieces.cuh"

namespace warpseal {
namespace keccak {

constexpr int ROUNDS = 24;

// Lane (x, y) is at x + 5 y.
using State = Words<u64, 25>;

// Bit 2^j - 1 of each constant is the next output of the shift register x^8 + x^6 + x^5 + x^4 + 1.
CONSTEXPR Words<u64, ROUNDS> round_constants() {
  Words<u64, ROUNDS> constants{};
  u32 bits = 1;
  for (int i = 0; i < 7 * ROUNDS; i++) {
    constants.word[i / 7] |= u64{bits & 1} << ((1 << i % 7) - 1);
    bits = (bits << 1) ^ (bits >> 7) * 0x171;
  }
  return constants;
}

CONSTANT_MEMORY Words<u64, ROUNDS> ROUND_CONSTANTS = round_constants();

DEVICE u64 rotate_left(u64 lane, int bits) { return lane << bits | lane >> (64 - bits) % 64; }

DEVICE u64 xor_of_three(u64 a, u64 b, u64 c) {
  using warpseal::xor_of_three;
  return u64{xor_of_three(a >> 32, b >> 32, c >> 32)} << 32 | xor_of_three(a, b, c);
}

KERNEL_BODY void permute(State& a) {
  ROLLED
  for (int round = 0; round < ROUNDS; round++) {
    // Theta.
    u64 parity[5];
    UNROLLED
    for (int x = 0; x < 5; x++) parity[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
    UNROLLED
    for (int i = 0; i < 25; i++) {
      a[i] = xor_of_three(a[i], parity[(i + 4) % 5], rotate_left(parity[(i + 1) % 5], 1));
    }

    // Rho and pi, along the one cycle that (x, y) -> (y, 2x + 3y) has beside (0, 0).
    State b;
    b[0] = a[0];
    int x = 1, y = 0;
    UNROLLED
    for (int t = 0; t < 24; t++) {
      const int next_y = (2 * x + 3 * y) % 5;
      b[y + 5 * next_y] = rotate_left(a[x + 5 * y], (t + 1) * (t + 2) / 2 % 64);
      x = y;
      y = next_y;
    }

    // Chi and iota.
    UNROLLED
    for (int i = 0; i < 25; i++) {
      const int row = i / 5 * 5;
      a[i] = b[i] ^ (~b[row + (i + 1) % 5] & b[row + (i + 2) % 5]);
    }
    a[0] ^= ROUND_CONSTANTS.word[round];
  }
}

}  // namespace keccak

template <int BITS>
struct Sha3 {
  static constexpr int DIGEST_WORDS = BITS / 32;

  template <class... Pieces>
  static KERNEL_BODY Bytes<DIGEST_WORDS> of(const Pieces&... pieces) {
    constexpr int LANES = 25 - BITS / 32;
    constexpr u32 RATE = 8 * LANES;
    const u32 length = (pieces.length + ...);

    keccak::State state = {};
    ROLLED
    for (u32 at = 0; at <= length; at += RATE) {
      UNROLLED
      for (int lane = 0; lane < LANES; lane++) {
        u64 bytes = 0;
        ROLLED
        for (int i = 7; i >= 0; i--) {
          bytes = bytes << 8 | padded_byte(at + 8 * lane + i, pieces..., Number{6, 1}, Zeros{RATE});
        }
        state[lane] ^= bytes;
      }
      if (at + RATE > length) state[LANES - 1] ^= u64{1} << 63;
      keccak::permute(state);
    }
    Bytes<DIGEST_WORDS> digest;
    UNROLLED
    for (int i = 0; i < DIGEST_WORDS; i++) digest[i] = swap_bytes(state[i / 2] >> i % 2 * 32);
    return digest;
  }
};

template <int BITS>
constexpr bool IS_SPONGE<Sha3<BITS>> = true;

}  // namespace warpseal
