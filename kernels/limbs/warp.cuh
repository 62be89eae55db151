// What the 32 threads of a warp do together, on the card and on the emulated device.
//
// Contract: all threads of the warp make the same calls in the same order.
#pragma once

#include "limbs/platform.cuh"

#ifdef __CUDACC__
// For a constant table that the threads of a warp read at different places.
#define GLOBAL_MEMORY __device__ const
#else
#define GLOBAL_MEMORY inline constexpr
#endif

namespace warpseal::warp {

#ifdef __CUDACC__

// What each thread has written to memory, all can now read.
DEVICE void meet() { __syncwarp(); }

// Bit i is the `bit`, 0 or 1, of thread i.
DEVICE u32 votes(u32 bit) { return __ballot_sync(~0u, bit); }

DEVICE u32 sum(u32 own) { return __reduce_add_sync(~0u, own); }
DEVICE u32 count_bits_vartime(u32 word) { return __popc(word); }

// For one thread: the value of a counter that the launch shares, which it then increases.
DEVICE u32 take_ticket(u32* counter) { return atomicAdd(counter, 1); }

#else

inline void meet() { emulator::warp_barrier(); }

inline u32 votes(u32 bit) {
  const u32* slots = emulator::exchange(&bit, 1, WARP);
  u32 bits = 0;
  for (u32 lane = 0; lane < WARP; lane++) bits |= slots[lane * emulator::SLOT_WORDS] << lane;
  return bits;
}

inline u32 sum(u32 own) {
  const u32* slots = emulator::exchange(&own, 1, WARP);
  u32 all = 0;
  for (u32 lane = 0; lane < WARP; lane++) all += slots[lane * emulator::SLOT_WORDS];
  return all;
}

inline u32 count_bits_vartime(u32 word) { return __builtin_popcount(word); }
inline u32 take_ticket(u32* counter) { return (*counter)++; }

#endif

// The warp's number in its launch.
DEVICE u32 index() { return thread_index() / WARP; }

// Starts to fetch memory that the warp will soon read.
template <u32 BYTES>
DEVICE void prefetch(const void* first) {
  constexpr u32 LINE = 128;
  UNROLLED
  for (u32 start = 0; start < BYTES; start += LINE * WARP) {
    const u32 at = start + LINE * lane_in_warp();
    if (at < BYTES) warpseal::prefetch(static_cast<const u8*>(first) + at);
  }
}

template <class T>
DEVICE void prefetch(const T& object) {
  prefetch<sizeof(T)>(&object);
}

}  // namespace warpseal::warp
