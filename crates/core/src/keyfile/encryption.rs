//! Encryption under a passphrase: PBES1 and PBES2 (RFC 8018), and PKCS#12's own (RFC 7292).
//!
//! The `pkcs8` crate knows neither SM4, nor SM3, nor the older schemes.

use der::asn1::{AnyRef, OctetStringRef};
use der::{DecodeValue, FixedTag, Sequence};
use pkcs8::AlgorithmIdentifierRef;
use pkcs8::pkcs5::EncryptionScheme;
use pkcs12::kdf::Pkcs12KeyType;

use super::ciphers::{self, Cipher};
use super::hashes::{self, FileHash};
use super::passphrase::{Cost, Passphrase, wide};
use super::refusals::invalid;
use crate::Error;
use crate::key::Secret;

/// scrypt hashes its salt again for every 32 bytes of its first buffer.
const LONGEST_SCRYPT_SALT: usize = 1024;

/// PKCS#8's EncryptedPrivateKeyInfo.
#[derive(Sequence)]
pub(super) struct EncryptedKey<'a> {
    pub algorithm: AlgorithmIdentifierRef<'a>,
    pub ciphertext: &'a OctetStringRef,
}

/// A way from a passphrase to a key.
pub(super) enum Kdf<'a> {
    Pbkdf1 { hash: &'static FileHash, salt: &'a [u8], rounds: u64 },
    Pbkdf2 { hash: &'static FileHash, salt: &'a [u8], rounds: u64 },
    Pkcs12 { hash: &'static FileHash, salt: &'a [u8], rounds: u64 },
    Scrypt { salt: &'a [u8], n: u64, r: u32, p: u32 },
}

pub(super) struct Encryption<'a> {
    kdf: Kdf<'a>,
    mode: Mode<'a>,
}

enum Mode<'a> {
    /// The IV comes from the passphrase too.
    Derived(&'static Cipher),
    Cbc(&'static Cipher, &'a [u8]),
    /// AES-GCM, which the library does whole.
    Library(Box<EncryptionScheme>),
}

#[derive(Sequence)]
struct PbeParameters<'a> {
    salt: &'a OctetStringRef,
    rounds: u64,
}

/// Those of PBES2, and of PBMAC1.
#[derive(Sequence)]
pub(super) struct Pbes2Parameters<'a> {
    pub kdf: AlgorithmIdentifierRef<'a>,
    pub scheme: AlgorithmIdentifierRef<'a>,
}

#[derive(Sequence)]
struct Pbkdf2Parameters<'a> {
    salt: &'a OctetStringRef,
    rounds: u64,
    key_len: Option<u8>,
    prf: Option<AlgorithmIdentifierRef<'a>>,
}

#[derive(Sequence)]
struct ScryptParameters<'a> {
    salt: &'a OctetStringRef,
    n: u64,
    r: u32,
    p: u32,
    key_len: Option<u8>,
}

impl<'a> Encryption<'a> {
    pub fn new(algorithm: AlgorithmIdentifierRef<'a>) -> Result<Self, Error> {
        let oid = algorithm.oid.to_string();
        let (is_pkcs12, hash, cipher) = match &*oid {
            "1.2.840.113549.1.5.13" => return Self::pbes2(algorithm),
            "1.2.840.113549.1.5.3" => (false, &hashes::MD5, &ciphers::DES),
            "1.2.840.113549.1.5.10" => (false, &hashes::SHA1, &ciphers::DES),
            "1.2.840.113549.1.12.1.3" => (true, &hashes::SHA1, &ciphers::DES_EDE3),
            "1.2.840.113549.1.12.1.4" => (true, &hashes::SHA1, &ciphers::DES_EDE2),
            "1.2.840.113549.1.12.1.5" => (true, &hashes::SHA1, &ciphers::RC2_128),
            "1.2.840.113549.1.12.1.6" => (true, &hashes::SHA1, &ciphers::RC2_40),
            _ => return Err(ciphers::unsupported(oid)),
        };
        let PbeParameters { salt, rounds } = parameters(algorithm)?;
        let salt = salt.as_bytes();
        let kdf = match is_pkcs12 {
            true => Kdf::Pkcs12 { hash, salt, rounds },
            false => Kdf::Pbkdf1 { hash, salt, rounds },
        };
        Ok(Self { kdf, mode: Mode::Derived(cipher) })
    }

    fn pbes2(algorithm: AlgorithmIdentifierRef<'a>) -> Result<Self, Error> {
        let Pbes2Parameters { kdf, scheme } = parameters(algorithm)?;
        let (kdf, oid) = (Kdf::new(kdf)?.0, scheme.oid.to_string());
        let mode = match ciphers::ALL.iter().find(|cipher| cipher.oid == Some(&oid)) {
            Some(cipher) => Mode::Cbc(cipher, parameters::<&OctetStringRef>(scheme)?.as_bytes()),
            None => Mode::Library(Box::new(
                algorithm.try_into().map_err(|_| ciphers::unsupported(oid))?,
            )),
        };
        Ok(Self { kdf, mode })
    }

    pub fn cost(&self) -> Result<Cost, Error> {
        self.kdf.cost()
    }

    pub fn decrypt(&self, ciphertext: &[u8], passphrase: &Passphrase<'_>) -> Result<Secret, Error> {
        let passphrase = passphrase.spend(self.cost()?)?;
        match (&self.mode, &self.kdf) {
            (Mode::Derived(cipher), Kdf::Pkcs12 { .. }) => {
                let derive = |what, len| self.kdf.derive_as(what, &wide(passphrase), len);
                let key = derive(Pkcs12KeyType::EncryptionKey, cipher.key_len)?;
                cipher.decrypt(&key, &derive(Pkcs12KeyType::Iv, cipher.iv_len)?, ciphertext)
            }
            (Mode::Derived(cipher), kdf) => {
                let both = kdf.derive(passphrase, cipher.key_len + cipher.iv_len)?;
                let (key, iv) = both.split_at(cipher.key_len);
                cipher.decrypt(key, iv, ciphertext)
            }
            (Mode::Cbc(cipher, iv), kdf) => {
                cipher.decrypt(&kdf.derive(passphrase, cipher.key_len)?, iv, ciphertext)
            }
            (Mode::Library(scheme), _) => {
                let plaintext = scheme.decrypt(passphrase, ciphertext);
                plaintext.map(Secret::new).map_err(|_| Error::WrongPassphrase)
            }
        }
    }
}

impl<'a> Kdf<'a> {
    /// PBKDF2 or scrypt, and the length of its key if that is stated.
    pub fn new(algorithm: AlgorithmIdentifierRef<'a>) -> Result<(Self, Option<u8>), Error> {
        match &*algorithm.oid.to_string() {
            "1.2.840.113549.1.5.12" => {
                let Pbkdf2Parameters { salt, rounds, key_len, prf } = parameters(algorithm)?;
                let hash = prf.map_or(Ok(&hashes::SHA1), |prf| hashes::find(prf.oid))?;
                Ok((Self::Pbkdf2 { hash, salt: salt.as_bytes(), rounds }, key_len))
            }
            "1.3.6.1.4.1.11591.4.11" => {
                let ScryptParameters { salt, n, r, p, key_len } = parameters(algorithm)?;
                Ok((Self::Scrypt { salt: salt.as_bytes(), n, r, p }, key_len))
            }
            other => Err(ciphers::unsupported(other)),
        }
    }

    /// Fails for parameters that the libraries cannot take. Spend the cost before deriving a key:
    /// that also bounds the numbers.
    pub fn cost(&self) -> Result<Cost, Error> {
        match *self {
            Self::Scrypt { n, r, p, .. } if n < 2 || !n.is_power_of_two() || r == 0 || p == 0 => {
                Err(invalid("the encrypted key is damaged: scrypt's N, r or p is not valid"))
            }
            Self::Scrypt { salt, .. } if salt.len() > LONGEST_SCRYPT_SALT => Err(damaged()),
            Self::Scrypt { n, r, p, .. } => Ok(Cost::of_scrypt(n, r, p)),
            Self::Pbkdf1 { rounds, .. }
            | Self::Pbkdf2 { rounds, .. }
            | Self::Pkcs12 { rounds, .. } => {
                Some(Cost(rounds)).filter(|_| rounds > 0).ok_or_else(damaged)
            }
        }
    }

    pub fn derive(&self, passphrase: &[u8], len: usize) -> Result<Secret, Error> {
        self.derive_as(Pkcs12KeyType::EncryptionKey, passphrase, len)
    }

    /// Only PKCS#12's function asks `what` the key is for. It takes a [`wide`] passphrase.
    pub fn derive_as(
        &self,
        what: Pkcs12KeyType,
        passphrase: &[u8],
        len: usize,
    ) -> Result<Secret, Error> {
        let mut key = Secret::new(vec![0; len]);
        match *self {
            Self::Pbkdf1 { hash, salt, rounds } => {
                let first = (hash.digest)(&[passphrase, salt]);
                let last = (1..rounds).fold(first, |digest, _| (hash.digest)(&[&digest]));
                key.copy_from_slice(last.get(..len).ok_or_else(damaged)?);
            }
            Self::Pbkdf2 { hash, salt, rounds } => {
                (hash.pbkdf2)(passphrase, salt, rounds as u32, &mut key);
            }
            Self::Pkcs12 { hash, salt, rounds } => {
                let derived = (hash.pkcs12_kdf)(passphrase, salt, what, rounds as i32, len);
                key = Secret::new(derived.map_err(|_| damaged())?);
            }
            Self::Scrypt { salt, n, r, p } => {
                let sizes = scrypt::Params::new(n.ilog2() as u8, r, p).map_err(|_| damaged())?;
                scrypt::scrypt(passphrase, salt, &sizes, &mut key).map_err(|_| damaged())?;
            }
        }
        Ok(key)
    }
}

pub(super) fn parameters<'a, T>(algorithm: AlgorithmIdentifierRef<'a>) -> Result<T, Error>
where
    T: DecodeValue<'a> + FixedTag + der::Choice<'a>,
{
    algorithm.parameters.unwrap_or(AnyRef::NULL).decode_as().map_err(|_| damaged())
}

fn damaged() -> Error {
    invalid("the encrypted key is damaged: the parameters of its encryption are not valid")
}
