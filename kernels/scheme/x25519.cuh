// X25519 (RFC 7748). Any 32 bytes are a private key, and any are a peer.
#pragma once

#include "curve25519/steps.cuh"

namespace warpseal {
namespace x25519 {

using namespace edwards;

DEVICE Limbs<8> private_scalar(const Launch& launch, u32 item) {
  return clamped(read(launch.private_keys, launch.key_of(item)));
}

// The first step of agreeing. The peer's top bit does not count.
KERNEL_BODY void load_peers(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    auto u = read(launch.inputs, item);
    u[7] &= 0x7fffffff;
    launch.put(X, item, Integer25519::reduce(u));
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

// X over ZZ becomes u = (1 + y) / (1 - y).
KERNEL_BODY void from_edwards(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto y = launch.residue<Integer25519>(Y, item),
               z = launch.residue<Integer25519>(ZZ, item);
    launch.put(X, item, z + y);
    launch.put(ZZ, item, z - y);
  }
}

// The last step, once X is normalized. Only a peer of small order gives zero.
KERNEL_BODY void write_results(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto u = masked(~is_zero(launch.integer<8>(ZZ, item)), launch.integer<8>(X, item));
    write(launch.outputs, item, u);
    launch.statuses[item] = is_zero(u).select(INVALID_PUBLIC_KEY, DONE);
  }
}

}  // namespace x25519
}  // namespace warpseal
