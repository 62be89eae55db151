// RSA's public operation, and all of the private one but its exponentiation, in integer limbs.
//
// The private one blinds without an inversion. With a random r and f = r^(e - 1), the base is m f
// r, and m^d = (m f r)^(d - 1) m f. Its result is raised to e again before it is released.
#pragma once

#include "check/products_modulo.cuh"
#include "hash/hasher.cuh"
#include "rsa/integer.cuh"
#include "rsa/layout.cuh"

namespace warpseal {
namespace rsa {

// A thread's limbs of number `index` of a big-endian column, from limb `first` on.
template <int L>
DEVICE Limbs<L> read_number(const Launch& launch, const Team& team, u32 index, u32 first = 0) {
  return read_integer<L>(launch.numbers,
                         ((index + 1) * launch.limbs - first) / L - 1 - team.rank());
}

// Where a thread's limbs of an item's result lie, big-endian.
template <int L>
DEVICE u32* result_of(const Launch& launch, const Team& team, u32 item) {
  return reinterpret_cast<u32*>(launch.results) +
         size_t{(item + 1) * team.size() - 1 - team.rank()} * L;
}

// R^2 is Montgomery's form of 2^bits: a few doublings of one, and then squarings.
template <int L>
DEVICE void find_radix_square(const Team& team, const u32* modulus, u32 words, u32* square) {
  const IntegerMultiplier<L> m(team, modulus, words);
  const u32 bits = 32 * words, doublings = bits / (bits & (0 - bits));
  auto power = m.one();
  ROLLED
  for (u32 i = 0; i < doublings; i++) power = m.add(power, power);
  ROLLED
  for (u32 exponent = doublings; exponent < bits; exponent *= 2) power = m.square(power);
  m.write(square, power);
}

template <int L>
KERNEL_BODY void prepare_moduli(const Launch& launch) {
  const Team team(launch.team);
  const u32 key = team.index();
  if (key >= launch.keys) return;
  const u32* modulus = PublicKey(launch, key).modulus();
  find_radix_square<L>(team, modulus, launch.limbs, whole(launch, RADIX_SQUARE, key));
}

// R^2 / R is R.
template <int L>
KERNEL_BODY void check_moduli(const Launch& launch) {
  const Team team(launch.team);
  const u32 key = team.index();
  if (key >= launch.keys) return;
  const IntegerMultiplier<L> m(team, PublicKey(launch, key).modulus(), launch.limbs);
  const auto radix = m.multiply(m.read(whole(launch, RADIX_SQUARE, key)), m.plain_one());
  launch.ledger.require(m.are_equal(m.reduced(radix), m.one()));
}

template <int L>
KERNEL_BODY void prepare_primes(const Launch& launch) {
  const Team team(launch.team);
  const u32 index = team.index();
  if (index >= 2 * launch.keys) return;
  const u32* prime = PrivateKey(launch, index / 2).prime(index % 2);
  find_radix_square<L>(team, prime, launch.limbs / 2, half(launch, PRIME_RADIX_SQUARE, index));
}

// x^(e - 1) in Montgomery's form, for a public and odd e. All teams take the steps that any key
// of the launch needs, so that a warp stays together.
template <class M, class Number>
DEVICE Number power_below(const Launch& launch, const M& m, const Number& x, u64 e) {
  int bit = 63;
  while (launch.exponents >> bit == 0) bit--;
  auto power = select(Mask::from_bit(e >> bit), x, m.one());
  ROLLED
  while (bit-- > 0) {
    power = m.square(power);
    if (bit > 0 && launch.exponents >> bit & 1) {
      power = select(Mask::from_bit(e >> bit), m.multiply(power, x), power);
    }
  }
  return power;
}

// Each result becomes its number to the power of e. No later kernel can check that cheaply, so this
// one checks each product, and adds the result to the ledger as it computed it. Only with a
// constant TEAM does one more block fit a multiprocessor.
template <int L, u32 TEAM>
KERNEL_BODY void apply_public_key(const Launch& launch) {
  CHECK(launch.team == TEAM);
  const Team team(TEAM);
  const u32 item = team.index();
  if (item >= launch.items) return;
  const PublicKey key(launch, launch.key_of(item));
  const CheckedMultiplier<L> m(team, key.modulus(), launch.limbs, launch.ledger);
  const auto number = [&] { return m.with_shadow(read_number<L>(launch, team, item)); };
  const auto first = number();
  const auto x = m.multiply(first, m.read(whole(launch, RADIX_SQUARE, launch.key_of(item))));
  const auto power = power_below(launch, m, x, key.exponent());
  const auto again = number();
  launch.ledger.require(Mask::if_equal(first[L], again[L]));
  const auto result = reverse_bytes(m.reduced(m.multiply(power, again)).template slice<L>(0));
  u32* place = result_of<L>(launch, team, item);
  store(place, result);
  launch.ledger.add(checksum(place, result));
}

// Finds BASE, ONE and UNBLINDING for each half of each number.
template <int L>
KERNEL_BODY void blind(const Launch& launch) {
  const Team team(launch.team);
  const u32 index = team.index(), item = index / 2, words = launch.limbs / 2;
  if (item >= launch.items) return;
  const u32 key = launch.key_of(item);
  const IntegerMultiplier<L> m(team, PrivateKey(launch, key).prime(index % 2), words);
  const auto square = [&] { return m.read(half(launch, PRIME_RADIX_SQUARE, 2 * key + index % 2)); };

  const auto seed = to_bytes(read_integer<8>(launch.seed, 0)) + Bytes<1>{{thread_index()}};
  const auto r = leading_integer<L>(Hasher<Sha512>::finish(seed));
  m.write(half(launch, BASE, index), r);
  m.write(half(launch, UNBLINDING, index),
          power_below(launch, m, r, PublicKey(launch, key).exponent()));

  // Horner's rule on the two halves of the number, which ends in Montgomery's form.
  auto x = read_number<L>(launch, team, item, words);
  ROLLED
  for (int i = 0; i < 2; i++) {
    x = m.reduced(m.multiply(x, square()));
    if (i == 0) x = m.add(x, m.reduced(read_number<L>(launch, team, item)));
  }
  m.write(half(launch, ONE, index), m.multiply(square(), m.power_of_two(launch.extra_bits)));
  ROLLED
  for (int i = 0; i < 3; i++) {
    const Numbers factor = i == 0 ? UNBLINDING : i == 1 ? BASE : ONE;
    x = m.multiply(x, m.read(half(launch, factor, index)));
    m.write(half(launch, factor == ONE ? BASE : factor, index), x);
  }
}

// Each half of RESULT becomes the item's result modulo its prime.
template <int L>
KERNEL_BODY void unblind(const Launch& launch) {
  const Team team(launch.team);
  const u32 index = team.index();
  if (index >= 2 * launch.items) return;
  const PrivateKey key(launch, launch.key_of(index / 2));
  const IntegerMultiplier<L> m(team, key.prime(index % 2), launch.limbs / 2);
  const Mask overflow = Mask::from_bit(*half(launch, OVERFLOW_BIT, index));
  const auto power = m.lowered_if(overflow, m.read(half(launch, RESULT, index)));
  const auto result = m.multiply(power, m.read(half(launch, UNBLINDING, index)));
  m.write(half(launch, RESULT, index), m.reduced(result));
}

// The half for p becomes Garner's h = (s_p - s_q) / q mod p.
template <int L>
KERNEL_BODY void find_difference(const Launch& launch) {
  const Team team(launch.team);
  const u32 item = team.index();
  if (item >= launch.items) return;
  const PrivateKey key(launch, launch.key_of(item));
  const IntegerMultiplier<L> m(team, key.prime(0), launch.limbs / 2);
  u32* result = half(launch, RESULT, 2 * item);
  auto h = m.subtract(m.read(result), m.reduced(m.read(half(launch, RESULT, 2 * item + 1))));
  ROLLED
  for (int i = 0; i < 2; i++) {
    const u32* square = half(launch, PRIME_RADIX_SQUARE, 2 * launch.key_of(item));
    h = m.multiply(h, m.read(i == 0 ? key.coefficient() : square));
  }
  m.write(result, m.reduced(h));
}

// Each result becomes s = s_q + h q.
template <int L>
KERNEL_BODY void recombine(const Launch& launch) {
  const Team team(launch.team);
  const u32 item = team.index();
  if (item >= launch.items) return;
  const PublicKey key(launch, launch.key_of(item));
  const IntegerMultiplier<L> m(team, key.modulus(), launch.limbs);
  const auto widened = [&](const u32* at) {
    return team.rank() < team.size() / 2 ? m.read(at) : Limbs<L>{};
  };
  const auto square = [&] { return m.read(whole(launch, RADIX_SQUARE, launch.key_of(item))); };

  const auto q = m.multiply(widened(PrivateKey(launch, launch.key_of(item)).prime(1)), square());
  const auto product = m.reduced(m.multiply(q, widened(half(launch, RESULT, 2 * item))));
  const auto s = m.add(product, widened(half(launch, RESULT, 2 * item + 1)));
  store(result_of<L>(launch, team, item), reverse_bytes(s));
}

// Each result is below the modulus, and its number is s^e. A wrong one would give the primes away,
// so it is wiped at once.
template <int L>
KERNEL_BODY void check_private(const Launch& launch) {
  const Team team(launch.team);
  const u32 item = team.index();
  if (item >= launch.items) return;
  const PublicKey key(launch, launch.key_of(item));
  const IntegerMultiplier<L> m(team, key.modulus(), launch.limbs);
  const auto s = [&] { return reverse_bytes(load<L>(result_of<L>(launch, team, item))); };
  const auto x = m.multiply(s(), m.read(whole(launch, RADIX_SQUARE, launch.key_of(item))));
  const auto power = m.reduced(m.multiply(power_below(launch, m, x, key.exponent()), s()));
  const Mask is_root = m.are_equal(power, read_number<L>(launch, team, item));
  const Mask right = is_root & m.are_equal(m.reduced(s()), s());
  launch.ledger.require(right);
  store(result_of<L>(launch, team, item), reverse_bytes(masked(right, s())));
}

}  // namespace rsa
}  // namespace warpseal
