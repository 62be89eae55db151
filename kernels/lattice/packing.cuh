// Polynomials in global memory. The standards pack 256 fields of BITS bits, lowest bit first, which
// makes 8 BITS words.
#pragma once

#include "lattice/shared.cuh"

namespace warpseal::lattice {

template <int BITS>
DEVICE Polynomial unpack(const u32* words) {
  const u32 start = lane_in_warp() * BITS, shift = start % 32;
  const u32* low = words + start / 32;
  // The word after the last is not read.
  const u32* high = low + (shift + BITS > 32);
  Polynomial fields;
  UNROLLED
  for (int i = 0; i < 8; i++) {
    const u32 first = low[i * BITS];
    const u32 bits = 32 % BITS == 0 ? first >> shift : funnel_right(first, high[i * BITS], shift);
    fields[i] = bits & ((1 << BITS) - 1);
  }
  return fields;
}

// Packs the low BITS bits of each value. `words` may be where the warp has unpacked them from.
template <int BITS, Layout LAYOUT>
DEVICE void pack(const Exchange& exchange, u32* words, Share<LAYOUT> fields) {
  UNROLLED
  for (int i = 0; i < 8; i++) fields[i] &= (1 << BITS) - 1;
  exchange.put(fields);
  UNROLLED
  for (u32 start = 0; start < 8 * BITS; start += WARP) {
    const u32 at = start + lane_in_warp(), first = 32 * at / BITS, skipped = 32 * at % BITS;
    if (at >= 8 * BITS) break;
    u32 word = exchange.coefficient(first) >> skipped;
    UNROLLED
    for (u32 next = 1; (next - 1) * BITS < 32; next++) {
      const u32 shift = next * BITS - skipped;
      if (shift < 32) word |= exchange.coefficient(first + next) << shift;
    }
    words[at] = word;
  }
}

// A transform of fields of 12 bits. Four of them take a word and a half.
DEVICE Spectrum unpack_spectrum(const u32* words) {
  const u32 lane = lane_in_warp();
  Spectrum fields;
  UNROLLED
  for (int half = 0; half < 2; half++) {
    const u32* at = words + 48 * half + 3 * lane / 2;
    const u64 bits = (u64{at[1]} << 32 | at[0]) >> lane % 2 * 16;
    UNROLLED
    for (int i = 0; i < 4; i++) fields[4 * half + i] = bits >> 12 * i & 0xfff;
  }
  return fields;
}

// A transform that the kernels keep, as 256 integers in order.
DEVICE Spectrum load_spectrum(const i32* values) {
  Spectrum spectrum;
  UNROLLED
  for (int half = 0; half < 2; half++) {
    const auto quad =
        load<4>(reinterpret_cast<const u32*>(values) + 128 * half + 4 * lane_in_warp());
    UNROLLED
    for (int i = 0; i < 4; i++) spectrum[4 * half + i] = quad[i];
  }
  return spectrum;
}

DEVICE Spectrum load_spectrum(const uint16_t* values) {
  Spectrum spectrum;
  UNROLLED
  for (int half = 0; half < 2; half++) {
    const u64 four = reinterpret_cast<const u64*>(values)[32 * half + lane_in_warp()];
    UNROLLED
    for (int i = 0; i < 4; i++) spectrum[4 * half + i] = four >> 16 * i & 0xffff;
  }
  return spectrum;
}

DEVICE void store_spectrum(i32* values, const Spectrum& s) {
  UNROLLED
  for (int i = 0; i < 8; i += 4) {
    const Limbs<4> quad = {{u32(s[i]), u32(s[i + 1]), u32(s[i + 2]), u32(s[i + 3])}};
    store(reinterpret_cast<u32*>(values) + 32 * i + 4 * lane_in_warp(), quad);
  }
}

}  // namespace warpseal::lattice
