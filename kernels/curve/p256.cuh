// NIST P-256 (FIPS 186-5, SP 800-186).
#pragma once

#include "curve/affine.cuh"
#include "field/p256.cuh"

namespace warpseal {

struct P256Order : AnyModulus<P256Order, 8> {
  static constexpr int BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551");
  }
};

struct P256 {
  using Field = Residue<P256Prime>;
  using Scalar = Residue<P256Order>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<8> b() {
    return hex<8>("5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b");
  }
  static CONSTEXPR Limbs<8> generator_x() {
    return hex<8>("6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296");
  }
  static CONSTEXPR Limbs<8> generator_y() {
    return hex<8>("4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5");
  }
};

}  // namespace warpseal
