//! The table of key types and schemes. Everything else reads it.

use crate::Hash;
use crate::curve::{self, Curve};
use crate::names::named_enum;

named_enum! {
    /// What a batch does to each of its items.
    Operation: u8, "operation" {
        /// Signs a digest or message.
        Sign = 1, "sign";
        /// Checks a signature.
        Verify = 2, "verify";
        /// Derives the public key of a private one.
        PublicKey = 3, "pubkey";
    }
}

named_enum! {
    /// The kind of a key.
    KeyType: u16, "key type" {
        /// A key on NIST P-256.
        P256 = 2, "p256" | "prime256v1" | "secp256r1" | "nistp256";
    }
}

named_enum! {
    /// An algorithm with its parameters.
    Scheme: u16, "scheme" {
        /// ECDSA on NIST P-256.
        EcdsaP256 = 2, "ecdsa-p256" | "ecdsa-prime256v1" | "ecdsa-secp256r1";
    }
}

struct SchemeRow {
    key_type: KeyType,
    default_hash: Hash,
    operations: &'static [Operation],
}

const SIGNING: &[Operation] = &[Operation::Sign, Operation::Verify, Operation::PublicKey];

impl Scheme {
    const fn row(self) -> SchemeRow {
        let (key_type, default_hash, operations) = match self {
            Self::EcdsaP256 => (KeyType::P256, Hash::Sha256, SIGNING),
        };
        SchemeRow { key_type, default_hash, operations }
    }

    /// The kind of key that it takes.
    pub const fn key_type(self) -> KeyType {
        self.row().key_type
    }

    /// The hash that usually goes with it.
    pub const fn default_hash(self) -> Hash {
        self.row().default_hash
    }

    /// What it can do.
    pub const fn operations(self) -> &'static [Operation] {
        self.row().operations
    }
}

impl KeyType {
    /// The scheme that signs with such a key unless another is named.
    pub const fn signing_scheme(self) -> Option<Scheme> {
        match self {
            Self::P256 => Some(Scheme::EcdsaP256),
        }
    }
}

impl Curve {
    /// The curve that keys of this type lie on.
    pub const fn of(key_type: KeyType) -> &'static Self {
        match key_type {
            KeyType::P256 => &curve::P256,
        }
    }
}
