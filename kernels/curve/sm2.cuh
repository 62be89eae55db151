// The curve of SM2 (GB/T 32918.5). Its prime is 2^256 - 2^224 - 2^96 + 2^64 - 1.
#pragma once

#include "curve/affine.cuh"
#include "field/sparse.cuh"

namespace warpseal {

struct Sm2Prime : SparseModulus<Sm2Prime, 8> {
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("fffffffeffffffffffffffffffffffffffffffff00000000ffffffffffffffff");
  }
};

struct Sm2Order : AnyModulus<Sm2Order, 8> {
  static constexpr int BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123");
  }
};

struct Sm2 {
  using Field = Residue<Sm2Prime>;
  using Scalar = Residue<Sm2Order>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<8> b() {
    return hex<8>("28e9fa9e9d9f5e344d5a9e4bcf6509a7f39789f515ab8f92ddbcbd414d940e93");
  }
  static CONSTEXPR Limbs<8> generator_x() {
    return hex<8>("32c4ae2c1f1981195f9904466a39c9948fe30bbff2660be1715a4589334c74c7");
  }
  static CONSTEXPR Limbs<8> generator_y() {
    return hex<8>("bc3736a2f4f6779c59bdcee36b692153d0a9877cc62a474002df32e52139f0a0");
  }
};

}  // namespace warpseal
