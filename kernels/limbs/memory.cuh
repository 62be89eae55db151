// Integers in global memory: big-endian in a batch's columns, native in tables and scratch space.
#pragma once

#include "limbs/limbs.cuh"

namespace warpseal {

// Bytes at any address.
struct Span {
  const u8* bytes;
  u32 length;

  DEVICE u32 operator[](u32 i) const { return bytes[i]; }
};

// `at` is aligned to 16 bytes if N is a multiple of 4, else to 4.
template <int N>
DEVICE Limbs<N> load(const u32* at) {
  Limbs<N> value;
  UNROLLED
  for (int i = 0; i < N; i += N % 4 ? 1 : 4) {
    if constexpr (N % 4 == 0) {
      const Quad quad = *reinterpret_cast<const Quad*>(at + i);
      UNROLLED
      for (int j = 0; j < 4; j++) value[i + j] = quad.word[j];
    } else {
      value[i] = at[i];
    }
  }
  return value;
}

// `at` is aligned as for `load`.
template <int N>
DEVICE void store(u32* at, const Limbs<N>& value) {
  UNROLLED
  for (int i = 0; i < N; i += N % 4 ? 1 : 4) {
    if constexpr (N % 4 == 0) {
      *reinterpret_cast<Quad*>(at + i) = {{value[i], value[i + 1], value[i + 2], value[i + 3]}};
    } else {
      at[i] = value[i];
    }
  }
}

template <int N>
DEVICE Limbs<N> reverse_bytes(const Limbs<N>& value) {
  Limbs<N> reversed;
  UNROLLED
  for (int i = 0; i < N; i++) reversed[i] = swap_bytes(value[N - 1 - i]);
  return reversed;
}

// A big-endian integer of BYTES bytes, at any address.
template <int N, int BYTES = 4 * N>
DEVICE Limbs<N> read_unaligned(const u8* at) {
  Limbs<N> value{};
  UNROLLED
  for (int i = 0; i < BYTES; i++) value[i / 4] |= u32{at[BYTES - 1 - i]} << (i % 4 * 8);
  return value;
}

template <int N, int BYTES = 4 * N>
DEVICE void write_unaligned(u8* at, const Limbs<N>& value) {
  UNROLLED
  for (int i = 0; i < BYTES; i++) at[BYTES - 1 - i] = value[i / 4] >> (i % 4 * 8);
}

// Integer number `index` of an aligned column of big-endian integers of BYTES bytes.
template <int N, int BYTES = 4 * N>
DEVICE Limbs<N> read_integer(const u8* column, u32 index) {
  if constexpr (BYTES == 4 * N) {
    return reverse_bytes(load<N>(reinterpret_cast<const u32*>(column) + size_t{index} * N));
  } else {
    return read_unaligned<N, BYTES>(column + size_t{index} * BYTES);
  }
}

template <int N, int BYTES = 4 * N>
DEVICE void write_integer(u8* column, u32 index, const Limbs<N>& value) {
  if constexpr (BYTES == 4 * N) {
    store(reinterpret_cast<u32*>(column) + size_t{index} * N, reverse_bytes(value));
  } else {
    write_unaligned<N, BYTES>(column + size_t{index} * BYTES, value);
  }
}

}  // namespace warpseal
