// What the verifications of all schemes share, before and after `multiply_twice_vartime`.
#pragma once

#include "scheme/points.cuh"

namespace warpseal {

// Puts an item's public key in X and Y, unless it has a table; false if it is no point.
template <class C>
DEVICE bool load_public_key_vartime(const Launch& launch, u32 item) {
  if (launch.key_table_of(item)) return true;
  Affine<C> key;
  if (!decode_point_vartime(launch.public_key_of(item), key)) return false;
  launch.put(X, item, key.x);
  launch.put(Y, item, key.y);
  return true;
}

// Loads the key and sets the status. Returns whether the item still needs its two scalars.
template <class C>
DEVICE bool begin_verification(const Launch& launch, u32 item, Mask signature_in_range) {
  const u32 status = load_public_key_vartime<C>(launch, item)
                         ? signature_in_range.select(UNDECIDED, INVALID_SIGNATURE)
                         : u32{INVALID_PUBLIC_KEY};
  launch.statuses[item] = status;
  return status == UNDECIDED;
}

// Gives each item that is still open its verdict. Infinity is never valid.
template <class C, class IsValid>
KERNEL_BODY void end_verification(const Launch& launch, IsValid is_valid) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != UNDECIDED) continue;
    const bool finite = !is_zero(launch.integer<C::Field::LIMBS>(ZZ, item)).holds_vartime();
    launch.statuses[item] = finite && is_valid(item) ? DONE : INVALID_SIGNATURE;
  }
}

// Whether the x of the item's finite point is r modulo n, without an inversion. Since
// n < p < 2n, that x is r or r + n.
template <class C>
DEVICE bool has_x_vartime(const Launch& launch, u32 item, typename C::Scalar::Integer r) {
  using F = typename C::Field;
  const F zz = launch.residue<F>(ZZ, item);
  const auto x = launch.residue<F>(X, item).to_integer();
  if (is_equal(zz.times(r), x).holds_vartime()) return true;
  if (add_to(r, C::Scalar::modulus()) || !F::is_reduced(r).holds_vartime()) return false;
  return is_equal(zz.times(r), x).holds_vartime();
}

// Gives compressed public keys their y, for a digest that covers it. Only a key that an item brings
// can be compressed, so no two threads write one slot.
template <class C>
KERNEL_BODY void decompress_keys_vartime(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    u8* slot = launch.public_key_of(item);
    Affine<C> key;
    if (slot[0] != 4 && decode_point_vartime(slot, key)) {
      encode_point<C::Field::LIMBS, C::Field::BYTES>(slot, key.x.to_integer(), key.y.to_integer());
    }
  }
}

}  // namespace warpseal
