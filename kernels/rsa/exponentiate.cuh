// The private exponentiation, by fixed windows and over any multiplier. Constant time.
//
// It goes in steps of one multiplication: those that fill the table, one for each window after its
// squarings, and one that leaves Montgomery's form. A launch takes a slice of them, so that other
// work gets its turn on the card.
#pragma once

#include "limbs/team.cuh"
#include "rsa/layout.cuh"

namespace warpseal {
namespace rsa {

// A thread's share of the powers below ENTRIES, and after them of the running power. Those of a
// block's threads lie side by side, 16 bytes at a time, so that every offset is a constant.
template <int WORDS, u32 ENTRIES>
class Powers {
 public:
  static_assert(WORDS % 2 == 0);

  DEVICE explicit Powers(u32* scratch)
      : words_(scratch + size_t{block_index()} * (ENTRIES + 1) * WORDS * BLOCK +
               thread_in_block() * UNIT) {
    CHECK(block_size() == BLOCK);
  }

  DEVICE Limbs<WORDS> at_vartime(u32 entry) const {
    Limbs<WORDS> power;
    UNROLLED
    for (int i = 0; i < WORDS; i += UNIT) {
      const auto unit = load<UNIT>(place(entry, i));
      UNROLLED
      for (int j = 0; j < UNIT; j++) power[i + j] = unit[j];
    }
    return power;
  }

  DEVICE void put(u32 entry, const Limbs<WORDS>& power) const {
    UNROLLED
    for (int i = 0; i < WORDS; i += UNIT) store(place(entry, i), power.template slice<UNIT>(i));
  }

  // Reads every entry, AT_ONCE at a time, and keeps one.
  template <u32 AT_ONCE>
  DEVICE Limbs<WORDS> select(u32 digit) const {
    Limbs<WORDS> chosen = {};
    ROLLED
    for (u32 first = 0; first < ENTRIES; first += AT_ONCE) {
      UNROLLED
      for (u32 i = 0; i < AT_ONCE; i++) {
        chosen = warpseal::select(Mask::if_zero(digit ^ first ^ i), at_vartime(first + i), chosen);
      }
    }
    return chosen;
  }

 private:
  static constexpr int UNIT = WORDS % 4 ? 2 : 4, BLOCK = 128;

  DEVICE u32* place(u32 entry, int word) const {
    return words_ + entry * WORDS * BLOCK + word * BLOCK;
  }

  u32* words_;
};

// Half number `index` of RESULT becomes that of BASE to the power of its exponent, less one.
template <u32 WINDOW, u32 AT_ONCE, class M>
KERNEL_BODY void raise_half(const Launch& launch, const Team& team, const M& m, u32 index) {
  constexpr u32 ENTRIES = 1 << WINDOW, TABLE_STEPS = ENTRIES - 2;
  const u32* exponent = PrivateKey(launch, launch.key_of(index / 2)).exponent(index % 2);
  const Powers<M::WORDS, ENTRIES> powers(launch.scratch);
  const u32 words = launch.limbs / 2, last_step = TABLE_STEPS + (words * 32 + WINDOW - 1) / WINDOW;

  if (launch.first_step == 0) {
    ROLLED
    for (u32 i = 0; i < 2; i++) powers.put(i, m.read(half(launch, i ? BASE : ONE, index), words));
  }
  auto power = powers.at_vartime(launch.first_step == 0 ? 1 : ENTRIES);
  ROLLED
  for (u32 step = launch.first_step; step < launch.end_step; step++) {
    typename M::Number factor;
    if (step < TABLE_STEPS) {
      factor = powers.at_vartime(1);
    } else if (step < last_step) {
      if (step == TABLE_STEPS) power = powers.at_vartime(0);
      ROLLED
      for (u32 i = 0; i < WINDOW; i++) power = m.square(power);
      // The exponent is odd.
      const u32 bit = (last_step - 1 - step) * WINDOW, word = bit / 32;
      const u32 above = 32 % WINDOW != 0 && word + 1 < words ? exponent[word + 1] : 0;
      const u32 digit = funnel_right(exponent[word], above, bit % 32) & (ENTRIES - 1 - (bit == 0));
      factor = powers.template select<AT_ONCE>(digit);
    } else {
      factor = m.plain_one();
    }
    power = m.multiply(power, factor);
    if (step < TABLE_STEPS) powers.put(step + 2, power);
  }
  powers.put(ENTRIES, power);

  if (launch.end_step <= last_step) return;
  u32* room =
      launch.scratch + (size_t{ENTRIES + 1} * thread_count() + 2 * index * team.size()) * M::WORDS;
  const u32 overflow = m.finish(half(launch, RESULT, index), words, power, room);
  if (team.rank() == 0) *half(launch, OVERFLOW_BIT, index) = overflow;
}

// With a team for each half.
template <class M>
KERNEL_BODY void exponentiate(const Launch& launch) {
  const Team team(launch.team);
  const u32 index = team.index();
  if (index >= 2 * launch.items) return;
  const u32* prime = PrivateKey(launch, launch.key_of(index / 2)).prime(index % 2);
  raise_half<4, M::WORDS <= 4 ? 16 : 2>(launch, team, M(team, prime, launch.limbs / 2), index);
}

}  // namespace rsa
}  // namespace warpseal
