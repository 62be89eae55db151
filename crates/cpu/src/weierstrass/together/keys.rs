//! Public keys, and the secrets that two keys share: ECDH's, and those of SM2's encryption.

use warpseal_batched::{Arithmetic, Integer, Point, Wiped};
use warpseal_core::secrecy::declassify;
use warpseal_core::{Algorithm, MAX_WIDTH, Status};

use super::secrets::{Nonces, private_key};
use crate::curves::Item;
use crate::together::{Encoded, Slot, column, taken};
use crate::weierstrass::sm2_encryption;

/// The key of an item that verifies or encrypts.
pub(super) fn public_key(curve: &dyn Arithmetic, item: Item<'_>) -> Option<Encoded> {
    let point = &mut [0; 1 + 2 * MAX_WIDTH];
    let len = item.work.write_point(item.key(), point)?;
    Encoded::from_sec1(curve, item.work.curve.width, &point[..len])
}

/// Writes a point uncompressed.
pub(super) fn write_point(point: &Point, bytes: &mut [u8]) {
    let width = bytes.len() / 2;
    bytes[0] = 4;
    point.x.write_be(&mut bytes[1..=width]);
    point.y.write_be(&mut bytes[1 + width..]);
}

pub(super) fn derive(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let scheme = slots[0].item.work.scheme();
    let (slots, mut keys) = taken(slots, |item, _| private_key(curve.order(), item));
    if scheme.algorithm() == Algorithm::Eckcdsa {
        curve.order().invert_all(&mut keys);
    }
    for (slot, point) in slots.into_iter().zip(&*curve.multiply_base(&keys)) {
        let bytes = &mut [0; 1 + 2 * MAX_WIDTH][..slot.item.work.curve.point_len()];
        write_point(point, bytes);
        // It is a public key.
        slot.value.copy_from_slice(scheme.raw_public_key(declassify(bytes)));
        slot.status = Some(Status::Ok);
    }
}

pub(super) fn agree(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let (slots, _, products) = multiply(curve, slots, |item, _| {
        let peer =
            Encoded::from_sec1(curve, item.work.curve.width, item.work.peer(item.index).ok()?)?;
        Some((private_key(curve.order(), item)?, peer))
    });
    for (slot, product) in slots.into_iter().zip(&*products) {
        product.x.write_be(slot.value);
        slot.status = Some(Status::Ok);
    }
}

pub(super) fn encrypt(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let Some(nonces) = Nonces::new(slots[0].item.work) else { return };
    let (slots, scalars, products) = multiply(curve, slots, |item, place| {
        let nonce = nonces.scalar(curve.order(), (item.work, place), &Integer::ZERO, &[0; 32])?;
        Some((nonce, public_key(curve, item)?))
    });
    for ((slot, shared), point) in
        slots.into_iter().zip(&*products).zip(&*curve.multiply_base(&scalars))
    {
        let [point, shared] = [point, shared].map(sm2_bytes);
        let plaintext = slot.item.work.plaintext(slot.item.index);
        let sealed = plaintext.and_then(|it| sm2_encryption::seal(&point, &shared, it, slot.value));
        slot.status = sealed.ok().map(|()| Status::Ok);
    }
}

pub(super) fn decrypt(curve: &dyn Arithmetic, slots: &mut [Slot<'_>]) {
    let (slots, _, products) = multiply(curve, slots, |item, _| {
        let ciphertext = item.work.ciphertext(item.index).ok()?;
        Some((
            private_key(curve.order(), item)?,
            Encoded::from_sec1(curve, 32, ciphertext.point())?,
        ))
    });
    for (slot, shared) in slots.into_iter().zip(&*products) {
        let ciphertext = slot.item.work.ciphertext(slot.item.index);
        let opened =
            ciphertext.and_then(|it| sm2_encryption::open(&sm2_bytes(shared), &it, slot.value));
        slot.status = Some(opened.err().unwrap_or(Status::Ok));
    }
}

fn sm2_bytes(point: &Point) -> [u8; 65] {
    let mut bytes = [0; 65];
    write_point(point, &mut bytes);
    bytes
}

/// Returns the slots whose point is on the curve, their scalars, and the products. No scalar is
/// zero, so no product is infinity.
fn multiply<'a, 'b>(
    curve: &dyn Arithmetic,
    slots: &'a mut [Slot<'b>],
    read: impl FnMut(Item<'b>, usize) -> Option<(Integer, Encoded)>,
) -> (Vec<&'a mut Slot<'b>>, Wiped<Integer>, Wiped<Point>) {
    let (slots, all) = taken(slots, read);
    let decoded = Encoded::decode_all(curve, &column(&all, |it| it.1));
    let (mut kept, mut scalars, mut points) =
        (Vec::new(), Wiped::with_capacity(all.len()), Vec::new());
    for ((slot, (scalar, _)), point) in slots.into_iter().zip(&*all).zip(decoded) {
        if let Some(point) = point {
            kept.push(slot);
            scalars.push(*scalar);
            points.push(point);
        }
    }
    let products = curve.multiply(&scalars, &points);
    (kept, scalars, products)
}
