// The argument of every kernel on a curve, as `Launch` in crates/gpu/src/curves/launch.rs.
//
// An operation is a short sequence of kernels over the same items. Light ones, which belong to a
// scheme, stand before and after a heavy one, which belongs to the curve. They pass values on in
// the planes of a workspace. Each thread takes every `thread_count()`-th item.
//
// The last kernel checks the results. So that it can, no step overwrites what an earlier one left.
#pragma once

#include "check/ledger.cuh"
#include "curve/table.cuh"
#include "scheme/items.cuh"

#define KERNEL(name, threads, blocks) KERNEL_OF(warpseal::Launch, name, threads, blocks)

namespace warpseal {

// A plane holds one integer an item. Signing on a Weierstrass curve keeps its secrets in the first
// nine.
enum Plane : u32 {
  SCALAR,
  X,  // the product, as a multiplication leaves it
  Y,
  ZZ,
  ZZZ,
  RECEIPT,   // see `receipt`
  AFFINE_X,  // the product's plain coordinates
  AFFINE_Y,
  SECOND_SCALAR,
  BASE_X,  // the affine point that is multiplied
  BASE_Y,
  DIGEST,  // where the card hashes, this is `Launch::inputs`
  PLANES,
};

enum Flag : u32 {
  NEEDS_Y = 1,      // as well as x, of the normalized product
  LOW_S = 2,        // signing gives the lower of s and n - s, and verifying refuses the higher
  TO_OWN_KEYS = 4,  // points are written there, not to the outputs
  KCDSA = 8,  // a digest covers the key and keeps its rightmost bits, and the key of d is G / d
  ED25519_CTX = 16,  // the variants of Ed25519
  ED25519_PH = 32,
  IN_SCRATCH = 64,     // a step has put the messages' SHA-512 digests there
  COFACTORLESS = 128,  // Ed25519 accepts points of small order
};

// A byte string for each item.
struct Strings {
  // Marks the length of a message that was too long, and whose digest stands in its place.
  static constexpr u32 HASHED = 1u << 31;

  const u8* bytes;
  const u32* spans;    // each item's offset and length; or null, for those below
  u32 length, stride;  // a stride of zero gives all items the same string

  DEVICE u32 offset(u32 item) const { return spans ? spans[2 * item] : item * stride; }
  DEVICE bool is_hashed(u32 item) const { return spans && spans[2 * item + 1] & HASHED; }
  DEVICE Span at(u32 item) const {
    return {bytes + offset(item), spans ? spans[2 * item + 1] & ~HASHED : length};
  }
};

struct Launch {
  u32 items, flags;

  // The batch's columns. Integers are big-endian, and a column starts at a multiple of 16 bytes.
  const u8* inputs;
  const u8* signatures;
  Strings messages;
  Strings contexts;  // SM2's user ids, or Ed25519's contexts
  const u8* private_keys;
  const u8* public_keys;   // slots, as in curve/sec1.cuh
  const u32* key_indices;  // or null: see `key_of`
  u32* const* key_tables;  // for each key its table's entries or null; or null
  const u8* seed;          // 32 secret bytes
  u8* outputs;
  u8* statuses;
  Ledger ledger;

  // Batch arithmetic: values that stay on the card.
  const u32* operands[2];
  u32* result;

  u32* workspace;
  u8* own_keys;        // or null: a slot for each item, with a public key that a step has found
  u32* scratch;        // room that a heavy kernel divides among its threads
  Table table;         // of G for public scalars, or the one that is being built
  Table secret_table;  // of G
  u32 key_window;
  u32 key_stride;
  u32 keys;
  u32 team;  // the threads that share a verification
  u32 scheme;
  u32 limbs;        // of an integer, for the kernels that serve every curve,
  u32 width;        // and its bytes in a column
  u32 r_limbs;      // of the r of EC-KCDSA
  u32 first_entry;  // of the `items` entries of `table` that are built or checked

  DEVICE Share entries() const { return {first_entry + thread_index(), first_entry + items}; }

  // Without indices there is one key (stride 0) or a key for each item (stride 1).
  DEVICE u32 key_of(u32 item) const { return key_indices ? key_indices[item] : item * key_stride; }

  // Slots have `length` bytes.
  DEVICE const u8* public_key_of(u32 item, u32 length) const {
    return own_keys ? own_keys + size_t{item} * length
                    : public_keys + size_t{key_of(item)} * length;
  }
  DEVICE const u8* public_key_of(u32 item) const { return public_key_of(item, 1 + 2 * width); }

  DEVICE u32* key_table_of(u32 item) const {
    return key_tables ? key_tables[key_of(item)] : nullptr;
  }

  template <int N>
  DEVICE u32* plane(Plane plane, u32 item = 0) const {
    return workspace + (size_t{plane} * items + item) * N;
  }

  template <int N>
  DEVICE Limbs<N> integer(Plane from, u32 item) const {
    return load<N>(plane<N>(from, item));
  }

  template <class F>
  DEVICE F residue(Plane from, u32 item) const {
    return F::from_montgomery(integer<F::LIMBS>(from, item));
  }

  template <int N>
  DEVICE void put(Plane to, u32 item, const Limbs<N>& value) const {
    store(plane<N>(to, item), value);
  }

  template <class M>
  DEVICE void put(Plane to, u32 item, const Residue<M>& value) const {
    put(to, item, value.montgomery());
  }

  // An operation with two multiplications has a second set of planes after the first.
  template <int N>
  DEVICE Launch second() const {
    Launch shifted = *this;
    shifted.workspace = plane<N>(PLANES);
    return shifted;
  }

  DEVICE Share share() const { return {thread_index(), items}; }
};

static_assert(sizeof(Launch) == 272);

// 0 < x < n.
template <class Scalar>
DEVICE Mask is_valid_scalar(const typename Scalar::Integer& x) {
  return ~is_zero(x) & Scalar::is_reduced(x);
}

// An item's private key. One that is out of range counts as 1, and the item must then fail.
template <class Scalar>
struct PrivateScalar {
  typename Scalar::Integer value;
  Mask valid;

  DEVICE PrivateScalar(const Launch& launch, u32 item)
      : value(Scalar::read(launch.private_keys, launch.key_of(item))),
        valid(is_valid_scalar<Scalar>(value)) {
    value = select(valid, value, {{1}});
  }
};

// What a multiplication says of itself: the trace or shadow of the steps that it took, bound to its
// item and to the x that it found.
DEVICE u32 receipt(u32 item, u32 steps, u32 lowest_x) {
  return steps + lowest_x + item * 0x9e3779b1;
}

template <int N>
DEVICE u32& receipt_of(const Launch& launch, u32 item) {
  return launch.plane<N>(RECEIPT)[item];
}

// Whether the status is DONE and the result `right`, or else the item has the `failure` that is
// due.
DEVICE Mask is_settled(const Launch& launch, u32 item, Mask is_due, u32 failure, Mask right) {
  return Mask::if_equal(launch.statuses[item], is_due.select(failure, DONE)) & (is_due | right);
}

// Sets a signing item's status, and returns whether its signature may be written. A nonce that is
// not `usable` leaves the item to the host.
DEVICE Mask end_signing(const Launch& launch, u32 item, Mask valid_key, Mask usable) {
  launch.statuses[item] = valid_key.select(usable.select(DONE, REDO), INVALID_PRIVATE_KEY);
  return valid_key & usable;
}

// Checks what `end_signing` did. Leaving an item to the host is never wrong.
DEVICE void require_signed(const Launch& launch, u32 item, Mask valid_key, Mask right) {
  launch.ledger.require(Mask::if_equal(launch.statuses[item], REDO) |
                        is_settled(launch, item, ~valid_key, INVALID_PRIVATE_KEY, right));
}

}  // namespace warpseal
