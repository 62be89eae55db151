// The two uses of shared memory. Their sizes are also in crates/gpu/src/lattice/plan.rs.
#pragma once

#include "lattice/launch.cuh"

namespace warpseal::lattice {

// Words that one thread indexes at run time. All lie in its own bank, so no index causes a
// conflict.
template <u32 ROWS>
class Column {
 public:
  static_assert(ROWS <= 69);

  DEVICE u32& operator[](u32 row) const {
    CHECK(row < ROWS);
    return top_[row * BLOCK];
  }

  DEVICE void wipe() const {
    UNROLLED
    for (u32 row = 0; row < ROWS; row++) static_cast<volatile u32*>(top_)[row * BLOCK] = 0;
  }

 private:
  u32* top_ = shared_memory() + thread_in_block();
};

// Which 8 of a polynomial's 256 coefficients the thread `lane` holds, as its value i.
enum class Layout {
  // lane + 32 i
  STRIDED,
  // 32 (lane / 4) + lane % 4 + 4 i
  MIDDLE,
  // 128 (i / 4) + 4 lane + i % 4
  QUADS,
};

// A thread's share of a polynomial that its warp holds.
template <Layout>
struct Share {
  i32 value[8];

  DEVICE i32& operator[](int i) { return value[i]; }
  DEVICE i32 operator[](int i) const { return value[i]; }
};

using Polynomial = Share<Layout::STRIDED>;
// A polynomial's transform.
using Spectrum = Share<Layout::QUADS>;

// A warp's buffer for one polynomial, wiped at the end of its scope. Four spare words after each 32
// keep all three layouts free of bank conflicts.
class Exchange {
 public:
  static constexpr u32 WORDS = 8 * 36;

  DEVICE ~Exchange() {
    warp::meet();
    UNROLLED
    for (u32 i = 0; i < WORDS; i += WARP) static_cast<volatile u32*>(words_)[i + lane_] = 0;
  }

  // Afterwards any thread can read any coefficient.
  template <Layout LAYOUT>
  DEVICE void put(const Share<LAYOUT>& share) const {
    warp::meet();
    UNROLLED
    for (int i = 0; i < 8; i += LAYOUT == Layout::QUADS ? 4 : 1) {
      if constexpr (LAYOUT == Layout::QUADS) {
        const Limbs<4> quad = {
            {u32(share[i]), u32(share[i + 1]), u32(share[i + 2]), u32(share[i + 3])}};
        store(own<LAYOUT>(i), quad);
      } else {
        *own<LAYOUT>(i) = share[i];
      }
    }
    warp::meet();
  }

  DEVICE u32 coefficient(u32 n) const { return words_[n + n / 32 * 4]; }

  template <Layout TO, Layout FROM>
  DEVICE Share<TO> rearrange(const Share<FROM>& from) const {
    put(from);
    Share<TO> to;
    UNROLLED
    for (int i = 0; i < 8; i += TO == Layout::QUADS ? 4 : 1) {
      if constexpr (TO == Layout::QUADS) {
        const auto quad = load<4>(own<TO>(i));
        UNROLLED
        for (int j = 0; j < 4; j++) to[i + j] = quad[j];
      } else {
        to[i] = *own<TO>(i);
      }
    }
    return to;
  }

 private:
  template <Layout LAYOUT>
  DEVICE u32* own(int i) const {
    if constexpr (LAYOUT == Layout::STRIDED) {
      return words_ + lane_ + 36 * i;
    } else if constexpr (LAYOUT == Layout::MIDDLE) {
      return words_ + lane_ / 4 * 36 + lane_ % 4 + 4 * i;
    } else {
      return words_ + 4 * lane_ + lane_ / 8 * 4 + 36 * i;
    }
  }

  u32* words_ = shared_memory() + thread_in_block() / WARP * WORDS;
  u32 lane_ = lane_in_warp();
};

}  // namespace warpseal::lattice
