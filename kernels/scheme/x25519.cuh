// X25519 (RFC 7748). Any 32 bytes are a private key, and any are a peer.
#pragma once

#include "check/edwards.cuh"

namespace warpseal {
namespace x25519 {

using namespace edwards;

DEVICE Limbs<8> private_scalar(const Launch& launch, u32 item) {
  return clamped(read(launch.private_keys, launch.key_of(item)));
}

// The peer's top bit does not count.
DEVICE Limbs<8> peer_of(const Launch& launch, u32 item) {
  auto u = read(launch.inputs, item);
  u[7] &= 0x7fffffff;
  return Integer25519::reduce(u);
}

// The first step of agreeing.
KERNEL_BODY void load_peers(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(BASE_X, item, peer_of(launch, item));
    launch.put(SCALAR, item, private_scalar(launch, item));
  }
}

// The first step of deriving public keys, which takes the table of Edwards25519.
KERNEL_BODY void load_private_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, Scalar::reduce(private_scalar(launch, item)));
  }
}

// AFFINE_X becomes u = (1 + y) / (1 - y). No clamped scalar gives the identity.
KERNEL_BODY void from_edwards(const Launch& launch) {
  const auto y = [&](u32 item) { return coordinate(launch, Y, item); };
  const auto z = [&](u32 item) { return coordinate(launch, ZZ, item); };
  for_each_inverse<Integer25519>(
      launch.items, launch.plane<8>(AFFINE_X), [&](u32 item) { return z(item) - y(item); },
      [&](u32 item, const Integer25519& inverse) {
        launch.put(AFFINE_X, item, (z(item) + y(item)) * inverse);
      });
}

// The last step. Only a peer of small order gives zero.
KERNEL_BODY void write_results(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto u = masked(~is_zero(launch.integer<8>(ZZ, item)), launch.integer<8>(AFFINE_X, item));
    write(launch.outputs, item, u);
    launch.statuses[item] = is_zero(u).select(INVALID_PUBLIC_KEY, DONE);
  }
}

// Whether the result and its status are those of x / z.
DEVICE Mask is_written(const Launch& launch, u32 item, const Integer25519& x,
                       const Integer25519& z) {
  const Mask right = is_quotient(launch, AFFINE_X, item, x, z) &
                     is_equal(read(launch.outputs, item), launch.integer<8>(AFFINE_X, item));
  return is_settled(launch, item, x.is_zero() | z.is_zero(), INVALID_PUBLIC_KEY, right);
}

KERNEL_BODY void check_secrets(const Launch& launch) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    const auto u = Integer25519::from_integer(peer_of(launch, item));
    const Mask sound = is_sound_ladder(launch, item, u, private_scalar(launch, item));
    launch.ledger.require(sound & is_written(launch, item, coordinate(launch, X, item),
                                             coordinate(launch, ZZ, item)));
  }
}

// Once the private keys have been loaded again.
KERNEL_BODY void check_public_keys(const Launch& launch) {
  edwards::for_each_multiple_of_generator(launch, [&](u32 item, Mask sound) {
    const auto y = coordinate(launch, Y, item), z = coordinate(launch, ZZ, item);
    launch.ledger.require(sound & is_written(launch, item, z + y, z - y));
  });
}

}  // namespace x25519
}  // namespace warpseal
