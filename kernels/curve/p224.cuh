// NIST P-224 (SP 800-186). Its prime is 2^224 - 2^96 + 1.
#pragma once

#include "curve/affine.cuh"
#include "field/sparse.cuh"

namespace warpseal {

struct P224Prime : SparseModulus<P224Prime, 7> {
  static constexpr u32 NON_SQUARE = 11;
  static CONSTEXPR Limbs<7> value() {
    return hex<7>("ffffffffffffffffffffffffffffffff000000000000000000000001");
  }
};

struct P224Order : AnyModulus<P224Order, 7> {
  static constexpr int BITS = 224;
  static CONSTEXPR Limbs<7> value() {
    return hex<7>("ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d");
  }
};

struct P224 {
  using Field = Residue<P224Prime>;
  using Scalar = Residue<P224Order>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<7> b() {
    return hex<7>("b4050a850c04b3abf54132565044b0b7d7bfd8ba270b39432355ffb4");
  }
  static CONSTEXPR Limbs<7> generator_x() {
    return hex<7>("b70e0cbd6bb4bf7f321390b94a03c1d356c21122343280d6115c1d21");
  }
  static CONSTEXPR Limbs<7> generator_y() {
    return hex<7>("bd376388b5f723fb4c22dfe6cd4375a05a07476444d5819985007e34");
  }
};

}  // namespace warpseal
