// The products of rsa/integer.cuh, each checked by its shadow. Constant time.
//
// A product t has a b + q m = t R, and R is 1 in a shadow. A wrong limb of q would keep that
// equation, but leaves the lower half of the sum other than zero.
#pragma once

#include "check/ledger.cuh"
#include "check/shadow.cuh"
#include "rsa/integer.cuh"

namespace warpseal {

template <int L>
class CheckedMultiplier {
 public:
  // A thread's limbs, and then the shadow of the whole number.
  using Number = Limbs<L + 1>;

  DEVICE CheckedMultiplier(const Team& team, const u32* modulus, u32 words, const Ledger& ledger)
      : team_(team),
        m_(team, modulus, words),
        ledger_(ledger),
        of_modulus_(shadow_of(m_.read(modulus))) {}

  DEVICE Number with_shadow(const Limbs<L>& x) const { return joined(x, shadow_of(x)); }
  DEVICE Number read(const u32* at) const { return with_shadow(m_.read(at)); }
  DEVICE Number one() const { return joined(m_.one(), Shadow{1} - of_modulus_); }

  template <bool SQUARE = false>
  DEVICE Number multiply(const Number& a, const Number& b) const {
    Watch watch;
    const auto product =
        m_.template multiply<SQUARE>(a.template slice<L>(0), b.template slice<L>(0), watch);
    const Shadow due = Shadow{a[L]} * Shadow{b[L]} + Shadow::of(watch.quotients) * of_modulus_;
    ledger_.require(Mask::if_zero(watch.dropped) & has_shadow(product, due));
    return joined(product, due);
  }

  DEVICE Number square(const Number& a) const { return multiply<true>(a, a); }

  // x mod m.
  DEVICE Number reduced(const Number& x) const {
    const auto lower = m_.reduced(x.template slice<L>(0));
    const Mask is_lowered = ~m_.are_equal(lower, x.template slice<L>(0));
    const Shadow due = Shadow{x[L]} - of_modulus_.only_if(is_lowered);
    ledger_.require(has_shadow(lower, due) & m_.are_equal(m_.reduced(lower), lower));
    return joined(lower, due);
  }

 private:
  struct Watch {
    // It starts at a shadow's zero, so that 1 can come off.
    u64 quotients = ~0u;
    u32 dropped = 0;

    DEVICE void add_quotient(u32 limb) { quotients += limb; }
    DEVICE void lower(Mask is_lowered) { quotients -= is_lowered.select(1, 0); }
    DEVICE void drop(Mask is_dropped, const Limbs<L>& limbs) {
      dropped |= (is_dropped & ~is_zero(limbs)).word();
    }
  };

  static DEVICE Number joined(const Limbs<L>& x, Shadow shadow) {
    Number number = x.template slice<L + 1>(0);
    number[L] = shadow.word;
    return number;
  }

  DEVICE Shadow shadow_of(const Limbs<L>& x) const {
    Shadow sum = Shadow::of(x);
    ROLLED
    for (u32 gap = 1; gap < team_.size(); gap *= 2)
      sum = sum + Shadow{team_.of(team_.rank() ^ gap, sum.word)};
    return sum;
  }

  DEVICE Mask has_shadow(const Limbs<L>& x, Shadow due) const {
    return Mask::if_equal(shadow_of(x).canonical(), due.canonical());
  }

  Team team_;
  IntegerMultiplier<L> m_;
  const Ledger& ledger_;
  Shadow of_modulus_;
};

}  // namespace warpseal
