//! The lines of a log. Each ends with its `mac`: the first 16 bytes of HMAC-SHA-256 of all the line's
//! bytes before `,"mac"`, among which is the `mac` of the line before.

use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use aws_lc_rs::signature::Ed25519KeyPair;
use serde::{Deserialize, Serialize};
use warpseal_store::Anchor;

use super::Entry;
use super::signature::{Group, signing_key};
use crate::control::{TOKEN_LETTERS, TOKEN_PREFIX};

const FORMAT: u32 = 1;
const MAC_DIGITS: usize = 32;
const BEFORE_MAC: &[u8] = b",\"mac\":\"";
const AFTER_MAC: &[u8] = b"\"}\n";

/// A write has a signature at its end, and after every so many bytes.
const GROUP_BYTES: usize = 64 << 10;

pub(super) struct Chain {
    key: hmac::Key,
    signing_key: Ed25519KeyPair,
    node: String,
    pub head: Anchor,
    /// The last lines, if a crash or an older release left them without a signature.
    pub unsigned: Group,
}

/// What places a line in its chain.
#[derive(Deserialize)]
pub(super) struct Link {
    pub node: String,
    pub seq: u64,
    pub event: String,
    pub follows: Option<String>,
    pub prev: String,
    pub mac: String,
    /// How many lines its signature covers.
    #[serde(default)]
    pub signs: usize,
}

#[derive(Serialize)]
struct Line<'a> {
    v: u32,
    node: &'a str,
    seq: u64,
    time: String,
    #[serde(flatten)]
    entry: &'a Entry,
    /// No signature covers the `mac` of its own line, so that cannot tie one group to the next.
    #[serde(skip_serializing_if = "str::is_empty")]
    follows: &'a str,
    prev: &'a str,
}

impl Chain {
    /// Before its first record.
    pub fn new(key: &[u8], node: &str) -> Self {
        let head = Anchor { seq: 0, mac: "0".repeat(MAC_DIGITS), hash: String::new() };
        let (signing_key, unsigned) = (signing_key(key), Group::default());
        Self {
            key: hmac::Key::new(HMAC_SHA256, key),
            signing_key,
            node: node.into(),
            head,
            unsigned,
        }
    }

    /// The lines that would follow, and the head that they would leave.
    pub fn lines<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> (Vec<u8>, Anchor) {
        let (mut out, mut head) = (Vec::new(), self.head.clone());
        let (mut entries, mut group, mut signed) = (entries.peekable(), self.unsigned.clone(), 0);
        while let Some(entry) = entries.next() {
            let time = UNIX_EPOCH + Duration::from_micros(entry.microseconds);
            let time = humantime::format_rfc3339_micros(time).to_string();
            let (start, seq) = (out.len(), head.seq + 1);
            let follows = if start == signed { &*head.hash } else { "" };
            let line =
                Line { v: FORMAT, node: &self.node, seq, time, entry, follows, prev: &head.mac };
            serde_json::to_writer(&mut out, &line).expect("an entry has only text for keys");
            out.pop();
            hide_tokens(&mut out[start..]);
            let ends_group = entries.peek().is_none() || out.len() - signed >= GROUP_BYTES;
            if ends_group {
                std::mem::take(&mut group).sign(&self.signing_key, &mut out, start);
            }
            (head.seq, head.mac) = (seq, self.mac(&out[start..]));
            out.extend([BEFORE_MAC, head.mac.as_bytes(), AFTER_MAC].concat());
            match ends_group {
                true => (signed, head.hash) = (out.len(), hash_of(&out[start..])),
                false => group.add(&out[start..]),
            }
        }
        (out, head)
    }

    /// The link of a whole line, if its `mac` holds.
    pub fn check(&self, line: &[u8]) -> Option<Link> {
        let (body, mac) = split_mac(line)?;
        verify_slices_are_equal(self.mac(body).as_bytes(), mac).ok()?;
        serde_json::from_slice(line).ok()
    }

    fn mac(&self, bytes: &[u8]) -> String {
        hex::encode(&hmac::sign(&self.key, bytes).as_ref()[..MAC_DIGITS / 2])
    }
}

/// What the next line's `follows` is.
pub(super) fn hash_of(line: &[u8]) -> String {
    hex::encode(&digest(&SHA256, line).as_ref()[..MAC_DIGITS / 2])
}

/// What a whole line's `mac` covers, and its digits.
pub(super) fn split_mac(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = line.strip_suffix(AFTER_MAC)?;
    let (rest, mac) = rest.split_at(rest.len().checked_sub(MAC_DIGITS)?);
    mac.iter().all(u8::is_ascii_hexdigit).then_some((rest.strip_suffix(BEFORE_MAC)?, mac))
}

/// A caller may have put a token where a name belongs.
fn hide_tokens(line: &mut [u8]) {
    for start in 0..line.len() {
        if line[start..].starts_with(TOKEN_PREFIX.as_bytes()) {
            let rest = &mut line[start + TOKEN_PREFIX.len()..];
            let digits = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            if digits >= TOKEN_LETTERS {
                rest[..digits].fill(b'*');
            }
        }
    }
}
