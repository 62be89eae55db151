//! The keys and fields of the family's items.

use shake::Shake256;
use shake::digest::{ExtendableOutput, Update};
use zeroize::Zeroizing;

use super::sets::{MU_LEN, ParameterSet, SECRET_LEN};
use crate::key::KeyForms;
use crate::row::Signer;
use crate::work::{LONGEST_SHORT_MESSAGE, Layout};
use crate::{
    Column, Hash, Hasher, Key, Kind, Operation, PrivateKey, PublicKey, Scheme, Status, Work,
};

/// What an item of ML-DSA signs.
#[derive(Clone, Copy)]
pub enum Message<'a> {
    /// The caller has hashed it.
    Mu(&'a [u8; MU_LEN]),
    /// A context of at most 255 bytes, and the message.
    Pure(&'a [u8], &'a [u8]),
}

/// The ciphertext and the shared secret in a value of [`Batch::encapsulate`](crate::Batch::encapsulate).
pub fn split_encapsulation(value: &[u8]) -> (&[u8], &[u8]) {
    value.split_at(value.len().saturating_sub(SECRET_LEN))
}

/// ML-DSA's rnd or ML-KEM's m, as `Launch::randomness` in `kernels/lattice/launch.cuh` derives it. It
/// is bound to mu, or to the hash of the key.
pub fn randomness(
    (seed, place): (&[u8], u32),
    scheme: Scheme,
    binding: &[u8],
) -> Zeroizing<[u8; SECRET_LEN]> {
    let [scheme, place] = [scheme.code().into(), place].map(u32::to_le_bytes);
    let pieces = [seed, &scheme, &place, binding].into_iter();
    let mut bytes = Zeroizing::new([0; SECRET_LEN]);
    pieces.fold(Shake256::default(), Shake256::chain).finalize_xof_into(&mut *bytes);
    bytes
}

/// tr, then the start of M' in FIPS 204's pure mode.
pub(super) fn mu_prefix(hasher: &mut Hasher, signer: &Signer<'_>) {
    start_mu(hasher, &key_hash(signer.public_key), signer.context);
}

fn start_mu(hasher: &mut Hasher, key_hash: &[u8; MU_LEN], context: &[u8]) {
    [key_hash, &[0, context.len() as u8][..], context]
        .iter()
        .for_each(|piece| hasher.update(piece));
}

fn key_hash(public_key: &[u8]) -> [u8; MU_LEN] {
    let mut hash = [0; MU_LEN];
    Shake256::default().chain(public_key).finalize_xof_into(&mut hash);
    hash
}

impl Message<'_> {
    /// Its mu under a public key. If that is the raw form of `known`, its hash is kept there.
    pub fn mu(self, public_key: &[u8], known: Option<&PublicKey>) -> [u8; MU_LEN] {
        let (context, message) = match self {
            Self::Mu(mu) => return *mu,
            Self::Pure(context, message) => (context, message),
        };
        let kept = known.and_then(|key| key.prepared(|| key_hash(public_key)).copied());
        let mut hasher = Hasher::shake();
        start_mu(&mut hasher, &kept.unwrap_or_else(|| key_hash(public_key)), context);
        hasher.update(message);
        hasher.finish_with(|mu| std::array::from_fn(|index| mu[index]))
    }
}

impl Layout for ParameterSet {
    fn plain(&self, kind: Kind) -> Kind {
        let max_len = if kind.operation.has_signatures() { Kind::max_len_for(0) } else { 0 };
        Kind { max_len, ..kind }
    }

    fn longest_value(&self, kind: Kind) -> usize {
        match kind.operation {
            Operation::Sign => self.value_len,
            Operation::PublicKey => self.public_len,
            Operation::Encapsulate => self.value_len + SECRET_LEN,
            Operation::Decapsulate => SECRET_LEN,
            _ => 0,
        }
    }

    /// A kind's `max_len` covers a message with its context. The host hashes longer ones.
    fn classify(&self, work: &mut Work) {
        work.value_len = self.longest_value(work.kind);
        work.kind.nonce_hash = work.options().deterministic.then_some(Hash::None);
        if let Some(messages) = work.messages() {
            let context = work.request.contexts.as_ref().map_or(0, |all| all.extremes().1);
            let longest = messages.column().extremes().1 + context;
            work.kind.max_len = Kind::max_len_for(longest.min(LONGEST_SHORT_MESSAGE));
        }
    }

    fn runs(&self, _: &Work) -> Vec<(usize, Kind)> {
        Vec::new()
    }

    fn finish(&self, _: &Work, values: Column, _: &[u8]) -> Column {
        values
    }

    fn explain(&self, scheme: Scheme, status: Status) -> Option<String> {
        let Self { value_len, public_len, .. } = self;
        Some(match status {
            Status::MalformedSignature => format!("a signature of {scheme} has {value_len} bytes"),
            Status::InvalidCiphertext => format!("a ciphertext of {scheme} has {value_len} bytes"),
            Status::InvalidDigest => format!("a digest of {scheme} is the {MU_LEN} bytes of mu"),
            Status::InvalidPublicKey => format!(
                "a public key of {scheme} has {public_len} bytes{}",
                if self.signs() { "" } else { ", and only values below the modulus" }
            ),
            _ => return None,
        })
    }
}

/// The fields of an item, for a batch of this set. Both tiers ask for them in this order, which is
/// that of their failures.
impl ParameterSet {
    /// What it signs.
    pub fn message<'a>(&self, work: &'a Work, index: usize) -> Result<Message<'a>, Status> {
        let (input, context) = (work.input(index)?, work.context(index));
        match work.messages() {
            None => input.try_into().map(Message::Mu).map_err(|_| Status::InvalidDigest),
            Some(_) if context.len() > u8::MAX.into() => Err(Status::ContextTooLong),
            Some(_) => Ok(Message::Pure(context, input)),
        }
    }

    /// Its signature or its ciphertext, if that has the right length.
    pub fn operand<'a>(&self, work: &'a Work, index: usize) -> Result<&'a [u8], Status> {
        let (column, failure) = match &work.request.signatures {
            Some(column) => (Some(column), Status::MalformedSignature),
            None => (work.request.texts.as_ref(), Status::InvalidCiphertext),
        };
        column.map(|it| it.item(index)).filter(|it| it.len() == self.value_len).ok_or(failure)
    }

    /// The standard's bytes of its public key. One that it brings has yet to pass the check of the
    /// modulus.
    pub fn public_key<'a>(&self, work: &'a Work, index: usize) -> Result<&'a [u8], Status> {
        self.bare_public(work.raw_key(index)).ok_or(Status::InvalidPublicKey)
    }

    /// Its private key. One that it brings is expanded or checked, which takes tens of microseconds.
    /// One that has changed in memory is invalid: two signatures with the same mask would reveal it.
    pub fn private_key(&self, work: &Work, index: usize) -> Result<PrivateKey, Status> {
        match work.shared_key(index) {
            Some(key) => Key::private_key(key).filter(|key| key.is_intact()).cloned(),
            None => self.private(self.key_type, work.raw_key(index)).ok(),
        }
        .ok_or(Status::InvalidPrivateKey)
    }
}
