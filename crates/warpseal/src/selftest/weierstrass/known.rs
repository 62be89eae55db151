//! A known answer for each scheme, from a big-integer model. On NIST's curves the key and the
//! ECDSA signature are those of RFC 6979, appendix A.2.

use warpseal_core::{KeyType, Scheme};

/// Integers in hexadecimal.
pub(super) struct Known {
    pub key: &'static str,
    /// A signature of "sample", deterministic where the scheme has that. ECDSA's is with SHA-256, and
    /// the others with their usual hash.
    pub r: &'static str,
    pub s: &'static str,
    /// The ECDH secret of the key with its own public key.
    pub shared: &'static str,
}

/// "sample", encrypted to the SM2 key.
pub(super) const SM2_CIPHERTEXT: &str = "04\
    058c680ac9a40f33c1f6358e1fe16fbf56fb61be9720f47406282eebf51fb896\
    ff0aa46609091a916ae1b53bd8f224cc4514f2368ead16179adf1c9a40eee746\
    93563aa0b1e3215da07f25cc64c21139e3002f6ad74070a2f2188e5742e97a2a\
    c88aa5acbfef";

/// The recovery id of the known ECDSA signature on secp256k1.
pub(super) const RECOVERY_ID: u8 = 0;

impl Known {
    pub fn of(scheme: Scheme) -> Self {
        match scheme.key_type() {
            KeyType::EckcdsaP224 => Self {
                r: "73be03ec7552121633bfc1b0e14e1f9c47ce71fc7273369a4a8faa5f",
                s: "379ea7a32634844b766173fe80ca127f5e04fcba28f8320dff3d06c9",
                ..Self::of(Scheme::EcdsaP224)
            },
            KeyType::EckcdsaP256 => Self {
                r: "c99598c1d7c90ae7c03a482fad47cd9ee24a38112f2ca522b624bc00fe2e6a0f",
                s: "dda8c5bb966677d6b8ac4fe80fca08b049a512b77aa4730a3d8bff7268ef05e7",
                ..Self::of(Scheme::EcdsaP256)
            },
            KeyType::Secp256k1 if scheme == Scheme::Bip340 => Self {
                r: "961ad18839b489a9d5732d47efca2f6a8271e77fbc6fc9061be78b2640a9a1c6",
                s: "ceb93dbc330703bdcc78874f91e1f9befb4fa1bedbb56ec9104af62fc72d4360",
                ..Self::of(Scheme::EcdsaSecp256k1)
            },
            KeyType::P224 => Self {
                key: "f220266e1105bfe3083e03ec7a3a654651f45e37167e88600bf257c1",
                r: "61aa3da010e8e8406c656bc477a7a7189895e7e840cdfe8ff42307ba",
                s: "bc814050dab5d23770879494f9e0a680dc1af7161991bde692b10101",
                shared: "b4864e68967a289d3118dca3c257186231bbb09794ec079d6858e54f",
            },
            KeyType::P256 => Self {
                key: "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721",
                r: "efd48b2aacb6a8fd1140dd9cd45e81d69d2c877b56aaf991c34d0ea84eaf3716",
                s: "f7cb1c942d657c41d436c7a1b6e29f65f3e900dbb9aff4064dc4ab2f843acda8",
                shared: "2388ee990c93c4bb757203225b7786d69950d2f0de43cdf23dc71f5efaa169c8",
            },
            KeyType::P384 => Self {
                key: "6b9d3dad2e1b8c1c05b19875b6659f4de23c3b667bf297ba\
                     9aa47740787137d896d5724e4c70a825f872c9ea60d2edf5",
                r: "21b13d1e013c7fa1392d03c5f99af8b30c570c6f98d4ea8e\
                     354b63a21d3daa33bde1e888e63355d92fa2b3c36d8fb2cd",
                s: "f3aa443fb107745bf4bd77cb3891674632068a10ca67e3d4\
                     5db2266fa7d1feebefdc63eccd1ac42ec0cb8668a4fa0ab0",
                shared: "905b8f97a03235c5cb1752a7984727c2e978287ee1afbaaf\
                     a89e5ca1d4c601702c1c5f5ed8f12ec243da8281f12932a8",
            },
            KeyType::P521 => Self {
                key: "00fad06daa62ba3b25d2fb40133da757205de67f5bb0018fee8c86e1b68c7e75ca\
                     a896eb32f1f47c70855836a6d16fcc1466f6d8fbec67db89ec0c08b0e996b83538",
                r: "01511bb4d675114fe266fc4372b87682baecc01d3cc62cf2303c92b3526012659d\
                     16876e25c7c1e57648f23b73564d67f61c6f14d527d54972810421e7d87589e1a7",
                s: "004a171143a83163d6df460aaf61522695f207a58b95c0644d87e52aa1a347916e\
                     4f7a72930b1bc06dbe22ce3f58264afd23704cbb63b29b931f7de6c9d949a7ecfc",
                shared: "01901b89b20bd70e5683bd9cf00422f38c75237eeb357d78eeb091eff0aba905f8\
                     121159aba8b5be730c4b65b93dc7357c9f29de67e319c4adb1fc2fdd1bd8444063",
            },
            KeyType::Secp256k1 => Self {
                key: "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721",
                r: "432310e32cb80eb6503a26ce83cc165c783b870845fb8aad6d970889fcd7a6c8",
                s: "530128b6b81c548874a6305d93ed071ca6e05074d85863d4056ce89b02bfab69",
                shared: "93b2dbcfdf86c28bbe14a181929365c0ea3252bf18bdb3e47337a20fc744aba7",
            },
            KeyType::BrainpoolP256r1 => Self {
                key: "1fb451fca3cbcb5a2cf616c6ca2e4921c21749378186f41aeb6c53a87ac7107a",
                r: "8a0dd08a985ff3654c57406b4d703db6230dcc51b49f9e33c42bb3bf9cb94d40",
                s: "88081f3484d13ce49dc458772209503f28bc74dcefd4467651913ed8b4fb157b",
                shared: "8161a53b4cad3545e6b2b04651b1ee781ec33e84569863394df4a51830f371bf",
            },
            KeyType::Sm2 => Self {
                key: "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721",
                r: "dfb5c5b38fcfaf81b5102edad38118be8890a8e4f7830211a4284b9c6b5ce8d3",
                s: "80e8579a6b5e9129fa929efa2536ba7eb309741e73bb0011b4f1cacc01788ca1",
                shared: "c65f027b2e738a19d2231d67fd35ee7b2e78c267617f23a26053a294408100d1",
            },
            _ => unreachable!("every key type has a row here"),
        }
    }
}
