// The private exponentiation on the tensor cores, where all numbers of a block share a prime.
#pragma once

#include "rsa/exponentiate.cuh"
#include "rsa/integer.cuh"
#include "rsa/tensor.cuh"

namespace warpseal {
namespace rsa {

// Writes constant `i` of a modulus's matrix: 2^(8 i) / R mod m.
template <int L, int WORDS>
DEVICE void write_constant(const Team& team, const u32* modulus, u32 i, u32* matrix) {
  const IntegerMultiplier<L> m(team, modulus, WORDS);
  const auto constant = m.reduced(m.multiply(m.power_of_two(8 * i), m.plain_one()));
  UNROLLED
  for (u32 byte = 0; byte < 4 * L; byte++) {
    const u32 place = FoldMatrix<WORDS>::place(i, team.rank() * 4 * L + byte);
    reinterpret_cast<u8*>(matrix)[place] = constant[byte / 4] >> byte % 4 * 8;
  }
}

// Of prime number 2 key + 1 for a key's q.
template <int WORDS>
DEVICE u32* matrix_of(const Launch& launch, u32 prime) {
  return whole(launch, MATRICES, 0) + size_t{prime} * FoldMatrix<WORDS>::SIZE;
}

// With a team for each constant of each prime.
template <int L, int WORDS>
KERNEL_BODY void prepare_matrices(const Launch& launch) {
  const Team team(WORDS / L);
  const u32 prime = team.index() / (4 * WORDS), i = team.index() % (4 * WORDS);
  if (prime >= 2 * launch.keys) return;
  const u32* modulus = PrivateKey(launch, prime / 2).prime(prime % 2);
  write_constant<L, WORDS>(team, modulus, i, matrix_of<WORDS>(launch, prime));
}

// Two blocks take the same items, one for p and one for q. A repeated item's result is written more
// than once, always the same.
template <int L, int TEAM, u32 WINDOW, u32 AT_ONCE>
KERNEL_BODY void exponentiate_by_key(const Launch& launch) {
  const u32* items = items_by_key(launch) + block_index() / 2 * (block_size() / TEAM);
  const u32 key = launch.key_of(items[0]), which = block_index() % 2;
  const TensorMultiplier<L, TEAM> m(PrivateKey(launch, key).prime(which),
                                    matrix_of<L * TEAM>(launch, 2 * key + which));
  const u32 item = items[thread_in_block() / TEAM];
  if (item != IDLE) raise_half<WINDOW, AT_ONCE>(launch, Team(TEAM), m, 2 * item + which);
  m.wipe();
}

}  // namespace rsa
}  // namespace warpseal
