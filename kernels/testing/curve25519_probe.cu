#include "curve25519/edwards.cuh"
#include "field/p25519_double.cuh"
#include "testing/probes.cuh"

namespace warpseal {

// An item is two integers below 2^255. The sums reach the most terms that each operation takes.
KERNEL_BODY void probe_doubles(const Launch& launch) {
  using F = Double25519<1>;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto wide_a = F::from_integer(read_integer<8>(launch.inputs, 2 * item));
    const auto wide_b = F::from_integer(read_integer<8>(launch.inputs, 2 * item + 1));
    const F a = wide_a, b = wide_b;
    const auto seven_a = a + a + a + a + a + a + a;
    Output<8> output(launch, item, 9);
    output((wide_a * wide_b).to_integer());
    output((seven_a * b).to_integer());
    output(((a + a + a) * (F::zero() - b)).to_integer());
    output(a.squared().to_integer());
    output(wide_a.squared().to_integer());
    output((a + b).squared().to_integer());
    output(seven_a.to_integer());
    output((a - wide_b).to_integer());
    output(times_small(a - b, 121665).to_integer());
  }
}

}  // namespace warpseal

STEP(curve25519_probe_field, probe_field<warpseal::Integer25519>)
STEP(curve25519_probe_scalars, probe_field<warpseal::Edwards25519::Scalar>)
STEP(curve25519_probe_doubles, probe_doubles)
