//! Curve25519 in its two forms, and the arithmetic that their keys need, by curve25519-dalek.

use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::{EdwardsPoint, MontgomeryPoint, Scalar};
use der::asn1::ObjectIdentifier;
use elliptic_curve::subtle::{ConstantTimeEq, ConstantTimeGreater};
use hex_literal::hex;
use zeroize::Zeroizing;

use crate::Hash;
use crate::curves::{Curve, Form, Library};
use crate::secrecy::{declassify, if_valid, verdict};

/// Edwards25519, the curve of Ed25519.
pub const EDWARDS: Curve = Curve {
    form: Form::Curve25519,
    name: "curve25519",
    width: 32,
    bits: 253,
    prime: &hex!("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed"),
    order: &hex!("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed"),
    oid: ObjectIdentifier::new_unwrap("1.3.101.112"),
    jwk_name: "Ed25519",
    library: &Edwards,
};

/// Its Montgomery form, the curve of X25519.
pub const MONTGOMERY: Curve = Curve {
    oid: ObjectIdentifier::new_unwrap("1.3.101.110"),
    jwk_name: "X25519",
    library: &Montgomery,
    ..EDWARDS
};

/// The point of which `bytes` are the one encoding: y is below p, and an x of zero has no sign.
pub fn decode(bytes: &[u8]) -> Option<EdwardsPoint> {
    let encoding = CompressedEdwardsY::from_slice(bytes).ok()?;
    encoding.decompress().filter(|_| is_canonical(encoding.as_bytes()))
}

/// Whether a point, if there is one, has no other encoding than this. It may be a secret one.
pub fn is_canonical(&[low, ref middle @ .., high]: &[u8; 32]) -> bool {
    let (all, any) = middle.iter().fold((high | 0x80, high & 0x7f), |(a, b), it| (a & it, b | it));
    let near_p = all.ct_eq(&0xff);
    let x_is_zero = near_p & low.ct_eq(&0xec) | any.ct_eq(&0) & low.ct_eq(&1);
    verdict(!(near_p & low.ct_gt(&0xec) | x_is_zero & high.ct_gt(&0x7f)))
}

/// Whether a public encoding has the y of one of the eight points whose order divides 8.
pub fn has_small_order(encoding: &[u8]) -> bool {
    const SMALL: [[u8; 32]; 5] = [
        [0; 32],
        hex!("0100000000000000000000000000000000000000000000000000000000000000"),
        hex!("ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
        hex!("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"),
        hex!("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"),
    ];
    let Ok(mut y) = <[u8; 32]>::try_from(encoding) else { return false };
    y[31] &= 0x7f;
    SMALL.contains(&y)
}

/// An integer below the order.
pub fn scalar(bytes: &[u8]) -> Option<Scalar> {
    if_valid(Scalar::from_canonical_bytes(bytes.try_into().ok()?), Scalar::ZERO)
}

pub(super) fn ed25519_public(seed: &[u8]) -> Option<Vec<u8>> {
    let halves = Hash::Sha512.digest(seed).ok().filter(|_| seed.len() == 32).map(Zeroizing::new)?;
    Some(public_key(EdwardsPoint::mul_base_clamped(*halves.first_chunk()?).compress().0))
}

pub(super) fn x25519_public(secret: &[u8]) -> Option<Vec<u8>> {
    Some(public_key(MontgomeryPoint::mul_base_clamped(secret.try_into().ok()?).0))
}

fn public_key(mut bytes: [u8; 32]) -> Vec<u8> {
    declassify(&mut bytes).to_vec()
}

fn encode(point: EdwardsPoint) -> Vec<u8> {
    point.compress().to_bytes().into()
}

struct Edwards;

impl Library for Edwards {
    fn decompress(&self, point: &[u8]) -> Option<Vec<u8>> {
        decode(point).map(|_| point.into())
    }

    fn multiply(&self, factor: &[u8], point: Option<&[u8]>) -> Option<Vec<u8>> {
        Some(encode(match point {
            Some(point) => decode(point)? * scalar(factor)?,
            None => EdwardsPoint::mul_base(&scalar(factor)?),
        }))
    }

    fn add(&self, a: &[u8], b: &[u8]) -> Option<Vec<u8>> {
        Some(encode(decode(a)? + decode(b)?))
    }
}

/// X25519's keys. Any u-coordinate is valid, and u alone is not enough for point arithmetic.
struct Montgomery;

impl Library for Montgomery {
    fn decompress(&self, point: &[u8]) -> Option<Vec<u8>> {
        Some(point.into())
    }

    fn multiply(&self, _: &[u8], _: Option<&[u8]>) -> Option<Vec<u8>> {
        None
    }

    fn add(&self, _: &[u8], _: &[u8]) -> Option<Vec<u8>> {
        None
    }
}
