// A scalar as signed odd digits, so that no digit is zero and every window costs one addition.
//
// An odd k < 2^(wW) is the sum of d_i 2^(wi) with d_i = 2 b_i - (2^w - 1), where the b_i are the
// W plain w-bit digits of (k >> 1) + 2^(wW - 1). An even k is written as -(n - k).
#pragma once

#include "check/shadow.cuh"
#include "field/residue.cuh"

namespace warpseal {

// The digit +-(2 index + 1).
struct Digit {
  u32 index;
  Mask negative;

  DEVICE Shadow shadow() const { return Shadow{2 * index + 1}.negated_if(negative); }
};

// A digit in one register: its index, with every bit flipped if it is negative.
class PackedDigit {
 public:
  DEVICE PackedDigit(const Digit& digit) : word_(opaque(digit.index ^ digit.negative.word())) {}

  DEVICE Digit unpacked() const {
    const Mask negative = Mask::from_bit(word_ >> 31);
    return {word_ ^ negative.word(), negative};
  }

 private:
  u32 word_;
};

template <class Scalar>
CONSTEXPR u32 window_count(u32 window) {
  return (Scalar::Modulus::BITS + window - 1) / window;
}

// Constant time in the scalar. Use either `at`, `next` or `previous` on one object.
template <class Scalar>
class Digits {
 public:
  // k < n; 2 <= window <= 24.
  DEVICE Digits(const typename Scalar::Integer& k, u32 window)
      : window_(window), count_(window_count<Scalar>(window)), negated_(~Mask::from_bit(k[0])) {
    auto complement = Scalar::modulus();
    subtract_from(complement, k);
    half_ = shift_right(select(negated_, complement, k), 1);
  }

  // Of the odd integer +-magnitude, which is below 2^(window count).
  DEVICE Digits(const typename Scalar::Integer& magnitude, Mask negative, u32 window, u32 count)
      : window_(window), count_(count), negated_(negative), half_(shift_right(magnitude, 1)) {}

  // Of the integer that the digits of k add up to: k, or k - n.
  static DEVICE Shadow shadow_of(const typename Scalar::Integer& k) {
    return Shadow::of(k) - Shadow::of(Scalar::modulus()).only_if(~Mask::from_bit(k[0]));
  }

  DEVICE u32 count() const { return count_; }

  DEVICE Digit at(u32 position) const {
    return digit(bits_from(half_, position * window_), position);
  }

  // Cheaper than `at`, for positions 0, 1, 2 and so on.
  DEVICE Digit next(u32 position) {
    const u32 bits = half_[0];
    half_ = shift_right(half_, window_);
    return digit(bits, position);
  }

  // Cheaper than `at`, for the last position, the one before and so on. The last window starts in
  // the top limb.
  DEVICE Digit previous(u32 position) {
    constexpr int N = Scalar::LIMBS;
    const bool is_last = position + 1 == count_;
    const u32 width = is_last ? 32 * N - position * window_ : window_;
    CHECK(0 < width && width < 32);
    const u32 bits = half_[N - 1] >> (32 - width);
    half_ = shift_left(half_, width);
    // Only a faulty loop reads this bit. Without it, 32 steps too many would leave the same shadow.
    half_[0] |= is_last;
    return digit(bits, position);
  }

 private:
  DEVICE Digit digit(u32 bits, u32 position) const {
    const Mask negative = ~Mask::from_bit(bits >> (window_ - 1) | (position + 1 == count_));
    return {(bits ^ negative.word()) & ((1u << (window_ - 1)) - 1), negative ^ negated_};
  }

  u32 window_, count_;
  Mask negated_;
  typename Scalar::Integer half_;
};

// The digits of public scalars, a byte each in local memory. A long loop then needs neither
// registers for the scalars nor work to cut them up.
template <u32 COUNT>
class StoredDigits {
 public:
  // They go to every `step`-th place from `first` on. A window has up to 8 bits.
  template <class Scalar>
  DEVICE void put_vartime(Digits<Scalar> digits, u32 first, u32 step) {
    ROLLED
    for (u32 position = 0; position < digits.count(); position++) {
      const Digit digit = digits.next(position);
      bytes_[first + position * step] = 2 * digit.index + digit.negative.select(1, 0);
    }
  }

  DEVICE Digit at(u32 place) const { return {bytes_[place] / 2u, Mask::from_bit(bytes_[place])}; }

 private:
  u8 bytes_[COUNT];
};

}  // namespace warpseal
