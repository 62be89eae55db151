// Neighbouring threads of a warp that share a number, each with consecutive limbs of it.
//
// Contract: all threads of a warp that have not ended make the same exchanges in the same order.
#pragma once

#include "limbs/limbs.cuh"

namespace warpseal {

class Team {
 public:
  // A power of two up to 16.
  DEVICE explicit Team(u32 size) : size_(size), rank_(thread_in_block() & (size - 1)) {}

  DEVICE u32 size() const { return size_; }
  DEVICE u32 rank() const { return rank_; }
  DEVICE u32 index() const { return thread_index() / size_; }
  DEVICE Mask is_first() const { return Mask::if_zero(rank_); }
  DEVICE Mask is_last() const { return Mask::if_zero(rank_ + 1 - size_); }

#ifdef __CUDACC__
  template <int N>
  DEVICE Limbs<N> of(u32 rank, Limbs<N> own) const {
    UNROLLED
    for (int i = 0; i < N; i++) own[i] = __shfl_sync(~0u, own[i], rank, size_);
    return own;
  }

  // A bit for each thread of the team.
  DEVICE u32 votes(Mask vote) const {
    const u32 first_lane = thread_in_block() % 32 - rank_;
    return __ballot_sync(~0u, vote.word()) >> first_lane & ((1u << size_) - 1);
  }

  // What each thread has written to memory, all can now read.
  DEVICE void meet() const { __syncwarp(); }

  // Whether this team or another of its warp has the need, so that the warp can stay together.
  DEVICE bool is_needed_in_warp(bool need) const { return __any_sync(~0u, need); }
#else
  template <int N>
  Limbs<N> of(u32 rank, Limbs<N> own) const {
    const u32* slot = exchange(own) + rank % size_ * emulator::SLOT_WORDS;
    for (int i = 0; i < N; i++) own[i] = slot[i];
    return own;
  }

  u32 votes(Mask vote) const {
    const u32* slots = exchange(Limbs<1>{{vote.word() & 1}});
    u32 bits = 0;
    for (u32 rank = 0; rank < size_; rank++) bits |= slots[rank * emulator::SLOT_WORDS] << rank;
    return bits;
  }

  void meet() const { exchange(Limbs<1>{}); }

  // Here teams run apart, so every second one acts as if its neighbour had the need.
  bool is_needed_in_warp(bool need) const { return need || index() % 2 == 1; }
#endif

  DEVICE u32 of(u32 rank, u32 own) const { return of(rank, Limbs<1>{{own}})[0]; }

  DEVICE u64 of(u32 rank, u64 own) const {
    const auto words = of(rank, Limbs<2>{{u32(own), u32(own >> 32)}});
    return u64{words[1]} << 32 | words[0];
  }

  // The value of the thread before, or zero for the first.
  DEVICE u32 from_below(u32 own) const { return is_first().select(0, of(rank_ - 1, own)); }

  // Predicts, in constant time, the carries of an addition across the team: bit i goes into thread
  // i, and bit `size` out of the last. A thread that `generates` one does not `propagate` one.
  DEVICE u32 carries(Mask generates, Mask propagates) const {
    const u32 through = votes(propagates);
    return (2 * votes(generates) + through) ^ through;
  }

 private:
#ifndef __CUDACC__
  template <int N>
  const u32* exchange(const Limbs<N>& own) const {
    static_assert(N <= emulator::SLOT_WORDS);
    const u64 steps = PortableChain::steps;
    const u32* slots = emulator::exchange(own.limb, N, size_);
    PortableChain::steps = steps;
    return slots;
  }
#endif

  u32 size_, rank_;
};

}  // namespace warpseal
