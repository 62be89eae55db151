// Turns messages into the integers that a signature scheme takes, on any curve.
#pragma once

#include "hash/pieces.cuh"
#include "scheme/launch.cuh"

namespace warpseal {

// The plane DIGEST is a column, as `Launch::inputs` is.
DEVICE u8* digest_of(const Launch& launch, u32 item) {
  u32* plane = launch.workspace + size_t{DIGEST} * launch.items * launch.limbs;
  return reinterpret_cast<u8*>(plane) + size_t{item} * launch.width;
}

// For a curve whose width is no whole number of limbs. It is wider than any digest.
template <int WORDS>
DEVICE void put_short_digest(const Launch& launch, u32 item, const Bytes<WORDS>& digest) {
  CHECK(launch.width > 4 * WORDS);
  const u32 padding = launch.width - 4 * WORDS;
  ROLLED
  for (u32 i = 0; i < padding; i++) digest_of(launch, item)[i] = 0;
  write_unaligned(digest_of(launch, item) + padding, leading_integer<WORDS>(digest));
}

// DIGEST becomes `hash(item, message)`, cut or padded to the curve's width, and big-endian.
template <class H, class Hash>
KERNEL_BODY void for_each_digest(const Launch& launch, Hash hash) {
  const int limbs = launch.limbs, spare = limbs - H::DIGEST_WORDS;
  const int first = spare > 0 || launch.flags & KCDSA ? spare : 0;
  ROLLED
  for (const u32 item : launch.share()) {
    u32* integer = launch.workspace + (size_t{DIGEST} * launch.items + item) * limbs;
    const Span message = launch.messages.at(item);
    if (launch.messages.is_hashed(item)) {
      ROLLED
      for (u32 i = 0; i < launch.width; i++) digest_of(launch, item)[i] = message[i];
      continue;
    }
    const auto digest = hash(item, message);
    if (launch.width % 4 != 0) {
      put_short_digest(launch, item, digest);
      continue;
    }
    ROLLED
    for (int i = 0; i < first; i++) integer[i] = 0;
    UNROLLED
    for (int i = 0; i < H::DIGEST_WORDS; i++) {
      if (first + i >= 0 && first + i < limbs) integer[first + i] = swap_bytes(digest[i]);
    }
  }
}

// For EC-KCDSA one block comes before the message: the public key's x and y, then zeros. They fit
// the shortest block on curves of up to 256 bits.
template <class H>
KERNEL_BODY void message_digests(const Launch& launch) {
  for_each_digest<H>(launch, [&](u32 item, const Span& message) {
    Span key = {};
    Zeros fill = {};
    if constexpr (!IS_SPONGE<H>) {
      if (launch.flags & KCDSA) {
        key = {launch.public_key_of(item) + 1, 2 * launch.width};
        CHECK(key.length <= 64);
        fill.length = 4 * Hasher<H>::BLOCK_WORDS - key.length;
      }
    }
    return hash_of<H>(key, fill, message);
  });
}

}  // namespace warpseal
