#include "curve25519/short_scalars.cuh"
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

// An item is k. Writes t, the size of t k, and its sign.
KERNEL_BODY void probe_short_scalars(const Launch& launch) {
  ROLLED
  for (const u32 item : launch.share()) {
    const auto found = edwards::shorten_vartime(read_integer<8>(launch.inputs, item));
    Output<8> output(launch, item, 3);
    output(found.multiplier);
    output(found.product);
    output(Limbs<8>{{found.is_negative}});
  }
}

// An item is a and an odd b. The product is -a G + b G.
KERNEL_BODY void probe_both(const Launch& launch) {
  using namespace edwards;
  constexpr auto x = C::generator_x(), y = C::generator_y();
  const auto generator = Point<Integer25519>::from_affine(x, y);
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, read_integer<8>(launch.inputs, 2 * item));
    launch.put(SECOND_SCALAR, item, read_integer<8>(launch.inputs, 2 * item + 1));
    Shadow shadow;
    const auto sum = multiply_both_vartime<Integer25519>(
        [&](u32) { return generator; }, launch.plane<8>(SCALAR, item), Mask::from_word(~0u),
        launch.plane<8>(SECOND_SCALAR, item), launch.scratch, shadow);
    Output<8> output(launch, item, 1);
    output(encode((sum.x * sum.z.inverse()).to_integer(), (sum.y * sum.z.inverse()).to_integer()));
  }
}

}  // namespace warpseal

STEP(curve25519_probe_field, probe_field<warpseal::Integer25519>)
STEP(curve25519_probe_scalars, probe_field<warpseal::Edwards25519::Scalar>)
STEP(curve25519_probe_doubles, probe_doubles)
STEP(curve25519_probe_short_scalars, probe_short_scalars)
STEP(curve25519_probe_both, probe_both)
