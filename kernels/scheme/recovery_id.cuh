// Verifies ECDSA signatures together with their recovery ids. `Launch::contexts` has each item's id
// as one byte, so that r and s stay aligned for the earlier steps.
#pragma once

#include "scheme/verification.cuh"

namespace warpseal {

// The last step, once the points are normalized. The point must be the one that the id names: bit 0
// says that its y is odd, and bit 1 that its x is r + n.
template <class C>
KERNEL_BODY void ecdsa_verify_recovery_id(const Launch& launch) {
  using Scalar = typename C::Scalar;
  constexpr int N = Scalar::LIMBS;
  end_verification<C>(launch, [&](u32 item) {
    const auto x = launch.integer<N>(X, item), r = read_integer<N>(launch.signatures, 2 * item);
    const u32 id = launch.integer<N>(Y, item)[0] % 2 | Scalar::is_reduced(x).select(0, 2);
    return is_equal(Scalar::reduce(x), r).holds_vartime() && id == launch.contexts.at(item)[0];
  });
}

}  // namespace warpseal
