// The entry through which tests give their own nonces. No release has it.
#include "scheme/launch.cuh"

KERNEL(testing_given_nonces, 128, 4) {
  using namespace warpseal;
  const u32 limbs = launch.limbs;
  const u32* given = reinterpret_cast<const u32*>(launch.seed);
  ROLLED
  for (const u32 item : launch.share()) {
    static_assert(SCALAR == 0);
    for (u32 i = 0; i < limbs; i++) {
      launch.workspace[item * limbs + i] = swap_bytes(given[(item + 1) * limbs - 1 - i]);
    }
  }
}
