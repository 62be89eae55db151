// SM3 (GB/T 32905), with the interface of the SHA-2 family. Constant time in the message.
#pragma once

#include "hash/sha2.cuh"

namespace warpseal {

struct Sm3 {
  using Word = u32;
  using State = Words<Word, 8>;
  using Block = Words<Word, 16>;

  static constexpr int DIGEST_WORDS = 8;
  static CONSTEXPR State initial() {
    return {{0x7380166f, 0x4914b2b9, 0x172442d7, 0xda8a0600, 0xa96f30bc, 0x163138aa, 0xe38dee4d,
             0xb0fb0e4e}};
  }

  static DEVICE void compress(State& state, Block w) {
    State v = state;
    sixteen_rounds<true>(v, w, 0x79cc4519);
    u32 constant = 0x7a879d8a;
    ROLLED
    for (int i = 0; i < 3; i++) {
      constant = left<16>(constant);
      sixteen_rounds<false>(v, w, constant);
    }
    UNROLLED
    for (int i = 0; i < 8; i++) state[i] ^= v[i];
  }

 private:
  template <int SHIFT>
  static DEVICE u32 left(u32 x) {
    return rotate_right<32 - SHIFT>(x);
  }

  // A round also reads the word four further on, so each word makes way for the one sixteen further
  // on as soon as it has been used.
  template <bool FIRST>
  static DEVICE void sixteen_rounds(State& v, Block& w, u32 constant) {
    UNROLLED
    for (int i = 0; i < 16; i++) {
      const auto [a, b, c, d, e, f, g, h] = v.word;
      const u32 ss1 = left<7>(left<12>(a) + e + constant);
      const u32 ff = FIRST ? a ^ b ^ c : (a & b) | (a & c) | (b & c);
      const u32 gg = FIRST ? e ^ f ^ g : (e & f) | (~e & g);
      const u32 tt1 = ff + d + (ss1 ^ left<12>(a)) + (w[i] ^ w[(i + 4) % 16]);
      const u32 tt2 = gg + h + ss1 + w[i];
      v = {{tt1, a, left<9>(b), c, tt2 ^ left<9>(tt2) ^ left<17>(tt2), e, left<19>(f), g}};
      constant = left<1>(constant);

      const u32 x = w[i] ^ w[(i + 7) % 16] ^ left<15>(w[(i + 13) % 16]);
      w[i] = x ^ left<15>(x) ^ left<23>(x) ^ left<7>(w[(i + 3) % 16]) ^ w[(i + 10) % 16];
    }
  }
};

}  // namespace warpseal
