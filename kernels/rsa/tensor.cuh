// Montgomery's product modulo an m that a whole block shares, reduced on the tensor cores. Constant
// time. Numbers are as in rsa/integer.cuh: L limbs to each of TEAM threads, and below R.
//
// With a b = high R + low, and l_i the bytes of low,
//
//   a b / R = high + sum of l_i (2^(8 i) / R mod m)   (mod m).
//
// The bytes of those constants make a matrix, so the sum is a matrix product for all the numbers of
// a warp. It is below 2^16 R, and one row of Barrett's reduction takes the 16 bits off again.
#pragma once

#include "limbs/tiles.cuh"
#include "rsa/shares.cuh"

namespace warpseal {

// The matrix of a modulus of WORDS words. Its columns give sums of bytes, and two of those make the
// sum at one half word. Four tiles of columns give each lane four neighbouring half words.
template <int WORDS>
struct FoldMatrix {
  static constexpr u32 SIZE = 4 * WORDS * WORDS, DEPTH = WORDS / 8, GROUPS = WORDS / 8;

  // The first of the four half words that a group gives lane 4 g + t. So the stores of two rows
  // fall into different banks.
  static CONSTEXPR u32 first_half_word(u32 group, u32 t) {
    return group / 2 * 32 + 8 * t + group % 2 * 4;
  }

  static CONSTEXPR u32 tile_pair(u32 group, u32 depth, u32 pair) {
    return ((group * DEPTH + depth) * 2 + pair) * TILE_PAIR;
  }

  // Where byte `byte` of constant `i` lies, in bytes.
  static CONSTEXPR u32 place(u32 i, u32 byte) {
    const u32 half_word = byte / 2, tile = half_word % 4, t = half_word % 32 / 8;
    const u32 group = half_word / 32 * 2 + half_word / 4 % 2;
    const u32 column = tile % 2 * 8 + 2 * t + byte % 2;
    return 4 * (tile_pair(group, i / 32, tile / 2) + place_in_pair(column, i % 32 / 4)) + i % 4;
  }
};

template <int L, int TEAM>
class TensorMultiplier {
 public:
  static constexpr int WORDS = L;
  using Number = Limbs<L>;
  using Matrix = FoldMatrix<L * TEAM>;

  // Shared memory holds the matrix, R - m, and a row for each number of the block. Four more words
  // a row keep the rows out of each other's banks, and the first row's have room for a constant.
  static constexpr u32 ROW = 2 * L * TEAM + 4, FIRST_ROW = Matrix::SIZE + L * TEAM;
  static constexpr u32 RECIPROCAL = FIRST_ROW + ROW - 1;
  static_assert(TEAM <= 2 && L % 8 == 0 && ROW % 32 == 4 && L * TEAM <= 64);

  // All threads of a block make theirs together, and `wipe` together.
  DEVICE TensorMultiplier(const u32* modulus, const u32* matrix) : team_(TEAM) {
    u32* shared = shared_memory();
    for (u32 i = 4 * thread_in_block(); i < Matrix::SIZE; i += 4 * block_size()) {
      store(shared + i, load<4>(matrix + i));
    }
    // The 1 cannot carry, since m is odd.
    for (u32 i = thread_in_block(); i < L * TEAM; i += block_size()) {
      shared[Matrix::SIZE + i] = ~modulus[i] + (i == 0);
    }
    if (thread_in_block() == 0) shared[RECIPROCAL] = reciprocal(modulus[L * TEAM - 1]);
    block_barrier();
  }

  DEVICE void wipe() const {
    const u32 end = FIRST_ROW + block_size() / TEAM * ROW;
    block_barrier();
    for (u32 i = 4 * thread_in_block(); i < end; i += 4 * block_size()) {
      store(shared_memory() + i, Limbs<4>{});
    }
  }

  DEVICE Number read(const u32* at, u32 = 0) const { return load<L>(at + team_.rank() * L); }

  DEVICE u32 finish(u32* at, u32, const Number& x, u32*) const {
    store(at + team_.rank() * L, x);
    return 0;
  }

  DEVICE Number plain_one() const { return {{team_.is_first().select(1, 0)}}; }

  template <bool SQUARE = false>
  DEVICE Number multiply(const Number& a, const Number& b) const {
    auto sum = high_half<SQUARE>(a, b);
    fold_rows();
    add_folded(sum);
    return below_radix(sum);
  }

  DEVICE Number square(const Number& a) const { return multiply<true>(a, a); }

 private:
  // A thread's limbs, and what exceeds them.
  using Share = Limbs<L + 1>;

  DEVICE u32* own_row() const {
    return shared_memory() + FIRST_ROW + thread_in_block() / TEAM * ROW;
  }
  DEVICE Number negated_modulus() const { return read(shared_memory() + Matrix::SIZE); }

  // 2^62 / (top + 1), rounded down, for top >= 2^31.
  static DEVICE u32 reciprocal(u32 top) {
    u64 rest = u64{1} << 30;
    u32 quotient = 0;
    ROLLED
    for (int i = 0; i < 32; i++) {
      const u64 lower = 2 * rest - top - 1;
      const Mask negative = Mask::from_bit(lower >> 63);
      rest = negative.select(2 * rest, lower);
      quotient = 2 * quotient + negative.select(0, 1);
    }
    return quotient;
  }

  // Leaves the low half in the number's row. The rounds are those of `IntegerMultiplier`.
  template <bool SQUARE>
  DEVICE Share high_half(const Number& a, const Number& b) const {
    if constexpr (TEAM == 1 && SQUARE) {
      const auto product = wide_square(a);
      store(own_row(), product.template slice<L>(0));
      return product.template slice<L + 1>(L);
    } else if constexpr (TEAM == 1) {
      // Half of b at a time, which leaves the registers for a third block.
      Number high = {};
      UNROLLED
      for (int first = 0; first < L; first += L / 2) {
        ProductSum<L> product(high);
        UNROLLED
        for (int i = 0; i < L / 2; i++) product.add_row(i, a, b[first + i], 0);
        const auto total = product.total();
        store(own_row() + first, total.template slice<L / 2>(0));
        high = total.template slice<L>(L / 2);
      }
      return high.template slice<L + 1>(0);
    } else {
      Share sum = {};
      ROLLED
      for (u32 round = 0; round < TEAM; round++) {
        const auto total = add_product<SQUARE>(sum, a, team_.of(round, b));
        const Number low = total.template slice<L>(0);
        if (team_.rank() == 0) store(own_row() + round * L, low);
        const Number passed = masked(~team_.is_last(), team_.of(team_.rank() + 1, low));
        sum = total.template slice<L + 1>(L);
        add_to(sum, passed.template slice<L + 1>(0));
      }
      return sum;
    }
  }

  // Each row of the warp becomes its sums at every half word. A sum of bytes is at most
  // 256 * 255^2, and 257 times that is below 2^32.
  DEVICE void fold_rows() const {
    constexpr int TILES = WARP / TEAM / 16;
    u32* rows = shared_memory() + FIRST_ROW + thread_in_block() / WARP * (WARP / TEAM) * ROW;
    RowTile bytes[TILES][Matrix::DEPTH];
    warp_barrier();
    UNROLLED
    for (u32 i = 0; i < TILES * Matrix::DEPTH; i++) {
      const u32 tile = i / Matrix::DEPTH, depth = i % Matrix::DEPTH;
      bytes[tile][depth] = RowTile(rows + 16 * tile * ROW + 8 * depth, ROW);
    }
    warp_barrier();
    ROLLED
    for (u32 group = 0; group < Matrix::GROUPS; group++) {
      TileSums sums[TILES][2] = {};
      UNROLLED
      for (u32 i = 0; i < 2 * Matrix::DEPTH; i++) {
        const ColumnTiles columns(shared_memory() + Matrix::tile_pair(group, i / 2, i % 2));
        UNROLLED
        for (int tile = 0; tile < TILES; tile++) {
          bytes[tile][i / 2].add_products(sums[tile][i % 2], columns);
        }
      }
      u32* at =
          rows + lane_in_warp() / 4 * ROW + Matrix::first_half_word(group, lane_in_warp() % 4);
      UNROLLED
      for (int i = 0; i < 2 * TILES; i++) {
        Limbs<4> half_words;
        UNROLLED
        for (int j = 0; j < 4; j++) {
          const auto pair = sums[i / 2][j / 2].template slice<2>(j % 2 * 4 + i % 2 * 2);
          half_words[j] = pair[0] + (pair[1] << 8);
        }
        store(at + 8 * i * ROW, half_words);
      }
    }
    warp_barrier();
  }

  DEVICE void add_folded(Share& sum) const {
    const auto half_words = load<2 * L>(own_row() + team_.rank() * 2 * L);
    Share even, odd;
    UNROLLED
    for (int i = 0; i <= L; i++) {
      even[i] = half_words.or_zero(2 * i);
      odd[i] = funnel_right(half_words.or_zero(2 * i - 1), half_words.or_zero(2 * i + 1), 16);
    }
    add_to(sum, even);
    add_to(sum, odd);
  }

  // The sum is below 2^16 R. Its estimated quotient is short by less than 1 + 2^-12, since each of
  // three roundings costs under 2^-14. So one more subtraction is enough.
  DEVICE Number below_radix(const Share& sum) const {
    const u32 top = team_.of(TEAM - 1, funnel_right(sum[L - 1], sum[L], 16));
    const u32 quotient = u64{top} * shared_memory()[RECIPROCAL] >> 46;
    ProductSum<L> row(sum.template slice<L>(0));
    row.add_row(0, negated_modulus(), quotient, 0);
    const auto total = row.total();
    const u32 excess = total[L] + sum[L];

    Number result = total.template slice<L>(0);
    if constexpr (TEAM == 1) {
      add_to(result, masked(Mask::from_bit(excess ^ quotient), negated_modulus()));
    } else {
      const Mask carried = add_across(team_, result, {{team_.from_below(excess)}});
      const Mask overflow = carried ^ Mask::from_bit(team_.of(TEAM - 1, excess) ^ quotient);
      add_across(team_, result, masked(overflow, negated_modulus()));
    }
    return result;
  }

  Team team_;
};

}  // namespace warpseal
