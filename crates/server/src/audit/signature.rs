//! The signatures of a log, for whoever must check it and must not be able to forge it.
//!
//! One signature covers a group of lines, since a signature costs more than a line. The group's
//! last line has `signs`, the number of its lines, and then `sig`. That is Ed25519 over [`DOMAIN`]
//! and the SHA-256 of each line: of the last up to `,"sig"`, and of the others whole.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair as _, UnparsedPublicKey};
use warpseal::{KeyType, PublicKey};

const DOMAIN: &[u8] = b"warpseal audit log 1";
const BEFORE_SIG: &[u8] = b",\"sig\":\"";
const SIG_DIGITS: usize = 128;

/// No group has more lines. It is more than the end of a file that a restart reads can hold.
const MOST_LINES: usize = 1 << 14;

/// The lines that the next signature covers.
#[derive(Clone, Default)]
pub(super) struct Group(Vec<u8>);

/// The key that signs a store's logs follows from its audit key.
pub(super) fn signing_key(audit_key: &[u8]) -> Ed25519KeyPair {
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, audit_key), b"signing key");
    Ed25519KeyPair::from_seed_unchecked(seed.as_ref()).expect("any 32 bytes are a seed")
}

/// The key that checks the logs of the store that has this audit key, and cannot forge them.
pub fn public_key(audit_key: &[u8]) -> PublicKey {
    PublicKey::from_bytes(KeyType::Ed25519, signing_key(audit_key).public_key().as_ref())
        .expect("the key was just made")
}

/// Splits the part of a line before its `mac` into what is signed and the signature, if it has one.
pub(super) fn split(body: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let rest = body.strip_suffix(b"\"")?;
    let (rest, digits) = rest.split_at(rest.len().checked_sub(SIG_DIGITS)?);
    Some((rest.strip_suffix(BEFORE_SIG)?, hex::decode(digits).ok()?))
}

impl Group {
    pub fn len(&self) -> usize {
        self.0.len() / SHA256.output_len()
    }

    /// Beyond the most that a group can have, the earliest lines are forgotten.
    pub fn add(&mut self, line: &[u8]) {
        if self.len() == 2 * MOST_LINES {
            self.0.drain(..self.0.len() / 2);
        }
        self.0.extend(digest(&SHA256, line).as_ref());
    }

    /// Ends the group with the unfinished line that starts at `start`, and adds the signature to it.
    pub fn sign(mut self, key: &Ed25519KeyPair, out: &mut Vec<u8>, start: usize) {
        out.extend(format!(",\"signs\":{}", self.len() + 1).as_bytes());
        self.add(&out[start..]);
        let signature = hex::encode(key.sign(&[DOMAIN, &self.0].concat()));
        out.extend([BEFORE_SIG, signature.as_bytes(), b"\""].concat());
    }

    /// Whether `signature` covers the last `count` lines.
    pub fn is_signed(&self, count: usize, key: &PublicKey, signature: &[u8]) -> bool {
        self.len().checked_sub(count).filter(|_| count > 0).is_some_and(|skipped| {
            let message = [DOMAIN, &self.0[skipped * SHA256.output_len()..]].concat();
            UnparsedPublicKey::new(&ED25519, key.as_bytes()).verify(&message, signature).is_ok()
        })
    }
}
