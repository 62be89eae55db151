// The challenge c: a polynomial with TAU coefficients of 1 or -1. That of a rejected attempt is
// secret, so its places steer no address.
#pragma once

#include "lattice/dsa.cuh"

namespace warpseal::lattice {

struct alignas(16) Challenge {
  // A bit for each coefficient.
  Limbs<8> is_set, is_negative;

  // SampleInBall, by one thread. It looks at one block of output, which has too few places less
  // than once in 2^87 times. The launch then fails, and the CPU computes the item.
  template <class P>
  static KERNEL_BODY Challenge of(const Lanes<P::COMMITMENT_LANES>& hash, const Ledger& ledger) {
    constexpr u32 FIRST = 256 - P::TAU;
    const auto state = Shake256::of(Shake256::tail(), hash);
    const Column<P::TAU + 1> places;
    u32 count = 0;
    UNROLLED
    for (int i = 8; i < 8 * Shake256::RATE; i++) {
      const u32 byte = word_of(state, i / 4) >> i % 4 * 8 & 0xff;
      places[count] = byte;
      // Whether a byte is rejected says nothing of those that are kept.
      count += declassified(((byte - (FIRST + 1) - count) & (count - P::TAU)) >> 31);
    }
    ledger.require(count == P::TAU);

    Challenge c = {};
    u64 signs = state[0];
    ROLLED
    for (u32 step = 0; step < count; step++, signs >>= 1) {
      c.insert(FIRST + step, places[step], Mask::from_bit(signs));
    }
    places.wipe();
    return c;
  }

  // By a warp.
  KERNEL_BODY Spectrum spectrum(const Exchange& exchange) const {
    Polynomial c;
    UNROLLED
    for (int i = 0; i < 8; i++) {
      c[i] = (is_set[i] >> lane_in_warp() & 1) - 2 * (is_negative[i] >> lane_in_warp() & 1);
    }
    return DsaRing::forward(exchange, c);
  }

 private:
  // c[i] = c[j], and then c[j] = 1 or -1. Before, c[i] is zero. i is public, and at least 192.
  DEVICE void insert(u32 i, u32 j, Mask sign) {
    const u32 word = 1 << j / 32, bit = 1 << j % 32;
    u32 was_set = 0, was_negative = 0;
    UNROLLED
    for (int w = 0; w < 8; w++) {
      const u32 here = (word >> w & 1) * bit;
      was_set |= is_set[w] & here;
      was_negative |= is_negative[w] & here;
      is_set[w] |= here;
      is_negative[w] = (is_negative[w] & ~here) | (sign.word() & here);
    }
    UNROLLED
    for (u32 w = 6; w < 8; w++) {
      const u32 there = u32(w == i / 32) << i % 32;
      is_set[w] |= (was_set >> j % 32) * there;
      is_negative[w] |= (was_negative >> j % 32) * there;
    }
  }
};

}  // namespace warpseal::lattice
