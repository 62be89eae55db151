//! An issuer's public keys.

use warpseal_core::Key;
use warpseal_core::jws::{Rejection, Verifier};

/// Each key without a `kid` costs a verification.
const MOST_BARE_KEYS: usize = 16;

/// One verifier for a JWK set, or one for each key in PEM, since no `kid` can pick among those.
#[derive(Default)]
pub(crate) struct KeySet(Vec<Verifier>);

impl KeySet {
    /// From a JWK set, public keys in PEM, or one certificate.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let mut entries = Vec::new();
        for piece in pieces(str::from_utf8(file).map_err(|_| "they are not text")?)? {
            entries.extend(Key::parse_all(piece.as_bytes()).map_err(|why| why.to_string())?);
        }
        if entries.iter().any(|entry| entry.key.private_key().is_some()) {
            return Err("one is a private key; give only public keys".into());
        }
        let sets = if entries.iter().all(|entry| entry.is_in_set && entry.id.is_some()) {
            vec![entries]
        } else if entries.len() > MOST_BARE_KEYS {
            return Err(format!("there may be {MOST_BARE_KEYS}, unless each has a kid"));
        } else {
            entries.iter_mut().for_each(|entry| entry.id = None);
            entries.into_iter().map(|entry| vec![entry]).collect()
        };
        let verifiers = Vec::from_iter(sets.into_iter().flat_map(Verifier::new));
        match verifiers.is_empty() {
            true => {
                Err("none can verify a JWT: its type, alg, use or key_ops rules that out".into())
            }
            false => Ok(Self(verifiers)),
        }
    }

    /// Judges only the signature, on this thread. It refuses `none` and HMAC.
    pub fn verify(&self, token: &str) -> Result<(), Rejection> {
        let mut verdict = Err(Rejection::UnknownKey);
        for verifier in &self.0 {
            let verdicts = verifier.verify([token], warpseal_cpu::run_batch);
            verdict = verdicts.ok().and_then(|mut all| all.pop()).unwrap_or(verdict);
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }
}

/// Each block of PEM, since a key file's reader takes only one; or else the whole text.
fn pieces(text: &str) -> Result<Vec<&str>, &'static str> {
    let starts = Vec::from_iter(text.match_indices("-----BEGIN ").map(|(start, _)| start));
    if starts.len() < 2 || text.trim_start().starts_with('{') {
        return Ok(vec![text]);
    } else if text.contains("CERTIFICATE-----") {
        return Err(
            "a certificate among them may be an authority's; give the signers' public keys",
        );
    }
    let ends = starts[1..].iter().copied().chain([text.len()]);
    Ok(starts.iter().zip(ends).map(|(start, end)| &text[*start..end]).collect())
}
