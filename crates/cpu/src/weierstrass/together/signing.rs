//! Signing in ECDSA, SM2 and EC-KCDSA. d is the key, k the nonce, e the digest, and x is of k G.

use warpseal_batched::{Arithmetic, Integer, Order, Point};
use warpseal_core::secrecy::verdict;
use warpseal_core::{Algorithm, MAX_WIDTH, Status};

use super::secrets::{Nonces, private_key};
use crate::together::{Slot, column, taken};
use crate::weierstrass::eckcdsa;

#[derive(Clone, Copy)]
struct Secrets {
    key: Integer,
    nonce: Integer,
    digest: Integer,
}

pub(super) fn sign(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let (order, work) = (curve.order(), slots[0].item.work);
    let (algorithm, width) = (work.scheme().algorithm(), work.curve.width);
    let Some(nonces) = Nonces::new(work) else { return };
    let (slots, all) = taken(slots, |item, place| {
        let (key, digest) = (private_key(order, item)?, &mut [0; MAX_WIDTH][..width]);
        item.work.digest(item.index, digest).ok()?;
        let nonce = nonces.scalar(order, (item.work, place), &key, digest)?;
        Some(Secrets { key, nonce, digest: Integer::from_be(digest) })
    });
    let mut factors = column(&all, |it| it.nonce);
    let points = curve.multiply_base(&factors);
    if algorithm == Algorithm::Sm2 {
        factors = column(&all, |it| order.add(&it.key, &Integer::ONE));
    }
    if algorithm != Algorithm::Eckcdsa {
        order.invert_all(&mut factors);
    }
    for (((slot, secrets), point), inverse) in
        slots.into_iter().zip(&*all).zip(&*points).zip(&*factors)
    {
        let is_usable = match algorithm {
            Algorithm::Ecdsa => ecdsa(order, secrets, point, inverse, slot),
            Algorithm::Sm2 => sm2(order, secrets, point, inverse, slot),
            _ => kcdsa(order, secrets, point, slot),
        };
        slot.status = is_usable.then_some(Status::Ok);
    }
}

/// r = x and s = (e + r d) / k. The negative of s goes with the point's negative.
fn ecdsa(
    order: &dyn Order,
    it: &Secrets,
    point: &Point,
    inverse: &Integer,
    slot: &mut Slot<'_>,
) -> bool {
    let r = order.reduce(&point.x);
    let s = order.times(&order.add(&order.reduce(&it.digest), &order.times(&it.key, &r)), inverse);
    let negated = order.subtract(&Integer::ZERO, &s);
    let is_lowered = negated.is_below(&s).unwrap_u8() & u8::from(slot.item.work.kind().low_s);
    write_pair(&r, &s.or_if(is_lowered, &negated), slot)
        .fill(recovery_id(order, point) ^ is_lowered);
    verdict(!r.is_zero() & !s.is_zero())
}

pub(super) fn recovery_id(order: &dyn Order, point: &Point) -> u8 {
    point.y.parity() | (!point.x.is_below(order.value())).unwrap_u8() << 1
}

/// r = e + x and s = (k + r) / (1 + d) - r. The key n - 1 has the inverse zero here, and fails.
fn sm2(
    order: &dyn Order,
    it: &Secrets,
    point: &Point,
    inverse: &Integer,
    slot: &mut Slot<'_>,
) -> bool {
    let r = order.add(&order.reduce(&it.digest), &order.reduce(&point.x));
    let quotient = order.times(&order.add(&it.nonce, &r), inverse);
    let s = order.subtract(&quotient, &r);
    write_pair(&r, &s, slot);
    verdict(!r.is_zero() & !s.is_zero() & !quotient.is_zero())
}

/// r is a hash of x, and s = d (k - (r xor e)).
fn kcdsa(order: &dyn Order, it: &Secrets, point: &Point, slot: &mut Slot<'_>) -> bool {
    let width = slot.item.work.curve.width;
    let [x, digest] = [&point.x, &it.digest].map(|integer| {
        let mut bytes = [0; MAX_WIDTH];
        integer.write_be(&mut bytes[..width]);
        bytes
    });
    let Ok(r) = eckcdsa::commitment(slot.item, &x[..width]) else { return false };
    let challenge =
        order.reduce(&Integer::from_be(&eckcdsa::challenge(&r, &digest[..width])[..width]));
    let s = order.times(&it.key, &order.subtract(&it.nonce, &challenge));
    slot.value[..r.len()].copy_from_slice(&r);
    s.write_be(&mut slot.value[r.len()..]);
    verdict(!s.is_zero())
}

/// Returns the room for a recovery id.
fn write_pair<'a>(r: &Integer, s: &Integer, slot: &'a mut Slot<'_>) -> &'a mut [u8] {
    let width = slot.item.work.curve.width;
    r.write_be(&mut slot.value[..width]);
    s.write_be(&mut slot.value[width..2 * width]);
    &mut slot.value[2 * width..]
}
