// Runs the tensor cores' multiplier by itself, as rsa_probe.cu does the others. The items fill
// whole blocks, and those of a block have the same modulus.
#include "entry/rsa.cuh"
#include "rsa/by_key.cuh"

namespace warpseal {

template <int L, int TEAM>
KERNEL_BODY void probe_tensor(const rsa::Launch& launch) {
  constexpr int WORDS = L * TEAM, PART = L == 24 ? 12 : 16;
  const u32 index = thread_index() / TEAM;
  const u32* input = reinterpret_cast<const u32*>(launch.inputs) + index * 3 * WORDS;
  u32* output = reinterpret_cast<u32*>(launch.numbers) + index * 2 * (WORDS + 4);
  u32* matrix = launch.scratch + block_index() * FoldMatrix<WORDS>::SIZE;

  const Team team(WORDS / PART);
  ROLLED
  for (u32 i = thread_in_block(); i < 4 * WORDS * team.size(); i += block_size()) {
    rsa::write_constant<PART, WORDS>(team, input, i / team.size(), matrix);
  }
  block_barrier();
  const TensorMultiplier<L, TEAM> m(input, matrix);
  const auto x = m.multiply(m.read(input + WORDS), m.read(input + 2 * WORDS));
  output[WORDS] = m.finish(output, WORDS, x, nullptr);
  output[2 * WORDS + 4] = m.finish(output + WORDS + 4, WORDS, m.square(x), nullptr);
}

}  // namespace warpseal

RSA_STEP(rsa_tensor_probe_1024, 2, probe_tensor<32, 1>)
RSA_STEP(rsa_tensor_probe_1536, 2, probe_tensor<24, 2>)
RSA_STEP(rsa_tensor_probe_2048, 2, probe_tensor<32, 2>)
