// RFC 9380's suites P256_XMD:SHA-256_SSWU_RO_ and _NU_.
#include "arithmetic/hash_to_curve.cuh"
#include "curve/p256.cuh"

namespace warpseal {

struct P256Suite {
  using Curve = P256;

  static constexpr u32 MINUS_Z = 10;
  static CONSTEXPR Limbs<8> root_of_minus_z() {
    return hex<8>("da538e3be1d89b99c978fc675180aab27b8d1ff84c55d5b62ccd3427e433c47f");
  }
};

}  // namespace warpseal

KERNEL(p256_hashing_to_curve, 128, 2) { warpseal::hash_to_curve<warpseal::P256Suite>(launch); }
