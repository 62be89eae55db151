// Between a batch's columns and vectors. When loading, `launch.statuses` comes with the failures
// that the host has found. When reading, it is filled.
#pragma once

#include "arithmetic/vector.cuh"
#include "curve/sec1.cuh"

namespace warpseal {

// A slot whose tag is zero holds infinity. The time depends on each point's form and validity.
template <class C>
KERNEL_BODY void load_points(const Launch& launch) {
  const Points<C> points(launch.result);
  ROLLED
  for (const u32 item : launch.share()) {
    const u8* slot = launch.inputs + size_t{item} * POINT_SLOT<C>;
    u32 status = launch.statuses[item];
    auto point = Point<C>::infinity();
    if (status == DONE && slot[0] != 0) {
      Affine<C> decoded;
      if (decode_point_vartime(Encoding<C>(slot), decoded)) {
        point = Point<C>::from(decoded);
      } else {
        status = INVALID_POINT;
      }
    }
    point.store_at(points, item);
    points.status(item) = status;
  }
}

template <class C>
KERNEL_BODY void load_integers(const Launch& launch) {
  using F = typename C::Field;
  const Integers<C> integers(launch.result);
  const bool scalars = launch.flags & SCALARS;
  ROLLED
  for (const u32 item : launch.share()) {
    auto value = read_integer<F::LIMBS>(launch.inputs, item);
    const u32 range = scalars ? C::Scalar::is_reduced(value).select(DONE, INVALID_SCALAR)
                              : F::is_reduced(value).select(DONE, INVALID_FIELD_ELEMENT);
    const u32 status = first_failure(launch.statuses[item], range);
    value = masked(Mask::if_zero(status), value);
    integers.put(item, scalars ? value : F::from_integer(value).montgomery());
    integers.status(item) = status;
  }
}

// As `write_unaligned`, by whole words wherever they fit. Each store of a warp touches 32 sectors
// whatever its width, so this is nearly three times as few.
template <int N>
DEVICE void write_by_words(u8* at, const Limbs<N>& value) {
  const Limbs<N> words = reverse_bytes(value);
  const u32 lead = (0 - reinterpret_cast<uintptr_t>(at)) % 4;
  UNROLLED
  for (int i = 0; i < 3; i++) at[i] = words[0] >> 8 * i;
  UNROLLED
  for (int i = 0; i + 1 < N; i++) {
    reinterpret_cast<u32*>(at + lead)[i] = funnel_right(words[i], words[i + 1], 8 * lead);
  }
  UNROLLED
  for (int i = 0; i < 4; i++) at[4 * N - 4 + i] = words[N - 1] >> 8 * i;
}

// Uncompressed, and infinity as zeros.
template <class C>
KERNEL_BODY void read_points(const Launch& launch) {
  constexpr int N = C::Field::LIMBS;
  const auto points = Points<C>::operand(launch, 0);
  ROLLED
  for (const u32 item : launch.share()) {
    const auto point = Point<C>::at(points, item);
    const auto x = point.x.to_integer(), y = point.y.to_integer();
    Limbs<2 * N> both;
    UNROLLED
    for (int i = 0; i < 2 * N; i++) both[i] = y.or_zero(i) | x.or_zero(i - N);
    u8* slot = launch.outputs + size_t{item} * POINT_SLOT<C>;
    slot[0] = point.is_infinity().select(0, 4);
    write_by_words(slot + 1, both);
    launch.statuses[item] = points.status(item);
  }
}

template <class C>
KERNEL_BODY void read_integers(const Launch& launch) {
  const auto integers = Integers<C>::operand(launch, 0);
  ROLLED
  for (const u32 item : launch.share()) {
    auto value = integers.get(item);
    if (!(launch.flags & SCALARS)) value = C::Field::from_montgomery(value).to_integer();
    write_integer(launch.outputs, item, value);
    launch.statuses[item] = integers.status(item);
  }
}

}  // namespace warpseal
