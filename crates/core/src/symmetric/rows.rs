//! The family's key types and schemes.

use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};

use super::work::Symmetric;
use crate::key::{KeyForms, Secret};
use crate::keyfile::{Jwk, KeyFiles, PublicJwk};
use crate::row::{Algorithm, Context, Cost, Family, FamilyRows, KeyRow, SchemeRow};
use crate::{Error, Hash, Key, KeyType, Operation, PrivateKey, PublicKey, Scheme, Setting};

const KEYS: &[KeyRow] = &[
    key(KeyType::Aes128Gcm96, Some(128)),
    key(KeyType::Aes256Gcm96, Some(256)),
    key(KeyType::ChaCha20Poly1305, Some(256)),
    key(KeyType::Hmac, None),
];

const SCHEMES: &[SchemeRow] = &[
    aead(Scheme::Aes128Gcm96, KeyType::Aes128Gcm96),
    aead(Scheme::Aes256Gcm96, KeyType::Aes256Gcm96),
    aead(Scheme::ChaCha20Poly1305, KeyType::ChaCha20Poly1305),
    SchemeRow {
        operations: &[Operation::Mac, Operation::VerifyMac],
        ..SchemeRow::signing(Scheme::Hmac, Algorithm::Hmac, KeyType::Hmac, (Hash::Sha256, HASHES))
    },
];

const HASHES: &[Hash] = &[
    Hash::Sha1,
    Hash::Sha224,
    Hash::Sha256,
    Hash::Sha384,
    Hash::Sha512,
    Hash::Sha3_224,
    Hash::Sha3_256,
    Hash::Sha3_384,
    Hash::Sha3_512,
];

pub(crate) const ROWS: FamilyRows = FamilyRows { keys: KEYS, schemes: SCHEMES, files: &NoHalves };

impl KeyType {
    /// Whether its keys are [`SecretKey`](crate::SecretKey)s, which have no public half.
    pub const fn is_symmetric(self) -> bool {
        matches!(self.row().family, Family::Symmetric)
    }
}

impl Scheme {
    /// Whether it takes [`SecretKey`](crate::SecretKey)s. Only the CPU runs such a scheme.
    pub const fn is_symmetric(self) -> bool {
        self.key_type().is_symmetric()
    }
}

const fn key(key_type: KeyType, bits: Option<usize>) -> KeyRow {
    KeyRow {
        key_type,
        family: Family::Symmetric,
        title: key_type.name(),
        any_size: key_type,
        bits,
        curve: None,
        cost: Cost { sign: 1, private: 1, public: 1 },
        is_slow: false,
        is_bulky: false,
        forms: &NoHalves,
        layout: &Symmetric,
    }
}

const fn aead(scheme: Scheme, key_type: KeyType) -> SchemeRow {
    SchemeRow {
        operations: &[Operation::Encrypt, Operation::Decrypt],
        context: Some(Context {
            setting: Setting::Context,
            lengths: (0, 64 << 10),
            default: &[],
            assumed: None,
            fails_alone: false,
        }),
        ..SchemeRow::agreeing(scheme, Algorithm::Aead, key_type)
    }
}

/// Refuses to make a [`PrivateKey`] or a [`PublicKey`] of the family, so there is none to write.
struct NoHalves;

fn no_halves<T>(key_type: KeyType) -> Result<T, Error> {
    Err(Error::InvalidKey(format!(
        "{key_type} keys are symmetric, with no private or public half; a server holds them"
    )))
}

impl KeyForms for NoHalves {
    fn generate(&self, key_type: KeyType) -> Result<PrivateKey, Error> {
        no_halves(key_type)
    }

    fn private(&self, key_type: KeyType, _: &[u8]) -> Result<PrivateKey, Error> {
        no_halves(key_type)
    }

    fn public(&self, key_type: KeyType, _: &[u8]) -> Result<PublicKey, Error> {
        no_halves(key_type)
    }

    fn is_same(&self, _: &[u8], _: &[u8]) -> bool {
        false
    }

    fn read_pkcs8(&self, key_type: KeyType, _: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        no_halves(key_type)
    }

    fn write_pkcs8(&self, _: &PrivateKey) -> der::Result<Secret> {
        Err(der::ErrorKind::Failed.into())
    }

    fn write_public_info(&self, _: &PublicKey) -> der::Result<Vec<u8>> {
        Err(der::ErrorKind::Failed.into())
    }

    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error> {
        no_halves(key.key_type())
    }
}

impl KeyFiles for NoHalves {
    fn key_type(&self, _: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        None
    }

    fn read_jwk(&self, _: &Jwk<'_>) -> Option<Result<Key, Error>> {
        None
    }
}
