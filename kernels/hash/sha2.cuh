// The SHA-2 family (FIPS 180-4). Constant time in the message, whose length is public.
//
// A hash H has `Word`, `DIGEST_WORDS` (of 32 bits), `initial()` and `compress(state, block)`.
#pragma once

#include "limbs/platform.cuh"

namespace warpseal {

template <class Word, int COUNT>
struct Words {
  Word word[COUNT];

  CONSTEXPR Word& operator[](int i) { return word[i]; }
  CONSTEXPR const Word& operator[](int i) const { return word[i]; }
};

// The first 64 bits of the fractions of the cube roots of the first 80 primes. SHA-256 uses the
// upper halves of the first 64.
CONSTANT_MEMORY u64 SHA2_ROUND_CONSTANTS[80] = {
    0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc,
    0x3956c25bf348b538, 0x59f111f1b605d019, 0x923f82a4af194f9b, 0xab1c5ed5da6d8118,
    0xd807aa98a3030242, 0x12835b0145706fbe, 0x243185be4ee4b28c, 0x550c7dc3d5ffb4e2,
    0x72be5d74f27b896f, 0x80deb1fe3b1696b1, 0x9bdc06a725c71235, 0xc19bf174cf692694,
    0xe49b69c19ef14ad2, 0xefbe4786384f25e3, 0x0fc19dc68b8cd5b5, 0x240ca1cc77ac9c65,
    0x2de92c6f592b0275, 0x4a7484aa6ea6e483, 0x5cb0a9dcbd41fbd4, 0x76f988da831153b5,
    0x983e5152ee66dfab, 0xa831c66d2db43210, 0xb00327c898fb213f, 0xbf597fc7beef0ee4,
    0xc6e00bf33da88fc2, 0xd5a79147930aa725, 0x06ca6351e003826f, 0x142929670a0e6e70,
    0x27b70a8546d22ffc, 0x2e1b21385c26c926, 0x4d2c6dfc5ac42aed, 0x53380d139d95b3df,
    0x650a73548baf63de, 0x766a0abb3c77b2a8, 0x81c2c92e47edaee6, 0x92722c851482353b,
    0xa2bfe8a14cf10364, 0xa81a664bbc423001, 0xc24b8b70d0f89791, 0xc76c51a30654be30,
    0xd192e819d6ef5218, 0xd69906245565a910, 0xf40e35855771202a, 0x106aa07032bbd1b8,
    0x19a4c116b8d2d0c8, 0x1e376c085141ab53, 0x2748774cdf8eeb99, 0x34b0bcb5e19b48a8,
    0x391c0cb3c5c95a63, 0x4ed8aa4ae3418acb, 0x5b9cca4f7763e373, 0x682e6ff3d6b2b8a3,
    0x748f82ee5defb2fc, 0x78a5636f43172f60, 0x84c87814a1f0ab72, 0x8cc702081a6439ec,
    0x90befffa23631e28, 0xa4506cebde82bde9, 0xbef9a3f7b2c67915, 0xc67178f2e372532b,
    0xca273eceea26619c, 0xd186b8c721c0c207, 0xeada7dd6cde0eb1e, 0xf57d4f7fee6ed178,
    0x06f067aa72176fba, 0x0a637dc5a2c898a6, 0x113f9804bef90dae, 0x1b710b35131c471b,
    0x28db77f523047d84, 0x32caab7b40c72493, 0x3c9ebe0a15c9bebc, 0x431d67c49c100d4c,
    0x4cc5d4becb3e42b6, 0x597f299cfc657e2a, 0x5fcb6fab3ad6faec, 0x6c44198c4a475817};

template <int SHIFT>
DEVICE u32 rotate_right(u32 x) {
  return funnel_right(x, x, SHIFT);
}

template <int SHIFT>
DEVICE u64 rotate_right(u64 x) {
  const u32 low = SHIFT < 32 ? x : x >> 32, high = SHIFT < 32 ? x >> 32 : x;
  return u64{funnel_right(high, low, SHIFT % 32)} << 32 | funnel_right(low, high, SHIFT % 32);
}

template <class W>
struct Sha2 {
  using Word = W;
  using State = Words<Word, 8>;
  using Block = Words<Word, 16>;

  static DEVICE void compress(State& state, Block w) {
    State v = state;
    ROLLED
    for (int first = 0;; first += 16) {
      UNROLLED
      for (int i = 0; i < 16; i++) {
        round(v, w[i] + Word(SHA2_ROUND_CONSTANTS[first + i] >> (WIDE ? 0 : 32)));
      }
      if (first + 16 == (WIDE ? 80 : 64)) break;
      UNROLLED
      for (int i = 0; i < 16; i++) {
        w[i] += sigma0(w[(i + 1) % 16]) + w[(i + 9) % 16] + sigma1(w[(i + 14) % 16]);
      }
    }
    UNROLLED
    for (int i = 0; i < 8; i++) state[i] += v[i];
  }

 private:
  static constexpr bool WIDE = sizeof(Word) == 8;

  template <int NARROW_SHIFT, int WIDE_SHIFT>
  static DEVICE Word rotate(Word x) {
    return rotate_right<(WIDE ? WIDE_SHIFT : NARROW_SHIFT)>(x);
  }

  static DEVICE Word sigma0(Word x) {
    return rotate<7, 1>(x) ^ rotate<18, 8>(x) ^ x >> (WIDE ? 7 : 3);
  }
  static DEVICE Word sigma1(Word x) {
    return rotate<17, 19>(x) ^ rotate<19, 61>(x) ^ x >> (WIDE ? 6 : 10);
  }

  static DEVICE void round(State& v, Word input) {
    const auto [a, b, c, d, e, f, g, h] = v.word;
    const Word sum0 = rotate<2, 28>(a) ^ rotate<13, 34>(a) ^ rotate<22, 39>(a);
    const Word sum1 = rotate<6, 14>(e) ^ rotate<11, 18>(e) ^ rotate<25, 41>(e);
    const Word t1 = h + sum1 + ((e & f) ^ (~e & g)) + input;
    const Word t2 = sum0 + ((a & b) ^ (a & c) ^ (b & c));
    v = {{t1 + t2, a, b, c, d + t1, e, f, g}};
  }
};

struct Sha224 : Sha2<u32> {
  static constexpr int DIGEST_WORDS = 7;
  static CONSTEXPR State initial() {
    return {{0xc1059ed8, 0x367cd507, 0x3070dd17, 0xf70e5939, 0xffc00b31, 0x68581511, 0x64f98fa7,
             0xbefa4fa4}};
  }
};

struct Sha256 : Sha2<u32> {
  static constexpr int DIGEST_WORDS = 8;
  static CONSTEXPR State initial() {
    return {{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab,
             0x5be0cd19}};
  }
};

struct Sha384 : Sha2<u64> {
  static constexpr int DIGEST_WORDS = 12;
  static CONSTEXPR State initial() {
    return {{0xcbbb9d5dc1059ed8, 0x629a292a367cd507, 0x9159015a3070dd17, 0x152fecd8f70e5939,
             0x67332667ffc00b31, 0x8eb44a8768581511, 0xdb0c2e0d64f98fa7, 0x47b5481dbefa4fa4}};
  }
};

struct Sha512 : Sha2<u64> {
  static constexpr int DIGEST_WORDS = 16;
  static CONSTEXPR State initial() {
    return {{0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
             0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179}};
  }
};

}  // namespace warpseal
