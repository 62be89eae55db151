// An integer modulo 2^32 - 1, which follows a long computation in one register. Constant time.
//
// There a number is the sum of its limbs, doubling is a rotation and negation flips every bit. No
// change of one limb by less than all its bits leaves it the same.
#pragma once

#include "limbs/limbs.cuh"

namespace warpseal {

struct Shadow {
  // Zero is also all ones.
  u32 word = 0;

  // Of any sum of words, or product of two.
  static DEVICE Shadow of(u64 sum) { return Shadow{u32(sum)} + Shadow{u32(sum >> 32)}; }

  template <int N>
  static DEVICE Shadow of(const Limbs<N>& x) {
    u64 sum = 0;
    UNROLLED
    for (int i = 0; i < N; i++) sum += x[i];
    return of(sum);
  }

  DEVICE Shadow operator+(Shadow other) const {
    const u64 sum = u64{word} + other.word;
    return {u32(sum) + u32(sum >> 32)};
  }
  DEVICE Shadow operator-(Shadow other) const { return *this + Shadow{~other.word}; }
  DEVICE Shadow operator*(Shadow other) const { return of(u64{word} * other.word); }

  DEVICE Shadow doubled(u32 times = 1) const {
    return {funnel_right(word, word, (0 - times) % 32)};
  }
  // It would be the same after 32 doublings more, so a wrong count spoils it outright.
  DEVICE Shadow doubled(u32 times, u32 due) const { return doubled(times) + Shadow{times - due}; }
  DEVICE Shadow negated_if(Mask mask) const { return {word ^ mask.word()}; }
  DEVICE Shadow only_if(Mask mask) const { return {word & mask.word()}; }

  // Equal for equal values.
  DEVICE u32 canonical() const { return word + ((u64{word} + 1) >> 32); }
};

template <class Point>
DEVICE void double_both(Point& point, Shadow& shadow, u32 times) {
  u32 done = 0;
  ROLLED
  for (u32 i = 0; i < times; i++) {
    point = point.doubled();
    done = opaque(done + 1);
  }
  shadow = shadow.doubled(done, times);
}

}  // namespace warpseal
