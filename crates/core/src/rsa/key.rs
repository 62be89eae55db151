//! Reads, checks and makes keys.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use der::asn1::{AnyRef, BitStringRef, ObjectIdentifier, OctetStringRef, UintRef};
use der::{Decode, Encode};
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use zeroize::Zeroizing;

use super::native::Native;
use super::pss;
use crate::key::Secret;
use crate::{Error, KeyType};

/// The sizes that have a key type and kernels of their own, in bits.
pub const USUAL_BITS: [usize; 3] = [2048, 3072, 4096];

pub(super) const OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ALGORITHM: AlgorithmIdentifierRef<'_> =
    AlgorithmIdentifierRef { oid: OID, parameters: Some(AnyRef::NULL) };

const BITS: RangeInclusive<usize> = 2048..=8192;

/// With a much shorter prime, blinding fails now and then, and anyone can factor the key.
const SHORTEST_PRIME: usize = 256;

/// An odd modulus of a supported size, and an odd exponent above 1.
pub struct Public {
    modulus: Vec<u8>,
    exponent: u64,
    native: OnceLock<Option<Native>>,
}

/// The private numbers of a key, which fit each other.
pub struct Private {
    native: Native,
    halves: Option<Secret>,
}

impl Public {
    fn new(key: &RsaPublicKeyRef<'_>) -> Result<Self, Error> {
        let (bits, modulus) = (bits_of(key.modulus.as_bytes()), key.modulus.as_bytes());
        if !BITS.contains(&bits) {
            return Err(Error::Unsupported(format!(
                "RSA-{bits} keys are not supported: the modulus must have 2048 to 8192 bits"
            )));
        }
        let exponent = key.public_exponent.as_bytes();
        if exponent.len() > size_of::<u64>() {
            let why = "RSA keys with a public exponent of 2^64 or more are not supported";
            return Err(Error::Unsupported(why.into()));
        }
        let exponent = exponent.iter().fold(0, |high, byte| high << 8 | u64::from(*byte));
        if exponent < 3 || exponent % 2 == 0 {
            return Err(invalid(format!("public exponent is {exponent}, not odd and at least 3")));
        }
        if modulus[modulus.len() - 1] % 2 == 0 {
            return Err(invalid("modulus is even"));
        }
        Ok(Self { modulus: modulus.into(), exponent, native: OnceLock::new() })
    }

    /// Big-endian, with no leading zero. Signatures and ciphertexts are as long.
    pub fn modulus(&self) -> &[u8] {
        &self.modulus
    }

    /// The public exponent.
    pub fn exponent(&self) -> u64 {
        self.exponent
    }

    /// The size of the modulus.
    pub fn bits(&self) -> usize {
        bits_of(&self.modulus)
    }

    /// AWS-LC's form of it, made on first use.
    pub fn native(&self) -> Option<&Native> {
        let make = || {
            let exponent = self.exponent.to_be_bytes();
            let public_exponent = UintRef::new(&exponent).ok()?;
            Native::public(&RsaPublicKeyRef {
                modulus: UintRef::new(&self.modulus).ok()?,
                public_exponent,
            })
        };
        self.native.get_or_init(make).as_ref()
    }

    pub(super) fn key_type(&self) -> KeyType {
        let fits = |it: &&KeyType| it.is_rsa() && it.row().bits == Some(self.bits());
        KeyType::ALL.iter().find(fits).copied().unwrap_or(KeyType::Rsa)
    }
}

impl Private {
    /// AWS-LC's form of it.
    pub fn native(&self) -> &Native {
        &self.native
    }

    /// p, q, their exponents and 1 / q mod p, each big-endian and half as long as the modulus. Only
    /// a key of a usual size has them, if its two primes have equally many bits.
    pub fn halves(&self) -> Option<&[u8]> {
        self.halves.as_ref().map(|halves| &halves[..])
    }
}

/// The identifier that a key keeps: RSASSA-PSS with its restrictions, or else the plain one.
fn kept(algorithm: AlgorithmIdentifierRef<'_>) -> Option<AlgorithmIdentifierRef<'_>> {
    match algorithm.oid {
        OID => Some(ALGORITHM),
        pss::OID => Some(algorithm),
        _ => None,
    }
}

/// The identifier and the PKCS#1 key in SubjectPublicKeyInfo, or else `der` itself as a plain key.
pub(super) fn unwrapped(der: &[u8]) -> (AlgorithmIdentifierRef<'_>, &[u8]) {
    let info = SubjectPublicKeyInfoRef::from_der(der).ok();
    let parts = info.and_then(|it| Some((kept(it.algorithm)?, it.subject_public_key.as_bytes()?)));
    parts.unwrap_or((ALGORITHM, der))
}

/// Parses SubjectPublicKeyInfo or PKCS#1. Returns the key and its canonical SubjectPublicKeyInfo.
pub(super) fn read_public(der: &[u8]) -> Result<(Public, Vec<u8>), Error> {
    let (algorithm, inner) = unwrapped(der);
    let key = RsaPublicKeyRef::from_der(inner)
        .map_err(|_| invalid("DER is neither SubjectPublicKeyInfo nor PKCS#1, or is damaged"))?;
    Ok((Public::new(&key)?, public_info(algorithm, inner)?))
}

fn public_info(algorithm: AlgorithmIdentifierRef<'_>, key: &[u8]) -> Result<Vec<u8>, Error> {
    let subject_public_key = BitStringRef::from_bytes(key).map_err(unwritable)?;
    SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der().map_err(unwritable)
}

/// Parses PKCS#8 or PKCS#1. Returns the key, its canonical PKCS#8, and the DER of its public key.
pub(super) fn read_private(der: &[u8]) -> Result<(Private, Secret, Vec<u8>), Error> {
    let info = PrivateKeyInfoRef::from_der(der).ok();
    let parts = info.and_then(|it| Some((kept(it.algorithm)?, it.private_key.as_bytes())));
    let (algorithm, inner) = parts.unwrap_or((ALGORITHM, der));
    let key = RsaPrivateKeyRef::from_der(inner)
        .map_err(|_| invalid("DER is neither PKCS#8 nor PKCS#1, or is damaged"))?;
    let bits = Public::new(&key.public_key())?.bits();
    let others = key.other_prime_infos.iter().flatten().map(|other| other.prime);
    if others.chain([key.prime1, key.prime2]).any(|it| bits_of(it.as_bytes()) < SHORTEST_PRIME) {
        let why = format!("RSA keys with a prime of under {SHORTEST_PRIME} bits are not supported");
        return Err(Error::Unsupported(why));
    }
    let longest = [key.private_exponent, key.prime1, key.prime2].map(|it| bits_of(it.as_bytes()));
    let native = longest.iter().all(|own| *own <= bits).then(|| Native::private(&key)).flatten();
    let native = native.ok_or_else(|| {
        invalid("numbers are inconsistent: n, e, d, the primes and the CRT values do not fit")
    })?;
    let wrap = || PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(inner)?).to_der();
    let wrapped = Zeroizing::new(wrap().map_err(unwritable)?);
    let public = public_info(algorithm, &key.public_key().to_der().map_err(unwritable)?)?;
    Ok((Private { native, halves: halves(&key, bits) }, wrapped, public))
}

/// A new private key, as DER.
pub(super) fn generate(key_type: KeyType) -> Result<Secret, Error> {
    let bits = key_type.row().bits.ok_or_else(|| {
        Error::Unsupported("a new RSA key needs a size: rsa2048, rsa3072 or rsa4096".into())
    })?;
    Native::generate(bits).ok_or_else(|| Error::System("no RSA key could be generated".into()))
}

/// The key is consistent, so no number is longer than its prime.
fn halves(key: &RsaPrivateKeyRef<'_>, bits: usize) -> Option<Secret> {
    let balanced = [key.prime1, key.prime2].iter().all(|it| 2 * bits_of(it.as_bytes()) == bits);
    if !USUAL_BITS.contains(&bits) || !balanced || key.other_prime_infos.is_some() {
        return None;
    }
    let numbers = [key.prime1, key.prime2, key.exponent1, key.exponent2, key.coefficient];
    let mut halves = Zeroizing::new(vec![0; numbers.len() * bits / 16]);
    for (half, number) in halves.chunks_mut(bits / 16).zip(numbers) {
        let start = half.len() - number.as_bytes().len();
        half[start..].copy_from_slice(number.as_bytes());
    }
    Some(halves)
}

fn bits_of(number: &[u8]) -> usize {
    8 * number.len() - number.first().map_or(0, |top| top.leading_zeros() as usize)
}

fn invalid(what: impl std::fmt::Display) -> Error {
    Error::InvalidKey(format!("the RSA key's {what}"))
}

fn unwritable(_: der::Error) -> Error {
    invalid("DER is too long")
}
