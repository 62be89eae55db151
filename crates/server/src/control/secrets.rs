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

/// Each is hashed behind another prefix, so that none can pass for another.
#[derive(Clone, Copy)]
pub(super) enum Presented {
    Token,
    CertificateName,
    SecretId,
}

/// A secret that nobody has had.
pub(super) fn new_secret() -> Result<Secret, Refusal> {
    let len = TOKEN_PREFIX.len() + TOKEN_LETTERS;
    let (mut text, mut random) =
        (String::with_capacity(len) + TOKEN_PREFIX, Zeroizing::new([0; 256]));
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
