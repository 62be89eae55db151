// Hashing to a curve with a = -3 and p = 3 mod 4, by RFC 9380's simplified SWU map and
// expand_message_xmd. Constant time in the messages, whose lengths are public.
//
// A suite S has a `Curve` of 256 bits, `MINUS_Z`, and a square root of it, `root_of_minus_z()`.
#pragma once

#include "arithmetic/vector.cuh"
#include "field/root.cuh"
#include "hash/pieces.cuh"

namespace warpseal {

// A message gives two elements of the field, whose points are added (hash_to_curve), or else one
// (encode_to_curve).
enum HashingFlag : u32 { UNIFORM = 1 << 19 };

// The words that are reduced to one element of the field.
constexpr int ELEMENT_WORDS = 12;

// The big-endian bytes of an integer in registers, as a piece of a message.
struct HeldBytes {
  Limbs<8> value;
  u32 length = 32;

  DEVICE u32 operator[](u32 i) const { return bits_from(value, 8 * (31 - i)) & 0xff; }
};

// b_1, b_2 and b_3 of expand_message_xmd, as one integer. The host gives b_0 of a long message.
KERNEL_BODY Limbs<24> expand_message(const Launch& launch, u32 item, u32 elements) {
  const Span message = launch.messages.at(item), domain = launch.contexts.at(item);
  const Number end = {domain.length, 1}, length = {4 * ELEMENT_WORDS * elements << 8, 3};
  const Limbs<8> first =
      launch.messages.is_hashed(item)
          ? read_unaligned<8>(message.bytes)
          : leading_integer<8>(hash_of<Sha256>(Zeros{64}, message, length, domain, end));

  Limbs<24> all{};
  ROLLED
  for (u32 index = 1; index <= 3; index++) {
    HeldBytes chained;
    UNROLLED
    for (int i = 0; i < 8; i++) chained.value[i] = first[i] ^ all[i];
    const auto next = leading_integer<8>(hash_of<Sha256>(chained, Number{index, 1}, domain, end));
    all = all.slice<24>(-8);
    UNROLLED
    for (int i = 0; i < 8; i++) all[i] = next[i];
  }
  return all;
}

// p + q for two finite points, with an inversion of its own.
template <class C>
DEVICE Point<C> finite_sum(const Point<C>& p, const Point<C>& q) {
  using F = typename C::Field;
  const Mask same_x = p.x.equals(q.x), opposite = same_x & ~p.y.equals(q.y);
  const F run = F::select(same_x, p.y, q.x - p.x);
  const F rise = F::select(same_x, p.tangent_rise(), q.y - p.y);
  return Point<C>::select(opposite, Point<C>::infinity(), p.along(rise * run.inverse(), q.x));
}

// With t = Z u^2, either x = -b/a (1 + 1 / (t^2 + t)) or t x lies on the curve, since the right
// side at t x is t^3 times that at x, and t is no square. Where t^2 + t is zero, x = b / (Z a)
// does.
//
// The right side g gives r = g^((p + 1) / 4), a root of g or of -g. In the second case the root of
// t^3 g = t^2 u^2 (-Z) (-g) is t u sqrt(-Z) r.
template <class S, class C = typename S::Curve>
KERNEL_BODY Point<C> map_to_curve(const typename C::Field& u) {
  using F = typename C::Field;
  constexpr OddPart<F::LIMBS> odd(F::Modulus::value());
  static_assert(C::A == Coefficient::MINUS_THREE && odd.twos == 1);
  constexpr auto b = C::b(), root_of_minus_z = S::root_of_minus_z(), half = odd.half;

  const F minus_z = F::from_integer({{S::MINUS_Z}}), t = -(minus_z * u.squared());
  const F sum = t.squared() + t, third = F::select(sum.is_zero(), minus_z, sum);
  const F x = F::from_integer(b) * (sum + F::one()) * (third + third + third).inverse();
  const F g = Affine<C>::y_squared(x), r = g.power(half) * g;

  const Mask is_square = r.squared().equals(g);
  const F y = F::select(is_square, r, t * u * F::from_integer(root_of_minus_z) * r);
  const Mask other_sign = Mask::from_bit(u.to_integer()[0] ^ y.to_integer()[0]);
  return {F::select(is_square, x, t * x), y.negated_if(other_sign)};
}

// The first point waits in the result, which keeps it out of the registers.
template <class S, class C = typename S::Curve>
KERNEL_BODY void hash_to_curve(const Launch& launch) {
  using F = typename C::Field;
  const Points<C> points(launch.result);
  const u32 elements = launch.flags & UNIFORM ? 2 : 1;
  ROLLED
  for (const u32 item : launch.share()) {
    const Limbs<24> bytes = expand_message(launch, item, elements);
    auto u = F::reduce_wide(bytes.slice<ELEMENT_WORDS>(ELEMENT_WORDS));
    const auto second = F::reduce_wide(bytes.slice<ELEMENT_WORDS>(0));
    ROLLED
    for (u32 element = 0; element < elements; element++, u = second) {
      Point<C> point = map_to_curve<S>(F::from_integer(u));
      if (element > 0) point = finite_sum(Point<C>::at(points, item), point);
      point.store_at(points, item);
    }
    points.status(item) = DONE;
  }
}

}  // namespace warpseal
