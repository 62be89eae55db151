// brainpoolP256r1 (RFC 5639): the general case, with no shape to its prime or its a.
#pragma once

#include "curve/affine.cuh"

namespace warpseal {

struct BrainpoolP256r1Prime : AnyModulus<BrainpoolP256r1Prime, 8> {
  static constexpr int BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("a9fb57dba1eea9bc3e660a909d838d726e3bf623d52620282013481d1f6e5377");
  }
};

struct BrainpoolP256r1Order : AnyModulus<BrainpoolP256r1Order, 8> {
  static constexpr int BITS = 256;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("a9fb57dba1eea9bc3e660a909d838d718c397aa3b561a6f7901e0e82974856a7");
  }
};

struct BrainpoolP256r1 {
  using Field = Residue<BrainpoolP256r1Prime>;
  using Scalar = Residue<BrainpoolP256r1Order>;

  static constexpr Coefficient A = Coefficient::ANY;
  static CONSTEXPR Limbs<8> a() {
    return hex<8>("7d5a0975fc2c3057eef67530417affe7fb8055c126dc5c6ce94a4b44f330b5d9");
  }
  static CONSTEXPR Limbs<8> b() {
    return hex<8>("26dc5c6ce94a4b44f330b5d9bbd77cbf958416295cf7e1ce6bccdc18ff8c07b6");
  }
  static CONSTEXPR Limbs<8> generator_x() {
    return hex<8>("8bd2aeb9cb7e57cb2c4b482ffc81b7afb9de27e1e3bd23c23a4453bd9ace3262");
  }
  static CONSTEXPR Limbs<8> generator_y() {
    return hex<8>("547ef835c3dac4fd97f8461a14611dc9c27745132ded8e545c1d54c72f046997");
  }
};

}  // namespace warpseal
