// A condition that may be secret.
#pragma once

#include "limbs/platform.cuh"

namespace warpseal {

// All ones or all zeros. It selects values, and steers a branch only through its last two methods.
class Mask {
 public:
  // `word` is 0 or 0xffffffff.
  static DEVICE Mask from_word(u32 word) { return Mask(word); }
  // Set if the lowest bit is.
  static DEVICE Mask from_bit(u32 word) { return Mask(opaque(0 - (word & 1))); }
  static DEVICE Mask if_zero(u32 word) { return Mask(opaque((u64{word} - 1) >> 32)); }
  static DEVICE Mask if_equal(u32 a, u32 b) { return if_zero(a ^ b); }

  DEVICE u32 word() const { return word_; }
  DEVICE u32 select(u32 if_set, u32 if_clear) const {
    return (if_set & word_) | (if_clear & ~word_);
  }

  DEVICE Mask operator~() const { return Mask(~word_); }
  DEVICE Mask operator&(Mask other) const { return Mask(word_ & other.word_); }
  DEVICE Mask operator|(Mask other) const { return Mask(word_ | other.word_); }
  DEVICE Mask operator^(Mask other) const { return Mask(word_ ^ other.word_); }

  // For a condition on public values. Memcheck reports a branch on any other.
  DEVICE bool holds_vartime() const { return word_ != 0; }

  // For a condition on secrets that gives none of them away. Each use says why.
  DEVICE bool declassify() const { return declassified(word_) != 0; }

 private:
  DEVICE explicit Mask(u32 word) : word_(word) {}

  u32 word_;
};

}  // namespace warpseal
