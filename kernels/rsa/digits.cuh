// Numbers in digits of W bits, L to each thread of a team: to and from words in memory.
#pragma once

#include "limbs/team.cuh"

namespace warpseal {

template <int W, int L>
struct TeamDigits {
  static constexpr u64 DIGIT = (u64{1} << W) - 1;

  u64 digit[L];

  static DEVICE TeamDigits read(const Team& team, const u32* at, u32 words) {
    const auto word = [&](u32 i) { return i < words ? at[i] : 0; };
    TeamDigits number;
    UNROLLED
    for (int i = 0; i < L; i++) {
      const u32 bit = W * (team.rank() * L + i), first = bit / 32;
      const u32 low = funnel_right(word(first), word(first + 1), bit % 32);
      const u32 high = W > 32 ? funnel_right(word(first + 1), word(first + 2), bit % 32) : 0;
      number.digit[i] = (u64{high} << 32 | low) & DIGIT;
    }
    return number;
  }

  // Brings digits below 2^(W + 10) below 2^W, in constant time; what leaves the last is dropped.
  // After one exchange a thread carries at most 1, and those carries are predicted.
  DEVICE void normalize(const Team& team) {
    const u32 generates = ripple(team.from_below(ripple(0)));
    u64 all = DIGIT;
    UNROLLED
    for (int i = 0; i < L; i++) all &= digit[i];
    const u64 missing = all ^ DIGIT;
    const Mask propagates = Mask::if_zero(u32(missing) | u32(missing >> 32));
    ripple(team.carries(Mask::from_bit(generates), propagates) >> team.rank() & 1);
  }

  // Writes normalized digits as words, and returns the word above those. The digits pass through
  // `room`, which has two words for each digit of the team.
  DEVICE u32 write(const Team& team, u32* at, u32 words, u32* room) const {
    u64* all = reinterpret_cast<u64*>(room);
    team.meet();
    UNROLLED
    for (int i = 0; i < L; i++) all[team.rank() * L + i] = digit[i];
    team.meet();
    const auto word = [&](u32 index) {
      u32 bits = 0;
      ROLLED
      for (u32 i = 32 * index / W; i * W < 32 * (index + 1) && i < team.size() * L; i++) {
        const int shift = i * W - 32 * index;
        bits |= shift < 0 ? all[i] >> -shift : all[i] << shift;
      }
      return bits;
    };
    ROLLED
    for (u32 i = team.rank(); i < words; i += team.size()) at[i] = word(i);
    return word(words);
  }

 private:
  DEVICE u32 ripple(u32 carry) {
    UNROLLED
    for (int i = 0; i < L; i++) {
      const u64 sum = digit[i] + carry;
      digit[i] = sum & DIGIT;
      carry = sum >> W;
    }
    return carry;
  }
};

}  // namespace warpseal
