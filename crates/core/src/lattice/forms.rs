//! The family's keys: raw, in PKCS#8 and SubjectPublicKeyInfo (RFC 9881), and as JWKs of type AKP.

use der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use der::{Decode, Encode, Sequence, Tag, TagNumber, Tagged};
use elliptic_curve::subtle::ConstantTimeEq;
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use zeroize::Zeroizing;

use super::sets::{ParameterSet, SETS};
use crate::key::{Expanded, KeyForms, Secret};
use crate::keyfile::refusals::invalid;
use crate::keyfile::{Jwk, KeyFiles, PublicJwk, base64url, field};
use crate::secrecy::verdict;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey, fill_random};

/// Recognises key files of all six sets.
pub(super) struct Files;

/// PKCS#8 holds a seed under this tag, an expanded key as an OCTET STRING, or both.
const SEED: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };

#[derive(Sequence)]
struct Both<'a> {
    seed: &'a OctetStringRef,
    expanded: &'a OctetStringRef,
}

impl PrivateKey {
    /// The key as its standard lays it out, if it is of this family.
    #[doc(hidden)]
    pub fn danger_expanded(&self) -> &[u8] {
        self.parsed().map_or(self.danger_secret_bytes(), |Expanded(bytes)| bytes)
    }
}

impl ParameterSet {
    fn algorithm(&self) -> AlgorithmIdentifierRef<'static> {
        AlgorithmIdentifierRef { oid: self.oid, parameters: None }
    }

    /// The standard's bytes of a raw public key, if it has the right length or is this set's DER.
    #[inline]
    pub(super) fn bare_public<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        if raw.len() == self.public_len {
            return Some(raw);
        }
        let info = SubjectPublicKeyInfoRef::from_der(raw).ok()?;
        let bytes = info.subject_public_key.as_bytes();
        bytes.filter(|bytes| info.algorithm == self.algorithm() && bytes.len() == self.public_len)
    }

    /// The key is copied first, since it is read several times and a caller's buffer can change.
    fn of_seed(&self, seed: &[u8]) -> Result<PrivateKey, Error> {
        let (key_type, seed) = (self.key_type, Secret::new(seed.into()));
        let wrong = || invalid(format!("a seed of {key_type} has {} bytes", self.seed_len));
        let (public, expanded) = self.expand(&seed).ok_or_else(wrong)?;
        let public = PublicKey::from_valid(key_type, public, None);
        Ok(PrivateKey::from_valid(seed, public, Some(Box::new(Expanded(expanded)))))
    }

    fn of_expanded(&self, expanded: &[u8]) -> Result<PrivateKey, Error> {
        let (Self { key_type, expanded_len, .. }, expanded) = (self, Secret::new(expanded.into()));
        let public =
            self.public_of(&expanded).ok_or_else(|| match expanded.len() == *expanded_len {
                true => invalid(format!(
                    "the parts of the expanded {key_type} key do not belong together"
                )),
                false => invalid(format!("an expanded key of {key_type} has {expanded_len} bytes")),
            })?;
        Ok(PrivateKey::from_valid(expanded, PublicKey::from_valid(*key_type, public, None), None))
    }
}

impl KeyForms for ParameterSet {
    fn generate(&self, _: KeyType) -> Result<PrivateKey, Error> {
        let mut seed = Zeroizing::new(vec![0; self.seed_len]);
        fill_random(&mut seed)?;
        self.of_seed(&seed)
    }

    fn private(&self, key_type: KeyType, raw: &[u8]) -> Result<PrivateKey, Error> {
        let Self { seed_len, expanded_len, .. } = *self;
        if raw.len() == seed_len {
            return self.of_seed(raw);
        } else if raw.len() == expanded_len {
            return self.of_expanded(raw);
        }
        let info =
            PrivateKeyInfoRef::from_der(raw).ok().filter(|it| it.algorithm == self.algorithm());
        let key = info.map(|info| self.read_pkcs8(key_type, &info)).transpose()?;
        key.as_ref().and_then(Key::private_key).cloned().ok_or_else(|| {
            invalid(format!(
                "a private key of {key_type} is a seed of {seed_len} bytes, an expanded key of \
                 {expanded_len}, or its PKCS#8 DER; this has {} bytes",
                raw.len()
            ))
        })
    }

    fn public(&self, key_type: KeyType, raw: &[u8]) -> Result<PublicKey, Error> {
        let bytes = self.bare_public(raw).map(<[u8]>::to_vec).ok_or_else(|| {
            invalid(format!(
                "a public key of {key_type} has {} bytes, or is its SubjectPublicKeyInfo DER; this \
                 has {}",
                self.public_len,
                raw.len()
            ))
        })?;
        match self.is_public_key(&bytes) {
            true => Ok(PublicKey::from_valid(key_type, bytes, None)),
            false => Err(invalid(format!(
                "the {key_type} key has a value that is not below the modulus"
            ))),
        }
    }

    fn is_same(&self, a: &[u8], b: &[u8]) -> bool {
        self.bare_public(a).is_some_and(|a| Some(a) == self.bare_public(b))
    }

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        let unreadable = |_| {
            invalid(format!(
                "the {key_type} key holds no seed or expanded key as RFC 9881 has them"
            ))
        };
        let stored = AnyRef::from_der(info.private_key.as_bytes()).map_err(unreadable)?;
        let key = match stored.tag() {
            SEED => self.of_seed(stored.value())?,
            Tag::OctetString => self.of_expanded(stored.value())?,
            _ => {
                let Both { seed, expanded } = stored.decode_as().map_err(unreadable)?;
                let key = self.of_seed(seed.as_bytes())?;
                if !verdict(key.danger_expanded().ct_eq(expanded.as_bytes())) {
                    return Err(invalid("the expanded key in the file is not that of its seed"));
                }
                key
            }
        };
        key.matching(info.public_key.map(|bits| bits.as_bytes().unwrap_or_default()))
    }

    /// A key that came without its seed can only be written expanded.
    fn write_pkcs8(&self, key: &PrivateKey) -> der::Result<Secret> {
        let raw = key.danger_secret_bytes();
        let tag = if raw.len() == self.seed_len { SEED } else { Tag::OctetString };
        let inner = Zeroizing::new(AnyRef::new(tag, raw)?.to_der()?);
        PrivateKeyInfoRef::new(self.algorithm(), OctetStringRef::new(&inner)?)
            .to_der()
            .map(Zeroizing::new)
    }

    fn write_public_info(&self, key: &PublicKey) -> der::Result<Vec<u8>> {
        let subject_public_key = BitStringRef::from_bytes(key.as_bytes())?;
        SubjectPublicKeyInfoRef { algorithm: self.algorithm(), subject_public_key }.to_der()
    }

    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error> {
        Ok(PublicJwk::Akp { alg: self.title, public: base64url(key.as_bytes()) })
    }
}

impl KeyFiles for Files {
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        let key_type = SETS.iter().find(|set| set.oid == algorithm.oid)?.key_type;
        let why = || format!("the {key_type} key has parameters, and must have none");
        Some(algorithm.parameters.map_or(Ok(key_type), |_| Err(invalid(why()))))
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>> {
        let read = || {
            let set = SETS.iter().find(|set| jwk.alg == Some(set.title)).ok_or_else(|| {
                let known = SETS.each_ref().map(|set| set.title).join(", ");
                invalid(format!("the \"alg\" of a JWK of type AKP is one of {known}"))
            })?;
            let public = field("pub", jwk.public)?;
            match jwk.private {
                Some(_) => set.of_seed(&field("priv", jwk.private)?)?.matching(Some(&public)),
                None => set.public(set.key_type, &public).map(Key::from),
            }
        };
        (jwk.kty == Some("AKP")).then(read)
    }
}
