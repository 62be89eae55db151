// EC-KCDSA (ISO/IEC 14888-3). An input is the digest's rightmost bits, v. r is the hash of a
// point's x, and has `r_limbs` words. The public key of d is G / d.
#pragma once

#include "hash/hasher.cuh"
#include "scheme/verification.cuh"

namespace warpseal {

// Where r, then s, stand in a column: only on word boundaries, since r may be short.
template <int N>
struct KcdsaSignature {
  size_t start;
  int r_limbs;

  DEVICE KcdsaSignature(const Launch& launch, u32 item)
      : start(size_t{item} * (launch.r_limbs + N)), r_limbs(launch.r_limbs) {}

  DEVICE Limbs<N> r(const u8* column) const { return read(column, r_limbs, r_limbs); }
  DEVICE Limbs<N> s(const u8* column) const { return read(column, r_limbs + N, N); }

  DEVICE void write(u8* column, const Limbs<N>& r, const Limbs<N>& s) const {
    u32* words = reinterpret_cast<u32*>(column) + start;
    UNROLLED
    for (int i = 0; i < N; i++) {
      if (i < r_limbs) words[r_limbs - 1 - i] = swap_bytes(r[i]);
      words[r_limbs + N - 1 - i] = swap_bytes(s[i]);
    }
  }

 private:
  DEVICE Limbs<N> read(const u8* column, int end, int limbs) const {
    const u32* words = reinterpret_cast<const u32*>(column) + start;
    Limbs<N> value;
    UNROLLED
    for (int i = 0; i < N; i++) value[i] = i < limbs ? swap_bytes(words[end - 1 - i]) : 0;
    return value;
  }
};

// (r xor v) mod n.
template <class Scalar, int N>
DEVICE Limbs<N> eckcdsa_challenge(const Launch& launch, u32 item, Limbs<N> r) {
  const auto v = read_integer<N>(launch.inputs, item);
  UNROLLED
  for (int i = 0; i < N; i++) r[i] ^= v[i];
  return Scalar::reduce(r);
}

// No step of this scheme needs the product's y, so the hash of its x takes that plane.
constexpr Plane X_HASH = AFFINE_Y;

// It keeps the rightmost bits.
template <class C, class H>
KERNEL_BODY void eckcdsa_hash_x(const Launch& launch) {
  constexpr int N = C::Field::LIMBS, WORDS = H::DIGEST_WORDS;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto digest = Hasher<H>::finish(to_bytes(launch.integer<N>(AFFINE_X, item)));
    launch.put(X_HASH, item, leading_integer<WORDS>(digest).template slice<N>(0));
  }
}

// d (k - e).
template <class Scalar, int N>
DEVICE Limbs<N> eckcdsa_s(const Launch& launch, u32 item, const Limbs<N>& d, const Limbs<N>& r) {
  const auto e = eckcdsa_challenge<Scalar>(launch, item, r);
  return Scalar::from_integer(d).times(Scalar::subtract(launch.integer<N>(SCALAR, item), e));
}

// The last step of signing.
template <class C>
KERNEL_BODY void eckcdsa_sign(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    const PrivateScalar<Scalar> key(launch, item);
    const auto r = launch.integer<N>(X_HASH, item),
               s = eckcdsa_s<Scalar>(launch, item, key.value, r);
    const Mask usable = ~(is_zero(launch.integer<N>(SCALAR, item)) | is_zero(s));
    const Mask done = end_signing(launch, item, key.valid, usable);
    KcdsaSignature<N>(launch, item).write(launch.outputs, masked(done, r), masked(done, s));
  }
}

// Once x has been hashed again.
template <class C>
KERNEL_BODY void eckcdsa_check(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  for_each_multiple_of_generator<C>(launch, [&](u32 item, Mask right) {
    const PrivateScalar<Scalar> key(launch, item);
    const KcdsaSignature<N> signature(launch, item);
    const auto r = signature.r(launch.outputs), s = signature.s(launch.outputs);
    right = right & is_equal(r, launch.integer<N>(X_HASH, item)) & ~is_zero(s) &
            is_equal(s, eckcdsa_s<Scalar>(launch, item, key.value, r));
    require_signed(launch, item, key.valid, right);
  });
}

// As scheme/verification.cuh describes it: the x of e G + s Q has the hash r.
template <class C>
struct EckcdsaRule {
  using Curve = C;
  using Scalar = typename C::Scalar;
  using Signature = KcdsaSignature<Scalar::LIMBS>;
  static constexpr bool IS_NORMALIZED = true;

  static DEVICE Mask is_in_range(const Launch& launch, u32 item) {
    return is_valid_scalar<Scalar>(Signature(launch, item).s(launch.signatures));
  }

  static DEVICE Combination<C> scalars(const Launch& launch, u32 item) {
    const Signature signature(launch, item);
    return {eckcdsa_challenge<Scalar>(launch, item, signature.r(launch.signatures)),
            signature.s(launch.signatures)};
  }

  static DEVICE bool accepts(const Launch& launch, u32 item) {
    const auto r = Signature(launch, item).r(launch.signatures);
    return is_equal(launch.integer<Scalar::LIMBS>(X_HASH, item), r).holds_vartime();
  }
};

// The first step of deriving public keys: SCALAR becomes 1 / d.
template <class C>
KERNEL_BODY void eckcdsa_load_private_keys(const Launch& launch) {
  using Scalar = typename C::Scalar;
  const auto key = [&](u32 item) { return PrivateScalar<Scalar>(launch, item); };
  for_each_inverse<Scalar>(
      launch.items, launch.plane<Scalar::LIMBS>(SCALAR),
      [&](u32 item) { return Scalar::from_integer(key(item).value); },
      [&](u32 item, const Scalar& inverse) {
        launch.put(SCALAR, item, inverse.to_integer());
        launch.statuses[item] = key(item).valid.select(DONE, INVALID_PRIVATE_KEY);
      });
}

}  // namespace warpseal
