// ECDH (SP 800-56A). An input is the peer's point, and the shared secret is the product's x.
#pragma once

#include "check/products.cuh"

namespace warpseal {

template <class C>
DEVICE Encoding<C> peer_of(const Launch& launch, u32 item) {
  return Encoding<C>(launch.inputs + size_t{item} * POINT_SLOT<C>);
}

// The first step: validates both keys. A peer that is no point is never multiplied.
template <class C>
KERNEL_BODY void ecdh_load(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const bool is_point = load_base_vartime(launch, item, peer_of<C>(launch, item));
    const PrivateScalar<typename C::Scalar> key(launch, item);
    launch.put(SCALAR, item, key.value);
    launch.statuses[item] =
        is_point ? key.valid.select(DONE, INVALID_PRIVATE_KEY) : u32{INVALID_PUBLIC_KEY};
  }
}

// The last step, once the products are normalized.
template <class C>
KERNEL_BODY void ecdh_write(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto x = launch.integer<C::Field::LIMBS>(AFFINE_X, item);
    C::Field::write(launch.outputs, item, masked(Mask::if_zero(launch.statuses[item]), x));
  }
}

template <class C>
KERNEL_BODY void ecdh_check(const Launch& launch) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    if (!confirm_base_vartime(launch, item, peer_of<C>(launch, item))) {
      launch.ledger.require(Mask::if_equal(launch.statuses[item], INVALID_PUBLIC_KEY));
      continue;
    }
    const PrivateScalar<typename C::Scalar> key(launch, item);
    const Mask is_product = is_multiple_of_base<C>(launch, item, key.value);
    const auto x = launch.integer<C::Field::LIMBS>(AFFINE_X, item);
    const Mask right = is_product & is_equal(C::Field::read(launch.outputs, item), x);
    launch.ledger.require(is_settled(launch, item, ~key.valid, INVALID_PRIVATE_KEY, right));
  }
}

}  // namespace warpseal
