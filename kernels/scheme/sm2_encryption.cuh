// SM2 encryption (GB/T 32918.4). A ciphertext is the point C1 = k G, the hash C3 and the masked
// message C2. Outputs lie back to back, as the messages do. The host clears a failed item's.
#pragma once

#include "curve/sm2.cuh"
#include "hash/pieces.cuh"
#include "hash/sm3.cuh"
#include "scheme/ecdh.cuh"
#include "scheme/public_keys.cuh"

namespace warpseal {

// Calls `use(index, byte)` on `length` bytes of the key stream of the normalized product. Returns
// whether they are all zeros, which the standard forbids.
template <class Use>
DEVICE Mask for_each_key_byte(const Launch& launch, u32 item, u32 length, Use use) {
  auto point =
      to_bytes(launch.integer<8>(AFFINE_X, item)) + to_bytes(launch.integer<8>(AFFINE_Y, item));
  auto state = Sm3::initial();
  Hasher<Sm3>::compress(state, point.word);
  u32 any = 0;
  ROLLED
  for (u32 at = 0; at < length; at += 32) {
    const auto stream = Hasher<Sm3>::finish(Bytes<1>{{at / 32 + 1}}, state, 1);
    UNROLLED
    for (u32 i = 0; i < 32; i++) {
      if (at + i >= length) continue;
      const u32 byte = stream[i / 4] >> (24 - i % 4 * 8) & 0xff;
      use(at + i, byte);
      any |= byte;
    }
  }
  return Mask::if_zero(any);
}

// Writes `from` xor the key stream. Returns whether that stream is forbidden.
DEVICE Mask apply_key_stream(const Launch& launch, u32 item, const Span& from, u8* to) {
  return for_each_key_byte(launch, item, from.length,
                           [&](u32 i, u32 byte) { to[i] = from[i] ^ byte; });
}

// Clears `right` unless `to` is as `apply_key_stream` leaves it, and returns the same.
DEVICE Mask confirm_key_stream(const Launch& launch, u32 item, const Span& from, const u8* to,
                               Mask& right) {
  u32 wrong = 0;
  const Mask forbidden = for_each_key_byte(
      launch, item, from.length, [&](u32 i, u32 byte) { wrong |= to[i] ^ from[i] ^ byte; });
  right = right & Mask::if_zero(wrong);
  return forbidden;
}

DEVICE Limbs<8> check_hash(const Launch& launch, u32 item, const Span& plaintext) {
  const LimbBytes x = {launch.plane<8>(AFFINE_X, item)}, y = {launch.plane<8>(AFFINE_Y, item)};
  return leading_integer<8>(hash_of<Sm3>(x, plaintext, y));
}

DEVICE u8* ciphertext_of(const Launch& launch, u32 item) {
  return launch.outputs + size_t{item} * (POINT_SLOT<Sm2> + 32) + launch.messages.offset(item);
}

// Between the two multiplications: writes C1, and readies the second set of planes for k times the
// recipient's key.
KERNEL_BODY void sm2_encrypt_load(const Launch& launch) {
  const Launch second = launch.second<8>();
  ROLLED
  for (const u32 item : launch.share()) {
    encode_point(ciphertext_of(launch, item), launch.integer<8>(AFFINE_X, item),
                 launch.integer<8>(AFFINE_Y, item));
    second.put(SCALAR, item, launch.integer<8>(SCALAR, item));
    const bool is_point =
        load_base_vartime(second, item, Encoding<Sm2>(launch.public_key_of(item)));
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

// The first check of encrypting.
KERNEL_BODY void sm2_check_c1(const Launch& launch) {
  for_each_multiple_of_generator<Sm2>(launch, [&](u32 item, Mask right) {
    right = right & holds_product<Sm2>(launch, item, ciphertext_of(launch, item));
    launch.ledger.require(right | Mask::if_equal(launch.statuses[item], REDO));
  });
}

KERNEL_BODY void sm2_check_encrypted(const Launch& launch) {
  const Launch second = launch.second<8>();
  ROLLED
  for (const u32 item : launch.share()) {
    if (!confirm_base_vartime(second, item, Encoding<Sm2>(launch.public_key_of(item)))) {
      launch.ledger.require(Mask::if_equal(launch.statuses[item], INVALID_PUBLIC_KEY));
      continue;
    }
    const Span plaintext = launch.messages.at(item);
    const u8* hash = ciphertext_of(launch, item) + POINT_SLOT<Sm2>;
    Mask right = is_multiple_of_base<Sm2>(second, item, launch.integer<8>(SCALAR, item));
    right = right & is_equal(check_hash(second, item, plaintext), read_unaligned<8>(hash));
    const Mask forbidden = confirm_key_stream(second, item, plaintext, hash + 32, right);
    require_signed(launch, item, Mask::from_word(~0u), right & ~forbidden);
  }
}

// C3 stands among the signatures.
DEVICE Mask has_its_hash(const Launch& launch, u32 item, const Span& plaintext) {
  return is_equal(check_hash(launch, item, plaintext), read_integer<8>(launch.signatures, item));
}

// The last step of decrypting, after those of ECDH with C1.
KERNEL_BODY void sm2_decrypt(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const Span masked_text = launch.messages.at(item);
    u8* plaintext = launch.outputs + launch.messages.offset(item);
    const Mask forbidden = apply_key_stream(launch, item, masked_text, plaintext);
    const Mask whole = has_its_hash(launch, item, {plaintext, masked_text.length});
    const Mask valid_key = Mask::if_zero(launch.statuses[item]);
    const Mask bad_point = Mask::if_equal(launch.statuses[item], INVALID_PUBLIC_KEY);
    const Mask damaged = bad_point | (valid_key & (forbidden | ~whole));
    launch.statuses[item] = damaged.select(INVALID_CIPHERTEXT, launch.statuses[item]);
  }
}

KERNEL_BODY void sm2_check_decrypted(const Launch& launch) {
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    if (!confirm_base_vartime(launch, item, peer_of<Sm2>(launch, item))) {
      launch.ledger.require(Mask::if_equal(launch.statuses[item], INVALID_CIPHERTEXT));
      continue;
    }
    const PrivateScalar<Sm2::Scalar> key(launch, item);
    const Span masked_text = launch.messages.at(item);
    const u8* plaintext = launch.outputs + launch.messages.offset(item);
    Mask right = is_multiple_of_base<Sm2>(launch, item, key.value);
    const Mask forbidden = confirm_key_stream(launch, item, masked_text, plaintext, right);
    const Mask whole = ~forbidden & has_its_hash(launch, item, {plaintext, masked_text.length});
    const u32 due = key.valid.select(whole.select(DONE, INVALID_CIPHERTEXT), INVALID_PRIVATE_KEY);
    launch.ledger.require(right & Mask::if_equal(launch.statuses[item], due));
  }
}

}  // namespace warpseal
