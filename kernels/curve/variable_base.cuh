// Multiplication of a point that has no table, by fixed signed windows.
#pragma once

#include "curve/digits.cuh"
#include "curve/jacobian.cuh"

namespace warpseal {

// P, 3P, 5P and so on, affine, in a thread's own part of global memory. Local memory would
// interleave the threads word by word, and scatter each entry over many sectors.
template <class C, u32 WINDOW>
class OddMultiples {
 public:
  static constexpr u32 COUNT = 1u << (WINDOW - 1);
  static constexpr u32 WORDS = COUNT * 3 * C::Field::LIMBS;

  // Each multiple is the last one plus 2P, with both over the same z, which makes the addition
  // 4M + 2S and leaves 2P over the new z. One inversion of the last z, and the ratios of
  // successive ones, then make them all affine. n > 2^WINDOW + 1, so no addition is exceptional.
  DEVICE OddMultiples(u32* scratch, const Affine<C>& p) : words_(scratch) {
    Jacobian<C> twice = Jacobian<C>::from(p).doubled();
    const F zz = twice.z.squared();
    F x = p.x * zz, y = p.y * (zz * twice.z);
    p.store_to(entry(0));
    ROLLED
    for (u32 i = 1; i < COUNT; i++) {
      const F h = x - twice.x;
      const Chord<F> sum(twice.x, twice.y, h, y - twice.y);
      twice = {sum.v, sum.w, twice.z * h};
      x = sum.x;
      y = sum.y;
      store(entry(i), x.montgomery());
      store(entry(i) + N, y.montgomery());
      store(entry(i) + 2 * N, h.montgomery());
    }
    F inverse = twice.z.inverse();
    ROLLED
    for (u32 i = COUNT - 1; i > 0; i--) {
      const auto part = [&](int n) { return F::from_montgomery(load<N>(entry(i) + n * N)); };
      const F square = inverse.squared();
      Affine<C>{part(0) * square, part(1) * (square * inverse)}.store_to(entry(i));
      inverse = inverse * part(2);
    }
  }

  DEVICE Affine<C> at_vartime(const Digit& digit) const {
    return Affine<C>::load_from(entry(digit.index)).negated_if(digit.negative);
  }

 private:
  using F = typename C::Field;
  static constexpr int N = F::LIMBS;

  DEVICE u32* entry(u32 index) const { return words_ + index * 3 * N; }

  u32* words_;
};

constexpr u32 PUBLIC_WINDOW = 5;

// k P for a public k < n. `scratch` has room for the odd multiples of every thread.
template <class C>
DEVICE Jacobian<C> multiply_vartime(const Affine<C>& p, const typename C::Scalar::Integer& k,
                                    u32* scratch) {
  using Multiples = OddMultiples<C, PUBLIC_WINDOW>;
  const Multiples multiples(scratch + size_t{thread_index()} * Multiples::WORDS, p);
  const Digits<typename C::Scalar> digits(k, PUBLIC_WINDOW);

  auto sum = Jacobian<C>::from(multiples.at_vartime(digits.at(digits.count() - 1)));
  ROLLED
  for (int position = digits.count() - 2; position >= 0; position--) {
    ROLLED
    for (u32 i = 0; i < PUBLIC_WINDOW; i++) sum = sum.doubled();
    sum = sum.plus_vartime(multiples.at_vartime(digits.at(position)));
  }
  return sum;
}

}  // namespace warpseal
