// Kernels that show single layers to the tests. No release has them.
#pragma once

#include "entry/kernels.cuh"

namespace warpseal {

// Writes an item's results one after another.
template <int N>
struct Output {
  u8* column;
  u32 next;

  DEVICE Output(const Launch& launch, u32 item, u32 count)
      : column(launch.outputs), next(item * count) {}

  DEVICE void operator()(const Limbs<N>& value) { write_integer(column, next++, value); }

  template <class M>
  DEVICE void operator()(const Residue<M>& value) {
    (*this)(value.montgomery());
  }
};

// An item is a and b, which are taken as they stand for residues' limbs, and any wide integer.
template <class F>
KERNEL_BODY void probe_field(const Launch& launch) {
  constexpr int N = F::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    const F a = F::from_montgomery(read_integer<N>(launch.inputs, 2 * item));
    const F b = F::from_montgomery(read_integer<N>(launch.inputs, 2 * item + 1));
    Output<N> output(launch, item, 9);
    output(a * b);
    output(a.squared());
    output(a + b);
    output(a - b);
    output(a.halved());
    output(a.inverse());
    output(a.to_integer());
    output(F::from_integer(a.montgomery()));
    output(F::reduce_wide(read_integer<2 * N>(launch.signatures, item)));
  }
}

// An item is the limbs of a Jacobian P and of an affine Q. Writes 2P and P + Q in Jacobian
// coordinates, then P + Q in XYZZ: in variable time, and in constant time if P is finite.
template <class C>
KERNEL_BODY void probe_points(const Launch& launch) {
  using F = typename C::Field;
  ROLLED
  for (const u32 item : launch.share()) {
    const auto part = [&](u32 i) {
      return F::from_montgomery(read_integer<F::LIMBS>(launch.inputs, 5 * item + i));
    };
    const Jacobian<C> p = {part(0), part(1), part(2)};
    const Affine<C> q = {part(3), part(4)};
    Output<F::LIMBS> output(launch, item, 14);
    ROLLED
    for (int i = 0; i < 4; i++) {
      if (i < 2) {
        const auto result = i == 0 ? p.doubled() : p.plus_vartime(q);
        output(result.x);
        output(result.y);
        output(result.z);
      } else {
        const auto start = Xyzz<C>::from(p);
        const auto result =
            i == 2 || p.z.is_zero().holds_vartime() ? start.plus_vartime(q) : start.plus(q);
        output(result.x);
        output(result.y);
        output(result.zz);
        output(result.zzz);
      }
    }
  }
}

// Readies `multiply_twice_vartime`: an item is two scalars, and a key.
template <class C>
KERNEL_BODY void load_combination(const Launch& launch) {
  constexpr int N = C::Scalar::LIMBS;
  ROLLED
  for (const u32 item : launch.share()) {
    launch.put(SCALAR, item, read_integer<N>(launch.inputs, 2 * item));
    launch.put(SECOND_SCALAR, item, read_integer<N>(launch.inputs, 2 * item + 1));
    begin_verification<C>(launch, item, Mask::from_word(~0u));
  }
}

// Checks the products of those, which have been normalized.
template <class C>
KERNEL_BODY void check_combination(const Launch& launch) {
  constexpr int N = C::Scalar::LIMBS;
  launch.ledger.add_range();
  ROLLED
  for (const u32 item : launch.share()) {
    const auto scalar = [&](u32 i) { return read_integer<N>(launch.inputs, 2 * item + i); };
    confirm_combination_vartime<C, true>(launch, item, {scalar(0), scalar(1)});
  }
}

}  // namespace warpseal

#define PROBE_KERNELS(module, C)                       \
  STEP(module##_field, probe_field<C::Field>)          \
  STEP(module##_scalars, probe_field<C::Scalar>)       \
  STEP(module##_points, probe_points<C>)               \
  STEP(module##_load_combination, load_combination<C>) \
  STEP(module##_check_combination, check_combination<C>)
