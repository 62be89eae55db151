//! Verifying and recovering. In every scheme that is a G + b P, and a look at the sum.

use warpseal_batched::{Bases, Integer, Point, PublicTable};
use warpseal_core::Status;

use super::points::Encoded;
use super::slots::{Slot, Together, column, taken};
use crate::curves::Item;

/// What an item says. All of it is public.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    /// P: the item's public key, if it has one.
    pub base: Encoded,
    /// a and b, before they are divided.
    pub scalars: [Integer; 2],
    /// It is not zero. In a kind, all items have one or none does.
    pub divisor: Option<Integer>,
    /// What the sum is compared with, and one more byte of it.
    pub due: (Integer, u8),
}

impl Together<'_> {
    /// `judge` gets no sum at infinity.
    pub fn settle_claims<'a>(
        self,
        slots: &mut [Slot<'a>],
        read: impl Fn(Item<'a>) -> Option<Claim>,
        judge: impl Fn(&mut Slot<'a>, &Claim, &Point) -> Option<Status>,
    ) {
        let keys = slots.iter().map(|slot| slot.item.work.work.shared_key(slot.item.index));
        let (tables, indices) = self.tables.look_up(keys);
        let table = |place: usize| tables.get(indices[place]?)?.as_deref();
        let without_table = (0..slots.len()).filter(|place| table(*place).is_none()).count();
        if without_table == slots.len() && without_table < self.least.point {
            return;
        }
        let is_wanted = |place| without_table >= self.least.point || table(place).is_some();
        let (mut slots, mut claims) = taken(slots, |item, place| {
            Some((is_wanted(place).then(|| read(item))??, table(place)))
        });

        let mut inverses: Vec<_> = claims.iter().filter_map(|(claim, _)| claim.divisor).collect();
        self.curve.order().invert_all_vartime(&mut inverses);
        for ((claim, _), inverse) in claims.iter_mut().zip(&inverses) {
            claim.scalars = claim.scalars.map(|it| self.curve.order().times(&it, inverse));
        }

        let mut settle = |chosen: &[usize], bases: Bases<'_>| {
            if chosen.is_empty() {
                return;
            }
            let [first, second] = [0, 1].map(|it| column(chosen, |at| claims[*at].0.scalars[it]));
            for (at, sum) in
                chosen.iter().zip(&*self.curve.combine_vartime([&first, &second], bases))
            {
                if (!sum.is_infinity()).into() {
                    slots[*at].status = judge(slots[*at], &claims[*at].0, sum);
                }
            }
        };
        let known = claims.iter().enumerate().filter_map(|(at, (_, table))| Some((at, (*table)?)));
        let (known, tables): (Vec<_>, Vec<&PublicTable>) = known.unzip();
        settle(&known, Bases::Tables(&tables));

        let others: Vec<_> = (0..claims.len()).filter(|at| claims[*at].1.is_none()).collect();
        let points = Encoded::decode_all(self.curve, &column(&others, |at| claims[*at].0.base));
        let valid = others.into_iter().zip(points).filter_map(|(at, point)| Some((at, point?)));
        let (others, points): (Vec<_>, Vec<_>) = valid.unzip();
        settle(&others, Bases::Points(&points));
    }
}
