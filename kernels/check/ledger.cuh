// What a launch tells the host of its checks, as in crates/gpu/src/ledger.rs.
//
// A checksum binds the checks to the bytes that the host sent and receives. The host starts it at
// minus that of the inputs, and must get back that of the outputs. The card adds both after the
// last kernel that computes a result, and no later than the one that checks it. A change before
// then fails the check or shows in the inputs' sum, and one after it shows in the outputs'.
#pragma once

#include "limbs/memory.cuh"

namespace warpseal {

// Of words that lie, or will lie, at `at`. Each has its own odd weight, so a change of any one word
// shows, and so does a swap of two. With evenly spaced weights, a swap of two items whose words
// have the same sum would not.
template <int N>
DEVICE u64 checksum(const void* at, const Limbs<N>& words) {
  const u32 first = reinterpret_cast<uintptr_t>(at) / 2 + 1;
  u64 sum = 0;
  UNROLLED
  for (int i = 0; i < N; i++) {
    const u32 spaced = (first + 2 * i) * 0x9e3779b1;
    sum += u64{words[i]} * (spaced ^ spaced >> 16 << 1);
  }
  return sum;
}

struct Ledger {
  struct alignas(16) Totals {
    u64 checksum, has_failed;
  };

  Totals* totals;
  // The memory that this kernel adds to the checksum, in units of 16 bytes. It may be none.
  const u32* range;
  u32 quads;
  u32 is_subtracted;

  // Only a fault makes a check fail, whatever the secrets are, so its outcome is public.
  DEVICE void require(Mask condition) const {
    if (!condition.declassify()) totals->has_failed = 1;
  }

  DEVICE void require(bool condition) const { require(Mask::from_bit(condition)); }

  DEVICE void add(u64 sum) const { add_atomically(&totals->checksum, sum); }

  // Every thread of the launch takes part.
  DEVICE void add_range() const {
    u64 sum = 0;
    for (u32 quad = thread_index(); quad < quads; quad += thread_count()) {
      const u32* at = range + size_t{quad} * 4;
      if (at != reinterpret_cast<const u32*>(totals)) sum += checksum(at, load<4>(at));
    }
    add(is_subtracted ? 0 - sum : sum);
  }
};

}  // namespace warpseal
