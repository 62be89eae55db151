//! Sorts tokens into a batch for each algorithm, and finds their verdicts in the results.

use std::collections::HashMap;

use aws_lc_rs::digest;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use memchr::{memchr, memchr_iter, memrchr};

use super::header::Header;
use super::keys::{Choice, Verifier, batch};
use super::rejection::Rejection;
use crate::{Batch, Column, Hash, Inputs, Key, KeyType, Keys, Results, Scheme};

/// How many different headers are remembered. An issuer has about one for each key.
const MOST_HEADERS: usize = 1024;

/// Tokens that are gathered to be verified together. A header that repeats is parsed once, and such
/// a token needs no allocation of its own.
pub struct Tokens<'a> {
    verifier: &'a Verifier,
    groups: Vec<Group>,
    /// The routes of headers, as those are written.
    routes: HashMap<Vec<u8>, Result<Route, Rejection>>,
    /// The header of the last token, and its route. Most tokens are like the one before.
    last: (Vec<u8>, Result<Route, Rejection>),
}

/// Where a token's verdict will be.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    group: usize,
    item: usize,
}

/// The verdicts on [`Tokens`].
#[derive(Debug)]
pub struct Verdicts(Vec<Results>);

#[derive(Clone, Copy)]
struct Route {
    group: usize,
    /// The index in the group's list of keys.
    key: u32,
}

/// The tokens of one batch. RSA keys of different sizes are kept apart, as launches need them.
struct Group {
    kind: (Scheme, Hash, KeyType),
    /// Only those that are used, since a GPU is faster if all keys of a batch have tables.
    keys: Vec<Key>,
    /// The index in `keys`, by the index in the verifier.
    listed: HashMap<usize, u32>,
    key_indices: Vec<u32>,
    inputs: Strings,
    signatures: Strings,
}

struct Strings {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl Verifier {
    /// The verdict on each token, in order. `run` computes a batch, as `Engine::run` does.
    pub fn verify<E>(
        &self,
        tokens: impl IntoIterator<Item = impl AsRef<[u8]>>,
        run: impl FnMut(Batch) -> Result<Results, E>,
    ) -> Result<Vec<Result<(), Rejection>>, E> {
        let mut gathered = Tokens::new(self);
        let tickets: Vec<_> = tokens.into_iter().map(|it| gathered.add(it.as_ref())).collect();
        let verdicts = gathered.run(run)?;
        Ok(tickets.into_iter().map(|ticket| verdicts.get(ticket?)).collect())
    }
}

impl<'a> Tokens<'a> {
    /// No tokens yet.
    pub fn new(verifier: &'a Verifier) -> Self {
        let last = (Vec::new(), Err(Rejection::MalformedHeader));
        Self { verifier, groups: Vec::new(), routes: HashMap::new(), last }
    }

    /// Takes a token, unless it can be rejected without arithmetic. White space around it, and
    /// HTTP's `Bearer` before it, are ignored.
    pub fn add(&mut self, token: &[u8]) -> Result<Ticket, Rejection> {
        let (signed, signature) = split(without_bearer(token.trim_ascii()))?;
        let header = &signed[..memchr(b'.', signed).unwrap_or_default()];
        if self.last.0 != header {
            self.last.1 = self.route(header);
            header.clone_into(&mut self.last.0);
        }
        let Route { group: index, key } = self.last.1?;
        let group = &mut self.groups[index];
        group.signatures.push_base64(signature)?;
        match host_hash(group.kind.1) {
            Some(hash) => group.inputs.push(digest::digest(hash, signed).as_ref()),
            None => group.inputs.push(signed),
        }
        group.key_indices.push(key);
        Ok(Ticket { group: index, item: group.key_indices.len() - 1 })
    }

    /// Has `run` compute each batch, as `Engine::run` does.
    pub fn run<E>(self, run: impl FnMut(Batch) -> Result<Results, E>) -> Result<Verdicts, E> {
        self.groups
            .into_iter()
            .map(Group::into_batch)
            .map(run)
            .collect::<Result<_, E>>()
            .map(Verdicts)
    }

    fn route(&mut self, header: &[u8]) -> Result<Route, Rejection> {
        if let Some(route) = self.routes.get(header) {
            return *route;
        }
        let choice = Header::parse(header).and_then(|header| self.verifier.choose(&header));
        let route = choice.map(|choice| self.open(choice));
        if self.routes.len() < MOST_HEADERS {
            self.routes.insert(header.into(), route);
        }
        route
    }

    /// Finds or makes the group of a choice, and lists its key there.
    fn open(&mut self, Choice { scheme, hash, key: index }: Choice) -> Route {
        let key = self.verifier.key(index);
        let kind = (scheme, hash, key.key_type());
        let group = self.groups.iter().position(|it| it.kind == kind).unwrap_or_else(|| {
            let (keys, listed, key_indices, inputs, signatures) = Default::default();
            self.groups.push(Group { kind, keys, listed, key_indices, inputs, signatures });
            self.groups.len() - 1
        });
        let Group { keys, listed, .. } = &mut self.groups[group];
        let key = *listed.entry(index).or_insert_with(|| {
            keys.push(key.clone());
            keys.len() as u32 - 1
        });
        Route { group, key }
    }
}

impl Verdicts {
    /// The verdict on one token.
    ///
    /// # Panics
    /// May panic if the ticket is of other tokens.
    pub fn get(&self, Ticket { group, item }: Ticket) -> Result<(), Rejection> {
        Ok(self.0[group].item(item).map(drop)?)
    }
}

impl Group {
    fn into_batch(self) -> Batch {
        let (scheme, hash, _) = self.kind;
        let make = if host_hash(hash).is_some() { Inputs::digests } else { Inputs::messages };
        let (keys, inputs) = (Keys::indexed(self.keys, self.key_indices), self.inputs.finish());
        batch(scheme, keys, make(hash, inputs), self.signatures.finish())
    }
}

impl Strings {
    fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.offsets.push(self.bytes.len());
    }

    /// Padding and spare bits are refused, so that a signature has only one spelling.
    fn push_base64(&mut self, text: &[u8]) -> Result<(), Rejection> {
        let start = self.bytes.len();
        if URL_SAFE_NO_PAD.decode_vec(text, &mut self.bytes).is_err() {
            self.bytes.truncate(start);
            return Err(Rejection::Malformed);
        }
        self.offsets.push(self.bytes.len());
        Ok(())
    }

    fn finish(self) -> Column {
        Column::from_offsets(self.offsets, self.bytes.into())
    }
}

impl Default for Strings {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

/// Hashing while the token is in the cache leaves digests of one width, which reach a GPU by a plain
/// copy. Unlike a `Hasher`, AWS-LC's one call allocates nothing.
fn host_hash(hash: Hash) -> Option<&'static digest::Algorithm> {
    match hash {
        Hash::Sha256 => Some(&digest::SHA256),
        Hash::Sha384 => Some(&digest::SHA384),
        Hash::Sha512 => Some(&digest::SHA512),
        _ => None,
    }
}

fn without_bearer(token: &[u8]) -> &[u8] {
    match token.split_at_checked(7) {
        Some((word, rest)) if word.eq_ignore_ascii_case(b"bearer ") => rest.trim_ascii_start(),
        _ => token,
    }
}

/// What is signed, which is the header, a dot and the payload; and the signature.
fn split(token: &[u8]) -> Result<(&[u8], &[u8]), Rejection> {
    let dots = memchr(b'.', token).zip(memrchr(b'.', token)).filter(|(first, last)| first < last);
    let (first, last) = dots.ok_or(Rejection::Malformed)?;
    let payload = &token[first + 1..last];
    // Without an early exit, this compiles to vector instructions.
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_');
    match payload.iter().fold(payload.len() % 4 != 1, |all, byte| all & is_digit(*byte)) {
        true => Ok((&token[..last], &token[last + 1..])),
        false if memchr_iter(b'.', payload).count() == 2 => Err(Rejection::Encrypted),
        false => Err(Rejection::Malformed),
    }
}
