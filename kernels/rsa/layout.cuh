// Where RSA's numbers lie. `launch.limbs` is the words of the modulus. Keys and planes hold words,
// lowest first. crates/gpu/src/rsa/ has the same layout.
#pragma once

#include "rsa/launch.cuh"

namespace warpseal {
namespace rsa {

// A plane holds a number as long as the modulus for each item, or two halves: those for p and for
// q.
enum Numbers : u32 {
  RADIX_SQUARE,  // for each key: R^2 mod n
  RESULT,
  PRIME_RADIX_SQUARE,  // for each key
  BASE,                // what is exponentiated, and
  ONE,                 // one, both in the multiplier's Montgomery form
  UNBLINDING,
  OVERFLOW_BIT,  // of each half of RESULT
  MATRICES,      // for the tensor cores, one for each prime; it is as long as they need
};

DEVICE u32* whole(const Launch& launch, Numbers plane, u32 index) {
  return launch.workspace + (size_t{plane} * launch.items + index) * launch.limbs;
}

// Half number 2 i + 1 is that of item or key i for q.
DEVICE u32* half(const Launch& launch, Numbers plane, u32 index) {
  return whole(launch, plane, 0) + size_t{index} * (launch.limbs / 2);
}

// For the tensor cores, the items stand again after their keys' indices, in runs of one key that
// each fill whole blocks. Repeats fill a run's last warp, and IDLE the rest.
constexpr u32 IDLE = ~0u;
DEVICE const u32* items_by_key(const Launch& launch) { return launch.key_indices + launch.items; }

// Four words that begin with e, then n.
struct PublicKey {
  const u32* words;

  DEVICE PublicKey(const Launch& launch, u32 key)
      : words(reinterpret_cast<const u32*>(launch.public_keys) + size_t{key} * (launch.limbs + 4)) {
  }

  DEVICE u64 exponent() const { return u64{words[1]} << 32 | words[0]; }
  DEVICE const u32* modulus() const { return words + 4; }
};

// p, q, their two exponents, and 1 / q mod p.
struct PrivateKey {
  const u32* words;
  u32 length;

  DEVICE PrivateKey(const Launch& launch, u32 key)
      : words(reinterpret_cast<const u32*>(launch.private_keys) +
              size_t{key} * 5 * launch.limbs / 2),
        length(launch.limbs / 2) {}

  DEVICE const u32* prime(u32 which) const { return words + which * length; }
  DEVICE const u32* exponent(u32 which) const { return words + (2 + which) * length; }
  DEVICE const u32* coefficient() const { return words + 4 * length; }
};

}  // namespace rsa
}  // namespace warpseal
