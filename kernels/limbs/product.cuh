// Full products of multi-limb integers.
//
// IMAD.WIDE adds a 64-bit product to an aligned register pair, with a carry in and out. Products
// that start at an even limb and those that start at an odd limb therefore go to two separate
// sums, where each costs exactly one instruction, and the sums are added once at the end.
#pragma once

#include "limbs/limbs.cuh"

namespace warpseal {

// No other carry chain may take a step between the first row and `total`.
template <int N>
class ProductSum {
 public:
  ProductSum() = default;

  // Starts from `first` rather than from zero. N is even.
  DEVICE explicit ProductSum(const Limbs<N>& first) {
    static_assert(N % 2 == 0);
    sums_[0] = first.template slice<2 * N>(0);
  }

  // Adds a[j] * factor * 2^(32 (row + j)) for every j from `first` on. Rows come in rising order,
  // so limb row + N is still zero before the row and nothing carries beyond it.
  DEVICE void add_row(int row, const Limbs<N>& a, u32 factor, int first) {
    if (first <= N - 2) {
      add_alternate(row, a, factor, first, N - 2);
      sums_[(row + N) % 2][row + N - (row + N) % 2] = chain_.add(0, 0);
    }
    chain_ = AddChain();
    add_alternate(row, a, factor, first, N - 1);
  }

  // Limb i of the total, without the carry from below and before its own is taken off.
  DEVICE u64 column(int i) const { return u64{sums_[0][i]} + sums_[1].or_zero(i - 1); }

  DEVICE Limbs<2 * N> total() {
    Limbs<2 * N> total = sums_[0];
    UNROLLED_ON_BOTH
    for (int i = 1; i < 2 * N; i++) total[i] = chain_.add(total[i], sums_[1][i - 1]);
    return total;
  }

 private:
  // The products of every second limb of a, up to `last`.
  DEVICE void add_alternate(int row, const Limbs<N>& a, u32 factor, int first, int last) {
    const int odd = (row + last) % 2;
    UNROLLED_ON_BOTH
    for (int j = 0; j < N; j++) {
      if (j < first || j > last || (last - j) % 2 != 0) continue;
      chain_.multiply_add(sums_[odd][row + j - odd], sums_[odd][row + j - odd + 1], a[j], factor);
    }
  }

  // The odd sum is stored one limb lower than it counts, so that its pairs are aligned too.
  Limbs<2 * N> sums_[2] = {};

  // A row ends with a zero carry, which the next one takes in. Without that dependency ptxas starts
  // all rows at once, runs out of predicate registers, and spends a sixth of its code saving them.
  AddChain chain_;
};

template <int N>
DEVICE Limbs<2 * N> wide_product(const Limbs<N>& a, const Limbs<N>& b) {
  ProductSum<N> sum;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) sum.add_row(i, a, b[i], 0);
  return sum.total();
}

// Twice the products above the diagonal, plus the diagonal: N (N + 1) / 2 multiplications. With
// that of b and a, it makes twice their product.
template <int N>
DEVICE Limbs<2 * N> folded_product(const Limbs<N>& a, const Limbs<N>& b) {
  ProductSum<N> sum;
  UNROLLED_ON_BOTH
  for (int i = 0; i + 1 < N; i++) sum.add_row(i, a, b[i], i + 1);
  const Limbs<2 * N> upper = sum.total();

  Limbs<2 * N> square;
  UNROLLED_ON_BOTH
  for (int i = 0; i < 2 * N; i++) square[i] = funnel_right(upper.or_zero(i - 1), upper[i], 31);
  AddChain chain;
  UNROLLED_ON_BOTH
  for (int i = 0; i < N; i++) chain.multiply_add(square[2 * i], square[2 * i + 1], a[i], b[i]);
  return square;
}

template <int N>
DEVICE Limbs<2 * N> wide_square(const Limbs<N>& a) {
  return folded_product(a, a);
}

}  // namespace warpseal
