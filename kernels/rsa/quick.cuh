// Montgomery's product for a small launch, where only its latency counts. Constant time. Numbers
// are as in rsa/integer.cuh: L limbs to each thread of a team, and below R.
//
// There each limb of the quotient waits for a shuffle. Here a round simply drops its lowest L
// limbs, and the next round makes up for them by adding them times K = 2^(-32 L) mod m. So a
// round has one wait, during which it multiplies a. Only the last needs a true quotient.
#pragma once

#include "rsa/integer.cuh"

namespace warpseal {

// A TEAM other than zero is the only size of team, and unrolls the rounds.
template <int L, u32 TEAM = 0>
class QuickMultiplier : public IntegerMultiplier<L> {
 public:
  using Number = Limbs<L>;

  // K = (1 + q m) / 2^(32 L) is below m.
  DEVICE QuickMultiplier(const Team& team, const u32* modulus, u32 words)
      : IntegerMultiplier<L>(team, modulus, words) {
    CHECK(TEAM == 0 || TEAM == team.size());
    k_ = finish_round(this->plain_one().template slice<2 * L + 1>(0));
  }

  // Before the last round the sum is below a + K, and after it below R + 2 m.
  DEVICE Number multiply(const Number& a, const Number& b) const {
    auto total = wide_product(a, team_.of(0, b)).template slice<2 * L + 1>(0);
    Number share = team_.of(1, b);
    const auto take_round = [&](u32 round) {
      const Number low = total.template slice<L>(0);
      const Number dropped = team_.of(0, low), passed = team_.of(team_.rank() + 1, low);
      const Number next = team_.of(round + 1, b);
      total = add_product<false>(total.template slice<L + 1>(L), a, share);
      ProductSum<L> late(masked(~team_.is_last(), passed));
      UNROLLED
      for (int i = 0; i < L; i++) late.add_row(i, k_, dropped[i], 0);
      add_to(total, late.total().template slice<2 * L + 1>(0));
      share = next;
    };
    if constexpr (TEAM > 0) {
      UNROLLED
      for (u32 round = 1; round < TEAM; round++) take_round(round);
    } else {
      ROLLED
      for (u32 round = 1; round < team_.size(); round++) take_round(round);
    }
    return finish_round(total);
  }

  DEVICE Number square(const Number& a) const { return multiply(a, a); }

 private:
  // (total + q m) / 2^(32 L), less m as long as that is not below R.
  DEVICE Number finish_round(const Limbs<2 * L + 1>& total) const {
    Unwatched watch;
    const auto cleared = this->clear(total.template slice<L>(0), watch);
    auto sum = total.template slice<L + 1>(L);
    add_to(sum, cleared.template slice<L + 1>(L));
    add_to(sum, team_.of(team_.rank() + 1, cleared.template slice<L>(0)).template slice<L + 1>(0));

    Number result = sum.template slice<L>(0);
    u32 excess = team_.of(team_.size() - 1, sum[L]);
    excess += add_across(team_, result, {{team_.from_below(sum[L])}}).word() & 1;
    UNROLLED
    for (int i = 0; i < 2; i++) {
      excess -= subtract_across(team_, result, masked(~Mask::if_zero(excess), this->m_)).word() & 1;
    }
    CHECK(excess == 0);
    return result;
  }

  using IntegerMultiplier<L>::team_;
  Number k_;
};

}  // namespace warpseal
