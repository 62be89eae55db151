// A curve of 211 points, small enough to try every case through the real templates. One point has
// x = 0, and several have an x above the order.
#include "scheme/recovery_id.cuh"
#include "testing/probes.cuh"

namespace warpseal {

template <u32 VALUE>
struct TinyModulus : AnyModulus<TinyModulus<VALUE>, 1> {
  static constexpr int BITS = 8;
  static CONSTEXPR Limbs<1> value() { return {{VALUE}}; }
};

// The tests give each integer a whole limb.
template <u32 VALUE>
constexpr int INTEGER_BYTES<TinyModulus<VALUE>> = 4;

struct Tiny {
  using Field = Residue<TinyModulus<239>>;
  using Scalar = Residue<TinyModulus<211>>;

  static constexpr Coefficient A = Coefficient::MINUS_THREE;
  static CONSTEXPR Limbs<1> b() { return {{176}}; }
  static CONSTEXPR Limbs<1> generator_x() { return {{1}}; }
  static CONSTEXPR Limbs<1> generator_y() { return {{37}}; }
};

}  // namespace warpseal

CURVE_KERNELS(tiny, warpseal::Tiny)
ECDSA_KERNELS(tiny, warpseal::Tiny)
PROBE_KERNELS(tiny, warpseal::Tiny)
RECOVERY_KERNELS(tiny, warpseal::Tiny)
