//! Checks AWS's Signature Version 4, as the IAM User Guide defines it.
//!
//! The crate `aws-sigv4` is not used. It only signs, so the header would still be parsed here. It
//! derives the signing key anew for each request, and it brings the SDK's runtime crates into the build.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use warpseal_wire::Code;
use zeroize::Zeroizing;

use super::failure::Failure;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: &str = "x-amz-date";
pub(super) const TARGET: &str = "x-amz-target";

/// How far a request's time may be from the server's, in seconds. It can be replayed for as long.
const SKEW: u64 = 300;

const MOST_SIGNED_HEADERS: usize = 64;

/// What a request says of its signature. Nothing of it is proven yet.
pub(super) struct Claim<'a> {
    pub access_key_id: &'a str,
    pub region: &'a str,
    /// `DATE/REGION/kms/aws4_request`.
    scope: &'a str,
    time: &'a str,
    signed_headers: &'a str,
    signature: [u8; 32],
    headers: &'a HeaderMap,
}

/// The key that one token signs with on one day in one region.
pub(super) struct SigningKey {
    token: u64,
    scope: String,
    key: hmac::Key,
}

impl<'a> Claim<'a> {
    /// Checks all that needs neither the body nor a secret. `now` is in seconds since 1970.
    pub fn read(headers: &'a HeaderMap, now: u64) -> Result<Self, Failure> {
        let refuse = |name, why: &str| Failure::new(name, Code::Unauthenticated, why);
        let incomplete = |why| refuse("IncompleteSignatureException", why);
        let invalid = |why| refuse("InvalidSignatureException", why);
        if !headers.contains_key(AUTHORIZATION) {
            let why = "the request is not signed";
            return Err(refuse("MissingAuthenticationTokenException", why));
        }
        if headers.get("x-amz-security-token").is_some_and(|token| !token.is_empty()) {
            let why = "no access key of this server has a session token; unset AWS_SESSION_TOKEN";
            return Err(refuse("UnrecognizedClientException", why));
        }
        let claim = Self::parse(headers).ok_or_else(|| {
            incomplete(
                "a request needs one X-Amz-Date, and one Authorization of AWS4-HMAC-SHA256 with \
                 Credential, SignedHeaders and Signature",
            )
        })?;
        let names = claim.signed_headers.split(';');
        // With no name twice, the canonical request is no longer than the head.
        if names.clone().nth(MOST_SIGNED_HEADERS).is_some()
            || !names.clone().is_sorted_by(|one, next| one < next)
            || claim.signed_headers.bytes().any(|letter| letter.is_ascii_uppercase())
        {
            return Err(incomplete("SignedHeaders has up to 64 names, in lower case and in order"));
        }
        if !["host", TARGET].iter().all(|due| names.clone().any(|name| name == *due)) {
            return Err(incomplete("SignedHeaders must have host and x-amz-target"));
        }
        let time = seconds(claim.time).ok_or_else(|| incomplete("X-Amz-Date is no time"))?;
        let region = claim.scope.strip_prefix(&claim.time[..8]).and_then(|it| it.strip_prefix('/'));
        let region = region.and_then(|it| it.strip_suffix("/kms/aws4_request"));
        let region = region.filter(|region| super::names::is_word(region));
        let why =
            "the credential's scope must be the request's date, a region, kms and aws4_request";
        let region = region.ok_or_else(|| invalid(why))?;
        // SDKs know these openings, and correct their clock by the reply's Date.
        if now > time + SKEW {
            Err(invalid("Signature expired: it is over 5 minutes older than the server's clock"))
        } else if time > now + SKEW {
            Err(invalid(
                "Signature not yet current: it is over 5 minutes ahead of the server's clock",
            ))
        } else {
            Ok(Self { region, ..claim })
        }
    }

    /// Whether it is the signature of `POST /` with this body, under a token's secret. `cached` is the
    /// last key that proved right.
    pub fn holds(
        &self,
        body: &[u8],
        (token, secret): (u64, &[u8]),
        cached: &mut Option<Box<SigningKey>>,
    ) -> bool {
        let text = self.string_to_sign(body);
        // This compares in constant time.
        let fits = |key: &hmac::Key| hmac::verify(key, &text, &self.signature).is_ok();
        if let Some(known) =
            cached.as_ref().filter(|it| it.token == token && it.scope == self.scope)
        {
            return fits(&known.key);
        }
        let derive = || {
            let first = hmac::Key::new(HMAC_SHA256, &Zeroizing::new([b"AWS4", secret].concat()));
            let key = self.scope.split('/').fold(first, |key, part| {
                hmac::Key::new(HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref())
            });
            fits(&key).then(|| Box::new(SigningKey { token, scope: self.scope.into(), key }))
        };
        let proven = warpseal_cpu::leaving_no_trace::<{ 32 << 10 }, _>(derive);
        proven.map(|key| *cached = Some(key)).is_some()
    }

    fn parse(headers: &'a HeaderMap) -> Option<Self> {
        let parameters =
            only(headers, AUTHORIZATION.as_str())?.strip_prefix(ALGORITHM)?.strip_prefix(' ')?;
        let (mut credential, mut signed_headers, mut digits) = (None, None, None);
        for parameter in parameters.split(',') {
            let (slot, value) = match parameter.trim_ascii().split_once('=')? {
                ("Credential", value) => (&mut credential, value),
                ("SignedHeaders", value) => (&mut signed_headers, value),
                ("Signature", value) => (&mut digits, value),
                _ => return None,
            };
            slot.replace(value).is_none().then_some(())?;
        }
        let ((access_key_id, scope), mut signature) = (credential?.split_once('/')?, [0; 32]);
        hex::decode_to_slice(digits?, &mut signature).ok()?;
        let (time, signed_headers) = (only(headers, DATE)?, signed_headers?);
        Some(Self { access_key_id, region: "", scope, time, signed_headers, signature, headers })
    }

    /// The body's own hash goes in, whatever `x-amz-content-sha256` says.
    fn string_to_sign(&self, body: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(512);
        text.extend_from_slice(b"POST\n/\n\n");
        for name in self.signed_headers.split(';') {
            text.extend_from_slice(name.as_bytes());
            text.push(b':');
            for (index, value) in self.headers.get_all(name).iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                let words = value.as_bytes().split(u8::is_ascii_whitespace);
                for (index, word) in words.filter(|word| !word.is_empty()).enumerate() {
                    text.extend((index > 0).then_some(b' '));
                    text.extend_from_slice(word);
                }
            }
            text.push(b'\n');
        }
        for part in [b"\n", self.signed_headers.as_bytes(), b"\n", &hash_in_hex(body)] {
            text.extend_from_slice(part);
        }
        let [algorithm, time, scope] = [ALGORITHM, self.time, self.scope].map(str::as_bytes);
        [algorithm, time, scope, &hash_in_hex(&text)].join(&b'\n')
    }
}

/// A header's value, unless it has several.
pub(super) fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

fn hash_in_hex(bytes: &[u8]) -> [u8; 64] {
    let mut digits = [0; 64];
    hex::encode_to_slice(digest(&SHA256, bytes), &mut digits).expect("the hash has 32 bytes");
    digits
}

/// Of a time written as in `20150830T123600Z`.
fn seconds(time: &str) -> Option<u64> {
    let [a, b, c, d, e, f, g, h, b'T', i, j, k, l, m, n, b'Z'] = *time.as_bytes() else {
        return None;
    };
    let long = [a, b, c, d, b'-', e, f, b'-', g, h, b'T', i, j, b':', k, l, b':', m, n, b'Z'];
    let time = humantime::parse_rfc3339(str::from_utf8(&long).ok()?).ok()?;
    Some(time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs())
}
