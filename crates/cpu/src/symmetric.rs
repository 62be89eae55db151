//! AES-GCM, ChaCha20-Poly1305 and HMAC, by AWS-LC. It is the second opinion too.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{self, HKDF_SHA256, Salt};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use warpseal_core::symmetric::{Fields, NONCE_LEN, TAG_LEN};
use warpseal_core::{Derivation, Hash, KeyType, Operation, Part, Status, Work, fill_random};
use zeroize::Zeroizing;

use crate::family::{Family, Library, are_equal};

/// What HKDF gives after the cipher's key is the key of a convergent nonce.
const NONCE_KEY_LEN: usize = 32;

/// How many encryptions are counted against a key at once. Counting each would have all threads
/// write to one cache line.
const COUNTED_AT_ONCE: usize = 256;

pub(crate) struct Symmetric;

/// The PRF from which random nonces come, under a seed fresh from the operating system.
struct Nonces(hmac::Key);

/// A length of HKDF's output.
struct Length(usize);

impl Family for Symmetric {
    fn compute(&self, _: Library, item: (&Work, usize), value: &mut [u8]) -> Result<(), Status> {
        let (work, fields) = (item.0, Fields::of(item.0, item.1)?);
        match work.operation() {
            Operation::Encrypt => {
                count(fields, 1).and_then(|()| seal(fields, (&Nonces::new()?, item.1), value))
            }
            Operation::Decrypt => open(fields, value),
            Operation::Mac => mac(work.hash(), fields, value),
            _ => {
                let mut due = Zeroizing::new([0; 64]);
                let due = &mut due[..work.hash().digest_len().unwrap_or_default()];
                mac(work.hash(), fields, due)?;
                match fields.mac.len() == due.len() {
                    true => {
                        are_equal(due, fields.mac).then_some(()).ok_or(Status::InvalidSignature)
                    }
                    false => Err(Status::MalformedSignature),
                }
            }
        }
    }

    /// Encrypting draws one seed for the whole part.
    fn compute_all(&self, part: &mut Part<'_>) {
        let (work, end) = (part.work, part.range().end);
        if work.operation() != Operation::Encrypt {
            return part.fill(|index, value| self.compute(Library::Fastest, (work, index), value));
        }
        let (nonces, has_one_key) = (Nonces::new(), work.keys().items().is_none());
        let mut counted_until = 0;
        part.fill(|index, value| {
            let fields = Fields::of(work, index)?;
            if index >= counted_until {
                let items = if has_one_key { COUNTED_AT_ONCE.min(end - index) } else { 1 };
                count(fields, items)?;
                counted_until = index + items;
            }
            seal(fields, (nonces.as_ref().map_err(|status| *status)?, index), value)
        });
    }

    fn judge(&self, _: Library, (work, index): (&Work, usize), value: &[u8]) -> Option<bool> {
        (work.operation() == Operation::Encrypt).then(|| {
            Fields::of(work, index).is_ok_and(|fields| {
                let mut plaintext = Zeroizing::new(vec![0; fields.text.len()]);
                open(Fields { text: value, ..fields }, &mut plaintext).is_ok()
                    && are_equal(&plaintext, fields.text)
            })
        })
    }
}

impl Nonces {
    fn new() -> Result<Self, Status> {
        let mut seed = Zeroizing::new([0; 32]);
        fill_random(&mut *seed).map_err(|_| Status::Failed)?;
        Ok(Self(hmac::Key::new(HMAC_SHA256, &*seed)))
    }

    /// It covers all that is encrypted. So if a cloned machine repeats a seed, a nonce repeats only
    /// with its whole ciphertext, or under another key.
    fn of(&self, index: usize, Fields { text, associated_data, .. }: Fields<'_>) -> hmac::Tag {
        let mut prf = hmac::Context::with_key(&self.0);
        let numbers = [index, associated_data.len()].map(|it| (it as u64).to_le_bytes());
        [numbers.as_flattened(), associated_data, text].iter().for_each(|it| prf.update(it));
        prf.sign()
    }
}

impl hkdf::KeyType for Length {
    fn len(&self) -> usize {
        self.0
    }
}

fn count(Fields { key, .. }: Fields<'_>, items: usize) -> Result<(), Status> {
    match key.derivation() {
        Derivation::Convergent => Ok(()),
        _ => key.count_encryptions(items as u64),
    }
}

/// Calls `then` with an item's cipher, and with the key of its nonce if that is convergent.
fn with_cipher(
    Fields { key, context, .. }: Fields<'_>,
    then: impl FnOnce(&LessSafeKey, Option<&[u8]>) -> Result<(), Status>,
) -> Result<(), Status> {
    let algorithm = match key.key_type() {
        KeyType::Aes128Gcm96 => &aead::AES_128_GCM,
        KeyType::Aes256Gcm96 => &aead::AES_256_GCM,
        _ => &aead::CHACHA20_POLY1305,
    };
    let cipher = |bytes: &[u8]| UnboundKey::new(algorithm, bytes).ok().map(LessSafeKey::new);
    let secret = key.danger_secret_bytes();
    if key.derivation() == Derivation::None {
        let prepared = key.prepared(|| cipher(secret)).and_then(Option::as_ref);
        return then(prepared.ok_or(Status::Failed)?, None);
    }
    let is_convergent = key.derivation() == Derivation::Convergent;
    let mut derived = Zeroizing::new([0; 32 + NONCE_KEY_LEN]);
    let derived = &mut derived[..secret.len() + if is_convergent { NONCE_KEY_LEN } else { 0 }];
    let root = key.prepared(|| Salt::new(HKDF_SHA256, &[]).extract(secret));
    (root.ok_or(Status::Failed)?.expand(&[context], Length(derived.len())))
        .and_then(|output| output.fill(derived))
        .map_err(|_| Status::Failed)?;
    let (own, nonce_key) = derived.split_at(secret.len());
    then(&cipher(own).ok_or(Status::Failed)?, is_convergent.then_some(nonce_key))
}

fn seal(
    fields: Fields<'_>,
    (nonces, index): (&Nonces, usize),
    value: &mut [u8],
) -> Result<(), Status> {
    with_cipher(fields, |cipher, nonce_key| {
        let source = match nonce_key {
            Some(key) => hmac::sign(&hmac::Key::new(HMAC_SHA256, key), fields.text),
            None => nonces.of(index, fields),
        };
        let (nonce, rest) = value.split_first_chunk_mut::<NONCE_LEN>().ok_or(Status::Failed)?;
        let (text, tag) = rest.split_last_chunk_mut::<TAG_LEN>().ok_or(Status::Failed)?;
        nonce.copy_from_slice(&source.as_ref()[..NONCE_LEN]);
        text.copy_from_slice(fields.text);
        let (nonce, data) =
            (Nonce::assume_unique_for_key(*nonce), Aad::from(fields.associated_data));
        let made = cipher.seal_in_place_separate_tag(nonce, data, text);
        tag.copy_from_slice(made.map_err(|_| Status::InvalidMessage)?.as_ref());
        Ok(())
    })
}

fn open(fields: Fields<'_>, value: &mut [u8]) -> Result<(), Status> {
    let (nonce, rest) = fields.text.split_first_chunk().ok_or(Status::InvalidCiphertext)?;
    let (text, tag) = rest.split_last_chunk::<TAG_LEN>().ok_or(Status::InvalidCiphertext)?;
    with_cipher(fields, |cipher, _| {
        let (nonce, data) =
            (Nonce::assume_unique_for_key(*nonce), Aad::from(fields.associated_data));
        let opened = cipher.open_separate_gather(nonce, data, text, tag, value);
        opened.map_err(|_| Status::InvalidCiphertext)
    })
}

/// Through `aws-lc-sys`, since `aws-lc-rs` has no HMAC with SHA-3.
#[allow(unsafe_code)]
fn mac(hash: Hash, Fields { key, text, .. }: Fields<'_>, value: &mut [u8]) -> Result<(), Status> {
    let digest = match hash {
        _ if hash.digest_len() != Some(value.len()) => return Err(Status::Failed),
        Hash::Sha1 => aws_lc_sys::EVP_sha1,
        Hash::Sha224 => aws_lc_sys::EVP_sha224,
        Hash::Sha256 => aws_lc_sys::EVP_sha256,
        Hash::Sha384 => aws_lc_sys::EVP_sha384,
        Hash::Sha512 => aws_lc_sys::EVP_sha512,
        Hash::Sha3_224 => aws_lc_sys::EVP_sha3_224,
        Hash::Sha3_256 => aws_lc_sys::EVP_sha3_256,
        Hash::Sha3_384 => aws_lc_sys::EVP_sha3_384,
        Hash::Sha3_512 => aws_lc_sys::EVP_sha3_512,
        _ => return Err(Status::Failed),
    };
    let (key, out, mut len) = (key.danger_secret_bytes(), value.as_mut_ptr(), 0);
    // SAFETY: both inputs come with their lengths, and `value` has room for exactly one digest.
    let written = unsafe {
        let (secret, message) = (key.as_ptr().cast(), text.as_ptr());
        aws_lc_sys::HMAC(digest(), secret, key.len(), message, text.len(), out, &raw mut len)
    };
    if written.is_null() { Err(Status::Failed) } else { Ok(()) }
}
