// The entries through which tests give their own nonces, and inject faults. No release has them.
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

// Injects a fault. It flips the bits `flags` of the byte at `outputs`, or swaps `width` bytes from
// there on with those at `statuses`.
KERNEL(testing_fault, 1, 1) {
  *launch.outputs ^= launch.flags;
  for (warpseal::u32 i = 0; i < launch.width; i++) {
    const warpseal::u8 byte = launch.outputs[i];
    launch.outputs[i] = launch.statuses[i];
    launch.statuses[i] = byte;
  }
}
