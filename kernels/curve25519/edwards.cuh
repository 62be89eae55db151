// Edwards25519, -x^2 + y^2 = 1 + d x^2 y^2 (RFC 8032), over either field. Hisil, Wong, Carter and
// Dawson's formulas hold for any two points, so everything here is constant time.
#pragma once

#include "curve/table.cuh"
#include "field/p25519.cuh"

namespace warpseal {

struct Edwards25519Order : AnyModulus<Edwards25519Order, 8> {
  static constexpr int BITS = 253;
  static CONSTEXPR Limbs<8> value() {
    return hex<8>("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed");
  }
};

// The generator has the order of `Scalar`, and the whole group is eight times as large.
struct Edwards25519 {
  using Field = Integer25519;
  using Scalar = Residue<Edwards25519Order>;

  static CONSTEXPR Limbs<8> d() {
    return hex<8>("52036cee2b6ffe738cc740797779e89800700a4d4141d8ab75eb4dca135978a3");
  }
  static CONSTEXPR Limbs<8> twice_d() { return times_power_of_two(d(), 1, P25519Prime::value()); }
  static CONSTEXPR Limbs<8> generator_x() {
    return hex<8>("216936d3cd6e53fec0a4e231fdd6dc5c692cc7609525a7b2c9562d608f25d51a");
  }
  static CONSTEXPR Limbs<8> generator_y() {
    return hex<8>("6666666666666666666666666666666666666666666666666666666666666658");
  }
};

// An entry of a table is (y + x) / 2, (y - x) / 2 and d x y.
template <>
inline constexpr int ENTRY_WORDS<Edwards25519> = 24;

namespace edwards {

using C = Edwards25519;
using Entry = Limbs<24>;

// A point that is ready to be added, and has no inverse of its z: y + x, y - x, 2 d t and 2 z.
using Term = Limbs<32>;

// (x / z, y / z). The t = x y / z of extended coordinates is e h, which only an addition needs.
template <class F>
struct Point {
  F x, y, z;
  Sum<F, 3> e;
  Sum<F, 2> h;

  static DEVICE Point identity() { return {F::zero(), F::one(), F::one(), F::zero(), F::zero()}; }

  static DEVICE Point from_affine(const Limbs<8>& x, const Limbs<8>& y) {
    const F own_x = F::from_integer(x), own_y = F::from_integer(y);
    return {own_x, own_y, F::one(), own_x, own_y};
  }

  static DEVICE Point from_entry(const Entry& entry, Mask negative) {
    const auto first = entry.slice<8>(0), second = entry.slice<8>(8);
    const auto plus = F::from_integer(select(negative, second, first));
    const auto minus = F::from_integer(select(negative, first, second));
    const F own_x = plus - minus, own_y = plus + minus;
    return {own_x, own_y, F::one(), own_x, own_y};
  }

  // 3M + 4S.
  DEVICE Point doubled() const { return doubled(z.squared()); }

  // Given z^2.
  DEVICE Point doubled(const F& zz) const {
    const F xx = x.squared(), yy = y.squared();
    const auto sum = xx + yy, g = xx - yy;
    const auto twice_xy = sum - sum_as_factor(x, y).squared();
    const Sum<F, 1> f = sum_as_factor(zz + zz, g);
    // In this order they take the fewest registers.
    const F new_y = g * sum, new_z = f * g;
    return {twice_xy * f, new_y, new_z, twice_xy, sum};
  }

  // 7M.
  DEVICE Point plus(const Entry& entry, Mask negative) const {
    return plus_pairs<false>([&](int first) { return entry.slice<16>(8 * first); }, negative);
  }

  // Adds an entry, or with HAS_Z a term for 8M. It fetches two integers at a time, to save
  // registers.
  template <bool HAS_Z, class Pair>
  DEVICE Point plus_pairs(Pair pair, Mask negative) const {
    const F t = e * h;
    const Limbs<16> upper = pair(2);
    const F c = t * F::from_integer(upper.slice<8>(0));
    F d = z;
    if constexpr (HAS_Z) d = z * F::from_integer(upper.slice<8>(8));
    const Limbs<16> lower = pair(0);
    const auto first = lower.slice<8>(0), second = lower.slice<8>(8);
    const F a = (y - x) * F::from_integer(select(negative, first, second));
    const F b = sum_as_factor(y, x) * F::from_integer(select(negative, second, first));
    const Sum<F, 2> below = d - c, above = sum_as_factor(d, c);
    const auto f = Sum<F, 2>::select(negative, above, below);
    const auto g = Sum<F, 2>::select(negative, below, above);
    const Sum<F, 2> difference = b - a, sum = sum_as_factor(b, a);
    // Each order keeps its kernels from spilling.
    if constexpr (HAS_Z) {
      const F new_y = g * sum, new_z = f * g;
      return {difference * f, new_y, new_z, difference, sum};
    } else {
      return {difference * f, g * sum, f * g, difference, sum};
    }
  }

  DEVICE Term to_term() const {
    constexpr Limbs<8> twice_d = C::twice_d();
    const Limbs<8> parts[4] = {(y + x).to_integer(), (y - x).to_integer(),
                               (e * h * F::from_integer(twice_d)).to_integer(),
                               (z + z).to_integer()};
    Term term;
    UNROLLED
    for (int i = 0; i < 32; i++) term[i] = parts[i / 8][i % 8];
    return term;
  }
};

DEVICE Integer25519 d() {
  constexpr Limbs<8> d = C::d();
  return Integer25519::from_integer(d);
}

// y, with the lowest bit of x on top. In memory that is the point's encoding.
DEVICE Limbs<8> encode(const Limbs<8>& x, Limbs<8> y) {
  y[7] |= x[0] << 31;
  return y;
}

// Whether `y` is the one encoding of a point. If so, x and y become its coordinates.
DEVICE bool decode_vartime(Limbs<8>& x, Limbs<8>& y) {
  using F = Integer25519;
  constexpr auto root_of_minus_one =
      hex<8>("2b8324804fc1df0b2b4d00993dfbd7a72f431806ad2fe478c4ee1b274a0ea0b0");
  const u32 odd = y[7] >> 31;
  y[7] &= 0x7fffffff;
  if (!F::is_reduced(y).holds_vartime()) return false;

  // x^2 = u / v. Its root is u (u v)^((p - 5) / 8), or that times the root of -1.
  const F yy = F::from_integer(y).squared(), u = yy - F::one(), v = d() * yy + F::one();
  F root = u * power_for_root(u * v);
  const F found = v * root.squared();
  if (!found.equals(u).holds_vartime()) {
    if (!found.equals(-u).holds_vartime()) return false;
    root = root * F::from_integer(root_of_minus_one);
  }
  x = (root.to_integer()[0] % 2 == odd ? root : -root).to_integer();
  return x[0] % 2 == odd;
}

}  // namespace edwards
}  // namespace warpseal
