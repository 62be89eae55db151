// secp256k1 (SEC 2).
#pragma once

#include "curve/affine.cuh"
#include "field/secp256k1.cuh"

namespace warpseal {

struct Secp256k1Order : AnyModulus<Secp256k1Order, 8> {
  static constexpr int BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141");
  }
};

struct Secp256k1 {
  using Field = Residue<Secp256k1Prime>;
  using Scalar = Residue<Secp256k1Order>;

  static constexpr Coefficient A = Coefficient::ZERO;
  static CONSTEXPR Limbs<8> b() { return hex<8>("7"); }
  static CONSTEXPR Limbs<8> generator_x() {
    return hex<8>("79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798");
  }
  static CONSTEXPR Limbs<8> generator_y() {
    return hex<8>("483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8");
  }

  // As curve/endomorphism.cuh describes it.
  struct Endomorphism {
    static CONSTEXPR Limbs<8> beta() {
      return hex<8>("7ae96a2b657c07106e64479eac3434e99cf0497512f58995c1396c28719501ee");
    }
    static CONSTEXPR Limbs<5> a() { return hex<5>("3086d221a7d46bcde86c90e49284eb15"); }
    static CONSTEXPR Limbs<5> b() { return hex<5>("e4437ed6010e88286f547fa90abfe4c3"); }
    static CONSTEXPR Limbs<8> a_over_n() {
      return hex<8>("3086d221a7d46bcde86c90e49284eb153daa8a1471e8ca7fe893209a45dbb030");
    }
    static CONSTEXPR Limbs<8> b_over_n() {
      return hex<8>("e4437ed6010e88286f547fa90abfe4c4221208ac9df506c61571b4ae8ac47f71");
    }
  };
};

}  // namespace warpseal
