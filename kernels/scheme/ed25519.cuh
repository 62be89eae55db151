// Ed25519 and its variants (RFC 8032). A private key is a seed. Both hashes of a signature read the
// message from the card's own copy, which nobody can change in between.
#pragma once

#include "curve25519/steps.cuh"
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
  return {launch.public_keys + size_t{launch.key_of(item)} * 32, 32};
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

// The first step of Ed25519ph on messages. The scratch is free until the last hash has been made.
KERNEL_BODY void prehash(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto digest = hash_of<Sha512>(launch.messages.at(item));
    store(digest_in_scratch(launch, item), little_endian(digest));
  }
}

// SCALAR and SECOND_SCALAR become the secret scalar, and DIGEST the secret half that makes nonces.
KERNEL_BODY void load_private_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto seed = to_bytes(read_integer<8>(launch.private_keys, launch.key_of(item)));
    const auto halves = little_endian(Hasher<Sha512>::finish(seed));
    const auto scalar = Scalar::reduce(clamped(halves.slice<8>(0)));
    launch.put(SCALAR, item, scalar);
    launch.put(SECOND_SCALAR, item, scalar);
    launch.put(DIGEST, item, halves.slice<8>(8));
    launch.statuses[item] = DONE;
  }
}

KERNEL_BODY void nonces(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span secret = bytes_of(launch.plane<8>(DIGEST, item));
    launch.put(SCALAR, item, hash_to_scalar(launch, item, secret, {}));
  }
}

// The last step of signing: writes R, and S = r + k a.
KERNEL_BODY void sign(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    write(launch.outputs, 2 * item, encoded_point(launch, item));
    const Span point = {launch.outputs + size_t{item} * 64, 32};
    const auto k =
        Scalar::from_integer(hash_to_scalar(launch, item, point, public_key(launch, item)));
    const auto product = k.times(launch.integer<8>(SECOND_SCALAR, item));
    write(launch.outputs, 2 * item + 1, Scalar::add(launch.integer<8>(SCALAR, item), product));
  }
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

// The first step of verifying: the key must be the one encoding of a point, and S below the order.
// The STRICT rule also refuses a key or an R of small order.
template <bool STRICT>
KERNEL_BODY void verify_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto s = read(launch.signatures, 2 * item + 1);
    launch.statuses[item] = Scalar::is_reduced(s).select(UNDECIDED, INVALID_SIGNATURE);
    launch.put(SCALAR, item, s);
    if constexpr (STRICT) {
      if (has_small_order(read(launch.public_keys, launch.key_of(item))).holds_vartime()) {
        launch.statuses[item] = INVALID_PUBLIC_KEY;
        continue;
      }
      if (has_small_order(read(launch.signatures, 2 * item)).holds_vartime()) {
        launch.statuses[item] = INVALID_SIGNATURE;
      }
    }
    if (launch.key_table_of(item)) continue;
    Limbs<8> x, y = read(launch.public_keys, launch.key_of(item));
    if (decode_vartime(x, y)) {
      launch.put(X, item, Integer25519::subtract({}, x));
      launch.put(Y, item, y);
    } else {
      launch.statuses[item] = INVALID_PUBLIC_KEY;
    }
  }
}

KERNEL_BODY void verify_scalars(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span point = {launch.signatures + size_t{item} * 64, 32};
    launch.put(SECOND_SCALAR, item, hash_to_scalar(launch, item, point, public_key(launch, item)));
  }
}

// The last step of verifying: S G - k A must have the very bytes of R. There is no cofactor.
KERNEL_BODY void verify_point(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    const Mask same = is_equal(encoded_point(launch, item), read(launch.signatures, 2 * item));
    launch.statuses[item] = same.select(DONE, INVALID_SIGNATURE);
  }
}

}  // namespace ed25519
}  // namespace warpseal
