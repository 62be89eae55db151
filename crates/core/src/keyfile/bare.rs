//! A key in hex or Base64, with nothing around it that says what it is.

use super::passphrase::{MOST_ROUNDS, Passphrase};
use super::refusals::invalid;
use super::{keys, text};
use crate::key::Secret;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

/// The bytes of a raw key, whose type the caller must know.
pub struct BareKey(Secret);

/// One half of a key pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Half {
    Private,
    Public,
}

impl BareKey {
    /// Nothing unless the file is hex or Base64, and no key file of another kind.
    pub fn find(file: &[u8]) -> Option<Self> {
        // Words, and PEM too, can be valid Base64 once their spaces are gone.
        let has_words = text::decode(file).split(['\n', '\r']).any(|it| it.trim().contains(' '));
        let bytes = text::decode_printed(file).filter(|_| !has_words)?;
        keys::read(file, &Passphrase::new(None, MOST_ROUNDS)).is_none().then_some(Self(bytes))
    }

    /// Whether the bytes could be either half of such a key. `is_x_only` is the scheme's: an x that
    /// has lost or gained a zero must not pass for a scalar.
    pub fn is_ambiguous(&self, key_type: KeyType, is_x_only: bool) -> bool {
        key_type.curve().is_some_and(|curve| match curve.is_weierstrass() {
            true => {
                is_x_only
                    && self.0.len().abs_diff(curve.width) <= 1
                    && !curve.is_point_encoding(&self.0)
            }
            false => self.0.len() == curve.width,
        })
    }

    /// The half that the bytes are, going by their shape alone: a damaged public key must never
    /// pass for a private one, under which anyone could sign. `half` settles an
    /// [ambiguous](Self::is_ambiguous) length.
    pub fn read(&self, key_type: KeyType, half: Option<Half>) -> Result<Key, Error> {
        let (bytes, len) = (&self.0[..], self.0.len());
        let private = |raw: &[u8]| PrivateKey::from_bytes(key_type, raw);
        let public = |raw: &[u8]| PublicKey::from_bytes(key_type, raw).map(Key::from);
        let wrong = || invalid(format!("the file's {len} bytes are no raw key of {key_type}"));
        let Some(curve) = key_type.curve() else {
            return private(bytes).map(Key::from).or_else(|_| public(bytes)).map_err(|_| wrong());
        };
        let width = curve.width;
        match (curve.is_weierstrass(), half) {
            (false, Some(Half::Public)) if len == width => public(bytes),
            (false, _) if len == width => private(bytes).map(Key::from),
            (false, _) if len == 2 * width => {
                private(&bytes[..width])?.matching(Some(&bytes[width..]))
            }
            (true, Some(Half::Public)) if len == width => public(&[&[2], bytes].concat()),
            (true, _) if curve.is_point_encoding(bytes) => public(bytes),
            (true, _) if len == 2 * width => public(&[&[4], bytes].concat()),
            (true, None | Some(Half::Private)) if len.abs_diff(width) <= 1 => {
                private(&text::to_width(bytes, width)).map(Key::from)
            }
            _ => Err(wrong()),
        }
    }
}
