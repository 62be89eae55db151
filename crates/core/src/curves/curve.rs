//! An elliptic curve: its sizes and identifiers, and the arithmetic that keys need.

use der::asn1::ObjectIdentifier;
use zeroize::Zeroizing;

use crate::secrecy::declassify;
use crate::{Error, fill_random};

/// The widest scalar or coordinate of any curve, in bytes.
pub const MAX_WIDTH: usize = 66;

/// The equation of a curve, and with it the form of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The order is prime. Points are those of SEC 1, and integers are big-endian.
    Weierstrass,
    /// A point is one integer, and integers are little-endian. Any bytes are a private key.
    Curve25519,
}

/// A curve whose scalars and coordinates have the same width.
pub struct Curve {
    /// Its form.
    pub form: Form,
    /// The name of its entry file in `kernels/entry`, and the prefix of its kernels.
    pub name: &'static str,
    /// The bytes in a scalar or a coordinate.
    pub width: usize,
    /// The bits in its order.
    pub bits: u32,
    /// Its prime, big-endian.
    pub prime: &'static [u8],
    /// Its generator's order, big-endian.
    pub order: &'static [u8],
    /// The identifier that key files give it.
    pub oid: ObjectIdentifier,
    pub(crate) jwk_name: &'static str,
    pub(crate) library: &'static dyn Library,
}

impl Curve {
    /// Whether the curve is in short Weierstrass form.
    pub const fn is_weierstrass(&self) -> bool {
        matches!(self.form, Form::Weierstrass)
    }

    /// The bits of its width that its order does not reach.
    pub const fn spare_bits(&self) -> u32 {
        8 * self.width as u32 - self.bits
    }

    /// Brings random integers of its width below the order, by clearing their top bits.
    pub fn shorten(&self, integers: &mut [u8]) {
        let top = if self.is_weierstrass() { 0 } else { self.width - 1 };
        let mask = 0x7f >> self.spare_bits();
        integers.chunks_exact_mut(self.width).for_each(|integer| integer[top] &= mask);
    }

    /// Fills `secret` with a uniform candidate for a private key or a nonce. On a Weierstrass curve
    /// it has no more bits than the order, and may still be out of range.
    pub fn draw(&self, secret: &mut [u8]) -> Result<(), Error> {
        fill_random(secret)?;
        if self.is_weierstrass() {
            secret[0] &= 0xff >> self.spare_bits();
        }
        Ok(())
    }

    /// The length of an uncompressed point.
    pub const fn point_len(&self) -> usize {
        if self.is_weierstrass() { 1 + 2 * self.width } else { self.width }
    }

    /// Whether the tag and the length are those of a compressed or an uncompressed point.
    pub fn is_point_encoding(&self, point: &[u8]) -> bool {
        match point.first() {
            _ if !self.is_weierstrass() => point.len() == self.width,
            Some(2 | 3) => point.len() == 1 + self.width,
            Some(4) => point.len() == self.point_len(),
            _ => false,
        }
    }

    /// The uncompressed form of a point, if it lies on the curve.
    pub fn decompress(&self, point: &[u8]) -> Option<Vec<u8>> {
        self.is_point_encoding(point).then(|| self.library.decompress(point))?
    }

    /// `scalar` times the generator, uncompressed, if `scalar` is below the order and, on a
    /// Weierstrass curve, not zero.
    pub fn multiply_base(&self, scalar: &[u8]) -> Option<Vec<u8>> {
        let mut point = self.library.multiply(scalar, None)?;
        // It is a public key, or the first part of a ciphertext.
        declassify(&mut point[..]);
        Some(point)
    }

    /// `scalar` times `point`, uncompressed, if both are valid keys.
    pub fn multiply(&self, scalar: &[u8], point: &[u8]) -> Option<Vec<u8>> {
        self.is_point_encoding(point).then(|| self.library.multiply(scalar, Some(point)))?
    }

    /// The inverse of a valid private key, modulo the order.
    pub(crate) fn invert(&self, scalar: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        self.library.invert(scalar)
    }

    /// The sum of two points, uncompressed, if they are valid and it is finite.
    pub fn add(&self, a: &[u8], b: &[u8]) -> Option<Vec<u8>> {
        self.library.add(a, b)
    }
}

pub(crate) trait Library: Sync {
    fn decompress(&self, point: &[u8]) -> Option<Vec<u8>>;
    fn multiply(&self, scalar: &[u8], point: Option<&[u8]>) -> Option<Vec<u8>>;
    fn add(&self, a: &[u8], b: &[u8]) -> Option<Vec<u8>>;

    /// Only EC-KCDSA needs the inverse of a scalar.
    fn invert(&self, _scalar: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        None
    }
}
