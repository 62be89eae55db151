// SM2 encryption (GB/T 32918.4). A ciphertext is the point C1 = k G, the hash C3 and the masked
// message C2. Outputs lie back to back, as the messages do. The host clears a failed item's.
#pragma once

#include "curve/sm2.cuh"
#include "hash/pieces.cuh"
#include "hash/sm3.cuh"
#include "scheme/verification.cuh"

namespace warpseal {

// Writes `from` xor the key stream of the shared point in X and Y. Returns whether that stream is
// all zeros, which the standard forbids.
DEVICE Mask apply_key_stream(const Launch& launch, u32 item, const Span& from, u8* to) {
  auto point = to_bytes(launch.integer<8>(X, item)) + to_bytes(launch.integer<8>(Y, item));
  auto state = Sm3::initial();
  Hasher<Sm3>::compress(state, point.word);
  u32 any = 0;
  ROLLED
  for (u32 at = 0; at < from.length; at += 32) {
    const auto stream = Hasher<Sm3>::finish(Bytes<1>{{at / 32 + 1}}, state, 1);
    UNROLLED
    for (u32 i = 0; i < 32; i++) {
      if (at + i >= from.length) continue;
      const u32 byte = stream[i / 4] >> (24 - i % 4 * 8) & 0xff;
      to[at + i] = from[at + i] ^ byte;
      any |= byte;
    }
  }
  return Mask::if_zero(any);
}

DEVICE Limbs<8> check_hash(const Launch& launch, u32 item, const Span& plaintext) {
  const LimbBytes x = {launch.plane<8>(X, item)}, y = {launch.plane<8>(Y, item)};
  return leading_integer<8>(hash_of<Sm3>(x, plaintext, y));
}

DEVICE u8* ciphertext_of(const Launch& launch, u32 item) {
  return launch.outputs + size_t{item} * (POINT_SLOT<Sm2> + 32) + launch.messages.offset(item);
}

// Between the two multiplications: writes C1, and loads the recipient's key. For a key that is no
// point, G stands in.
KERNEL_BODY void sm2_encrypt_load(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    encode_point(ciphertext_of(launch, item), launch.integer<8>(X, item),
                 launch.integer<8>(Y, item));
    Affine<Sm2> key;
    const bool is_point = decode_point_vartime(launch.public_key_of(item), key);
    if (!is_point) key = Affine<Sm2>::generator();
    launch.put(X, item, key.x);
    launch.put(Y, item, key.y);
    launch.statuses[item] = is_point ? DONE : INVALID_PUBLIC_KEY;
  }
}

// The last step of encrypting. With a message of one byte, one item in 256 is left to the host.
KERNEL_BODY void sm2_encrypt(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    if (launch.statuses[item] != DONE) continue;
    const Span plaintext = launch.messages.at(item);
    u8* hash = ciphertext_of(launch, item) + POINT_SLOT<Sm2>;
    write_unaligned(hash, check_hash(launch, item, plaintext));
    const Mask unusable = apply_key_stream(launch, item, plaintext, hash + 32) |
                          is_zero(launch.integer<8>(SCALAR, item));
    launch.statuses[item] = unusable.select(REDO, DONE);
  }
}

// The last step of decrypting, after those of ECDH with C1. C3 stands among the signatures.
KERNEL_BODY void sm2_decrypt(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span masked_text = launch.messages.at(item);
    u8* plaintext = launch.outputs + launch.messages.offset(item);
    const Mask forbidden = apply_key_stream(launch, item, masked_text, plaintext);
    const Mask whole = is_equal(check_hash(launch, item, {plaintext, masked_text.length}),
                                read_integer<8>(launch.signatures, item));
    const Mask valid_key = Mask::if_zero(launch.statuses[item]);
    const Mask bad_point = Mask::if_zero(launch.statuses[item] ^ INVALID_PUBLIC_KEY);
    const Mask damaged = bad_point | (valid_key & (forbidden | ~whole));
    launch.statuses[item] = damaged.select(INVALID_CIPHERTEXT, launch.statuses[item]);
  }
}

}  // namespace warpseal
