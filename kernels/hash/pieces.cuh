// Hashing of a message whose length is known only at run time. It comes as pieces, each with a
// `length` and a byte at every index below that. Lengths are public; the bytes may be secret.
#pragma once

#include <type_traits>

#include "hash/hasher.cuh"
#include "limbs/memory.cuh"

namespace warpseal {

struct Zeros {
  u32 length;

  DEVICE u32 operator[](u32) const { return 0; }
};

// A big-endian number of up to four bytes.
struct Number {
  u32 value, length;

  DEVICE u32 operator[](u32 i) const { return value >> 8 * (length - 1 - i) & 0xff; }
};

// The big-endian bytes of 256-bit integers that lie in memory as limbs.
struct LimbBytes {
  const u32* limbs;
  u32 length = 32;

  DEVICE u32 operator[](u32 i) const { return reinterpret_cast<const u8*>(limbs)[i ^ 31]; }
};

// Bytes at any address among aligned words, which may be read whole.
struct AmongWords : Span {
  // Sixteen of them, from i on.
  DEVICE Quad quad(u32 i) const {
    const u32 skew = reinterpret_cast<uintptr_t>(bytes + i) % 4;
    const u32* words = reinterpret_cast<const u32*>(bytes + i - skew);
    Quad quad;
    UNROLLED
    for (int j = 0; j < 4; j++) {
      const u32 next = j < 3 || skew > 0 ? words[j + 1] : 0;
      quad.word[j] = swap_bytes(funnel_right(words[j], next, 8 * skew));
    }
    return quad;
  }
};

// After the last piece comes the padding.
DEVICE u32 padded_byte(u32 i) { return i == 0 ? 0x80 : 0; }

template <class Piece, class... Rest>
DEVICE u32 padded_byte(u32 i, const Piece& piece, const Rest&... rest) {
  return i < piece.length ? piece[i] : padded_byte(i - piece.length, rest...);
}

// The sixteen bytes from i on, if they come cheaply: from aligned loads, or as padding.
DEVICE bool whole_quad(Quad& quad, u32 i) {
  quad = {{i == 0 ? 0x80000000 : 0}};
  return true;
}

template <class Piece, class... Rest>
DEVICE bool whole_quad(Quad& quad, u32 i, const Piece& piece, const Rest&... rest) {
  if (i >= piece.length) return whole_quad(quad, i - piece.length, rest...);
  if constexpr (std::is_same_v<Piece, Span>) {
    if (i + 16 <= piece.length && reinterpret_cast<uintptr_t>(piece.bytes + i) % 16 == 0) {
      quad = *reinterpret_cast<const Quad*>(piece.bytes + i);
      UNROLLED
      for (u32& word : quad.word) word = swap_bytes(word);
      return true;
    }
  } else if constexpr (std::is_same_v<Piece, AmongWords>) {
    if (i + 16 <= piece.length) {
      quad = piece.quad(i);
      return true;
    }
  }
  return false;
}

template <class... Pieces>
DEVICE Quad padded_quad(u32 i, const Pieces&... pieces) {
  Quad quad = {};
  if (whole_quad(quad, i, pieces...)) return quad;
  ROLLED
  for (const u32 end = i + 16; i < end; i += 4) {
    u32 word = 0;
    UNROLLED
    for (int j = 0; j < 4; j++) word = word << 8 | padded_byte(i + j, pieces...);
    quad = {{quad.word[1], quad.word[2], quad.word[3], word}};
  }
  return quad;
}

// The hash of the pieces, from a `state` that has taken `blocks`. All is shorter than 2^29 bytes.
template <class H, class... Pieces>
KERNEL_BODY typename Hasher<H>::Digest continue_hash(typename H::State state, u32 blocks,
                                                     const Pieces&... pieces) {
  constexpr int WORDS = Hasher<H>::BLOCK_WORDS;
  constexpr u32 BLOCK = 4 * WORDS;
  const u32 length = (pieces.length + ...);
  const u32 end = ((length + BLOCK / 8) / BLOCK + 1) * BLOCK;

  // Words enter the block from its end, which keeps it in registers and the loop rolled.
  Bytes<WORDS> block = {};
  ROLLED
  for (u32 at = 0; at < end;) {
    const Quad quad = padded_quad(at, pieces...);
    UNROLLED
    for (int i = 0; i < WORDS; i++) {
      block[i] = i + 4 < WORDS ? block[(i + 4) % WORDS] : quad.word[i % 4];
    }
    at += 16;
    if (at == end) block[WORDS - 1] = 8 * (blocks * BLOCK + length);
    if (at % BLOCK == 0) Hasher<H>::compress(state, block.word);
  }
  return Hasher<H>::digest(state);
}

// Such a hash pads and absorbs the pieces itself.
template <class H>
constexpr bool IS_SPONGE = false;

template <class H, class... Pieces>
KERNEL_BODY Bytes<H::DIGEST_WORDS> hash_of(const Pieces&... pieces) {
  if constexpr (IS_SPONGE<H>) {
    return H::of(pieces...);
  } else {
    return continue_hash<H>(H::initial(), 0, pieces...);
  }
}

}  // namespace warpseal
