// NIST P-384 (SP 800-186). Its prime is 2^384 - 2^128 - 2^96 + 2^32 - 1.
#pragma once

#include "curve/affine.cuh"
#include "field/sparse.cuh"

namespace warpseal {

struct P384Prime : SparseModulus<P384Prime, 12> {
  static CONSTEXPR Limbs<12> value() {
    return hex<12>(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "fffffffffffffffeffffffff0000000000000000ffffffff");
  }
};

struct P384Order : AnyModulus<P384Order, 12> {
  static constexpr int BITS = 384;
  static CONSTEXPR Limbs<12> value() {
    return hex<12>(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "c7634d81f4372ddf581a0db248b0a77aecec196accc52973");
  }
};

struct P384 {
  using Field = Residue<P384Prime>;
  using Scalar = Residue<P384Order>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<12> b() {
    return hex<12>(
        "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe814112"
        "0314088f5013875ac656398d8a2ed19d2a85c8edd3ec2aef");
  }
  static CONSTEXPR Limbs<12> generator_x() {
    return hex<12>(
        "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b98"
        "59f741e082542a385502f25dbf55296c3a545e3872760ab7");
  }
  static CONSTEXPR Limbs<12> generator_y() {
    return hex<12>(
        "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147c"
        "e9da3113b5f0b8c00a60b1ce1d7e819d7a431d7c90ea0e5f");
  }
};

}  // namespace warpseal
