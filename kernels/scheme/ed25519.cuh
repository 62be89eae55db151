// Ed25519 and its variants (RFC 8032). A private key is a seed. Both hashes of a signature read the
// message from the card's own copy, which nobody can change in between.
#pragma once

#include "check/edwards.cuh"
#include "hash/pieces.cuh"

namespace warpseal {
namespace ed25519 {

using namespace edwards;

alignas(16) CONSTANT_MEMORY u8 DOMAIN_NAME[33] = "SigEd25519 no Ed25519 collisions";

DEVICE Limbs<16> little_endian(const Bytes<16>& digest) {
  Limbs<16> integer;
  UNROLLED
  for (int i = 0; i < 16; i++) integer[i] = swap_bytes(digest[i]);
  return integer;
}

DEVICE Span bytes_of(const u32* integer) { return {reinterpret_cast<const u8*>(integer), 32}; }
DEVICE u32* digest_in_scratch(const Launch& launch, u32 item) { return launch.scratch + item * 16; }

DEVICE Span public_key(const Launch& launch, u32 item) {
  return {launch.public_key_of(item, 32), 32};
}

// The hash of the variant's prefix, the two spans and the message, modulo the order.
DEVICE Limbs<8> hash_to_scalar(const Launch& launch, u32 item, Span first, Span second) {
  Span domain = {DOMAIN_NAME, 0}, context = {}, message = launch.messages.at(item);
  Number header = {};
  if (launch.flags & (ED25519_CTX | ED25519_PH)) {
    domain.length = 32;
    context = launch.contexts.at(item);
    header = {(launch.flags & ED25519_PH ? 256 : 0) + context.length, 2};
  }
  if (launch.flags & IN_SCRATCH) message = {bytes_of(digest_in_scratch(launch, item)).bytes, 64};
  const auto digest = hash_of<Sha512>(domain, header, context, first, second, message);
  return Scalar::reduce_wide(little_endian(digest));
}

// The first step of Ed25519ph on messages. It runs again before the check, since a
// multiplication uses the scratch too.
KERNEL_BODY void prehash(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto digest = hash_of<Sha512>(launch.messages.at(item));
    store(digest_in_scratch(launch, item), little_endian(digest));
  }
}

// The secret scalar, and the secret half that makes nonces.
struct ExpandedKey {
  Limbs<8> scalar, prefix;

  DEVICE ExpandedKey(const Launch& launch, u32 key) {
    const auto seed = to_bytes(read_integer<8>(launch.private_keys, key));
    const auto halves = little_endian(Hasher<Sha512>::finish(seed));
    scalar = Scalar::reduce(clamped(halves.slice<8>(0)));
    prefix = halves.slice<8>(8);
  }
};

// The first step of deriving public keys.
KERNEL_BODY void load_private_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, ExpandedKey(launch, launch.key_of(item)).scalar);
    launch.statuses[item] = DONE;
  }
}

// Once the private keys have been loaded again.
KERNEL_BODY void check_public_keys(const Launch& launch) {
  edwards::for_each_multiple_of_generator(launch, [&](u32 item, Mask sound) {
    const Mask written = is_equal(read(points_column(launch), item), encoded_point(launch, item));
    launch.ledger.require(sound & edwards::is_normalized(launch, item) & written &
                          Mask::if_equal(launch.statuses[item], DONE));
  });
}

// The first step of signing. SECOND_SCALAR and DIGEST get an integer for each key, not each item.
KERNEL_BODY void expand_keys(const Launch& launch) {
  ROLLED
  for (const u32 key : Share{thread_index(), launch.keys}) {
    const ExpandedKey expanded(launch, key);
    launch.put(SECOND_SCALAR, key, expanded.scalar);
    launch.put(DIGEST, key, expanded.prefix);
  }
}

KERNEL_BODY void nonces(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span secret = bytes_of(launch.plane<8>(DIGEST, launch.key_of(item)));
    launch.put(SCALAR, item, hash_to_scalar(launch, item, secret, {}));
  }
}

// r + k a, for the R that has been written.
DEVICE Limbs<8> find_s(const Launch& launch, u32 item) {
  const Span point = {launch.outputs + size_t{item} * 64, 32};
  const auto k =
      Scalar::from_integer(hash_to_scalar(launch, item, point, public_key(launch, item)));
  const auto product = k.times(launch.integer<8>(SECOND_SCALAR, launch.key_of(item)));
  return Scalar::add(launch.integer<8>(SCALAR, item), product);
}

// The last step of signing: writes R and S.
KERNEL_BODY void sign(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    write(launch.outputs, 2 * item, encoded_point(launch, item));
    write(launch.outputs, 2 * item + 1, find_s(launch, item));
    launch.statuses[item] = DONE;
  }
}

// Once the keys have been expanded, and the nonces derived, again.
KERNEL_BODY void check(const Launch& launch) {
  edwards::for_each_multiple_of_generator(launch, [&](u32 item, Mask sound) {
    launch.ledger.require(sound & edwards::is_normalized(launch, item) &
                          is_equal(read(launch.outputs, 2 * item), encoded_point(launch, item)));
    const auto s = find_s(launch, item);
    launch.ledger.require(is_equal(read(launch.outputs, 2 * item + 1), s) &
                          Mask::if_equal(launch.statuses[item], DONE));
  });
}

// Whether an encoding has the y of one of the eight points whose order divides 8.
DEVICE Mask has_small_order(Limbs<8> y) {
  constexpr Limbs<8> one = {{1}};
  constexpr auto minus_one =
      hex<8>("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffec");
  constexpr auto order_8 =
      hex<8>("7a03ac9277fdc74ec6cc392cfa53202a0f67100d760b3cba4fd84d3d706a17c7");
  constexpr auto minus_order_8 =
      hex<8>("05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826");
  y[7] &= 0x7fffffff;
  return is_zero(y) | is_equal(y, one) | is_equal(y, minus_one) | is_equal(y, order_8) |
         is_equal(y, minus_order_8);
}

// An item's status before its multiplication. The key must be the one encoding of a point, which
// `is_point` tells for a key without a table, and S must be below the order. Unless it is
// COFACTORLESS, the rule also refuses a key or an R of small order.
template <class IsPoint>
DEVICE u32 first_status_vartime(const Launch& launch, u32 item, IsPoint is_point) {
  const auto is_refused = [&](const Limbs<8>& y) {
    return !(launch.flags & COFACTORLESS) && has_small_order(y).holds_vartime();
  };
  const auto key = read(launch.public_keys, launch.key_of(item));
  if (is_refused(key) || !(launch.key_table_of(item) || is_point(key))) return INVALID_PUBLIC_KEY;
  const bool is_low = Scalar::is_reduced(read(launch.signatures, 2 * item + 1)).holds_vartime();
  return is_low && !is_refused(read(launch.signatures, 2 * item)) ? UNDECIDED : INVALID_SIGNATURE;
}

// `plane` and the next become minus the encoded point. If that is none, the identity stands in and
// it returns false.
DEVICE bool load_negative_vartime(const Launch& launch, Plane plane, u32 item, Limbs<8> y) {
  Limbs<8> x = {};
  const bool is_point = decode_vartime(x, y);
  launch.put(plane, item, is_point ? Integer25519::subtract({}, x) : Limbs<8>{});
  launch.put(Plane(plane + 1), item, is_point ? y : Limbs<8>{{1}});
  return is_point;
}

// Checks what that did, and returns the same. Only a refusal needs the square root again.
DEVICE bool confirm_negative_vartime(const Launch& launch, Plane plane, u32 item, Limbs<8> y) {
  auto x = (-coordinate(launch, plane, item)).to_integer();
  const auto own_y = launch.integer<8>(Plane(plane + 1), item);
  if ((Integer25519::is_reduced(own_y) & is_equal(encode(x, own_y), y)).holds_vartime())
    return true;
  launch.ledger.require(!decode_vartime(x, y));
  return false;
}

// The base becomes minus the key.
KERNEL_BODY void verify_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, read(launch.signatures, 2 * item + 1));
    launch.statuses[item] = first_status_vartime(launch, item, [&](const Limbs<8>& key) {
      return load_negative_vartime(launch, BASE_X, item, key);
    });
  }
}

KERNEL_BODY void verify_scalars(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span point = {launch.signatures + size_t{item} * 64, 32};
    launch.put(SECOND_SCALAR, item, hash_to_scalar(launch, item, point, public_key(launch, item)));
  }
}

// S G - k A must have the very bytes of R. There is no cofactor.
DEVICE u32 verdict(const Launch& launch, u32 item) {
  const Mask same = is_equal(encoded_point(launch, item), read(launch.signatures, 2 * item));
  return same.select(DONE, INVALID_SIGNATURE);
}

// The last step of verifying.
KERNEL_BODY void verify_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] == UNDECIDED) launch.statuses[item] = verdict(launch, item);
  }
}

// The frame of a check of verdicts. `due(item)` gives that of an item which `verify_keys` left
// open.
template <class Due>
KERNEL_BODY void for_each_open_item(const Launch& launch, Due due) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    const u32 first = first_status_vartime(launch, item, [&](const Limbs<8>& key) {
      return confirm_negative_vartime(launch, BASE_X, item, key);
    });
    launch.ledger.require(launch.statuses[item] == (first == UNDECIDED ? due(item) : first));
  }
}

// Once k has been hashed again.
KERNEL_BODY void verify_check(const Launch& launch) {
  for_each_open_item(launch, [&](u32 item) {
    const Shadow steps = Digits<Scalar>::shadow_of(read(launch.signatures, 2 * item + 1)) -
                         Shadow::of(launch.integer<8>(SECOND_SCALAR, item));
    launch.ledger.require(edwards::is_sound(launch, item, steps.canonical()) &
                          edwards::is_normalized(launch, item));
    return verdict(launch, item);
  });
}

}  // namespace ed25519
}  // namespace warpseal
