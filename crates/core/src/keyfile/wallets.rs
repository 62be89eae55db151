//! The key files of wallets: Ethereum's keystores of version 3, and Solana's key pairs.

use ctr::cipher::{KeyIvInit, StreamCipher};
use elliptic_curve::subtle::ConstantTimeEq;
use serde::Deserialize;
use sha3::{Digest, Keccak256};

use super::encryption::Kdf;
use super::hashes;
use super::passphrase::Passphrase;
use super::refusals::invalid;
use super::text::{self, to_width};
use crate::key::Secret;
use crate::{Error, Key, KeyType, PrivateKey, ethereum_address};

#[derive(Deserialize)]
struct Keystore {
    version: u32,
    address: Option<String>,
    #[serde(alias = "Crypto")]
    crypto: Sealed,
}

#[derive(Deserialize)]
struct Sealed {
    cipher: String,
    cipherparams: CipherParameters,
    ciphertext: String,
    kdf: String,
    kdfparams: KdfParameters,
    mac: String,
}

#[derive(Deserialize)]
struct CipherParameters {
    iv: String,
}

/// Those of scrypt, then those of PBKDF2.
#[derive(Default, Deserialize)]
#[serde(default)]
struct KdfParameters {
    salt: String,
    n: u64,
    r: u32,
    p: u32,
    c: u64,
    prf: String,
}

/// Nothing if the text is no keystore.
pub(super) fn read_ethereum(text: &str, passphrase: &Passphrase<'_>) -> Option<Result<Key, Error>> {
    let json = &text[text.find('{').filter(|_| text.contains("\"kdfparams\""))?..];
    Some(match serde_json::Deserializer::from_str(json).into_iter().next()? {
        Ok(keystore @ Keystore { version: 3, .. }) => keystore.open(passphrase),
        _ => Err(damaged()),
    })
}

/// A JSON array of an Ed25519 seed and its public key. Nothing if the text is no array of numbers.
pub(super) fn read_solana(text: &str) -> Option<Result<Key, Error>> {
    let numbers = text.trim().strip_prefix('[')?.strip_suffix(']')?.split(',');
    let mut bytes = Secret::new(Vec::with_capacity(text.len()));
    for number in numbers {
        bytes.push(number.trim().parse().ok()?);
    }
    Some(match bytes.len() {
        64 => PrivateKey::from_bytes(KeyType::Ed25519, &bytes[..32])
            .and_then(|key| key.matching(Some(&bytes[32..]))),
        len => Err(invalid(format!("a Solana key pair has 64 numbers, and this has {len}"))),
    })
}

impl Keystore {
    fn open(&self, passphrase: &Passphrase<'_>) -> Result<Key, Error> {
        let Sealed { cipher, cipherparams, ciphertext, kdf, kdfparams, mac } = &self.crypto;
        let hex = |text: &String| text::hex(text).ok_or_else(damaged);
        let (mut secret, mac, salt) = (hex(ciphertext)?, hex(mac)?, hex(&kdfparams.salt)?);
        // The IV may have been written as a number, without leading zeros.
        let iv = to_width(&hex(&cipherparams.iv)?, 16);
        let &KdfParameters { n, r, p, c, ref prf, .. } = kdfparams;
        let kdf = match (&**cipher, &**kdf, &**prf) {
            ("aes-128-ctr", "scrypt", _) => Kdf::Scrypt { salt: &salt, n, r, p },
            ("aes-128-ctr", "pbkdf2", "hmac-sha256") => {
                Kdf::Pbkdf2 { hash: &hashes::SHA256, salt: &salt, rounds: c }
            }
            _ => {
                return Err(Error::Unsupported(
                    "an Ethereum keystore must have aes-128-ctr, and scrypt or pbkdf2 with \
                     hmac-sha256"
                        .into(),
                ));
            }
        };
        // Only the first 32 bytes are used, and they do not depend on the stated length.
        let derived = kdf.derive(passphrase.spend(kdf.cost()?)?, 32)?;
        let (cipher_key, mac_key) = derived.split_at(16);
        let due = Keccak256::new_with_prefix(mac_key).chain_update(&*secret).finalize();
        if !bool::from(due[..].ct_eq(&mac)) {
            return Err(Error::WrongPassphrase);
        }
        let stream = ctr::Ctr128BE::<aes::Aes128>::new_from_slices(cipher_key, &iv);
        stream.map_err(|_| damaged())?.apply_keystream(&mut secret);
        let key = PrivateKey::from_bytes(KeyType::Secp256k1, &to_width(&secret, 32))?;

        // The MAC does not cover the IV, so only the address shows that the key is the right one.
        let address = ethereum_address(key.public_key().as_bytes()).unwrap_or_default();
        match self.address.as_ref().filter(|it| !it.is_empty()).map(hex).transpose()? {
            Some(stated) if stated[..] != address => {
                Err(invalid("the address in the keystore does not belong to its key"))
            }
            _ => Ok(key.into()),
        }
    }
}

fn damaged() -> Error {
    invalid("the Ethereum keystore is damaged, or not of version 3")
}
