// ECDH (SP 800-56A). An input is the peer's point, and the shared secret is the product's x.
#pragma once

#include "scheme/points.cuh"

namespace warpseal {

// The first step: validates both keys. A peer that is no point is never multiplied; G stands in.
template <class C>
KERNEL_BODY void ecdh_load(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    Affine<C> peer;
    const bool is_point = decode_point_vartime(launch.inputs + size_t{item} * POINT_SLOT<C>, peer);
    if (!is_point) peer = Affine<C>::generator();
    launch.put(X, item, peer.x);
    launch.put(Y, item, peer.y);

    const PrivateScalar<typename C::Scalar> key(launch, item);
    launch.put(SCALAR, item, key.value);
    launch.statuses[item] =
        is_point ? key.valid.select(DONE, INVALID_PRIVATE_KEY) : u32{INVALID_PUBLIC_KEY};
  }
}

// The last step, once the points are normalized.
template <class C>
KERNEL_BODY void ecdh_write(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto x = launch.integer<C::Field::LIMBS>(X, item);
    C::Field::write(launch.outputs, item, masked(Mask::if_zero(launch.statuses[item]), x));
  }
}

}  // namespace warpseal
