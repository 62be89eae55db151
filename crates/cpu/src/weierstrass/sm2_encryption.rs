//! SM2 encryption (GB/T 32918.4) on RustCrypto's arithmetic.

use elliptic_curve::subtle::{Choice, ConstantTimeEq};
use warpseal_core::secrecy::verdict;
use warpseal_core::weierstrass::{SM2, sm2 as hashing};
use warpseal_core::{Ciphertext, CiphertextFormat, Key, Status};
use zeroize::Zeroizing;

use super::scalars::with_random_nonce;
use crate::curves::Item;
use crate::family::are_equal;

pub(super) fn encrypt(item: Item<'_>, ciphertext: &mut [u8]) -> Result<(), Status> {
    with_random_nonce::<sm2::Sm2>(|nonce| encrypt_with_nonce(item, nonce, ciphertext))
}

pub(super) fn encrypt_with_nonce(
    Item { work, index }: Item<'_>,
    nonce: &[u8],
    ciphertext: &mut [u8],
) -> Result<(), Status> {
    let (plaintext, key) = (work.plaintext(index)?, work.public_key(index)?);
    let shared = Zeroizing::new(SM2.multiply(nonce, &key).ok_or(Status::Failed)?);
    seal(&SM2.multiply_base(nonce).ok_or(Status::Failed)?, &shared, plaintext, ciphertext)
}

/// Writes a ciphertext, given the nonce's multiples of the generator and of the key.
pub(super) fn seal(
    point: &[u8],
    shared: &[u8],
    plaintext: &[u8],
    ciphertext: &mut [u8],
) -> Result<(), Status> {
    let (first, rest) = ciphertext.split_at_mut(SM2.point_len());
    let (hash, masked) = rest.split_at_mut(32);
    first.copy_from_slice(point);
    hash.copy_from_slice(&check_hash(shared, plaintext));
    verdict(apply_key_stream(shared, plaintext, masked)).then_some(()).ok_or(Status::Failed)
}

/// After a failure, the caller wipes `plaintext`.
pub(super) fn decrypt(
    key: &[u8],
    ciphertext: &Ciphertext<'_>,
    plaintext: &mut [u8],
) -> Result<(), Status> {
    let point = SM2.decompress(ciphertext.point()).ok_or(Status::InvalidCiphertext)?;
    let shared = Zeroizing::new(SM2.multiply(key, &point).ok_or(Status::InvalidPrivateKey)?);
    open(&shared, ciphertext, plaintext)
}

/// As [`decrypt`], given the key's multiple of the ciphertext's point.
pub(super) fn open(
    shared: &[u8],
    ciphertext: &Ciphertext<'_>,
    plaintext: &mut [u8],
) -> Result<(), Status> {
    let usable = apply_key_stream(shared, ciphertext.masked, plaintext);
    let whole = check_hash(shared, plaintext)[..].ct_eq(ciphertext.hash);
    verdict(usable & whole).then_some(()).ok_or(Status::InvalidCiphertext)
}

/// Whether a ciphertext decrypts to the item's plaintext; or without the private key, has a point.
pub(super) fn is_plausible(Item { work, index }: Item<'_>, ciphertext: &[u8]) -> bool {
    let (Ok(due), Some(parts)) =
        (work.plaintext(index), CiphertextFormat::C1c3c2.decode(ciphertext))
    else {
        return false;
    };
    let Some(key) = work.shared_key(index).and_then(Key::private_key) else {
        return work.public_key(index).is_ok() && SM2.decompress(parts.point()).is_some();
    };
    let mut found = Zeroizing::new(vec![0; parts.masked.len()]);
    decrypt(key.danger_secret_bytes(), &parts, &mut found).is_ok() && are_equal(&found, due)
}

/// Writes `from` xor the key stream. Returns false if that is all zeros, which the standard forbids.
fn apply_key_stream(shared: &[u8], from: &[u8], to: &mut [u8]) -> Choice {
    hashing::derive_key(&[&shared[1..]], to);
    let any = to.iter().fold(0_u8, |any, byte| any | byte);
    to.iter_mut().zip(from).for_each(|(to, from)| *to ^= from);
    !any.ct_eq(&0)
}

fn check_hash(shared: &[u8], plaintext: &[u8]) -> [u8; 32] {
    hashing::hash(&[&shared[1..33], plaintext, &shared[33..]])
}
