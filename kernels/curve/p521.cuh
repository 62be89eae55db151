// NIST P-521 (SP 800-186). Its prime is 2^521 - 1.
#pragma once

#include "curve/affine.cuh"

namespace warpseal {

struct P521Prime {
  static constexpr int LIMBS = 17, BITS = 521, RADIX_BITS = 0;
  static CONSTEXPR Limbs<17> value() {
    return hex<17>(
        "1ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
        "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff");
  }

  // 2^521 is 1, so the bits from there on are added to those below. For t <= (p - 1)^2 that sum is
  // below 2p. With 1 more it reaches bit 521 exactly if it is at least p, and otherwise that 1
  // comes off again.
  static DEVICE Limbs<17> reduce(const Limbs<34>& t) {
    constexpr u32 TOP_BITS = BITS % 32, TOP = (1u << TOP_BITS) - 1;
    Limbs<17> sum = t.slice<17>(0);
    sum[16] &= TOP;
    const Limbs<17> high = shift_right(t.slice<17>(16), TOP_BITS, t[33]);
    AddChain chain;
    chain.add(~0u, 1);
    UNROLLED_ON_BOTH
    for (int i = 0; i < 17; i++) sum[i] = chain.add(sum[i], high[i]);

    const u32 below = sum[16] >> TOP_BITS ^ 1;
    sum[16] &= TOP;
    subtract_from(sum, {{below}});
    return sum;
  }
};

struct P521Order : AnyModulus<P521Order, 17> {
  static constexpr int BITS = 521;
  static CONSTEXPR Limbs<17> value() {
    return hex<17>(
        "1ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
        "fa51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409");
  }
};

struct P521 {
  using Field = Residue<P521Prime>;
  using Scalar = Residue<P521Order>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<17> b() {
    return hex<17>(
        "051953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109"
        "e156193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00");
  }
  static CONSTEXPR Limbs<17> generator_x() {
    return hex<17>(
        "0c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3d"
        "baa14b5e77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66");
  }
  static CONSTEXPR Limbs<17> generator_y() {
    return hex<17>(
        "11839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e66"
        "2c97ee72995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650");
  }
};

}  // namespace warpseal
