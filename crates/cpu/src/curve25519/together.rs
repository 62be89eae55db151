//! Ed25519 and its variants on the batched arithmetic, with the names of RFC 8032.

use curve25519_dalek::scalar::clamp_integer;
use sha2::{Digest, Sha512};
use warpseal_batched::{Arithmetic, Integer, Order, Point, Wiped};
use warpseal_core::secrecy::declassify;
use warpseal_core::{Algorithm, Operation, Scheme, Status, curve25519};

use super::aws::Message;
use super::ed25519::{hash, is_strict};
use crate::curves::Item;
use crate::together::{Claim, Encoded, Messages, Slot, Together, column, taken};

pub(super) fn compute(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let work = slots[0].item.work;
    match work.operation() {
        _ if work.scheme().algorithm() == Algorithm::X25519 => {}
        Operation::Verify => verify(together, slots),
        _ if slots.len() < together.least.generator => {}
        Operation::Sign => sign(together.curve, slots),
        Operation::PublicKey => derive(together.curve, slots),
        _ => {}
    }
}

/// What a seed is hashed to.
#[derive(Clone, Copy)]
struct Expanded {
    scalar: Integer,
    prefix: [u8; 32],
}

impl Expanded {
    fn new(order: &dyn Order, item: Item<'_>) -> Option<Self> {
        let halves = Sha512::digest(<[u8; 32]>::try_from(item.key()).ok()?);
        let scalar = Integer::from_le(&clamp_integer(*halves.first_chunk()?));
        Some(Self { scalar: order.reduce(&scalar), prefix: *halves.last_chunk()? })
    }
}

fn derive(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let (slots, scalars) = taken(slots, |item, _| Some(Expanded::new(curve.order(), item)?.scalar));
    for (slot, point) in slots.into_iter().zip(&*curve.multiply_base(&scalars)) {
        // It is a public key.
        slot.value.copy_from_slice(declassify(&mut encode(point)));
        slot.status = Some(Status::Ok);
    }
}

fn sign<'a>(curve: &dyn Arithmetic, slots: &mut [Slot<'a>]) {
    let (order, scheme) = (curve.order(), slots[0].item.work.scheme());
    let (mut copies, mut last) = (Messages::default(), None::<(&[u8], Expanded)>);
    let (slots, all) = taken(slots, |item: Item<'a>, _| {
        let is_last = |(seed, _): &(&[u8], _)| std::ptr::eq(*seed, item.key());
        let key = last.filter(is_last).map(|it| it.1).or_else(|| Expanded::new(order, item))?;
        last = Some((item.key(), key));
        let spans = [copies.copy(item)?, copies.keep(item.work.context(item.index))];
        is_ordinary(scheme, spans.map(|it| copies.get(it))).then_some((key, spans))
    });
    let message = |at: usize| {
        let [bytes, context] = all[at].1.map(|it| copies.get(it));
        Message { scheme, bytes, context }
    };
    let shared = |slot: &&mut Slot<'_>| {
        slot.item.work.shared_key(slot.item.index)?.public_key().as_bytes().try_into().ok()
    };
    let public_keys =
        slots.iter().map(shared).collect::<Option<Vec<[u8; 32]>>>().unwrap_or_else(|| {
            curve.multiply_base(&column(&all, |it| it.0.scalar)).iter().map(encode).collect()
        });
    let nonce = |at: usize| scalar(order, hash(message(at), &all[at].0.prefix, &[]));
    let nonces = Wiped::of((0..all.len()).map(nonce));
    for (at, (slot, point)) in slots.into_iter().zip(&*curve.multiply_base(&nonces)).enumerate() {
        let r = encode(point);
        let k = scalar(order, hash(message(at), &r, &public_keys[at]));
        slot.value[..32].copy_from_slice(&r);
        slot.value[32..]
            .copy_from_slice(&order.add(&nonces[at], &order.times(&k, &all[at].0.scalar)).to_le());
        slot.status = Some(Status::Ok);
    }
}

/// -R = k A - S B. Negating k instead would change the verdict for an A outside the prime group.
fn verify(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let order = together.curve.order();
    let read = |item: Item<'_>| {
        let (key, mut signature) = (<[u8; 32]>::try_from(item.key()).ok()?, [0; 64]);
        item.work.signature(item.index, &mut signature).ok()?;
        let (r, s) = signature.split_at(32);
        let is_weak = |point| is_strict(item) && curve25519::has_small_order(point);
        if is_weak(&key) || is_weak(r) || !curve25519::is_canonical(&key) {
            return None;
        }
        let s = Some(Integer::from_le(s)).filter(|s| s.is_below(order.value()).into())?;
        let (scheme, context) = (item.work.scheme(), item.work.context(item.index));
        let k = Messages::read(item, |bytes| {
            let message = is_ordinary(scheme, [bytes, context]).then_some(Message {
                scheme,
                bytes,
                context,
            })?;
            Some(scalar(order, hash(message, r, &key)))
        })??;
        let scalars = [order.subtract(&Integer::ZERO, &s), k];
        let (base, due) = (Encoded::from_edwards(&key), (Integer::from_le(r), 0));
        Some(Claim { base, scalars, divisor: None, due })
    };
    together.settle_claims(slots, read, |_, claim, negated| {
        let mut found = encode(negated);
        found[31] ^= (!negated.x.is_zero()).unwrap_u8() << 7;
        Some(if found == claim.due.0.to_le() { Status::Ok } else { Status::InvalidSignature })
    });
}

/// Whether a message and a context have lengths that the variant takes.
fn is_ordinary(scheme: Scheme, [message, context]: [&[u8]; 2]) -> bool {
    match scheme {
        Scheme::Ed25519 => context.is_empty(),
        Scheme::Ed25519ctx => (1..256).contains(&context.len()),
        _ => message.len() == 64 && context.len() < 256,
    }
}

fn scalar(order: &dyn Order, mut little_endian: [u8; 64]) -> Integer {
    little_endian.reverse();
    order.reduce_wide(&little_endian)
}

pub(crate) fn encode(point: &Point) -> [u8; 32] {
    let mut bytes = point.y.to_le();
    bytes[31] |= point.x.parity() << 7;
    bytes
}
