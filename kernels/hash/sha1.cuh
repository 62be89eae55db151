// SHA-1 (FIPS 180-4), with the interface of the SHA-2 family. It serves only RSA's paddings.
#pragma once

#include "hash/sha2.cuh"

namespace warpseal {

struct Sha1 {
  using Word = u32;
  using State = Words<Word, 5>;
  using Block = Words<Word, 16>;

  static constexpr int DIGEST_WORDS = 5;
  static CONSTEXPR State initial() {
    return {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
  }

  static DEVICE void compress(State& state, Block w) {
    State v = state;
    UNROLLED
    for (int i = 0; i < 80; i++) {
      const auto [a, b, c, d, e] = v.word;
      const u32 mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                        : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                        : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                 : (b ^ c ^ d) + 0xca62c1d6;
      v = {{rotate_right<27>(a) + mixed + e + w[i % 16], a, rotate_right<2>(b), c, d}};
      w[i % 16] =
          rotate_right<31>(w[i % 16] ^ w[(i + 2) % 16] ^ w[(i + 8) % 16] ^ w[(i + 13) % 16]);
    }
    UNROLLED
    for (int i = 0; i < 5; i++) state[i] += v[i];
  }
};

}  // namespace warpseal
