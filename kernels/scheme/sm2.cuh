// SM2 signatures (GB/T 32918.2). An input is the digest e, which covers the signer's id and key.
#pragma once

#include "curve/sm2.cuh"
#include "hash/sm3.cuh"
#include "scheme/digests.cuh"
#include "scheme/verification.cuh"

namespace warpseal {

CONSTANT_MEMORY Limbs<8> SM2_PARAMETERS[4] = {
    hex<8>("fffffffeffffffffffffffffffffffffffffffff00000000fffffffffffffffc"), Sm2::b(),
    Sm2::generator_x(), Sm2::generator_y()};

// e = SM3(Z, message), where Z = SM3(the id's length in bits, id, a, b, G, public key).
KERNEL_BODY void sm2_digests(const Launch& launch) {
  for_each_digest<Sm3>(launch, [&](u32 item, const Span& message) {
    const Span id = launch.contexts.at(item), key = {launch.public_key_of(item) + 1, 64};
    const LimbBytes parameters = {reinterpret_cast<const u32*>(SM2_PARAMETERS), 128};
    const auto z = hash_of<Sm3>(Number{8 * id.length, 2}, id, parameters, key);
    launch.put(DIGEST, item, leading_integer<8>(z));
    return hash_of<Sm3>(LimbBytes{launch.plane<8>(DIGEST, item)}, message);
  });
}

// 1 + d, read as it stands like ECDSA's nonce. The key n - 1 cannot sign.
template <class Scalar>
DEVICE Scalar sm2_divisor(const PrivateScalar<Scalar>& key) {
  return Scalar::from_montgomery(Scalar::add(key.value, {{1}}));
}

// e + x.
template <class Scalar, int N = Scalar::LIMBS>
DEVICE Limbs<N> sm2_r(const Launch& launch, u32 item) {
  return Scalar::add(Scalar::reduce(read_integer<N>(launch.inputs, item)),
                     Scalar::reduce(launch.integer<N>(AFFINE_X, item)));
}

// The last step of signing: s = (k + r) / (1 + d) - r.
template <class C>
KERNEL_BODY void sm2_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  const auto divisor = [&](u32 item) { return sm2_divisor(PrivateScalar<Scalar>(launch, item)); };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<N>(SECOND_SCALAR), divisor, [&](u32 item, const Scalar& inverse) {
        const auto k = launch.integer<N>(SCALAR, item), r = sm2_r<Scalar>(launch, item);
        const auto sum = Scalar::add(k, r);
        const auto s =
            Scalar::subtract(Scalar::from_montgomery(inverse.to_integer()).times(sum), r);
        const Mask valid_key = PrivateScalar<Scalar>(launch, item).valid & ~divisor(item).is_zero();
        const Mask usable = ~(is_zero(k) | is_zero(r) | is_zero(sum) | is_zero(s));
        const Mask done = end_signing(launch, item, valid_key, usable);
        write_integer(launch.outputs, 2 * item, masked(done, r));
        write_integer(launch.outputs, 2 * item + 1, masked(done, s));
      });
}

template <class Scalar, int N>
DEVICE Mask is_sm2_pair(const Limbs<N>& r, const Limbs<N>& s) {
  return is_valid_scalar<Scalar>(r) & is_valid_scalar<Scalar>(s) & ~is_zero(Scalar::add(r, s));
}

// k = s + (r + s) d, on the bytes that will be sent.
template <class C>
KERNEL_BODY void sm2_check(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const PrivateScalar<Scalar> key(launch, item);
    const auto r = read_integer<N>(launch.outputs, 2 * item);
    const auto s = read_integer<N>(launch.outputs, 2 * item + 1);
    const auto k = Scalar::add(s, Scalar::from_integer(Scalar::add(r, s)).times(key.value));
    right = right & is_sm2_pair<Scalar>(r, s) & is_equal(r, sm2_r<Scalar>(launch, item)) &
            is_equal(k, launch.integer<N>(SCALAR, item));
    require_signed(launch, item, key.valid & ~sm2_divisor(key).is_zero(), right);
  });
}

// The last step of presigning: writes the entries that crates/cpu/src/weierstrass/presigned.rs
// describes.
template <class C>
KERNEL_BODY void sm2_presign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto k = launch.integer<Scalar::LIMBS>(SCALAR, item);
    const auto x = Scalar::reduce(launch.integer<Scalar::LIMBS>(AFFINE_X, item));
    write_integer(launch.outputs, 2 * item, masked(~is_zero(k), x));
    write_integer(launch.outputs, 2 * item + 1, k);
  }
}

// The host passes over an entry whose x is zero.
template <class C>
KERNEL_BODY void sm2_check_presigned(const Launch& launch) {
  constexpr int N = C::Scalar::LIMBS;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const auto x = read_integer<N>(launch.outputs, 2 * item);
    const auto k = read_integer<N>(launch.outputs, 2 * item + 1);
    right = right & is_equal(x, C::Scalar::reduce(launch.integer<N>(AFFINE_X, item))) &
            is_equal(k, launch.integer<N>(SCALAR, item));
    launch.ledger.require(is_zero(x) | right);
  });
}

// As scheme/verification.cuh describes it: s G + (r + s) Q has the x of r - e.
struct Sm2Rule {
  using Curve = Sm2;
  using Scalar = Curve::Scalar;
  static constexpr bool IS_NORMALIZED = false;

  static DEVICE Limbs<8> part(const Launch& launch, u32 item, u32 i) {
    return read_integer<8>(launch.signatures, 2 * item + i);
  }

  static DEVICE Mask is_in_range(const Launch& launch, u32 item) {
    return is_sm2_pair<Scalar>(part(launch, item, 0), part(launch, item, 1));
  }

  static DEVICE Combination<Curve> scalars(const Launch& launch, u32 item) {
    const auto s = part(launch, item, 1);
    return {s, Scalar::add(part(launch, item, 0), s)};
  }

  static DEVICE bool accepts(const Launch& launch, u32 item) {
    const auto e = Scalar::reduce(read_integer<8>(launch.inputs, item));
    return has_x_vartime<Curve>(launch, item, Scalar::subtract(part(launch, item, 0), e));
  }
};

}  // namespace warpseal
