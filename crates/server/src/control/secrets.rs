//! Making tokens and secret ids, and the hashes by which the store knows them.

use aws_lc_rs::digest::{SHA256, digest};
use warpseal_store::TokenRecord;
use warpseal_wire::Refusal;
use warpseal_wire::admin::Secret;
use zeroize::Zeroizing;

use crate::clock::Now;

/// What an issued token or secret id begins with, so that scanners for leaked secrets can know one.
pub const TOKEN_PREFIX: &str = "wst_";

/// The letters and digits after that: 160 bits. OpenSSL's PKCS#11 engine reads only 31 bytes of a
/// PIN from a file.
pub(crate) const TOKEN_LETTERS: usize = 27;

/// An access key's id is this and its token's id, in capitals.
const ACCESS_KEY_PREFIX: &str = "WSAK";

/// As long as AWS's own, which some clients check.
const ACCESS_KEY_LETTERS: usize = 40;

/// Each is hashed behind another prefix, so that none can pass for another.
#[derive(Clone, Copy)]
pub(super) enum Presented {
    Token,
    CertificateName,
    SecretId,
}

/// A secret that nobody has had.
pub(super) fn new_secret() -> Result<Secret, Refusal> {
    random_text(TOKEN_PREFIX, TOKEN_LETTERS)
}

pub(super) fn new_secret_access_key() -> Result<Secret, Refusal> {
    random_text("", ACCESS_KEY_LETTERS)
}

pub(super) fn access_key_id(token_id: &str) -> String {
    format!("{ACCESS_KEY_PREFIX}{}", token_id.to_ascii_uppercase())
}

/// The id of the token that an access key's id would stand for.
pub(super) fn token_id(access_key_id: &str) -> Option<[u8; TokenRecord::ID_DIGITS]> {
    let id: [u8; TokenRecord::ID_DIGITS] =
        access_key_id.strip_prefix(ACCESS_KEY_PREFIX)?.as_bytes().try_into().ok()?;
    Some(id.map(|digit| digit.to_ascii_lowercase()))
}

fn random_text(prefix: &str, letters: usize) -> Result<Secret, Refusal> {
    let len = prefix.len() + letters;
    let (mut text, mut random) = (String::with_capacity(len) + prefix, Zeroizing::new([0; 256]));
    while text.len() < len {
        warpseal_core::fill_random(&mut *random)?;
        let letters = random.iter().filter(|byte| byte.is_ascii_alphanumeric());
        text.extend(letters.take(len - text.len()).copied().map(char::from));
    }
    Ok(text.into())
}

/// A token with no rights and no end, for a secret or for a name in certificates.
pub(crate) fn token_record(presented: &[u8], is_certificate: bool) -> (String, TokenRecord) {
    let kind = if is_certificate { Presented::CertificateName } else { Presented::Token };
    let (hash, created) = (hash(presented, kind), Now::read().seconds());
    let record = TokenRecord { hash, created, ..TokenRecord::default() };
    (record.id().into(), record)
}

pub(super) fn hash(presented: &[u8], kind: Presented) -> String {
    let prefix: &[u8] = match kind {
        Presented::Token => b"token:",
        Presented::CertificateName => b"certificate:",
        Presented::SecretId => b"secret id:",
    };
    hex::encode(digest(&SHA256, &Zeroizing::new([prefix, presented].concat())))
}
