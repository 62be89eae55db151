// The prime of secp256k1, 2^256 - c with c = 2^32 + 977.
#pragma once

#include "field/modulus.cuh"

namespace warpseal {

struct Secp256k1Prime {
  static constexpr int LIMBS = 8, BITS = 256, RADIX_BITS = 0;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f");
  }

  // 2^256 is c, so the high half folds down as a multiple of c, and so does the 33-bit overflow of
  // that. The second fold adds one c too many: it then carries out exactly if the result is at
  // least p, and otherwise that c comes off again.
  static DEVICE Limbs<8> reduce(const Limbs<16>& t) {
    // low + 977 high + 2^32 high, as the even and the odd sum of `ProductSum`.
    Limbs<10> even = t.slice<8>(0).slice<10>(0);
    Limbs<9> odd = t.slice<9>(8);
    AddChain even_chain;
    UNROLLED_ON_BOTH
    for (int i = 0; i < 8; i += 2) even_chain.multiply_add(even[i], even[i + 1], t[8 + i], 977);
    even[8] = even_chain.add(1, 0);
    AddChain odd_chain;
    UNROLLED_ON_BOTH
    for (int i = 0; i < 8; i += 2) odd_chain.multiply_add(odd[i], odd[i + 1], t[9 + i], 977);
    odd[8] = odd_chain.add(0, 0);
    AddChain total;
    UNROLLED_ON_BOTH
    for (int i = 1; i < 10; i++) even[i] = total.add(even[i], odd[i - 1]);

    const u64 low = u64{even[8]} * 977;
    const u64 high = (u64{even[9]} << 32 | even[8]) + (low >> 32) + even[9] * 977;
    Limbs<8> sum = even.slice<8>(0);
    const Mask below = Mask::from_word(add_to(sum, {{u32(low), u32(high), u32(high >> 32)}}) - 1);
    subtract_from(sum, masked(below, Limbs<8>{{977, 1}}));
    return sum;
  }
};

}  // namespace warpseal
