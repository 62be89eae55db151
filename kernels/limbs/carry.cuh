// Carry chains, in PTX and in portable form.
//
// Contract: the card has one carry flag. From a chain's first step to its last, no other chain may
// take a step. The emulated device checks this. A chain's steps must be unrolled, so that
// `started_` is known at compile time.
#pragma once

#include "limbs/platform.cuh"

namespace warpseal {

#ifdef __CUDACC__

class AddChain {
 public:
  DEVICE u32 add(u32 a, u32 b) {
    u32 sum;
    if (started_) {
      asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    } else {
      asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    }
    started_ = true;
    return sum;
  }

  // (high:low) += a * b. On an aligned register pair this is one IMAD.WIDE.
  DEVICE void multiply_add(u32& low, u32& high, u32 a, u32 b) {
    if (started_) {
      asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    } else {
      asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    }
    started_ = true;
  }

 private:
  bool started_ = false;
};

class SubChain {
 public:
  DEVICE u32 sub(u32 a, u32 b) {
    u32 difference;
    if (started_) {
      asm volatile("subc.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    } else {
      asm volatile("sub.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    }
    started_ = true;
    return difference;
  }

 private:
  bool started_ = false;
};

#else

// A step is a few instructions, and a call to it would be most of the emulated device's time.
#define STEP __attribute__((always_inline))

class PortableChain {
 public:
  // Each thread has its own flag, so whoever lets other threads run puts this back afterwards.
  static inline thread_local u64 steps = 0;

 protected:
  STEP u32 take_flag() {
    if (started_ && last_step_ != steps) emulator::trap("two carry chains overlap");
    last_step_ = ++steps;
    started_ = true;
    return flag_;
  }

  u32 flag_ = 0;

 private:
  u64 last_step_ = 0;
  bool started_ = false;
};

class AddChain : PortableChain {
 public:
  STEP u32 add(u32 a, u32 b) {
    const u64 sum = u64{a} + b + take_flag();
    flag_ = sum >> 32;
    return sum;
  }

  STEP void multiply_add(u32& low, u32& high, u32 a, u32 b) {
    const u64 lower = u64{a} * b + low + take_flag(), upper = (lower >> 32) + high;
    low = lower;
    high = upper;
    flag_ = upper >> 32;
  }
};

class SubChain : PortableChain {
 public:
  STEP u32 sub(u32 a, u32 b) {
    const u64 difference = u64{a} - b - take_flag();
    flag_ = difference >> 63;
    return difference;
  }
};

#undef STEP

#endif

}  // namespace warpseal
