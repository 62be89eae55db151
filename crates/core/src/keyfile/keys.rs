//! The methods by which keys are read from files, and written to them.

use serde::Serialize;
use zeroize::Zeroizing;

use super::entry::{Found, KeyEntry, alone};
use super::jwk::PublicJwk;
use super::passphrase::{MOST_ROUNDS, Passphrase};
use super::refusals::{invalid, unreadable};
use super::usage::{HEADING, Usage};
use super::{asn1, jwk, openssh, pem, text, wallets};
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

#[derive(Serialize)]
struct RestrictedJwk {
    #[serde(flatten)]
    key: PublicJwk,
    #[serde(flatten)]
    usage: Usage,
}

impl Key {
    /// Reads a file that holds one key, and tells its kind from its content:
    ///
    /// - PKCS#8, SEC 1, PKCS#1, SubjectPublicKeyInfo, a certificate, a certificate request, PKCS#7
    ///   or PKCS#12, as PEM or DER
    /// - a JWK, an OpenSSH key, an Ethereum keystore or a Solana key pair
    /// - any of those wrapped in Base64 or hex
    ///
    /// Text around the key, indentation, CRLF, JSON's escapes, a byte-order mark and UTF-16 are
    /// tolerated. Of several PEM blocks, the first private key is taken, or else the first public one.
    ///
    /// A JWK's `alg`, `use` and `key_ops`, and an RSASSA-PSS key's parameters, stay with the key. A
    /// batch that contradicts them is refused.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        only(Self::parse_all(file)?)
    }

    /// As [`parse`](Self::parse), but also opens an encrypted file.
    pub fn parse_with_passphrase(file: &[u8], passphrase: &[u8]) -> Result<Self, Error> {
        only(Self::parse_all_with_passphrase(file, passphrase)?)
    }

    /// As [`parse`](Self::parse), for a file that may hold several keys, such as a JWK set. Keys that
    /// cannot be read are passed over, as RFC 7517 asks, unless that leaves none.
    pub fn parse_all(file: &[u8]) -> Result<Vec<KeyEntry>, Error> {
        Self::parse_within(file, None, MOST_ROUNDS)
    }

    /// As [`parse_all`](Self::parse_all), but also opens an encrypted file.
    pub fn parse_all_with_passphrase(
        file: &[u8],
        passphrase: &[u8],
    ) -> Result<Vec<KeyEntry>, Error> {
        Self::parse_within(file, Some(passphrase), MOST_ROUNDS)
    }

    /// As [`parse`](Self::parse), but never hashes a passphrase, not even an empty one.
    pub(crate) fn parse_quickly(file: &[u8]) -> Result<Self, Error> {
        only(Self::parse_within(file, None, 0)?)
    }

    /// With a lower limit than the usual one on hashing the passphrase, in rounds of PBKDF2.
    #[doc(hidden)]
    pub fn parse_within(file: &[u8], passphrase: Option<&[u8]>, rounds: u64) -> Found {
        let passphrase = Passphrase::new(passphrase, rounds.min(MOST_ROUNDS));
        read(file, &passphrase).unwrap_or_else(|| match text::decode(file).trim() {
            "" => Err(invalid("the key file is empty")),
            _ => Err(unreadable(file)),
        })
    }

    /// The key as PEM, from which [`parse`](Self::parse) also gets its restrictions back.
    #[doc(hidden)]
    pub fn danger_to_file(&self) -> Zeroizing<String> {
        let usage = self.public_key().limits().and_then(|limits| limits.usage.as_ref());
        let heading = usage.map_or(String::new(), |it| format!("{HEADING}{}\n", it.to_json()));
        let pem = match self {
            Self::Private(key) => key.to_pkcs8_pem(),
            Self::Public(key) => key.to_pem().into(),
        };
        Zeroizing::new([heading.as_str(), pem.as_str()].concat())
    }
}

impl PrivateKey {
    /// Reads a key file as [`Key::parse`] does, and refuses a public key.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let key = Key::parse(file)?;
        key.private_key().cloned().ok_or_else(|| invalid("this is a public key, not a private one"))
    }

    /// The key as unencrypted PKCS#8 DER.
    pub fn to_pkcs8_der(&self) -> Zeroizing<Vec<u8>> {
        self.key_type().row().forms.write_pkcs8(self).expect("a valid key can be encoded")
    }

    /// The key as unencrypted PKCS#8 PEM.
    pub fn to_pkcs8_pem(&self) -> Zeroizing<String> {
        Zeroizing::new(pem::write("PRIVATE KEY", &self.to_pkcs8_der()))
    }
}

impl PublicKey {
    /// Reads a key file as [`Key::parse`] does, and takes the public half.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Ok(Key::parse(file)?.public_key().clone())
    }

    /// The type and the raw key in SubjectPublicKeyInfo DER, not yet validated; nothing if it is not that.
    #[doc(hidden)]
    pub fn split_der(der: &[u8]) -> Option<Result<(KeyType, &[u8]), Error>> {
        asn1::split_public(der)
    }

    /// The key as SubjectPublicKeyInfo DER.
    pub fn to_der(&self) -> Vec<u8> {
        self.key_type().row().forms.write_public_info(self).expect("a valid key can be encoded")
    }

    /// The key as SubjectPublicKeyInfo PEM.
    pub fn to_pem(&self) -> String {
        pem::write("PUBLIC KEY", &self.to_der())
    }

    /// The key as a JWK, if its type has one, with what its members can say of its restrictions.
    pub fn to_jwk(&self) -> Result<String, Error> {
        let key = self.key_type().row().forms.write_jwk(self)?;
        let jwk = RestrictedJwk { usage: Usage::of_public(self, &key), key };
        serde_json::to_string(&jwk).map_err(|error| invalid(error.to_string()))
    }
}

/// Nothing if the file is of no known kind.
pub(super) fn read(file: &[u8], passphrase: &Passphrase<'_>) -> Option<Found> {
    read_unwrapped(file, passphrase).or_else(|| {
        // Twice, as when a file in Base64 is put into a Kubernetes secret.
        let once = text::decode_printed(file)?;
        read_unwrapped(&once, passphrase)
            .or_else(|| read_unwrapped(&text::decode_printed(&once)?, passphrase))
    })
}

fn read_unwrapped(file: &[u8], passphrase: &Passphrase<'_>) -> Option<Found> {
    asn1::read(file, passphrase).or_else(|| {
        let text = text::decode(file);
        let pem = || {
            Some(pem::read(&text, passphrase)?.and_then(|entries| {
                let usage = Usage::above(&text)?;
                let restrict = |it: KeyEntry| {
                    let KeyEntry { key, algorithm, may_verify, .. } =
                        usage.restrict(it.key)?.into();
                    Ok(KeyEntry { key, algorithm, may_verify, ..it })
                };
                entries.into_iter().map(restrict).collect()
            }))
        };
        // A JWK may carry its key as PEM too, but that would lose its restrictions.
        jwk::read(&text)
            .or_else(pem)
            .or_else(|| wallets::read_ethereum(&text, passphrase).map(alone))
            .or_else(|| wallets::read_solana(&text).map(alone))
            .or_else(|| openssh::read_lines(&text))
    })
}

fn only(mut entries: Vec<KeyEntry>) -> Result<Key, Error> {
    match entries.len() {
        1 => entries[0].check_unrivalled().map(|()| entries.remove(0).key),
        count => Err(invalid(format!("the file holds {count} keys, and one is needed"))),
    }
}
