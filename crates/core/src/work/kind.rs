//! What batches must have in common to share a launch.

use crate::{Algorithm, Curve, Hash, Operation, Scheme, ciphertext, rsa};

/// A GPU hashes messages of up to this many bytes, with user ids no longer. The host hashes others.
pub(super) const LONGEST_SHORT_MESSAGE: usize = 1024;

/// A GPU takes no longer message or text whole. One thread hashes it, and would hold up its launch.
pub const LONGEST_STRING: usize = 64 << 10;

/// Rooms grow fourfold from here, so that there are few kinds. It holds any digest.
const LEAST_ROOM: usize = 64;

/// What batches must have in common to share a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The scheme.
    pub scheme: Scheme,
    /// The operation.
    pub operation: Operation,
    /// The hash that a launch applies: to messages, and in EC-KCDSA to a point. In RSA it is that
    /// of the padding.
    pub hash: Option<Hash>,
    /// The hash that derives nonces, where they are not random.
    pub nonce_hash: Option<Hash>,
    /// No message, text or user id in a launch is longer. Zero where it takes only digests.
    pub room: usize,
    /// Whether s must be low.
    pub low_s: bool,
    /// Whether signatures have a recovery id.
    pub recoverable: bool,
    /// Whether Ed25519 accepts keys and points of small order.
    pub cofactorless: bool,
    /// Whether the items bring private keys whose public halves are hashed.
    pub derives_keys: bool,
    /// Whether every key has a table on the GPU.
    pub known_keys: bool,
    /// What RSA adds. Such a kind has no curve, and no room.
    pub rsa: Option<RsaKind>,
}

/// What batches of RSA must have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RsaKind {
    /// The size of the keys. Those that no kernel takes are rounded up, so that there are few kinds.
    pub bits: usize,
    /// Whether the kernels take the keys.
    pub is_usual: bool,
    /// The hash of MGF1.
    pub mask_hash: Hash,
}

impl Kind {
    /// The plain form of an operation.
    pub fn new(scheme: Scheme, operation: Operation) -> Self {
        let signs = operation.has_signatures();
        let whole = signs && scheme.signs_whole_messages()
            || operation.has_ciphertexts() && !scheme.is_rsa();
        let rsa = RsaKind { bits: 2048, is_usual: true, mask_hash: scheme.default_hash() };
        let always_deterministic =
            operation == Operation::Sign && scheme.algorithm() == Algorithm::Ed25519;
        Self {
            scheme,
            operation,
            hash: (signs && scheme.algorithm() == Algorithm::Eckcdsa || scheme.is_rsa())
                .then(|| scheme.default_hash()),
            nonce_hash: always_deterministic.then_some(Hash::Sha512),
            room: if whole { LEAST_ROOM } else { 0 },
            low_s: operation == Operation::Sign && scheme.always_signs_low(),
            recoverable: operation == Operation::Recover,
            cofactorless: false,
            derives_keys: false,
            known_keys: false,
            rsa: scheme.is_rsa().then_some(rsa),
        }
    }

    /// The plain form of its operation, with keys of the same size.
    pub fn plain(self) -> Self {
        let rsa = self.rsa.map(|rsa| RsaKind { mask_hash: self.scheme.default_hash(), ..rsa });
        Self { rsa, ..Self::new(self.scheme, self.operation) }
    }

    /// Whether it is RSA's private operation, which takes a GPU some hundred times as long as others.
    pub fn is_slow(&self) -> bool {
        self.rsa.is_some() && matches!(self.operation, Operation::Sign | Operation::Decrypt)
    }

    pub(super) fn room_for(longest: usize) -> usize {
        let mut rooms = std::iter::successors(Some(LEAST_ROOM), |room| room.checked_mul(4));
        rooms.find(|room| *room >= longest).unwrap_or(usize::MAX)
    }

    /// The scheme's curve.
    pub fn curve(&self) -> &'static Curve {
        Curve::of(self.scheme.key_type())
    }

    /// Whether a launch makes the digests of messages.
    pub fn makes_digests(&self) -> bool {
        self.room > 0 && self.hash.is_some()
    }

    /// Whether a launch takes contexts or user ids.
    pub fn has_contexts(&self) -> bool {
        self.hashes_public_key() && self.scheme.has_contexts()
    }

    /// Whether a launch hashes the signer's public key.
    pub fn hashes_public_key(&self) -> bool {
        self.room > 0 && self.operation.has_signatures() && self.scheme.hashes_public_key()
    }

    /// The length of a signature's r.
    pub fn r_len(&self) -> usize {
        let (width, hash) = (self.curve().width, self.hash.and_then(Hash::digest_len));
        let hash = hash.filter(|_| self.scheme.algorithm() == Algorithm::Eckcdsa);
        hash.map_or(width, |len| len.min(width))
    }

    /// The length of a signature as a tier has it: r, s and any recovery id.
    pub fn signature_len(&self) -> usize {
        self.r_len() + self.curve().width + usize::from(self.recoverable)
    }

    /// The length of each value as a tier writes it, beside that of the item's plaintext. In RSA
    /// the key sets it, and this is the most that it can be.
    pub fn value_len(&self) -> usize {
        match self.operation {
            Operation::Verify => 0,
            _ if self.scheme.is_rsa() => rsa::LONGEST_PUBLIC_KEY,
            Operation::Sign => self.signature_len(),
            Operation::Decrypt => 0,
            Operation::PublicKey if self.scheme == Scheme::Bip340 => self.curve().width,
            Operation::PublicKey | Operation::Recover => self.curve().point_len(),
            Operation::Agree => self.curve().width,
            Operation::Encrypt => ciphertext::OVERHEAD,
        }
    }

    /// Whether its values must be wiped.
    pub fn has_secret_values(&self) -> bool {
        matches!(self.operation, Operation::Agree | Operation::Decrypt)
    }
}
