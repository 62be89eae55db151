//! Curves: their sizes and identifiers, and the arithmetic that keys need.

use std::marker::PhantomData;

use der::asn1::ObjectIdentifier;
use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::group::{Curve as _, Group};
use elliptic_curve::point::{AffineCoordinates, DecompressPoint};
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytes, FieldBytesSize, PublicKey};
use hex_literal::hex;
use zeroize::Zeroizing;

use crate::secrecy::{declassify, if_valid, verdict};

/// The widest scalar or coordinate of any curve, in bytes.
pub const MAX_WIDTH: usize = 48;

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

pub(crate) static P224: Curve = Curve {
    form: Form::Weierstrass,
    name: "p224",
    width: 28,
    bits: 224,
    prime: &hex!("ffffffffffffffffffffffffffffffff000000000000000000000001"),
    order: &hex!("ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d"),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.33"),
    jwk_name: "P-224",
    library: &RustCrypto::<p224::NistP224>(PhantomData),
};

pub(crate) static P256: Curve = Curve {
    form: Form::Weierstrass,
    name: "p256",
    width: 32,
    bits: 256,
    prime: &hex!("ffffffff00000001000000000000000000000000ffffffffffffffffffffffff"),
    order: &hex!("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551"),
    oid: ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7"),
    jwk_name: "P-256",
    library: &RustCrypto::<p256::NistP256>(PhantomData),
};

pub(crate) static P384: Curve = Curve {
    form: Form::Weierstrass,
    name: "p384",
    width: 48,
    bits: 384,
    prime: &hex!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "fffffffffffffffeffffffff0000000000000000ffffffff"
    ),
    order: &hex!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "c7634d81f4372ddf581a0db248b0a77aecec196accc52973"
    ),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.34"),
    jwk_name: "P-384",
    library: &RustCrypto::<p384::NistP384>(PhantomData),
};

pub(crate) static SECP256K1: Curve = Curve {
    form: Form::Weierstrass,
    name: "secp256k1",
    width: 32,
    bits: 256,
    prime: &hex!("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f"),
    order: &hex!("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141"),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.10"),
    jwk_name: "secp256k1",
    library: &RustCrypto::<k256::Secp256k1>(PhantomData),
};

pub(crate) static BRAINPOOL_P256R1: Curve = Curve {
    form: Form::Weierstrass,
    name: "brainpoolp256r1",
    width: 32,
    bits: 256,
    prime: &hex!("a9fb57dba1eea9bc3e660a909d838d726e3bf623d52620282013481d1f6e5377"),
    order: &hex!("a9fb57dba1eea9bc3e660a909d838d718c397aa3b561a6f7901e0e82974856a7"),
    oid: ObjectIdentifier::new_unwrap("1.3.36.3.3.2.8.1.1.7"),
    jwk_name: "BP-256",
    library: &RustCrypto::<bp256::BrainpoolP256r1>(PhantomData),
};

pub(crate) static SM2: Curve = Curve {
    form: Form::Weierstrass,
    name: "sm2",
    width: 32,
    bits: 256,
    prime: &hex!("fffffffeffffffffffffffffffffffffffffffff00000000ffffffffffffffff"),
    order: &hex!("fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123"),
    oid: ObjectIdentifier::new_unwrap("1.2.156.10197.1.301"),
    jwk_name: "SM2",
    library: &RustCrypto::<sm2::Sm2>(PhantomData),
};

impl Curve {
    /// Whether `encoding`, compressed or not, is that of this valid and uncompressed point.
    pub fn encodes(&self, encoding: &[u8], point: &[u8]) -> bool {
        match (encoding, point) {
            ([tag @ (2 | 3), x @ ..], [4, coordinates @ .., last]) if self.is_weierstrass() => {
                coordinates.get(..self.width) == Some(x) && tag % 2 == last % 2
            }
            _ => encoding == point,
        }
    }

    /// Whether that is its form.
    pub const fn is_weierstrass(&self) -> bool {
        matches!(self.form, Form::Weierstrass)
    }

    /// Brings random integers of its width below the order, by clearing their top bits.
    pub fn shorten(&self, integers: &mut [u8]) {
        let (top, mask) = if self.is_weierstrass() { (0, 0x7f) } else { (self.width - 1, 0x0f) };
        integers.chunks_exact_mut(self.width).for_each(|integer| integer[top] &= mask);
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

    /// Only EC-KCDSA asks.
    fn invert(&self, _scalar: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        None
    }
}

struct RustCrypto<C>(PhantomData<C>);

impl<C> RustCrypto<C>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C> + DecompressPoint<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn secret(scalar: &[u8]) -> Option<Zeroizing<C::Scalar>> {
        let scalar = C::Scalar::from_repr(FieldBytes::<C>::try_from(scalar).ok()?);
        let scalar = Zeroizing::new(scalar.unwrap_or(C::Scalar::ZERO));
        verdict(!scalar.is_zero()).then_some(scalar)
    }

    fn decode(point: &[u8]) -> Option<C::ProjectivePoint> {
        Some(PublicKey::<C>::from_sec1_bytes(point).ok()?.to_projective())
    }

    /// The point may be a shared secret, and SEC 1's own encoder branches on a tag made from it.
    fn encode(point: C::ProjectivePoint) -> Option<Vec<u8>> {
        let affine = point.to_affine();
        verdict(!point.is_identity()).then(|| [&[4], &affine.x()[..], &affine.y()[..]].concat())
    }
}

impl<C> Library for RustCrypto<C>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C> + DecompressPoint<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn decompress(&self, point: &[u8]) -> Option<Vec<u8>> {
        let key = PublicKey::<C>::from_sec1_bytes(point).ok()?;
        Some(key.to_sec1_point(false).as_bytes().to_vec())
    }

    fn multiply(&self, scalar: &[u8], point: Option<&[u8]>) -> Option<Vec<u8>> {
        let scalar = Self::secret(scalar)?;
        Self::encode(match point {
            Some(point) => Self::decode(point)? * *scalar,
            None => C::ProjectivePoint::mul_by_generator(&scalar),
        })
    }

    fn add(&self, a: &[u8], b: &[u8]) -> Option<Vec<u8>> {
        Self::encode(Self::decode(a)? + Self::decode(b)?)
    }

    fn invert(&self, scalar: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let inverse =
            Zeroizing::new(if_valid(Field::invert(&*Self::secret(scalar)?), Field::ZERO)?);
        Some(Zeroizing::new(Zeroizing::new(inverse.to_repr()).to_vec()))
    }
}
