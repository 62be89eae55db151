//! The table of key types and schemes. Everything else reads it.

use crate::curve::{self, Curve};
use crate::names::named_enum;
use crate::{Error, Hash, curve25519};

named_enum! {
    /// What a batch does to each of its items.
    Operation: u8, "operation" {
        /// Signs a digest or message.
        Sign = 1, "sign";
        /// Checks a signature.
        Verify = 2, "verify";
        /// Derives the public key of a private one.
        PublicKey = 3, "pubkey";
        /// Derives the secret that a private key shares with a peer's public key.
        Agree = 4, "agree";
        /// Finds the public key under which a signature is valid.
        Recover = 5, "recover";
        /// Encrypts to a public key.
        Encrypt = 6, "encrypt";
        /// Decrypts with a private key.
        Decrypt = 7, "decrypt";
    }
}

named_enum! {
    /// The kind of a key.
    KeyType: u16, "key type" {
        /// A key on NIST P-224.
        P224 = 1, "p224" | "secp224r1" | "nistp224";
        /// A key on NIST P-256.
        P256 = 2, "p256" | "prime256v1" | "secp256r1" | "nistp256";
        /// A key on NIST P-384.
        P384 = 3, "p384" | "secp384r1" | "nistp384";
        /// A key on secp256k1.
        Secp256k1 = 4, "secp256k1" | "k256";
        /// A key on brainpoolP256r1.
        BrainpoolP256r1 = 5, "brainpoolp256r1" | "bp256";
        /// A key on the curve of SM2.
        Sm2 = 6, "sm2" | "sm2p256v1";
        /// An EC-KCDSA key on NIST P-224. The public key of d is G / d.
        EckcdsaP224 = 7, "eckcdsa-p224" | "eckcdsa-secp224r1";
        /// An EC-KCDSA key on NIST P-256.
        EckcdsaP256 = 8, "eckcdsa-p256" | "eckcdsa-prime256v1" | "eckcdsa-secp256r1";
        /// An Ed25519 key. The private one is a seed.
        Ed25519 = 9, "ed25519";
        /// An X25519 key.
        X25519 = 10, "x25519";
        /// An RSA key of 2,048 bits.
        Rsa2048 = 11, "rsa2048" | "rsa-2048";
        /// An RSA key of 3,072 bits.
        Rsa3072 = 12, "rsa3072" | "rsa-3072";
        /// An RSA key of 4,096 bits.
        Rsa4096 = 13, "rsa4096" | "rsa-4096";
        /// An RSA key of another size, up to 8,192 bits. Where a type is asked for, it stands for
        /// every size.
        Rsa = 14, "rsa";
    }
}

named_enum! {
    /// An algorithm with its parameters.
    Scheme: u16, "scheme" {
        /// ECDSA on NIST P-224.
        EcdsaP224 = 1, "ecdsa-p224" | "ecdsa-secp224r1" | "ecdsa-nistp224";
        /// ECDSA on NIST P-256.
        EcdsaP256 = 2, "ecdsa-p256" | "ecdsa-prime256v1" | "ecdsa-secp256r1" | "ecdsa-nistp256";
        /// ECDSA on NIST P-384.
        EcdsaP384 = 3, "ecdsa-p384" | "ecdsa-secp384r1" | "ecdsa-nistp384";
        /// ECDSA on secp256k1. Its signatures always have a low s.
        EcdsaSecp256k1 = 4, "ecdsa-secp256k1" | "ecdsa-k256";
        /// ECDSA on brainpoolP256r1.
        EcdsaBrainpoolP256r1 = 5, "ecdsa-brainpoolp256r1" | "ecdsa-bp256";
        /// SM2's signatures and encryption (GB/T 32918).
        Sm2 = 6, "sm2";
        /// EC-KCDSA on NIST P-224 (ISO/IEC 14888-3).
        EckcdsaP224 = 7, "eckcdsa-p224" | "eckcdsa-secp224r1";
        /// EC-KCDSA on NIST P-256.
        EckcdsaP256 = 8, "eckcdsa-p256" | "eckcdsa-prime256v1" | "eckcdsa-secp256r1";
        /// Ed25519 (RFC 8032), of messages as they are.
        Ed25519 = 9, "ed25519";
        /// X25519 (RFC 7748). A peer that gives a secret of all zeros is not valid.
        X25519 = 10, "x25519";
        /// ECDH on NIST P-224.
        EcdhP224 = 17, "ecdh-p224" | "ecdh-secp224r1" | "ecdh-nistp224";
        /// ECDH on NIST P-256.
        EcdhP256 = 18, "ecdh-p256" | "ecdh-prime256v1" | "ecdh-secp256r1" | "ecdh-nistp256";
        /// ECDH on NIST P-384.
        EcdhP384 = 19, "ecdh-p384" | "ecdh-secp384r1" | "ecdh-nistp384";
        /// ECDH on secp256k1.
        EcdhSecp256k1 = 20, "ecdh-secp256k1" | "ecdh-k256";
        /// ECDH on brainpoolP256r1.
        EcdhBrainpoolP256r1 = 21, "ecdh-brainpoolp256r1" | "ecdh-bp256";
        /// ECDH on the curve of SM2.
        EcdhSm2 = 22, "ecdh-sm2" | "ecdh-sm2p256v1";
        /// Schnorr signatures on secp256k1, of messages as they are. A raw public key is an x alone;
        /// a whole point counts by its x.
        Bip340 = 32, "bip340";
        /// Ed25519ph, of a message's SHA-512 digest and a context.
        Ed25519ph = 33, "ed25519ph";
        /// Ed25519ctx, of a message as it is and a context that is not empty.
        Ed25519ctx = 34, "ed25519ctx";
        /// RSA signatures with the padding of PKCS#1 v1.5.
        RsaPkcs1 = 48, "rsa-pkcs1" | "rsa-pkcs1v15";
        /// RSA signatures with PSS.
        RsaPss = 49, "rsa-pss";
        /// RSA encryption with OAEP.
        RsaOaep = 50, "rsa-oaep";
    }
}

named_enum! {
    /// Which Ed25519 signatures count as valid. Rules differ only on signatures that no honest signer
    /// makes, but parties that must agree on every verdict need the same one.
    #[derive(Default)]
    Ed25519Rule: u8, "Ed25519 rule" {
        /// As `Cofactorless`, and neither A nor R has a small order. Under such a key, anyone can
        /// make a signature that the equation accepts; a key and a signature of zeros are an example.
        #[default]
        Strict = 1, "strict";
        /// AWS-LC's: the key A is the canonical encoding of a point of any order, S is below L, and
        /// S B - k A encodes to the very bytes of R, with k reduced modulo L and no cofactor.
        Cofactorless = 0, "cofactorless";
    }
}

/// The equations of a scheme, whatever its curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Algorithm {
    Ecdsa,
    Ecdh,
    Sm2,
    Eckcdsa,
    Bip340,
    Ed25519,
    X25519,
    Rsa,
}

struct SchemeRow {
    algorithm: Algorithm,
    key_type: KeyType,
    default_hash: Hash,
    operations: &'static [Operation],
}

impl Operation {
    #[doc(hidden)]
    pub const fn uses_private_keys(self) -> bool {
        matches!(self, Self::Sign | Self::PublicKey | Self::Agree | Self::Decrypt)
    }

    #[doc(hidden)]
    pub const fn has_signatures(self) -> bool {
        matches!(self, Self::Sign | Self::Verify | Self::Recover)
    }

    #[doc(hidden)]
    pub const fn has_ciphertexts(self) -> bool {
        matches!(self, Self::Encrypt | Self::Decrypt)
    }
}

impl Scheme {
    const fn row(self) -> SchemeRow {
        use Algorithm::{Bip340, Ecdh, Ecdsa, Eckcdsa, Ed25519, Rsa, Sm2, X25519};
        use Operation::{Agree, Decrypt, Encrypt, PublicKey, Recover, Sign, Verify};
        const SIGNING: &[Operation] = &[Sign, Verify, PublicKey];
        const RECOVERING: &[Operation] = &[Sign, Verify, Recover, PublicKey];
        const ENCRYPTING: &[Operation] = &[Sign, Verify, Encrypt, Decrypt, PublicKey];
        const SEALING: &[Operation] = &[Encrypt, Decrypt, PublicKey];
        const AGREEING: &[Operation] = &[Agree, PublicKey];

        let (algorithm, key_type, default_hash, operations) = match self {
            Self::EcdsaP224 => (Ecdsa, KeyType::P224, Hash::Sha224, SIGNING),
            Self::EcdsaP256 => (Ecdsa, KeyType::P256, Hash::Sha256, SIGNING),
            Self::EcdsaP384 => (Ecdsa, KeyType::P384, Hash::Sha384, SIGNING),
            Self::EcdsaSecp256k1 => (Ecdsa, KeyType::Secp256k1, Hash::Sha256, RECOVERING),
            Self::EcdsaBrainpoolP256r1 => (Ecdsa, KeyType::BrainpoolP256r1, Hash::Sha256, SIGNING),
            Self::Sm2 => (Sm2, KeyType::Sm2, Hash::Sm3, ENCRYPTING),
            Self::EckcdsaP224 => (Eckcdsa, KeyType::EckcdsaP224, Hash::Sha224, SIGNING),
            Self::EckcdsaP256 => (Eckcdsa, KeyType::EckcdsaP256, Hash::Sha256, SIGNING),
            Self::EcdhP224 => (Ecdh, KeyType::P224, Hash::None, AGREEING),
            Self::EcdhP256 => (Ecdh, KeyType::P256, Hash::None, AGREEING),
            Self::EcdhP384 => (Ecdh, KeyType::P384, Hash::None, AGREEING),
            Self::EcdhSecp256k1 => (Ecdh, KeyType::Secp256k1, Hash::None, AGREEING),
            Self::EcdhBrainpoolP256r1 => (Ecdh, KeyType::BrainpoolP256r1, Hash::None, AGREEING),
            Self::EcdhSm2 => (Ecdh, KeyType::Sm2, Hash::None, AGREEING),
            Self::Bip340 => (Bip340, KeyType::Secp256k1, Hash::None, SIGNING),
            Self::Ed25519 | Self::Ed25519ctx => (Ed25519, KeyType::Ed25519, Hash::None, SIGNING),
            Self::Ed25519ph => (Ed25519, KeyType::Ed25519, Hash::Sha512, SIGNING),
            Self::X25519 => (X25519, KeyType::X25519, Hash::None, AGREEING),
            Self::RsaPkcs1 | Self::RsaPss => (Rsa, KeyType::Rsa, Hash::Sha256, SIGNING),
            Self::RsaOaep => (Rsa, KeyType::Rsa, Hash::Sha256, SEALING),
        };
        SchemeRow { algorithm, key_type, default_hash, operations }
    }

    #[doc(hidden)]
    pub const fn algorithm(self) -> Algorithm {
        self.row().algorithm
    }

    /// The kind of key that it takes.
    pub const fn key_type(self) -> KeyType {
        self.row().key_type
    }

    /// Whether it takes keys of this type: its own, or for RSA any size.
    pub fn takes(self, key_type: KeyType) -> bool {
        key_type == self.key_type() || self.is_rsa() && key_type.is_rsa()
    }

    #[doc(hidden)]
    pub const fn is_rsa(self) -> bool {
        self.key_type().is_rsa()
    }

    /// The hash that usually goes with it.
    pub const fn default_hash(self) -> Hash {
        self.row().default_hash
    }

    /// What it can do.
    pub const fn operations(self) -> &'static [Operation] {
        self.row().operations
    }

    /// Whether it has this operation.
    pub fn offers(self, operation: Operation) -> bool {
        self.operations().contains(&operation)
    }

    /// As [`offers`](Self::offers), with the reason if it does not.
    #[doc(hidden)]
    pub fn check_operation(self, operation: Operation) -> Result<(), Error> {
        Err(Error::Unsupported(match self {
            _ if self.offers(operation) => return Ok(()),
            Self::RsaPkcs1 if operation.has_ciphertexts() => format!(
                "{self} does not {operation}: whether PKCS#1 v1.5 padding was valid tells an \
                 attacker enough to decrypt and sign with the key (Bleichenbacher); use rsa-oaep"
            ),
            _ => format!("{self} has no operation {operation}"),
        }))
    }

    /// Whether its nonces can be computed ahead of time.
    pub const fn can_presign(self) -> bool {
        matches!(self.algorithm(), Algorithm::Ecdsa | Algorithm::Sm2)
    }

    /// Whether it can derive its nonces from key and input alone.
    pub const fn can_be_deterministic(self) -> bool {
        matches!(self.algorithm(), Algorithm::Ecdsa | Algorithm::Bip340 | Algorithm::Ed25519)
            || matches!(self, Self::RsaPkcs1)
    }

    /// Whether it signs a string of any length, and not an integer. That is the message itself, or
    /// for Ed25519ph its whole digest.
    #[doc(hidden)]
    pub const fn signs_whole_messages(self) -> bool {
        matches!(self.algorithm(), Algorithm::Bip340 | Algorithm::Ed25519)
    }

    /// Whether a signature covers the public key.
    #[doc(hidden)]
    pub const fn hashes_public_key(self) -> bool {
        self.signs_whole_messages()
            || matches!(self.algorithm(), Algorithm::Sm2 | Algorithm::Eckcdsa)
    }

    /// Whether a signature covers a context, or a user id.
    #[doc(hidden)]
    pub const fn has_contexts(self) -> bool {
        matches!(self, Self::Sm2 | Self::Ed25519ph | Self::Ed25519ctx)
    }

    /// Whether its signatures can be DER.
    #[doc(hidden)]
    pub const fn has_der(self) -> bool {
        !self.signs_whole_messages() && !self.is_rsa()
    }

    pub(crate) fn always_signs_low(self) -> bool {
        self == Self::EcdsaSecp256k1
    }
}

impl KeyType {
    /// Whether it is an RSA key, of whatever size.
    pub const fn is_rsa(self) -> bool {
        matches!(self, Self::Rsa2048 | Self::Rsa3072 | Self::Rsa4096 | Self::Rsa)
    }

    pub(crate) const fn rsa_bits(self) -> Option<usize> {
        match self {
            Self::Rsa2048 => Some(2048),
            Self::Rsa3072 => Some(3072),
            Self::Rsa4096 => Some(4096),
            _ => None,
        }
    }

    /// The types whose keys lie on a curve.
    pub(crate) fn on_curves() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|key_type| !key_type.is_rsa())
    }

    pub(crate) const fn is_eckcdsa(self) -> bool {
        matches!(self, Self::EckcdsaP224 | Self::EckcdsaP256)
    }

    /// The raw, uncompressed public key of a raw private one, if that is valid.
    #[doc(hidden)]
    pub fn derive_public(self, secret: &[u8]) -> Option<Vec<u8>> {
        let curve = Curve::of(self);
        match self {
            Self::EckcdsaP224 | Self::EckcdsaP256 => curve.multiply_base(&curve.invert(secret)?),
            Self::Ed25519 => curve25519::ed25519_public(secret),
            Self::X25519 => curve25519::x25519_public(secret),
            _ => curve.multiply_base(secret),
        }
    }

    /// The scheme in which such a key does this, unless another is named.
    pub fn scheme_for(self, operation: Operation) -> Option<Scheme> {
        Scheme::ALL.iter().copied().find(|scheme| scheme.takes(self) && scheme.offers(operation))
    }
}

impl Curve {
    /// The curve that keys of this type lie on. RSA has none, and must not ask.
    pub const fn of(key_type: KeyType) -> &'static Self {
        match key_type {
            KeyType::P224 | KeyType::EckcdsaP224 => &curve::P224,
            KeyType::P256 | KeyType::EckcdsaP256 => &curve::P256,
            KeyType::P384 => &curve::P384,
            KeyType::Secp256k1 => &curve::SECP256K1,
            KeyType::BrainpoolP256r1 => &curve::BRAINPOOL_P256R1,
            KeyType::Sm2 => &curve::SM2,
            KeyType::Ed25519 => &curve25519::EDWARDS,
            KeyType::X25519 => &curve25519::MONTGOMERY,
            KeyType::Rsa2048 | KeyType::Rsa3072 | KeyType::Rsa4096 | KeyType::Rsa => {
                panic!("RSA has no curve")
            }
        }
    }
}
