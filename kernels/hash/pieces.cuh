// Hashing of a message whose length is known only at run time. It comes as pieces, each with a
// `length` and a byte at every index below that. Lengths are public; the bytes may be secret.
#pragma once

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
struct Integers {
  const u32* limbs;
  u32 length = 32;

  DEVICE u32 operator[](u32 i) const { return reinterpret_cast<const u8*>(limbs)[i ^ 31]; }
};

// After the last piece comes the padding.
DEVICE u32 padded_byte(u32 i) { return i == 0 ? 0x80 : 0; }

template <class Piece, class... Rest>
DEVICE u32 padded_byte(u32 i, const Piece& piece, const Rest&... rest) {
  return i < piece.length ? piece[i] : padded_byte(i - piece.length, rest...);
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
    UNROLLED
    for (int i = 0; i < WORDS; i++) block[i] = i + 4 < WORDS ? block[(i + 4) % WORDS] : 0;
    UNROLLED
    for (int i = 0; i < 16; i++) {
      block[WORDS - 4 + i / 4] |= padded_byte(at + i, pieces...) << (24 - i % 4 * 8);
    }
    at += 16;
    if (at == end) block[WORDS - 1] = 8 * (blocks * BLOCK + length);
    if (at % BLOCK == 0) Hasher<H>::compress(state, block.word);
  }
  return Hasher<H>::digest(state);
}

template <class H, class... Pieces>
KERNEL_BODY typename Hasher<H>::Digest hash_of(const Pieces&... pieces) {
  return continue_hash<H>(H::initial(), 0, pieces...);
}

}  // namespace warpseal
