// The operands of a scalar multiplication: scalars, and then points unless the point is G.
#pragma once

#include "arithmetic/vector.cuh"

namespace warpseal {

template <class C>
class Factors {
 public:
  DEVICE explicit Factors(const Launch& launch)
      : scalars_(Integers<C>::operand(launch, 0)),
        points_(Points<C>::operand(launch, 1)),
        has_points_(launch.operands[1] != nullptr) {}

  DEVICE bool has_points() const { return has_points_; }

  DEVICE typename C::Scalar::Integer scalar(u32 item) const { return scalars_.get(item); }

  // G stands in for infinity, and so for a point that has failed.
  DEVICE Point<C> finite_point(u32 item) const {
    const auto point = Point<C>::at(points_, item);
    return Point<C>::select(point.is_infinity(), Point<C>::from(Affine<C>::generator()), point);
  }

  // The scalar that goes with `finite_point`: zero where G stands in.
  DEVICE typename C::Scalar::Integer scalar_for_point(u32 item) const {
    return masked(~Point<C>::at(points_, item).is_infinity(), scalar(item));
  }

  DEVICE u32 status(u32 item) const {
    return first_failure(scalars_.status(item), has_points_ ? points_.status(item) : u8{DONE});
  }

 private:
  Integers<C> scalars_;
  Points<C> points_;
  bool has_points_;
};

}  // namespace warpseal
