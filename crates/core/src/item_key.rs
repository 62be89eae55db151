//! The key that an item brings, in the forms in which other programs write it.
//!
//! An error is worded to follow the name of a field, and never quotes the key.

use std::collections::HashMap;

use der::Decode;
use der::asn1::AnyRef;

use crate::key::Secret;
use crate::{Curve, Encoding, Hash, Key, Operation, PrivateKey, Scheme};

/// A random scalar lacks more zero bytes than this once in four billion times. A key that does is
/// far more likely to be cut short, or to belong to a smaller curve.
const MOST_MISSING_ZEROS: usize = 3;

/// How many parsed key files a reader remembers.
const MOST_REMEMBERED: usize = 1024;

/// Turns the private or the public keys of a scheme's items into the raw form that a batch takes.
/// Whether a raw key is valid is for the engine to say.
pub struct ItemKeys {
    scheme: Scheme,
    is_private: bool,
    /// The last key that was converted.
    raw: Secret,
    /// The raw keys of files, by the file's digest. Checking one of RSA takes milliseconds.
    parsed: HashMap<Vec<u8>, Secret>,
}

impl ItemKeys {
    /// A reader of private keys, or else of public ones.
    pub fn new(scheme: Scheme, is_private: bool) -> Self {
        Self { scheme, is_private, raw: Secret::default(), parsed: HashMap::new() }
    }

    /// As [`Encoding::decode`]. PEM is copied as it is, whatever the encoding.
    #[inline]
    pub fn decode(
        &self,
        encoding: Encoding,
        text: &[u8],
        bytes: &mut [u8],
    ) -> Result<usize, &'static str> {
        if is_pem(text) {
            bytes[..text.len()].copy_from_slice(text);
            Ok(text.len())
        } else if self.is_private && self.scheme.curve().is_some_and(Curve::is_weierstrass) {
            encoding.decode_integer(text, bytes)
        } else {
            encoding.decode(text, bytes)
        }
    }

    /// Whether a batch takes these bytes as they are.
    #[inline]
    pub fn is_raw(&self, key: &[u8]) -> bool {
        match self.scheme.curve() {
            None => !is_pem(key),
            Some(curve) if self.is_private => key.len() == curve.width,
            Some(curve) => {
                curve.is_point_encoding(key)
                    || self.scheme.row().has_x_only_keys && key.len() == curve.width
            }
        }
    }

    /// The raw form of a key that is one of these:
    ///
    /// - raw already, or PEM or DER;
    /// - a point's x and y without the 04 before them;
    /// - a scalar with a sign byte, or without its leading zeros;
    /// - Ed25519's seed followed by its public key.
    ///
    /// Converting a private key leaves copies of it on the stack.
    pub fn read<'a>(&'a mut self, key: &'a [u8]) -> Result<&'a [u8], String> {
        if self.is_raw(key) {
            return Ok(key);
        }
        let Some(curve) = self.scheme.curve().filter(|_| !is_pem(key)) else {
            return self.parse(key).map(|()| &self.raw[..]);
        };
        // Bare bytes begin like DER now and then, so they are a file only if they parse as one.
        let as_file =
            (key.first() == Some(&0x30) && AnyRef::from_der(key).is_ok()).then(|| self.parse(key));
        match as_file {
            Some(Ok(())) => {}
            Some(Err(why)) if Key::parse_quickly(key).is_ok() => return Err(why),
            Some(Err(why)) => self.convert(curve, key).map_err(|_| why)?,
            None => self.convert(curve, key)?,
        }
        Ok(&self.raw)
    }

    fn convert(&mut self, curve: &Curve, key: &[u8]) -> Result<(), String> {
        let (key_type, width) = (self.scheme.key_type(), curve.width);
        match (self.is_private, curve.is_weierstrass()) {
            (false, true) if key.len() == 2 * width => self.set(&[4], key),
            (false, is_weierstrass) => {
                let raw = if is_weierstrass { "a SEC 1 point" } else { "the 32 bytes" };
                return Err(format!("is neither {raw} of {key_type} nor SubjectPublicKeyInfo DER"));
            }
            (true, true) if key.len() == width + 1 && key[0] == 0 => self.set(&[], &key[1..]),
            (true, true) if (width - MOST_MISSING_ZEROS..width).contains(&key.len()) => {
                self.set(&[0; MOST_MISSING_ZEROS][..width - key.len()], key)
            }
            (true, false) if key.len() == 2 * width && self.scheme.offers(Operation::Sign) => {
                let (seed, public) = key.split_at(width);
                let derived = PrivateKey::from_bytes(key_type, seed);
                if !derived.is_ok_and(|it| it.public_key().as_bytes() == public) {
                    return Err(
                        "has 64 bytes, but the last 32 are not the public key of the first".into(),
                    );
                }
                self.set(&[], seed);
            }
            (true, _) => return Err(format!("has {} bytes, not {width}", key.len())),
        }
        Ok(())
    }

    fn parse(&mut self, file: &[u8]) -> Result<(), String> {
        let digest = Hash::Sha256.digest(file).map_err(|error| error.to_string())?;
        if let Some(raw) = self.parsed.get(&digest) {
            self.raw = raw.clone();
            return Ok(());
        }
        match Key::parse_quickly(file).map_err(|error| format!("cannot be read: {error}"))? {
            other if !self.scheme.takes(other.key_type()) => {
                return Err(format!("is a {} key", other.key_type()));
            }
            Key::Private(key) if self.is_private => self.set(&[], key.danger_secret_bytes()),
            Key::Public(key) if !self.is_private => self.set(&[], key.as_bytes()),
            _ => return Err("holds the other half of a key".into()),
        }
        if self.parsed.len() < MOST_REMEMBERED {
            self.parsed.insert(digest, self.raw.clone());
        }
        Ok(())
    }

    fn set(&mut self, prefix: &[u8], rest: &[u8]) {
        // Growing would leave a copy behind.
        if self.raw.capacity() < prefix.len() + rest.len() {
            self.raw = Vec::with_capacity(prefix.len() + rest.len()).into();
        }
        self.raw.clear();
        self.raw.extend_from_slice(prefix);
        self.raw.extend_from_slice(rest);
    }
}

/// OpenSSL puts attributes above the blocks that it takes out of PKCS#12.
#[inline]
fn is_pem(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    text.starts_with(b"-----BEGIN ") || text.starts_with(b"Bag Attributes")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(scheme: Scheme, is_private: bool, key: &[u8]) -> Result<Vec<u8>, String> {
        ItemKeys::new(scheme, is_private).read(key).map(<[u8]>::to_vec)
    }

    #[test]
    fn a_bare_point_that_begins_like_der_is_still_a_point() {
        let point = [&[0x30, 62][..], &[7; 62]].concat();
        assert_eq!(read(Scheme::EcdsaP256, false, &point), Ok([&[4], &point[..]].concat()));
    }

    #[test]
    fn a_file_of_another_curve_is_never_taken_for_a_short_scalar() {
        let scalar = [&hex::decode("303e0201010430").unwrap()[..], &[7; 48]].concat();
        let sec1 = [scalar, hex::decode("a00706052b81040022").unwrap()].concat();
        assert_eq!(read(Scheme::EcdsaP384, true, &sec1), Ok(vec![7; 48]));
        assert_eq!(read(Scheme::EcdsaP521, true, &sec1), Err("is a p384 key".into()));
    }

    #[test]
    fn only_scalars_change_their_width_and_only_by_zeros() {
        assert_eq!(read(Scheme::Sm2, true, &[9; 29]), Ok([&[0; 3][..], &[9; 29]].concat()));
        assert!(read(Scheme::Sm2, true, &[9; 28]).is_err());
        assert!(read(Scheme::Sm2, true, &[9; 33]).is_err());
        for len in [0, 31, 33, 64] {
            assert!(read(Scheme::Ed25519, true, &vec![0; len]).is_err());
            assert!(read(Scheme::X25519, true, &vec![0; len]).is_err());
        }
    }
}
