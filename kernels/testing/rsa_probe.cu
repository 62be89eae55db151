// Runs each of RSA's multipliers by itself. The flags are the team's size, and from bit 8 on the
// words of the modulus. An input is m, a and b. An output is x = a b / R and then x^2 / R, each as
// its words and four more that begin with the bit above them.
#include "entry/rsa.cuh"
#include "rsa/quick.cuh"
#include "rsa/signed_doubles.cuh"
#include "rsa/wide_doubles.cuh"

namespace warpseal {

template <class M>
KERNEL_BODY void probe_multiplier(const rsa::Launch& launch) {
  if (thread_index() >= launch.items) return;
  const Team team(launch.flags & 0xff);
  const u32 words = launch.flags >> 8;
  const u32* input = reinterpret_cast<const u32*>(launch.inputs) + team.index() * 3 * words;
  u32* output = reinterpret_cast<u32*>(launch.numbers) + team.index() * 2 * (words + 4);
  u32* room = launch.scratch + team.index() * team.size() * 2 * M::WORDS;

  const M m(team, input, words);
  const auto x = m.multiply(m.read(input + words, words), m.read(input + 2 * words, words));
  output[words] = m.finish(output, words, x, room);
  output[2 * words + 4] = m.finish(output + words + 4, words, m.square(x), room);
}

}  // namespace warpseal

// clang-format off
#define PROBE(name, ...) RSA_STEP(rsa_probe_##name, 2, probe_multiplier<warpseal::__VA_ARGS__>)
// clang-format on

PROBE(integer_4, IntegerMultiplier<4>)
PROBE(integer_12, IntegerMultiplier<12>)
PROBE(integer_16, IntegerMultiplier<16>)
PROBE(quick_2, QuickMultiplier<2, 16>)
PROBE(quick_4, QuickMultiplier<4>)
PROBE(quick_6, QuickMultiplier<6>)
PROBE(signed_22, SignedDoubleMultiplier<24, 22>)
PROBE(signed_17, SignedDoubleMultiplier<23, 17>)
PROBE(signed_23, SignedDoubleMultiplier<23, 23>)
PROBE(wide_10, WideDoubleMultiplier<10>)
PROBE(wide_15, WideDoubleMultiplier<15>)
