// The prime of P-256, 2^256 - 2^224 + 2^192 + 2^96 - 1.
#pragma once

#include "field/modulus.cuh"

namespace warpseal {

struct P256Prime {
  static constexpr int LIMBS = 8, BITS = 256, RADIX_BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("ffffffff00000001000000000000000000000000ffffffffffffffffffffffff");
  }

  // Montgomery's reduction without a multiplication.
  //
  // t + q p = (t + q 2^96 + q (2^64 - 2^32 + 1) 2^192) - q. It is a multiple of R when q is the
  // low half of the bracket, and then the bracket's high half h is the quotient. Each limb of q
  // depends on lower ones only, so q can be read off as the sum is formed.
  //
  // h < 2p must come down to [0, p). The chain that adds q 2^96 has to run through the top limbs
  // anyway, and takes p + 1 off there at no cost. The last chain adds back 1 or p + 1. This would
  // leave h = p as it is, but t is no non-zero multiple of p.
  static DEVICE Limbs<8> reduce(const Limbs<16>& t) {
    Limbs<8> q = t.slice<8>(0);
    AddChain low;
    UNROLLED_ON_BOTH
    for (int i = 3; i < 8; i++) q[i] = low.add(t[i], q[i - 3]);
    const u32 q6_before = q[6], q7_before = q[7];
    AddChain top;
    q[6] = top.add(q6_before, q[0]);
    q[7] = top.add(q7_before, q[1] - q[0]);

    // sum = t + q 2^96 - (p + 1) R, in two's complement.
    constexpr Limbs<6> offset = {{~0u, ~0u, ~0u, ~1u, 0, ~0u}};
    Limbs<17> sum = t.slice<17>(0);
    AddChain first;
    UNROLLED_ON_BOTH
    for (int i = 3; i < 17; i++) sum[i] = first.add(sum[i], i < 11 ? q[i - 3] : offset[i - 11]);

    // scaled = q (2^64 - 2^32 + 1), which is below 2^320.
    Limbs<10> scaled = q.slice<10>(0);
    SubChain minus;
    UNROLLED_ON_BOTH
    for (int i = 1; i < 10; i++) scaled[i] = minus.sub(scaled[i], q.or_zero(i - 1));
    AddChain plus;
    UNROLLED_ON_BOTH
    for (int i = 2; i < 10; i++) scaled[i] = plus.add(scaled[i], q[i - 2]);

    AddChain second;
    UNROLLED_ON_BOTH
    for (int i = 6; i < 17; i++) sum[i] = second.add(sum[i], scaled.or_zero(i - 6));

    const u32 negative = sum[16], bit = negative & 1;
    Limbs<8> h = sum.slice<8>(8);
    add_to(h, {{negative + 1, 0, 0, bit, 0, 0, bit, negative}});
    return h;
  }
};

}  // namespace warpseal
