// The argument of every kernel of ML-DSA and ML-KEM, as in crates/gpu/src/lattice/launch.rs.
//
// Keccak is fastest with a thread for each state, and the transform with a warp for each
// polynomial, so kernels of the two shapes take turns and meet in global memory.
//
// A launch computes every result in two passes, and compares them. The second takes the items in
// reverse and works at other addresses, so that one defect is unlikely to spoil both alike.
#pragma once

#include "check/ledger.cuh"
#include "hash/sponge.cuh"
#include "limbs/warp.cuh"

namespace warpseal::lattice {

// The threads of every block.
constexpr u32 BLOCK = 128;

// What an item's record ends in, as `Status` in crates/core/src/results.rs.
enum class Outcome : u32 { DONE = 0, INVALID_SIGNATURE = 1, INVALID_PUBLIC_KEY = 3, REDO = 255 };

struct Reference {
  // Its key's number in the launch, and its own among the items that share the seed.
  u32 key, place;
};

struct Launch {
  u32 items, keys;
  const Reference* references;

  // For each key. To make public keys, the private ones are seeds and the public ones the records.
  const u8* public_keys;
  const u8* private_keys;
  // Where each key's hash and matrix lie for this pass: in the cache, or in scratch memory.
  u8* const* expansions;
  // The keys whose expansions this launch makes, and how many of them it hashes: all or none.
  const u32* fresh;
  u32 fresh_keys, hashed_keys;

  // Each item's signature or ciphertext, padded to 16 bytes.
  const u8* operands;
  // For each item, `message_lanes` lanes: see `message_representative`.
  const u64* messages;
  // Null for deterministic signing.
  const u64* seed;
  // Only tests have it: four lanes for each item, in place of what the seed would give.
  const u64* given;
  u32 message_lanes, scheme;

  // This pass's outputs: 32 secret bytes for each item in ML-KEM, and each item's record. That is
  // its public value padded to 16 bytes, and 16 more that begin with the outcome.
  u8* secrets;
  u8* records;
  u32 public_key_stride, record_bytes;

  // What one kernel leaves for the next.
  u8* states;
  u32 state_bytes, is_second_pass;

  // For signing: see dsa_sign.cuh.
  u8* attempts;
  i32* vectors;
  u32* queue;
  u32 attempt_bytes, budget, round, rounds, resumes, compared_quads;

  // The outputs of the second pass, for the kernel that compares.
  const u32* twin;
  Ledger ledger;

  // Threads and states go by `unit`, and columns by item.
  DEVICE u32 reversed(u32 unit, u32 count) const {
    return is_second_pass ? count - 1 - unit : unit;
  }
  DEVICE u32 item_of(u32 unit) const { return reversed(unit, items); }

  template <class State>
  DEVICE State& state(u32 unit) const {
    CHECK(sizeof(State) <= state_bytes && unit < items);
    return *reinterpret_cast<State*>(states + size_t{unit} * state_bytes);
  }

  DEVICE u32 key_of(u32 item) const { return references[item].key; }

  DEVICE const u32* public_key(u32 key) const {
    return reinterpret_cast<const u32*>(public_keys + size_t{key} * public_key_stride);
  }

  template <u32 BYTES>
  DEVICE const u32* private_key(u32 key) const {
    return reinterpret_cast<const u32*>(private_keys + size_t{key} * BYTES);
  }

  template <u32 BYTES>
  DEVICE const u32* operand(u32 item) const {
    return reinterpret_cast<const u32*>(operands + size_t{item} * ((BYTES + 15) / 16 * 16));
  }

  DEVICE u32* record(u32 item) const {
    return reinterpret_cast<u32*>(records + size_t{item} * record_bytes);
  }

  DEVICE void conclude(u32 item, Outcome outcome) const {
    store(record(item) + record_bytes / 4 - 4, Limbs<4>{{u32(outcome)}});
  }

  // ML-DSA's rnd or ML-KEM's m: SHAKE256(seed, scheme, place, binding), as on the CPU.
  template <int N>
  KERNEL_BODY Lanes<4> randomness(u32 item, const Lanes<N>& binding) const {
    if (given) return load_lanes<4>(given + 4 * size_t{references[item].place});
    if (!seed) return {};
    const Lanes<1> label = {{scheme | u64{references[item].place} << 32}};
    return part_of<4>(Shake256::of(Shake256::tail(), load_lanes<4>(seed), label, binding));
  }
};

static_assert(sizeof(Launch) == 216);

// Fails the launch unless both passes gave the same bytes, and adds the columns to the checksum.
// The outputs begin at `secrets`. Each is read once, for the sum and the comparison alike.
DEVICE void compare(const Launch& launch) {
  launch.ledger.add_range();
  u64 sum = 0;
  u32 difference = 0;
  for (u32 quad = thread_index(); quad < launch.compared_quads; quad += thread_count()) {
    const u32* at = reinterpret_cast<const u32*>(launch.secrets) + size_t{quad} * 4;
    const auto first = load<4>(at), second = load<4>(launch.twin + size_t{quad} * 4);
    UNROLLED
    for (int i = 0; i < 4; i++) difference |= first[i] ^ second[i];
    sum += checksum(at, first);
  }
  launch.ledger.require(Mask::if_zero(difference));
  launch.ledger.add(sum);
}

}  // namespace warpseal::lattice
