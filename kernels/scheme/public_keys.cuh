// Derives public keys, and writes points out.
#pragma once

#include "check/products.cuh"

namespace warpseal {

// The first step: SCALAR becomes the private key.
template <class C>
KERNEL_BODY void load_private_keys(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const PrivateScalar<typename C::Scalar> key(launch, item);
    launch.put(SCALAR, item, key.value);
    launch.statuses[item] = key.valid.select(DONE, INVALID_PRIVATE_KEY);
  }
}

template <class C>
DEVICE u8* point_slot(const Launch& launch, u32 item) {
  u8* column = launch.flags & TO_OWN_KEYS ? launch.own_keys : launch.outputs;
  return column + size_t{item} * POINT_SLOT<C>;
}

// Writes the normalized products out, uncompressed.
template <class C>
KERNEL_BODY void encode_points(const Launch& launch) {
  constexpr int N = C::Field::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    encode_point<N, C::Field::BYTES>(point_slot<C>(launch, item), launch.integer<N>(AFFINE_X, item),
                                     launch.integer<N>(AFFINE_Y, item));
  }
}

// Whether the slot has the normalized product.
template <class C>
DEVICE Mask holds_product(const Launch& launch, u32 item, const u8* slot) {
  constexpr int N = C::Field::LIMBS;
  return holds_point<N, C::Field::BYTES>(slot, launch.integer<N>(AFFINE_X, item),
                                         launch.integer<N>(AFFINE_Y, item));
}

// Without NEEDS_Y a key is its x alone. The status of an item that goes on to sign is not the
// key's.
template <class C>
KERNEL_BODY void check_public_keys(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const PrivateScalar<Scalar> key(launch, item);
    const auto k = launch.integer<N>(SCALAR, item);
    right =
        right & (launch.flags & KCDSA ? is_equal(Scalar::from_integer(k).times(key.value), {{1}})
                                      : is_equal(k, key.value));
    right = right &
            (launch.flags & NEEDS_Y ? holds_product<C>(launch, item, point_slot<C>(launch, item))
                                    : is_equal(C::Field::read(launch.outputs, item),
                                               launch.integer<N>(AFFINE_X, item)));
    launch.ledger.require(launch.flags & TO_OWN_KEYS
                              ? right
                              : is_settled(launch, item, ~key.valid, INVALID_PRIVATE_KEY, right));
  });
}

}  // namespace warpseal
