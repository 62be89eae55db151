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

// The last step of signing: r = e + x and s = (k + r) / (1 + d) - r. The key n - 1 cannot sign.
template <class C>
KERNEL_BODY void sm2_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  // Read as it stands, like ECDSA's nonce.
  const auto scaled = [&](u32 item) {
    return Scalar::from_montgomery(Scalar::add(PrivateScalar<Scalar>(launch, item).value, {{1}}));
  };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<N>(PREFIX), scaled, [&](u32 item, const Scalar& inverse) {
        const auto k = launch.integer<N>(SCALAR, item);
        const auto r = Scalar::add(Scalar::reduce(read_integer<N>(launch.inputs, item)),
                                   Scalar::reduce(launch.integer<N>(X, item)));
        const auto sum = Scalar::add(k, r);
        const auto s =
            Scalar::subtract(Scalar::from_montgomery(inverse.to_integer()).times(sum), r);
        const Mask valid_key = PrivateScalar<Scalar>(launch, item).valid & ~scaled(item).is_zero();
        const Mask usable = ~(is_zero(k) | is_zero(r) | is_zero(sum) | is_zero(s));
        const Mask done = end_signing(launch, item, valid_key, usable);
        write_integer(launch.outputs, 2 * item, masked(done, r));
        write_integer(launch.outputs, 2 * item + 1, masked(done, s));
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
    const auto x = Scalar::reduce(launch.integer<Scalar::LIMBS>(X, item));
    write_integer(launch.outputs, 2 * item, masked(~is_zero(k), x));
    write_integer(launch.outputs, 2 * item + 1, k);
    launch.statuses[item] = DONE;
  }
}

// The first step of verifying, which asks for s G + (r + s) Q.
template <class C>
KERNEL_BODY void sm2_verify_scalars(const Launch& launch) {
  using Scalar = typename C::Scalar;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto r = read_integer<Scalar::LIMBS>(launch.signatures, 2 * item);
    const auto s = read_integer<Scalar::LIMBS>(launch.signatures, 2 * item + 1);
    const auto sum = Scalar::add(r, s);
    const Mask in_range = is_valid_scalar<Scalar>(r) & is_valid_scalar<Scalar>(s) & ~is_zero(sum);
    if (!begin_verification<C>(launch, item, in_range)) continue;
    launch.put(SCALAR, item, s);
    launch.put(SECOND_SCALAR, item, sum);
  }
}

// The last step of verifying.
template <class C>
KERNEL_BODY void sm2_verify_point(const Launch& launch) {
  using Scalar = typename C::Scalar;
  end_verification<C>(launch, [&](u32 item) {
    const auto r = read_integer<Scalar::LIMBS>(launch.signatures, 2 * item);
    const auto e = Scalar::reduce(read_integer<Scalar::LIMBS>(launch.inputs, item));
    return has_x_vartime<C>(launch, item, Scalar::subtract(r, e));
  });
}

}  // namespace warpseal
