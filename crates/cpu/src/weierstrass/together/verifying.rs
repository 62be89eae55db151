//! Verifying in ECDSA, SM2 and EC-KCDSA, and recovering. e is the digest, and Q the key.

use warpseal_batched::{Integer, Point};
use warpseal_core::{Algorithm, MAX_WIDTH, Status};

use super::keys::{public_key, write_point};
use super::secrets::nonzero;
use super::signing::recovery_id;
use crate::curves::Item;
use crate::together::{Claim, Encoded, Slot, Together};
use crate::weierstrass::{eckcdsa, low_s};

pub(super) fn verify(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let (curve, order) = (together.curve, together.curve.order());
    let algorithm = slots[0].item.work.scheme().algorithm();
    let read = |item: Item<'_>| {
        with_fields(item, |digest, r, s, id| {
            let (base, s) = (public_key(curve, item)?, nonzero(order, s)?);
            if algorithm == Algorithm::Eckcdsa {
                let challenge = Integer::from_be(&eckcdsa::challenge(r, digest)[..digest.len()]);
                let scalars = [order.reduce(&challenge), s];
                return Some(Claim { base, scalars, divisor: None, due: (Integer::from_be(r), 0) });
            }
            let (e, r) = (order.reduce(&Integer::from_be(digest)), nonzero(order, r)?);
            if algorithm == Algorithm::Ecdsa {
                return Some(Claim { base, scalars: [e, r], divisor: Some(s), due: (r, id) });
            }
            let t = Some(order.add(&r, &s)).filter(|t| (!t.is_zero()).into())?;
            Some(Claim { base, scalars: [s, t], divisor: None, due: (order.subtract(&r, &e), 0) })
        })
    };
    let judge = |slot: &mut Slot<'_>, Claim { due: (due, id), .. }: &Claim, sum: &Point| {
        let work = slot.item.work;
        let found = if algorithm == Algorithm::Eckcdsa {
            let x = &mut [0; MAX_WIDTH][..work.curve.width];
            sum.x.write_be(x);
            Integer::from_be(&eckcdsa::commitment(slot.item, x).ok()?)
        } else {
            order.reduce(&sum.x)
        };
        let has_its_id = !work.kind().recoverable || *id == recovery_id(order, sum);
        Some(if has_its_id && found.equals(due).into() {
            Status::Ok
        } else {
            Status::InvalidSignature
        })
    };
    together.settle_claims(slots, read, judge);
}

/// Q = (s R - e G) / r.
pub(super) fn recover(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let order = together.curve.order();
    let read = |item: Item<'_>| {
        with_fields(item, |digest, r, s, id| {
            // The other ids say that x is r + n, which no signer meets.
            let (r, s, parity) = (nonzero(order, r)?, nonzero(order, s)?, (id < 2).then_some(id)?);
            let negated = order.subtract(&Integer::ZERO, &order.reduce(&Integer::from_be(digest)));
            let base = Encoded::Compressed(r, parity);
            Some(Claim { base, scalars: [negated, s], divisor: Some(r), due: (r, id) })
        })
    };
    together.settle_claims(slots, read, |slot, _, key| {
        write_point(key, slot.value);
        Some(Status::Ok)
    });
}

/// Gives `take` an item's digest, r, s and recovery id, if its s is as low as is wanted.
fn with_fields(
    Item { work, index }: Item<'_>,
    take: impl FnOnce(&[u8], &[u8], &[u8], u8) -> Option<Claim>,
) -> Option<Claim> {
    let digest = &mut [0; MAX_WIDTH][..work.curve.width];
    let signature = &mut [0; 2 * MAX_WIDTH + 1][..work.signature_len()];
    work.signature(index, signature).ok()?;
    low_s::check(work, signature).ok()?;
    work.digest(index, digest).ok()?;
    let (r, rest) = signature.split_at(work.curve.r_len(work.kind()));
    let (s, id) = rest.split_at(work.curve.width);
    take(digest, r, s, id.first().copied().unwrap_or(0))
}
