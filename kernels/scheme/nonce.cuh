// Signing nonces. Each kernel leaves a secret integer below n in SCALAR.
#pragma once

#include "hash/hasher.cuh"
#include "scheme/launch.cuh"

namespace warpseal {

// k is the leading 64 bits more than n's width of
//   SHA-512(seed, scheme, item, key, digest)
// modulo n. The scheme's code and the item's index take 4 bytes each. Every part has a fixed
// length, and up to 256 bits all fit one block. A private key or digest that the operation lacks
// counts as zero.
template <class C>
KERNEL_BODY void random_nonces(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    Limbs<N> key = {}, digest = {};
    if (launch.private_keys) key = read_integer<N>(launch.private_keys, launch.key_of(item));
    if (launch.inputs) digest = read_integer<N>(launch.inputs, item);
    const auto message = to_bytes(read_integer<8>(launch.seed, 0)) +
                         Bytes<2>{{launch.scheme, item}} + to_bytes(key) + to_bytes(digest);
    const auto wide = leading_integer<N + 2>(Hasher<Sha512>::finish(message));
    launch.put(SCALAR, item, Scalar::reduce_wide(wide));
  }
}

// RFC 6979, section 3.2, for an order that fills its limbs; z is the digest modulo n.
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
      k = mac.template of<3>(v + after_byte(step, to_bytes(key) + to_bytes(z)));
      continue;
    }
    const auto candidate = leading_integer<N>(t);
    if (is_valid_scalar<Scalar>(candidate).declassify()) return candidate;
    k = mac.template of<3>(v + Bytes<1>{});
  }
}

template <class C, class H>
KERNEL_BODY void rfc6979_nonces(const Launch& launch) {
  using Scalar = typename C::Scalar;
  static_assert(Scalar::Modulus::BITS == 32 * Scalar::LIMBS);
  ROLLED
  for (const u32 item : launch.share()) {
    const auto z = Scalar::reduce(read_integer<Scalar::LIMBS>(launch.inputs, item));
    launch.put(SCALAR, item,
               rfc6979_nonce<Scalar, H>(PrivateScalar<Scalar>(launch, item).value, z));
  }
}

}  // namespace warpseal
