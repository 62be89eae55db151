//! Authenticated encryption under a master key.
//!
//! The root key is HMAC-SHA-256 of the master key under the store's salt, or scrypt of a passphrase.
//! Each seal has an AES-256-GCM key of its own, an HMAC of 24 random bytes under the root, so that no
//! number of rows wears a key out.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use serde::{Deserialize, Serialize};
use warpseal_cpu::Locked;
use zeroize::Zeroizing;

use crate::{Error, MasterKey};

const RANDOM: usize = 24;
const TAG: usize = 16;

/// scrypt's log N, with r = 8 and p = 1: 128 MiB. What is read may ask for up to 1 GiB.
const COST: u8 = 17;
const HIGHEST_COST: u8 = 20;

/// In characters.
pub const SHORTEST_PASSPHRASE: usize = 12;

/// What is needed beside a master key to derive the root key, and to know that it is right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lock {
    salt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    scrypt_log_n: Option<u8>,
    pub check: String,
}

pub(crate) struct Sealer {
    pub lock: Lock,
    root: Box<hmac::Key>,
    _locked: Locked,
}

impl Sealer {
    /// With a new salt.
    pub fn create(master: &MasterKey) -> Result<Self, Error> {
        let scrypt_log_n = master.bytes().is_none().then_some(COST);
        if scrypt_log_n.is_some() && master.secret().chars().count() < SHORTEST_PASSPHRASE {
            let why = format!("a master passphrase has at least {SHORTEST_PASSPHRASE} characters");
            return Err(Error::Invalid(why));
        }
        let lock = Lock { salt: crate::random_hex::<32>()?, scrypt_log_n, check: String::new() };
        Ok(Self::derive(master, &lock).expect("the lock was made to fit"))
    }

    /// The sealer, if `master` opens `lock`. A key in hex never has a lock of scrypt.
    pub fn unlock(master: &MasterKey, lock: &Lock) -> Option<Self> {
        let is_of_its_kind = master.bytes().is_none() == lock.scrypt_log_n.is_some();
        is_of_its_kind.then(|| Self::derive(master, lock))?.filter(|it| it.lock == *lock)
    }

    /// Its own lock says whether the master key was right.
    fn derive(master: &MasterKey, lock: &Lock) -> Option<Self> {
        let (mut root, salt) = (Zeroizing::new([0; 32]), lock.salt.as_bytes());
        match lock.scrypt_log_n {
            None => root.copy_from_slice(
                hmac::sign(&hmac::Key::new(HMAC_SHA256, salt), &*master.bytes()?).as_ref(),
            ),
            Some(cost @ ..=HIGHEST_COST) => {
                let parameters = scrypt::Params::new(cost, 8, 1).ok()?;
                scrypt::scrypt(master.secret().as_bytes(), salt, &parameters, &mut *root).ok()?;
            }
            Some(_) => return None,
        }
        let root = Box::new(hmac::Key::new(HMAC_SHA256, &*root));
        let check = hex::encode(hmac::sign(&root, b"check"));
        Some(Self { lock: Lock { check, ..lock.clone() }, _locked: Locked::new(&*root), root })
    }

    /// Encrypts `secret`, and binds it to each part of `context`.
    pub fn seal(&self, context: &[&[u8]], secret: &[u8]) -> Result<Vec<u8>, Error> {
        let mut seal = Vec::with_capacity(RANDOM + secret.len() + TAG);
        seal.resize(RANDOM, 0);
        warpseal_core::fill_random(&mut seal)?;
        let (key, nonce) = self.key(&seal);
        seal.extend(secret);
        let tag = key.seal_in_place_separate_tag(nonce, joined(context), &mut seal[RANDOM..]);
        seal.extend(tag.expect("the secret is far below 64 GiB").as_ref());
        Ok(seal)
    }

    /// The secret, if this very context was sealed with it.
    pub fn open(&self, context: &[&[u8]], seal: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (random, rest) = seal.split_at_checked(RANDOM)?;
        let ((key, nonce), mut secret) = (self.key(random), Zeroizing::new(rest.to_vec()));
        let len = key.open_in_place(nonce, joined(context), &mut secret).ok()?.len();
        secret.truncate(len);
        Some(secret)
    }

    fn key(&self, random: &[u8]) -> (LessSafeKey, Nonce) {
        let bytes = hmac::sign(&self.root, &[b"seal", random].concat());
        let key = UnboundKey::new(&AES_256_GCM, bytes.as_ref()).expect("it has 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }
}

/// Each part after its length, so that no two contexts join to the same bytes.
fn joined(context: &[&[u8]]) -> Aad<Vec<u8>> {
    let mut bytes = Vec::with_capacity(context.iter().map(|part| 8 + part.len()).sum());
    for part in context {
        bytes.extend((part.len() as u64).to_be_bytes());
        bytes.extend(*part);
    }
    Aad::from(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_opens_only_whole_in_its_context_and_under_its_salt() {
        let master = MasterKey::generate().unwrap();
        let sealer = Sealer::create(&master).unwrap();
        let seal = sealer.seal(&[b"ab", b"c"], b"secret").unwrap();
        assert_eq!(**sealer.open(&[b"ab", b"c"], &seal).unwrap(), *b"secret");
        assert!(sealer.open(&[b"a", b"bc"], &seal).is_none());
        assert!(Sealer::create(&master).unwrap().open(&[b"ab", b"c"], &seal).is_none());
        for index in 0..seal.len() {
            let mut damaged = seal.clone();
            damaged[index] ^= 1;
            assert!(sealer.open(&[b"ab", b"c"], &damaged).is_none());
            assert!(sealer.open(&[b"ab", b"c"], &seal[..index]).is_none());
        }
    }
}
