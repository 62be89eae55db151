// The paddings of RFC 8017, on the numbers of a launch, a thread to each. The host lays a
// message out; the card masks it, and checks what the public or the private operation gives back.
//
// A mask is checked by applying it again, which must restore the checksum. A verdict or a decoding
// is checked by its own kernel, launched AGAIN.
#pragma once

#include "hash/pieces.cuh"
#include "rsa/launch.cuh"

namespace warpseal {
namespace rsa {

// Which part of an encoded message a mask covers. The other part is its seed.
enum MaskFlag : u32 { PSS_BLOCK = 1 << 8, OAEP_BLOCK = 1 << 9, OAEP_SEED = 1 << 10 };

// The kernel compares what it would write.
constexpr u32 AGAIN = 1 << 11;

// An input of PSS is the salt's length, or this, and then the digest.
constexpr u32 ANY_SALT = ~0u;

DEVICE u8* encoded(const Launch& launch, u32 item) {
  return launch.numbers + size_t{item} * 4 * launch.limbs;
}

DEVICE void put_status(const Launch& launch, u32 item, u32 status) {
  if (launch.flags & AGAIN)
    return launch.ledger.require(Mask::if_equal(launch.statuses[item], status));
  launch.statuses[item] = status;
}

// MGF1. PSS's mask leaves the top bit alone, which lies beyond its encoding.
//
// Each thread of a warp is in another line of memory, so the count of accesses sets the time. The
// mask's words are shifted to where they belong, and are applied four at once.
template <class H>
KERNEL_BODY void mask(const Launch& launch) {
  constexpr int WORDS = H::DIGEST_WORDS;
  struct Part {
    u32 start, length;
  };
  const u32 hash = launch.digest_length, block = 4 * launch.limbs - 1 - hash;
  const bool pss = launch.flags & PSS_BLOCK, of_seed = launch.flags & OAEP_SEED;
  const Part short_part = {pss ? block : 1, hash}, long_part = {pss ? 0 : 1 + hash, block};
  const Part seed = of_seed ? long_part : short_part, target = of_seed ? short_part : long_part;
  const u32 first = target.start / 4, end = (target.start + target.length + 15) / 16 * 4;
  ROLLED
  for (const u32 item : launch.share()) {
    u8* message = encoded(launch, item);
    Bytes<WORDS> stream = {};
    Limbs<4> quad = {};
    u32 before = 0;
    ROLLED
    for (u32 at = first; at < end; at++) {
      const u32 index = at - first;
      const i32 left = target.length - 4 * index;
      if (index % WORDS == 0 && left > 0) {
        stream =
            hash_of<H>(AmongWords{{message + seed.start, seed.length}}, Number{index / WORDS, 4});
      }
      u32 word = left >= 4 ? stream[0] : left > 0 ? stream[0] & ~(~0u >> 8 * left) : 0;
      if (pss && at == 0) word &= 0x7fffffff;
      UNROLLED
      for (int i = 0; i + 1 < WORDS; i++) stream[i] = stream[i + 1];
      quad = quad.slice<4>(1);
      quad[3] = swap_bytes(funnel_right(word, before, target.start % 4 * 8));
      before = word;
      if (at % 4 < 3) continue;
      u32* place = reinterpret_cast<u32*>(message) + at - 3;
      auto words = load<4>(place);
      UNROLLED
      for (int i = 0; i < 4; i++) words[i] ^= quad[i];
      store(place, words);
    }
  }
}

// Compares every byte with the one encoding of the digest.
KERNEL_BODY void verify_pkcs1(const Launch& launch) {
  const u32 length = launch.digest_length, first = launch.limbs - length / 4;
  ROLLED
  for (const u32 item : launch.share()) {
    const u32* found = reinterpret_cast<const u32*>(encoded(launch, item));
    const u32* padding = reinterpret_cast<const u32*>(launch.padding);
    const u32* digest = reinterpret_cast<const u32*>(launch.inputs + size_t{item} * length);
    u32 any = 0;
    ROLLED
    for (u32 at = 0; at < launch.limbs; at += 4) {
      const auto words = load<4>(found + at);
      UNROLLED
      for (u32 i = 0; i < 4; i++) {
        any |= words[i] ^ (at + i < first ? padding[at + i] : digest[at + i - first]);
      }
    }
    put_status(launch, item, any == 0 ? DONE : INVALID_SIGNATURE);
  }
}

// Once the block is unmasked: zeros, a one, the salt; then the hash and the trailer.
template <class H>
KERNEL_BODY void verify_pss(const Launch& launch) {
  constexpr u32 HASH = 4 * H::DIGEST_WORDS;
  const u32 block = 4 * launch.limbs - 1 - HASH;
  ROLLED
  for (const u32 item : launch.share()) {
    const u8* message = encoded(launch, item);
    const u8* input = launch.inputs + size_t{item} * (4 + HASH);
    const u32 wanted = *reinterpret_cast<const u32*>(input);
    u32 at = 0;
    const auto quad = [&] { return load<4>(reinterpret_cast<const u32*>(message + at)); };
    while (at + 16 < block && is_zero(quad()).holds_vartime()) at += 16;
    while (at + 1 < block && message[at] == 0) at++;
    const AmongWords salt = {{message + at + 1, block - 1 - at}};
    const auto hash = hash_of<H>(Zeros{8}, AmongWords{{input + 4, HASH}}, salt);
    const auto found = read_unaligned<H::DIGEST_WORDS>(message + block);
    const bool valid = message[at] == 1 && message[block + HASH] == 0xbc &&
                       (wanted == ANY_SALT || wanted == salt.length) &&
                       is_equal(leading_integer<H::DIGEST_WORDS>(hash), found).holds_vartime();
    put_status(launch, item, valid ? DONE : INVALID_SIGNATURE);
  }
}

// Once both parts are unmasked. An input is the label's hash. A result is the plaintext's length in
// two bytes, zeros, and the plaintext. Every failure takes these same steps, and has one status.
KERNEL_BODY void decode_oaep(const Launch& launch) {
  const u32 hash = launch.digest_length, length = 4 * launch.limbs;
  ROLLED
  for (const u32 item : launch.share()) {
    const u8* message = encoded(launch, item);
    u32 wrong = message[0], plain = 0;
    ROLLED
    for (u32 i = 0; i < hash; i++) wrong |= message[1 + hash + i] ^ launch.inputs[item * hash + i];
    Mask found = Mask::from_word(0);
    ROLLED
    for (u32 i = 1 + 2 * hash; i < length; i++) {
      plain += found.select(1, 0);
      wrong |= found.select(0, message[i] >> 1);
      found = found | Mask::from_bit(message[i]);
    }
    const Mask valid = found & Mask::if_zero(wrong);
    plain = valid.select(plain, 0);
    u8* result = launch.results + size_t{item} * length;
    u32 differences = 0;
    ROLLED
    for (u32 i = 0; i < length; i++) {
      const u32 text = message[i] & Mask::from_bit((length - 1 - i - plain) >> 31).word();
      const u8 byte = i == 0 ? plain >> 8 : i == 1 ? plain : text;
      if (launch.flags & AGAIN) {
        differences |= result[i] ^ byte;
      } else {
        result[i] = byte;
      }
    }
    launch.ledger.require(Mask::if_zero(differences));
    put_status(launch, item, valid.select(DONE, INVALID_CIPHERTEXT));
  }
}

}  // namespace rsa
}  // namespace warpseal
