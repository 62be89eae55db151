// What differs between the card and the emulated device, apart from carry chains: qualifiers,
// launch indices, the barrier, shared memory and a few single instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
// Forcing every function inline doubles the time to compile. Only the largest need it: the compiler
// would call them, and pass their points through the stack.
#define DEVICE __device__ inline
#define IN_LINE __device__ __forceinline__
#define KERNEL_BODY IN_LINE
#define OUT_OF_LINE __device__ __noinline__
#define CONSTEXPR __host__ __device__ __forceinline__ constexpr
#define CONSTANT_MEMORY __constant__ const
#define UNROLLED _Pragma("unroll")
#define UNROLLED_ON_BOTH UNROLLED
#define ROLLED _Pragma("unroll 1")
#define CHECK(condition) ((void)0)
// Without `__grid_constant__`, an argument of up to 128 bytes is copied to registers.
#define KERNEL_OF(Launch, name, threads, blocks)                \
  extern "C" __global__ void __launch_bounds__(threads, blocks) \
      name(const __grid_constant__ Launch launch)
#else
#include "emulator/emulator.h"
#define DEVICE inline
#define IN_LINE inline
#define KERNEL_BODY inline
#define OUT_OF_LINE __attribute__((noinline))
#define CONSTEXPR constexpr
#define CONSTANT_MEMORY inline constexpr
// To unroll every loop would take minutes here. Those that the fields spend their time in repay it.
#define UNROLLED
#define UNROLLED_ON_BOTH _Pragma("GCC unroll 36")
#define ROLLED
// The emulated device is the checking build: a broken contract fails the launch. A check branches
// on secrets and is no part of the card's code, so none is made while memcheck follows them.
#define CHECK(condition) \
  (!warpseal::emulator::asserts || (condition) ? (void)0 : warpseal::emulator::trap(#condition))
#define KERNEL_OF(Launch, name, threads, blocks)                                              \
  static void name(const Launch& launch);                                                     \
  static const warpseal::emulator::Registration name##_entry(                                 \
      #name, [](const void* launch) { name(*static_cast<const Launch*>(launch)); }, threads); \
  static void name(const Launch& launch)
#endif

namespace warpseal {

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;

// The threads of a warp, and the banks of shared memory.
constexpr u32 WARP = 32, BANKS = 32;

// The widest unit that a thread moves in one instruction.
struct alignas(16) Quad {
  u32 word[4];
};

#ifdef __CUDACC__

DEVICE u32 thread_in_block() { return threadIdx.x; }
DEVICE u32 block_size() { return blockDim.x; }
DEVICE u32 block_index() { return blockIdx.x; }
DEVICE u32 block_count() { return gridDim.x; }
DEVICE void block_barrier() { __syncthreads(); }
DEVICE void fail_launch() { __trap(); }

DEVICE u32* shared_memory() {
  extern __shared__ u32 shared_words[];
  return shared_words;
}

DEVICE u32 swap_bytes(u32 x) { return __byte_perm(x, 0, 0x0123); }

// The low word of (high:low) >> shift, for shift < 32.
DEVICE u32 funnel_right(u32 low, u32 high, u32 shift) { return __funnelshift_r(low, high, shift); }

// Hides a value from the optimiser, which could otherwise turn a mask back into a branch.
DEVICE u32 opaque(u32 x) {
  asm("" : "+r"(x));
  return x;
}

DEVICE u32 declassified(u32 x) { return x; }

// One instruction. Left to itself, the compiler shares a ^ b among several, which takes more.
DEVICE u32 xor_of_three(u32 a, u32 b, u32 c) {
  asm("lop3.b32 %0, %0, %1, %2, 0x96;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// Starts to fetch a line of global memory into the L2 cache.
DEVICE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// Adds what all threads of the warp give to a total that the whole launch shares. Those that have
// not ended all call it.
DEVICE void add_atomically(u64* total, u64 x) {
  const auto sum = [](u32 part) { return u64{__reduce_add_sync(~0u, part)}; };
  const u64 all = sum(x & 0xffff) + (sum(u32(x) >> 16) << 16) + (sum(x >> 32) << 32);
  if (threadIdx.x % WARP == 0) atomicAdd(reinterpret_cast<unsigned long long*>(total), all);
}

// The only read whose address depends on a secret. `row` starts at bank 0 of shared memory, and
// every thread of the warp passes the same one: each word of it lies in a bank of its own, so no
// choice of `bank` causes a conflict.
DEVICE u32 read_secret_bank(const u32* row, u32 bank) { return row[bank]; }

#else

inline u32 thread_in_block() { return emulator::place().thread; }
inline u32 block_size() { return emulator::place().threads; }
inline u32 block_index() { return emulator::place().block; }
inline u32 block_count() { return emulator::place().blocks; }
inline void block_barrier() { emulator::barrier(); }
inline void fail_launch() { emulator::trap("the kernel gave up"); }
inline u32* shared_memory() { return emulator::place().shared; }
inline u32 swap_bytes(u32 x) { return __builtin_bswap32(x); }
inline u32 funnel_right(u32 low, u32 high, u32 shift) { return (u64{high} << 32 | low) >> shift; }

inline u32 opaque(u32 x) {
  asm("" : "+r"(x));
  return x;
}

inline u32 declassified(u32 x) { return emulator::declassified(x); }
inline u32 xor_of_three(u32 a, u32 b, u32 c) { return a ^ b ^ c; }
inline void prefetch(const void*) {}
inline void add_atomically(u64* total, u64 x) { *total += x; }
inline u32 read_secret_bank(const u32* row, u32 bank) { return emulator::read_bank(row, bank); }

#endif

DEVICE u32 lane_in_warp() { return thread_in_block() % WARP; }
DEVICE u32 thread_index() { return block_index() * block_size() + thread_in_block(); }
DEVICE u32 thread_count() { return block_count() * block_size(); }

}  // namespace warpseal
