//! AES-GCM, ChaCha20-Poly1305 and HMAC, by AWS-LC. It is the second opinion too.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{self, HKDF_SHA256, Salt};
use warpseal_core::symmetric::{Fields, NONCE_LEN, TAG_LEN};
use warpseal_core::{
    Derivation, Hash, KeyType, Operation, Part, SecretKey, Status, Work, fill_random,
};
use zeroize::Zeroizing;

use crate::family::{Family, Library, are_equal};
use crate::hmac::Hmac;

/// What HKDF gives after the cipher's key is the key of a convergent nonce.
const NONCE_KEY_LEN: usize = 32;

/// How many encryptions are counted against a key at once. Counting each would have all threads
/// write to one cache line.
const COUNTED_AT_ONCE: usize = 256;

pub(crate) struct Symmetric;

/// The PRF from which random nonces come, under a seed fresh from the operating system.
struct Nonces(Hmac);

/// A length of HKDF's output.
struct Length(usize);

impl Family for Symmetric {
    fn compute(&self, _: Library, item: (&Work, usize), value: &mut [u8]) -> Result<(), Status> {
        let (work, fields) = (item.0, Fields::of(item.0, item.1)?);
        match work.operation() {
            Operation::Encrypt => {
                count(fields, 1).and_then(|()| seal(fields, (&mut Nonces::new()?, item.1), value))
            }
            Operation::Decrypt => open(fields, value),
            _ => authenticate(&mut None, item, value),
        }
    }

    /// Encrypting draws one seed for the whole part.
    fn compute_all(&self, part: &mut Part<'_>) {
        let (work, end) = (part.work, part.range().end);
        if work.operation().has_macs() {
            let mut keyed = None;
            return part.fill(|index, value| authenticate(&mut keyed, (work, index), value));
        } else if work.operation() != Operation::Encrypt {
            return part.fill(|index, value| self.compute(Library::Fastest, (work, index), value));
        }
        let (mut nonces, has_one_key) = (Nonces::new(), work.keys().items().is_none());
        let mut counted_until = 0;
        part.fill(|index, value| {
            let fields = Fields::of(work, index)?;
            if index >= counted_until {
                let items = if has_one_key { COUNTED_AT_ONCE.min(end - index) } else { 1 };
                count(fields, items)?;
                counted_until = index + items;
            }
            seal(fields, (nonces.as_mut().map_err(|status| *status)?, index), value)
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
        Hmac::new(Hash::Sha256, &*seed).map(Self)
    }

    /// It covers all that is encrypted. So if a cloned machine repeats a seed, a nonce repeats only
    /// with its whole ciphertext, or under another key.
    fn write(&mut self, index: usize, fields: Fields<'_>, bytes: &mut [u8]) -> Result<(), Status> {
        let numbers = [index, fields.associated_data.len()].map(|it| (it as u64).to_le_bytes());
        self.0.write(&[numbers.as_flattened(), fields.associated_data, fields.text], bytes)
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
    (nonces, index): (&mut Nonces, usize),
    value: &mut [u8],
) -> Result<(), Status> {
    with_cipher(fields, |cipher, nonce_key| {
        let mut source = [0; 32];
        match nonce_key {
            Some(key) => Hmac::new(Hash::Sha256, key)?.write(&[fields.text], &mut source)?,
            None => nonces.write(index, fields, &mut source)?,
        }
        let (nonce, rest) = value.split_first_chunk_mut::<NONCE_LEN>().ok_or(Status::Failed)?;
        let (text, tag) = rest.split_last_chunk_mut::<TAG_LEN>().ok_or(Status::Failed)?;
        nonce.copy_from_slice(&source[..NONCE_LEN]);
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

/// Makes or checks an item's HMAC. `keyed` is the key of the item before, which is often the same.
fn authenticate<'a>(
    keyed: &mut Option<(&'a SecretKey, Hmac)>,
    (work, index): (&'a Work, usize),
    value: &mut [u8],
) -> Result<(), Status> {
    let Fields { key, text, mac, .. } = Fields::of(work, index)?;
    let (_, hmac) = match keyed.take().filter(|(last, _)| std::ptr::eq(*last, key)) {
        Some(same) => keyed.insert(same),
        None => keyed.insert((key, Hmac::new(work.hash(), key.danger_secret_bytes())?)),
    };
    if work.operation() == Operation::Mac {
        return hmac.write(&[text], value);
    }
    let mut due = Zeroizing::new([0; 64]);
    let due = &mut due[..work.hash().digest_len().unwrap_or_default()];
    hmac.write(&[text], due)?;
    match mac.len() == due.len() {
        true => are_equal(due, mac).then_some(()).ok_or(Status::InvalidSignature),
        false => Err(Status::MalformedSignature),
    }
}
