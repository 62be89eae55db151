// ML-DSA's parameters, products and rounding, with the names of FIPS 204.
#pragma once

#include "lattice/expansion.cuh"
#include "lattice/ring.cuh"

namespace warpseal::lattice {

// Products of transforms are Montgomery's, and the inverse transform makes up for their 2^-32.
using DsaRing = Ring<8380417, 8, 1753, (i64{1} << 32) % 8380417>;

// PARTS is (Q - 1) / (2 GAMMA_2).
template <u32 K, u32 L, i32 ETA_, u32 TAU_, int GAMMA_1_BITS, u32 PARTS_, u32 OMEGA_, u32 LAMBDA>
struct Dsa {
  using Ring = DsaRing;
  using Entry = i32;
  using KeyHash = Shake256;

  static constexpr u32 ROWS = K, COLUMNS = L, TAU = TAU_, OMEGA = OMEGA_, PARTS = PARTS_;
  static constexpr i32 ETA = ETA_, BETA = TAU_ * ETA_;
  static constexpr i32 GAMMA_1 = 1 << GAMMA_1_BITS, GAMMA_2 = (Ring::Q - 1) / (2 * PARTS);
  static constexpr int Z_BITS = GAMMA_1_BITS + 1, W1_BITS = PARTS == 44 ? 6 : 4;
  static constexpr int ETA_BITS = ETA == 2 ? 3 : 4, COMMITMENT_LANES = LAMBDA / 32;

  // A public key is rho and t1. A private one is rho, K, tr, s1, s2 and t0.
  static constexpr u32 RHO_AT = 0, PUBLIC_KEY_BYTES = 32 + 320 * K;
  static constexpr u32 PRIVATE_KEY_BYTES = 128 + 32 * ETA_BITS * (K + L) + 416 * K;
  // A signature is the commitment's hash, z and the hints.
  static constexpr u32 Z_AT = LAMBDA / 4, HINTS_AT = Z_AT + 32 * Z_BITS * L;
  static constexpr u32 SIGNATURE_BYTES = HINTS_AT + OMEGA + K;
};

using Dsa44 = Dsa<4, 4, 2, 39, 17, 44, 80, 128>;
using Dsa65 = Dsa<6, 5, 4, 49, 19, 16, 55, 192>;
using Dsa87 = Dsa<8, 7, 2, 60, 19, 16, 75, 256>;

// A sum of products of transforms. It must stay below 250 Q^2 in size.
class ProductSum {
 public:
  DEVICE void add(const Spectrum& a, const Spectrum& b) {
    UNROLLED
    for (int i = 0; i < 8; i++) sums_[i] += i64{a[i]} * b[i];
  }

  // Adds a row of the matrix times a vector.
  template <u32 L>
  DEVICE void add(const i32 (&row)[L][256], const Spectrum (&vector)[L]) {
    UNROLLED
    for (u32 j = 0; j < L; j++) add(load_spectrum(row[j]), vector[j]);
  }

  KERNEL_BODY Polynomial polynomial(const Exchange& exchange) const {
    constexpr u32 INVERSE = 58728449;
    static_assert(INVERSE * u32(DsaRing::Q) == 1);
    Spectrum spectrum;
    UNROLLED
    for (int i = 0; i < 8; i++) {
      const i32 multiple = u32(sums_[i]) * INVERSE;
      spectrum[i] = i32(sums_[i] >> 32) - i32(i64{multiple} * DsaRing::Q >> 32);
    }
    return DsaRing::inverse(exchange, spectrum);
  }

 private:
  i64 sums_[8] = {};
};

// The polynomial whose fields hold `top` less its coefficients.
template <int BITS>
DEVICE Polynomial unpack_below(i32 top, const u32* words) {
  Polynomial polynomial = unpack<BITS>(words);
  UNROLLED
  for (int i = 0; i < 8; i++) polynomial[i] = top - polynomial[i];
  return polynomial;
}

// Negative if |x| >= bound.
DEVICE i32 margin(i32 x, i32 bound) { return (bound - 1 - x) | (bound - 1 + x); }

struct Decomposed {
  i32 high, low;
};

// Decompose, of a value in (-Q, Q).
template <class P>
DEVICE Decomposed decompose(i32 value) {
  const u32 r = DsaRing::canonical(value);
  const u32 high = divided_by<2 * P::GAMMA_2>(r + P::GAMMA_2 - 1);
  const u32 wraps = i32(P::PARTS - 1 - high) >> 31;
  return {i32(high & ~wraps), i32(r - high * (2 * P::GAMMA_2) + wraps)};
}

// An item's mu. Its first lane is all ones if mu itself follows. Otherwise that counts the whole
// lanes of M', which follows with SHAKE's suffix.
template <class P>
KERNEL_BODY Lanes<8> message_representative(const Launch& launch, u32 item) {
  const u64* slot = launch.messages + size_t{item} * launch.message_lanes;
  if (slot[0] == ~u64{0}) return load_lanes<8>(slot + 1);
  const u32 lanes = slot[0] < launch.message_lanes - 2 ? slot[0] : launch.message_lanes - 2;
  const u64* tr = Expansion<P>::of(launch, launch.key_of(item)).hash;
  const auto lane_at = [&](u32 i) { return *(i < 8 ? tr + i : slot + (i - 7)); };
  return part_of<8>(Shake256::of_long(8 + lanes, lane_at, slot[1 + lanes]));
}

// w1Encode(w1).
template <class P>
struct alignas(16) HighBits {
  u32 words[P::ROWS][8 * P::W1_BITS];

  // The commitment's hash.
  KERNEL_BODY Lanes<P::COMMITMENT_LANES> hash(const u64* mu) const {
    const auto* own = reinterpret_cast<const u64*>(words);
    const auto lane_at = [&](u32 i) { return *(i < 8 ? mu + i : own + (i - 8)); };
    const auto state = Shake256::of_long(8 + sizeof(words) / 8, lane_at, Shake256::tail());
    return part_of<P::COMMITMENT_LANES>(state);
  }
};

}  // namespace warpseal::lattice
