// The entry through which tests give their own nonces. No release has it.
#include "scheme/launch.cuh"

KERNEL(testing_given_nonces, 128, 4) {
  using namespace warpseal;
  const u32 limbs = launch.limbs, width = launch.width;
  ROLLED
  for (const u32 item : launch.share()) {
    static_assert(SCALAR == 0);
    u8* nonce = reinterpret_cast<u8*>(launch.workspace + item * limbs);
    for (u32 i = 0; i < 4 * limbs; i++) {
      nonce[i] = i < width ? launch.seed[(item + 1) * width - 1 - i] : 0;
    }
  }
}
