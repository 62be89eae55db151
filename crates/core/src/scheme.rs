//! The names and codes of operations, key types and schemes. What each means is in its row.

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
        /// Derives the secret that a private key shares with a peer's public key.
        Agree = 4, "agree";
        /// Finds the public key under which a signature is valid.
        Recover = 5, "recover";
        /// Encrypts to a public key, or with a symmetric one.
        Encrypt = 6, "encrypt";
        /// Decrypts with a private or a symmetric key.
        Decrypt = 7, "decrypt";
        /// Makes a new secret, and a ciphertext from which a private key gets it.
        Encapsulate = 8, "encapsulate";
        /// Gets the secret of such a ciphertext.
        Decapsulate = 9, "decapsulate";
        /// Makes a message's authentication code.
        Mac = 10, "hmac";
        /// Checks such a code.
        VerifyMac = 11, "verify-hmac";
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
        /// A key on NIST P-521.
        P521 = 15, "p521" | "secp521r1" | "nistp521";
        /// An ML-DSA-44 key. The private one is a seed of 32 bytes, or its expansion.
        MlDsa44 = 16, "ml-dsa-44";
        /// An ML-DSA-65 key.
        MlDsa65 = 17, "ml-dsa-65";
        /// An ML-DSA-87 key.
        MlDsa87 = 18, "ml-dsa-87";
        /// An ML-KEM-512 key. The private one is a seed of 64 bytes, or its expansion.
        MlKem512 = 19, "ml-kem-512";
        /// An ML-KEM-768 key.
        MlKem768 = 20, "ml-kem-768";
        /// An ML-KEM-1024 key.
        MlKem1024 = 21, "ml-kem-1024";
        /// An AES key of 128 bits, for GCM.
        Aes128Gcm96 = 22, "aes128-gcm96" | "aes128-gcm";
        /// An AES key of 256 bits, for GCM.
        Aes256Gcm96 = 23, "aes256-gcm96" | "aes256-gcm";
        /// A key of ChaCha20-Poly1305.
        ChaCha20Poly1305 = 24, "chacha20-poly1305";
        /// An HMAC key of 32 to 512 bytes.
        Hmac = 25, "hmac";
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
        /// ECDSA on NIST P-521.
        EcdsaP521 = 11, "ecdsa-p521" | "ecdsa-secp521r1" | "ecdsa-nistp521";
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
        /// ECDH on NIST P-521.
        EcdhP521 = 23, "ecdh-p521" | "ecdh-secp521r1" | "ecdh-nistp521";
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
        /// ML-DSA-44 (FIPS 204), of a message as it is and a context, or of their 64 bytes of mu.
        MlDsa44 = 64, "ml-dsa-44";
        /// ML-DSA-65.
        MlDsa65 = 65, "ml-dsa-65";
        /// ML-DSA-87.
        MlDsa87 = 66, "ml-dsa-87";
        /// ML-KEM-512 (FIPS 203).
        MlKem512 = 67, "ml-kem-512";
        /// ML-KEM-768.
        MlKem768 = 68, "ml-kem-768";
        /// ML-KEM-1024.
        MlKem1024 = 69, "ml-kem-1024";
        /// AES-128 in GCM. A ciphertext is a nonce of 12 bytes, the encrypted bytes, and a tag of 16.
        Aes128Gcm96 = 80, "aes128-gcm96" | "aes128-gcm";
        /// AES-256 in GCM, with the same layout.
        Aes256Gcm96 = 81, "aes256-gcm96" | "aes256-gcm";
        /// ChaCha20-Poly1305 (RFC 8439), with the same layout.
        ChaCha20Poly1305 = 82, "chacha20-poly1305";
        /// HMAC (RFC 2104), under the hash that its messages name.
        Hmac = 83, "hmac";
    }
}

impl Operation {
    #[doc(hidden)]
    pub const fn uses_private_keys(self) -> bool {
        matches!(
            self,
            Self::Sign | Self::PublicKey | Self::Agree | Self::Decrypt | Self::Decapsulate
        )
    }

    #[doc(hidden)]
    pub const fn has_signatures(self) -> bool {
        matches!(self, Self::Sign | Self::Verify | Self::Recover)
    }

    #[doc(hidden)]
    pub const fn has_ciphertexts(self) -> bool {
        matches!(self, Self::Encrypt | Self::Decrypt)
    }

    #[doc(hidden)]
    pub const fn has_macs(self) -> bool {
        matches!(self, Self::Mac | Self::VerifyMac)
    }

    /// Whether its values must be wiped.
    #[doc(hidden)]
    pub const fn has_secret_values(self) -> bool {
        matches!(self, Self::Agree | Self::Decrypt | Self::Encapsulate | Self::Decapsulate)
    }

    /// Whether a server tries each version of a key, where the caller names none.
    #[doc(hidden)]
    pub const fn tries_versions(self) -> bool {
        matches!(self, Self::Verify | Self::Decrypt | Self::VerifyMac)
    }
}
