//! BIP-340, with the names of its text.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use warpseal_batched::{Arithmetic, Integer, Order, Point};
use warpseal_core::Status;
use warpseal_core::secrecy::verdict;

use super::keys::public_key;
use super::secrets::{Nonces, private_key};
use crate::curves::Item;
use crate::together::{Claim, Encoded, Messages, Slot, Together, column, taken};

static AUX: LazyLock<Sha256> = LazyLock::new(|| tagged("BIP0340/aux"));
static NONCE: LazyLock<Sha256> = LazyLock::new(|| tagged("BIP0340/nonce"));
static CHALLENGE: LazyLock<Sha256> = LazyLock::new(|| tagged("BIP0340/challenge"));

pub(super) fn sign(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let (order, mut messages) = (curve.order(), Messages::default());
    let Some(nonces) = Nonces::new(slots[0].item.work) else { return };
    let (slots, all) = taken(slots, |item, place| {
        let key = private_key(order, item)?;
        let mut auxiliary = [0; 32];
        if !item.work.options().deterministic {
            auxiliary.copy_from_slice(&nonces.bytes(item.work, place, &key, &[0; 32]).0[..32]);
        }
        Some((key, auxiliary, messages.copy(item)?))
    });
    let mut keys = column(&all, |it| it.0);
    let own = slots.iter().any(|slot| slot.item.work.shared_key(slot.item.index).is_none());
    let public_keys = match own {
        true => curve.multiply_base(&keys),
        false => column(&slots, |slot| shared_point(slot.item)),
    };
    let mut scalars = column(&all, |_| Integer::ZERO);
    for (at, (_, auxiliary, message)) in all.iter().enumerate() {
        keys[at] = with_even_y(order, &keys[at], &public_keys[at]);
        let mut t = hash(&AUX, [auxiliary]);
        t.iter_mut().zip(bytes(&keys[at])).for_each(|(byte, key)| *byte ^= key);
        let random = hash(&NONCE, [&t, &bytes(&public_keys[at].x), messages.get(*message)]);
        scalars[at] = order.reduce(&Integer::from_be(&random));
    }
    for (at, (slot, point)) in slots.into_iter().zip(&*curve.multiply_base(&scalars)).enumerate() {
        let (k, r) = (with_even_y(order, &scalars[at], point), bytes(&point.x));
        let e = challenge(order, &r, &public_keys[at].x, messages.get(all[at].2));
        let s = order.add(&k, &order.times(&e, &keys[at]));
        slot.value[..32].copy_from_slice(&r);
        s.write_be(&mut slot.value[32..]);
        slot.status = verdict(!k.is_zero()).then_some(Status::Ok);
    }
}

/// R = s G - e P, where P has the key's x and an even y.
pub(super) fn verify(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let (curve, order) = (together.curve, together.curve.order());
    let read = |item: Item<'_>| {
        let (base, mut signature) = (public_key(curve, item)?, [0; 64]);
        item.work.signature(item.index, &mut signature).ok()?;
        let (r, s) = signature.split_at(32);
        let s = Some(Integer::from_be(s)).filter(|s| s.is_below(order.value()).into())?;
        let (Encoded::Whole(Point { x, .. }) | Encoded::Compressed(x, _)) = base;
        let e = Messages::read(item, |message| challenge(order, r, &x, message))?;
        let factor = if base.parity() == 0 { order.subtract(&Integer::ZERO, &e) } else { e };
        Some(Claim { base, scalars: [s, factor], divisor: None, due: (Integer::from_be(r), 0) })
    };
    together.settle_claims(slots, read, |_, claim, sum| {
        let is_valid = sum.y.parity() == 0 && sum.x.equals(&claim.due.0).into();
        Some(if is_valid { Status::Ok } else { Status::InvalidSignature })
    });
}

fn shared_point(Item { work, index }: Item<'_>) -> Point {
    let point = work.shared_key(index).map_or(&[0; 65][..], |key| key.public_key().as_bytes());
    Point { x: Integer::from_be(&point[1..33]), y: Integer::from_be(&point[33..]) }
}

/// The scalar of `point` or of its negative, whichever has an even y.
fn with_even_y(order: &dyn Order, scalar: &Integer, point: &Point) -> Integer {
    scalar.or_if(point.y.parity(), &order.subtract(&Integer::ZERO, scalar))
}

fn challenge(order: &dyn Order, r: &[u8], key: &Integer, message: &[u8]) -> Integer {
    order.reduce(&Integer::from_be(&hash(&CHALLENGE, [r, &bytes(key), message])))
}

fn tagged(tag: &str) -> Sha256 {
    Sha256::new_with_prefix(Sha256::digest(tag)).chain_update(Sha256::digest(tag))
}

fn hash<const N: usize>(tag: &Sha256, pieces: [&[u8]; N]) -> [u8; 32] {
    pieces.iter().fold(tag.clone(), Sha256::chain_update).finalize().into()
}

fn bytes(integer: &Integer) -> [u8; 32] {
    let mut bytes = [0; 32];
    integer.write_be(&mut bytes);
    bytes
}
