// Signing nonces. Each kernel leaves a secret integer below n in SCALAR.
#pragma once

#include "hash/hasher.cuh"
#include "scheme/launch.cuh"

namespace warpseal {

// k is the leading 64 bits more than n's limbs of
//   SHA-512(seed, scheme, item, key, digest)
// modulo n. The scheme's code and the item's index take 4 bytes each, and key and digest whole
// limbs. Every part has a fixed length, and up to 256 bits all fit one block. A private key or
// digest that the operation lacks counts as zero.
//
// Above 448 bits one hash is too short. Two are joined, with 4 bytes of 0 and of 1 after the
// digest.
template <class C>
KERNEL_BODY void random_nonces(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    Limbs<N> key = {}, digest = {};
    if (launch.private_keys) key = Scalar::read(launch.private_keys, launch.key_of(item));
    if (launch.inputs) digest = Scalar::read(launch.inputs, item);
    const auto message = to_bytes(read_integer<8>(launch.seed, 0)) +
                         Bytes<2>{{launch.scheme, item}} + to_bytes(key) + to_bytes(digest);
    if constexpr (N + 2 <= Sha512::DIGEST_WORDS) {
      const auto wide = leading_integer<N + 2>(Hasher<Sha512>::finish(message));
      launch.put(SCALAR, item, Scalar::reduce_wide(wide));
    } else {
      const auto half = [&](u32 i) { return Hasher<Sha512>::finish(message + Bytes<1>{{i}}); };
      launch.put(SCALAR, item, Scalar::reduce_wide(leading_integer<N + 2>(half(0) + half(1))));
    }
  }
}

// The bytes of two integers of BYTES bytes each, back to back.
template <int BYTES, int N>
DEVICE Bytes<BYTES / 2> to_bytes(const Limbs<N>& first, const Limbs<N>& second) {
  if constexpr (BYTES == 4 * N) {
    return to_bytes(first) + to_bytes(second);
  } else {
    static_assert(BYTES == 4 * N - 2);
    Limbs<2 * N - 1> both;
    UNROLLED
    for (int i = 0; i < 2 * N - 1; i++) {
      both[i] =
          second.or_zero(i) | funnel_right(first.or_zero(i - N), first.or_zero(i - N + 1), 16);
    }
    return to_bytes(both);
  }
}

// RFC 6979, section 3.2; z is the digest modulo n.
//
// A candidate that is out of range is thrown away, and says nothing of the next, so the number of
// tries is no secret. The steps that change K run in one loop, to keep the code small.
template <class Scalar, class H, int N = Scalar::LIMBS>
DEVICE Limbs<N> rfc6979_nonce(const Limbs<N>& key, const Limbs<N>& z) {
  constexpr int WORDS = H::DIGEST_WORDS;
  constexpr int PARTS = (N + WORDS - 1) / WORDS;
  Bytes<WORDS> v, k = {};
  UNROLLED
  for (u32& word : v.word) word = 0x01010101;

  ROLLED
  for (u32 step = 0;; step++) {
    const Hmac<H> mac(k);
    // After a new K comes a new V, and from the second on, a candidate.
    const int outputs = step == 0 ? 0 : step == 1 ? 1 : 1 + PARTS;
    Bytes<PARTS * WORDS> t = {};
    ROLLED
    for (int i = 0; i < outputs; i++) {
      v = mac.of(v);
      UNROLLED
      for (int j = 0; j < PARTS * WORDS; j++) {
        t[j] = j + WORDS < PARTS * WORDS ? t[j + WORDS] : v[j % WORDS];
      }
    }
    if (step < 2) {
      k = mac.template of<3>(v + after_byte(step, to_bytes<Scalar::BYTES>(key, z)));
      continue;
    }
    const auto candidate = shift_right(leading_integer<N>(t), 32 * N - Scalar::Modulus::BITS);
    if (is_valid_scalar<Scalar>(candidate).declassify()) return candidate;
    k = mac.template of<3>(v + Bytes<1>{});
  }
}

template <class C, class H>
KERNEL_BODY void rfc6979_nonces(const Launch& launch) {
  using Scalar = typename C::Scalar;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto z = Scalar::reduce(Scalar::read(launch.inputs, item));
    launch.put(SCALAR, item,
               rfc6979_nonce<Scalar, H>(PrivateScalar<Scalar>(launch, item).value, z));
  }
}

}  // namespace warpseal
