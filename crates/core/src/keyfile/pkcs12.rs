//! PKCS#12 (RFC 7292): its private keys or, if it has none, those of its certificates.
//!
//! AWS-LC's reader is not used. It takes only one key, only of the types that it knows, and hashes
//! for up to 100 million rounds before the cost can be seen.

use der::asn1::{AnyRef, BmpString, ObjectIdentifier, OctetStringRef};
use der::{Decode, Sequence};
use pkcs8::AlgorithmIdentifierRef;
use pkcs12::kdf::Pkcs12KeyType;
use pkcs12::{PKCS_12_CERT_BAG_OID, PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID};

use super::asn1::{self, ContentInfo, items};
use super::certificates;
use super::encryption::{EncryptedKey, Encryption, Kdf, Pbes2Parameters, parameters};
use super::entry::{Found, KeyEntry, readable};
use super::hashes::{self, FileHash};
use super::passphrase::{Cost, Passphrase, wide};
use super::refusals::invalid;
use crate::Error;
use crate::key::Secret;

const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const ENCRYPTED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.6");
const FRIENDLY_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.20");
const PBMAC1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.14");

/// Many files have an empty passphrase. It is tried unasked, for as many rounds as the usual tools
/// take, so that reading a file without a passphrase is always quick.
const ROUNDS_UNASKED: u64 = 50_000;

#[derive(Sequence)]
pub(super) struct Pfx<'a> {
    version: u8,
    content: ContentInfo<'a>,
    mac: Option<MacData<'a>>,
}

#[derive(Sequence)]
struct MacData<'a> {
    tag: Tag<'a>,
    salt: &'a OctetStringRef,
    rounds: Option<u64>,
}

#[derive(Sequence)]
struct Tag<'a> {
    algorithm: AlgorithmIdentifierRef<'a>,
    bytes: &'a OctetStringRef,
}

#[derive(Sequence)]
struct EncryptedData<'a> {
    version: u8,
    content: EncryptedContent<'a>,
}

#[derive(Sequence)]
struct EncryptedContent<'a> {
    kind: ObjectIdentifier,
    algorithm: AlgorithmIdentifierRef<'a>,
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT")]
    ciphertext: &'a OctetStringRef,
}

/// It borrows, since it may hold a key that is not encrypted.
struct Bag<'a> {
    kind: ObjectIdentifier,
    value: &'a [u8],
    alias: Option<String>,
}

impl Pfx<'_> {
    pub fn read(&self, passphrase: &Passphrase<'_>) -> Found {
        if self.version != 3 || self.content.kind != DATA {
            return Err(damaged(()));
        }
        let body = octets(self.content.value)?;
        let (mut bags, mut sealed) = (Vec::new(), Vec::new());
        for part in Vec::<ContentInfo<'_>>::from_der(body).map_err(damaged)? {
            match part.kind {
                DATA => bags.extend(Bag::all(octets(part.value)?).map_err(damaged)?),
                ENCRYPTED_DATA => {
                    sealed.push(
                        part.value.decode_as::<EncryptedData<'_>>().map_err(damaged)?.content,
                    );
                }
                other => return Err(super::ciphers::unsupported(other)),
            }
        }
        // Keys are encrypted one by one, and what is encrypted as a whole holds the certificates.
        if bags.iter().any(Bag::is_key) {
            sealed.clear();
        }
        passphrase.check(self.cost(&bags, &sealed)?)?;
        let open = |passphrase: &Passphrase<'_>| {
            self.mac.iter().try_for_each(|mac| mac.check(body, passphrase))?;
            open(&bags, &sealed, passphrase)
        };
        match passphrase.is_given() {
            true => open(passphrase),
            false => open(&Passphrase::new(Some(b""), ROUNDS_UNASKED)).map_err(|error| {
                let is_open = self.mac.is_none()
                    && sealed.is_empty()
                    && bags.iter().all(|bag| bag.kind != PKCS_12_PKCS8_KEY_BAG_OID);
                if is_open { error } else { Error::PassphraseNeeded }
            }),
        }
    }

    /// Of all that shows before anything is decrypted. What cannot be read fails later, at no cost.
    fn cost(&self, bags: &[Bag<'_>], sealed: &[EncryptedContent<'_>]) -> Result<Cost, Error> {
        let keys = bags.iter().filter_map(|bag| EncryptedKey::from_der(bag.value).ok());
        let all = keys.map(|key| key.algorithm).chain(sealed.iter().map(|part| part.algorithm));
        let costs = all.filter_map(|algorithm| Encryption::new(algorithm).ok()?.cost().ok());
        let mac = self.mac.as_ref().map(|mac| mac.method()?.0.cost()).transpose()?;
        Ok(Cost(costs.chain(mac).fold(0, |sum, cost| cost.0.saturating_add(sum))))
    }
}

fn open(bags: &[Bag<'_>], sealed: &[EncryptedContent<'_>], passphrase: &Passphrase<'_>) -> Found {
    let decrypt = |part: &EncryptedContent<'_>| {
        Encryption::new(part.algorithm)?.decrypt(part.ciphertext.as_bytes(), passphrase)
    };
    let opened = sealed.iter().map(decrypt).collect::<Result<Vec<Secret>, _>>()?;
    let inner = opened.iter().map(|part| Bag::all(part)).collect::<der::Result<Vec<_>>>();
    let inner = inner.map_err(|_| Error::WrongPassphrase)?;
    let all = || bags.iter().chain(inner.iter().flatten());
    if all().any(Bag::is_key) {
        let read = |bag: &Bag<'_>| {
            let key = asn1::read_private(bag.value, passphrase).ok_or_else(|| damaged(()))?;
            Ok::<_, Error>(KeyEntry::new(key?, bag.alias.clone()))
        };
        return readable("the PKCS#12 file", all().filter(|bag| bag.is_key()).map(read));
    }
    let certificates = all().filter(|bag| bag.kind == PKCS_12_CERT_BAG_OID).map(|bag| {
        let wrapped = ContentInfo::from_der(bag.value).map_err(damaged)?;
        Ok((octets(wrapped.value)?.to_vec(), bag.alias.clone()))
    });
    certificates::leaves("the PKCS#12 file", certificates.collect::<Result<_, Error>>()?)
}

impl MacData<'_> {
    /// How the key is derived, its length, and the hash of the HMAC.
    fn method(&self) -> Result<(Kdf<'_>, usize, &'static FileHash), Error> {
        if self.tag.algorithm.oid == PBMAC1 {
            let Pbes2Parameters { kdf, scheme } = parameters(self.tag.algorithm)?;
            let (kdf, len) = Kdf::new(kdf)?;
            let len = len.filter(|len| (20..=64).contains(len)).ok_or_else(|| damaged(()))?;
            return Ok((kdf, len.into(), hashes::find(scheme.oid)?));
        }
        let (hash, salt) = (hashes::find(self.tag.algorithm.oid)?, self.salt.as_bytes());
        Ok((Kdf::Pkcs12 { hash, salt, rounds: self.rounds.unwrap_or(1) }, hash.len, hash))
    }

    fn check(&self, body: &[u8], passphrase: &Passphrase<'_>) -> Result<(), Error> {
        let (kdf, len, hash) = self.method()?;
        let given = passphrase.spend(kdf.cost()?)?;
        let fits = |passphrase: &[u8]| {
            let key = kdf.derive_as(Pkcs12KeyType::Mac, passphrase, len);
            key.is_ok_and(|key| (hash.is_hmac)(&key, body, self.tag.bytes.as_bytes()))
        };
        let is_valid = match kdf {
            // Some writers hash an empty passphrase without its final zero.
            Kdf::Pkcs12 { .. } => fits(&wide(given)) || given.is_empty() && fits(given),
            _ => fits(given),
        };
        is_valid.then_some(()).ok_or(Error::WrongPassphrase)
    }
}

impl<'a> Bag<'a> {
    fn all(der: &'a [u8]) -> der::Result<Vec<Self>> {
        let read = |bag| match items(bag)?[..] {
            [kind, value, ref attributes @ ..] => Ok(Self {
                kind: kind.decode_as()?,
                value: value.value(),
                alias: attributes.first().copied().and_then(alias),
            }),
            _ => Err(der::Tag::Sequence.value_error().into()),
        };
        Vec::<AnyRef<'a>>::from_der(der)?.into_iter().map(read).collect()
    }

    fn is_key(&self) -> bool {
        [PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID].contains(&self.kind)
    }
}

fn alias(attributes: AnyRef<'_>) -> Option<String> {
    items(attributes).ok()?.into_iter().find_map(|attribute| match items(attribute).ok()?[..] {
        [kind, values] if kind.decode_as() == Ok(FRIENDLY_NAME) => {
            Some(BmpString::from_der(values.value()).ok()?.to_string())
        }
        _ => None,
    })
}

fn octets(any: AnyRef<'_>) -> Result<&[u8], Error> {
    any.decode_as::<&OctetStringRef>().map(OctetStringRef::as_bytes).map_err(damaged)
}

fn damaged<E>(_: E) -> Error {
    invalid("the PKCS#12 file is damaged, or is not in DER")
}
