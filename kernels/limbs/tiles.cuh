// Products of byte matrices on the tensor cores: 16 rows of 32 bytes by 8 columns of 32 bytes.
//
// A warp shares each tile. Lane 4 g + t gets the sums of rows g and g + 8 with columns 2 t and
// 2 t + 1. Contract: all 32 threads make the same calls in the same order. Constant time.
#pragma once

#include "limbs/memory.cuh"

namespace warpseal {

// Two tiles of columns take this many words of memory.
constexpr u32 TILE_PAIR = 4 * WARP;

// Where those words hold word `word`, of eight, of a column. Columns 8 to 15 are the second tile.
CONSTEXPR u32 place_in_pair(u32 column, u32 word) {
  return 4 * (4 * (column % 8) + word % 4) + column / 8 * 2 + word / 4;
}

// For each of two tiles of columns: two sums of row g, and then two of row g + 8.
using TileSums = Limbs<8>;

#ifdef __CUDACC__

// What each thread of the warp has written to memory, all can now read.
DEVICE void warp_barrier() { __syncwarp(); }

class ColumnTiles {
 public:
  DEVICE explicit ColumnTiles(const u32* pair) : words_(load<4>(pair + 4 * lane_in_warp())) {}

 private:
  friend class RowTile;
  Limbs<4> words_;
};

class RowTile {
 public:
  RowTile() = default;

  // The rows lie in shared memory, aligned to 16 bytes, and begin `stride` words apart.
  DEVICE RowTile(const u32* rows, u32 stride) {
    const u32* own = rows + lane_in_warp() % 16 * stride + lane_in_warp() / 16 * 4;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words_[0]), "=r"(words_[1]), "=r"(words_[2]), "=r"(words_[3])
                 : "r"(u32(__cvta_generic_to_shared(own)))
                 : "memory");
  }

  DEVICE void add_products(TileSums& sums, const ColumnTiles& columns) const {
    UNROLLED
    for (int i = 0; i < 2; i++) {
      asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+r"(sums[4 * i]), "+r"(sums[4 * i + 1]), "+r"(sums[4 * i + 2]), "+r"(sums[4 * i + 3])
          : "r"(words_[0]), "r"(words_[1]), "r"(words_[2]), "r"(words_[3]),
            "r"(columns.words_[2 * i]), "r"(columns.words_[2 * i + 1]));
    }
  }

 private:
  Limbs<4> words_;
};

#else

inline void warp_barrier() { emulator::warp_barrier(); }

// Here a thread holds the whole of the rows and columns whose sums it gets.
class ColumnTiles {
 public:
  explicit ColumnTiles(const u32* pair) {
    const u32 first = lane_in_warp() % 4 * 2;
    for (u32 i = 0; i < 32; i++) {
      columns_[i / 8][i % 8] = pair[place_in_pair(i / 16 * 8 + first + i / 8 % 2, i % 8)];
    }
  }

 private:
  friend class RowTile;
  u32 columns_[4][8];
};

class RowTile {
 public:
  RowTile() = default;

  RowTile(const u32* rows, u32 stride) {
    const u32* own = rows + lane_in_warp() / 4 * stride;
    for (u32 i = 0; i < 16; i++) rows_[i / 8][i % 8] = own[i / 8 * 8 * stride + i % 8];
  }

  void add_products(TileSums& sums, const ColumnTiles& columns) const {
    for (int i = 0; i < 8; i++) {
      const u8* row = reinterpret_cast<const u8*>(rows_[i / 2 % 2]);
      const u8* column = reinterpret_cast<const u8*>(columns.columns_[i / 4 * 2 + i % 2]);
      u32 sum = 0;
      for (int j = 0; j < 32; j++) sum += int16_t{row[j]} * int16_t{column[j]};
      sums[i] += sum;
    }
  }

 private:
  u32 rows_[2][8];
};

#endif

}  // namespace warpseal
