// ML-KEM's parameters, products, noise and compression, with the names of FIPS 203.
#pragma once

#include "lattice/expansion.cuh"
#include "lattice/ring.cuh"

namespace warpseal::lattice {

using KemRing = Ring<3329, 7, 17, 1>;

template <u32 K, int ETA_1_, int U_BITS_, int V_BITS_>
struct Kem {
  using Ring = KemRing;
  using Entry = uint16_t;
  using KeyHash = Sha3x256;

  static constexpr u32 ROWS = K, COLUMNS = K;
  static constexpr int ETA_1 = ETA_1_, ETA_2 = 2, U_BITS = U_BITS_, V_BITS = V_BITS_;

  // A public key is the transform of t, and rho. Of a private one the card gets that of s, and z.
  static constexpr u32 RHO_AT = 384 * K, PUBLIC_KEY_BYTES = RHO_AT + 32;
  static constexpr u32 Z_AT = 384 * K, PRIVATE_KEY_BYTES = Z_AT + 32;
  static constexpr u32 V_AT = 32 * U_BITS * K, CIPHERTEXT_BYTES = V_AT + 32 * V_BITS;
};

using Kem512 = Kem<2, 3, 10, 4>;
using Kem768 = Kem<3, 2, 10, 4>;
using Kem1024 = Kem<4, 2, 11, 5>;

// The transform of a vector that is multiplied several times. A pair of its values is b0 + b1 X
// modulo X^2 - gamma, and `twisted` has b1 gamma.
template <u32 K>
class Multiplicand {
 public:
  // Each coefficient is below Q in size.
  KERNEL_BODY void set(u32 j, const Exchange& exchange, const Polynomial& polynomial) {
    values_[j] = KemRing::forward(exchange, polynomial);
    UNROLLED
    for (int half = 0; half < 2; half++) {
      const Factor gamma = KemRing::twiddle(64 + 32 * half + lane_in_warp());
      twisted_[j][2 * half] = KemRing::times(values_[j][4 * half + 1], gamma);
      twisted_[j][2 * half + 1] = -KemRing::times(values_[j][4 * half + 3], gamma);
    }
  }

  // The inner product with the transforms `row(j)`, whose values have 12 bits. Before it is reduced
  // it is below 2 K 2^12 (25 Q / 4), which fits.
  template <class Row>
  KERNEL_BODY Spectrum times(const Row& row, Spectrum sum = {}) const {
    UNROLLED
    for (u32 j = 0; j < K; j++) {
      const Spectrum a = row(j);
      UNROLLED
      for (int i = 0; i < 8; i += 2) {
        sum[i] += a[i] * values_[j][i] + a[i + 1] * twisted_[j][i / 2];
        sum[i + 1] += a[i] * values_[j][i + 1] + a[i + 1] * values_[j][i];
      }
    }
    UNROLLED
    for (int i = 0; i < 8; i++) sum[i] = KemRing::reduced(sum[i]);
    return sum;
  }

 private:
  Spectrum values_[K];
  i32 twisted_[K][4];
};

// SamplePolyCBD, of 16 ETA words.
template <int ETA>
DEVICE Polynomial centered_binomial(const u32* words) {
  Polynomial noise = unpack<2 * ETA>(words);
  UNROLLED
  for (int n = 0; n < 8; n++) {
    i32 counts = 0;
    UNROLLED
    for (int bit = 0; bit < ETA; bit++) counts += noise[n] >> bit & (1 | 1 << ETA);
    noise[n] = (counts & ((1 << ETA) - 1)) - (counts >> ETA);
  }
  return noise;
}

// Compress, of a value in (-Q, 2 Q). Only the low BITS bits of the result count.
template <int BITS>
DEVICE i32 compress(i32 value) {
  CHECK(-KemRing::Q < value && value < 2 * KemRing::Q);
  return divided_by<KemRing::Q>((u32(value + KemRing::Q) << BITS) + KemRing::Q / 2);
}

template <int BITS>
DEVICE Polynomial decompress(const u32* words) {
  Polynomial polynomial = unpack<BITS>(words);
  UNROLLED
  for (int n = 0; n < 8; n++)
    polynomial[n] = (polynomial[n] * KemRing::Q + (1 << (BITS - 1))) >> BITS;
  return polynomial;
}

}  // namespace warpseal::lattice
