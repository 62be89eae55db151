// Square roots of public values.
#pragma once

#include "field/residue.cuh"

namespace warpseal {

// s and the odd q with m - 1 = q 2^s.
template <int N>
struct OddPart {
  int twos = 1;
  Limbs<N> half{};  // (q - 1) / 2

  CONSTEXPR explicit OddPart(const Limbs<N>& m) {
    while ((m[twos / 32] >> twos % 32 & 1) == 0) twos++;
    for (int bit = twos + 1; bit < 32 * N; bit++) {
      half[(bit - twos - 1) / 32] |= (m[bit / 32] >> bit % 32 & 1) << (bit - twos - 1) % 32;
    }
  }
};

// A square root of x if there is one; the caller squares it to find out.
//
// By Tonelli and Shanks: root^2 = x error, where the error's order is a power of two. Each step
// halves the bound on that order with a root of unity. If m = 3 mod 4 there is no step; any other
// modulus names a `NON_SQUARE`.
template <class F>
DEVICE F root_candidate_vartime(const F& x) {
  constexpr OddPart<F::LIMBS> odd(F::Modulus::value());
  constexpr auto half = odd.half;
  const F power = x.power(half);
  F root = power * x;
  if constexpr (odd.twos > 1) {
    const F non_square = F::from_integer({{F::Modulus::NON_SQUARE}});
    F error = root * power, unity = non_square.power(half).squared() * non_square;
    ROLLED
    for (int twos = odd.twos; twos > 1; twos--) {
      const Mask fine = error.squared_times(twos - 2).equals(F::one());
      root = F::select(fine, root, root * unity);
      unity = unity.squared();
      error = F::select(fine, error, error * unity);
    }
  }
  return root;
}

}  // namespace warpseal
