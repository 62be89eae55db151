// The argument of every kernel of RSA, as `Launch` in crates/gpu/src/rsa/launch.rs.
#pragma once

#include "check/ledger.cuh"
#include "scheme/items.cuh"

namespace warpseal {
namespace rsa {

struct Launch {
  u32 items, flags;

  u8* numbers;        // big-endian and as long as the modulus; masks change them in place
  u8* results;        // as many more, of an exponentiation or a decoding
  const u8* inputs;   // what a padding is checked against
  const u8* padding;  // all that precedes the digest in PKCS#1 v1.5
  const u8* private_keys;
  const u8* public_keys;
  const u32* key_indices;
  const u8* seed;  // 32 secret bytes
  u8* statuses;
  Ledger ledger;

  u32* workspace;
  u32* scratch;   // memory that the exponentiation divides among its threads
  u64 exponents;  // all the keys' public exponents, or-ed together
  u32 keys;
  u32 team;  // the threads that share a number
  u32 digest_length;
  u32 extra_bits;            // by which the multiplier's radix exceeds a prime
  u32 first_step, end_step;  // of a slice of the exponentiation
  u32 limbs;                 // of the modulus

  DEVICE u32 key_of(u32 item) const { return key_indices[item]; }
  DEVICE Share share() const { return {thread_index(), items}; }
};

static_assert(sizeof(Launch) == 160);

}  // namespace rsa
}  // namespace warpseal
