//! AWS's names for kinds of keys, their usages and their algorithms.

use warpseal::{CiphertextFormat, Hash, KeyType, Operation, SaltLength, Scheme, SignatureFormat};
use warpseal_core::{Named, Policy, Settings, Sources};
use warpseal_wire::admin::Purpose;

use super::failure::{Failure, INVALID_USAGE};
use super::reply::Reply;
use crate::KeyFacts;

pub(super) const SYMMETRIC: &str = "SYMMETRIC_DEFAULT";

/// A `KeySpec`.
pub(super) struct Spec {
    pub name: &'static str,
    pub key_type: KeyType,
    /// The bytes of an HMAC key, which alone tell its spec.
    pub secret_len: Option<u32>,
    algorithms: &'static [&'static [Algorithm]],
}

/// A `KeyUsage`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Usage {
    pub name: &'static str,
    pub purpose: Purpose,
    /// The member that lists a key's algorithms for it.
    list: &'static str,
}

#[derive(Clone, Copy)]
pub(super) struct Algorithm {
    pub name: &'static str,
    usage: Usage,
    /// Without one, the key type's usual scheme.
    scheme: Option<Scheme>,
    hash: Option<Hash>,
}

const SIGNING: Usage = usage("SIGN_VERIFY", Purpose::Sign, "SigningAlgorithms");
pub(super) const ENCRYPTION: Usage =
    usage("ENCRYPT_DECRYPT", Purpose::Decrypt, "EncryptionAlgorithms");
const MAC: Usage = usage("GENERATE_VERIFY_MAC", Purpose::Hmac, "MacAlgorithms");
const AGREEMENT: Usage = usage("KEY_AGREEMENT", Purpose::Agree, "KeyAgreementAlgorithms");
const ENCAPSULATION: Usage =
    usage("ENCAPSULATE_DECAPSULATE", Purpose::Decapsulate, "EncapsulationAlgorithms");
pub(super) const USAGES: [Usage; 5] = [SIGNING, ENCRYPTION, MAC, AGREEMENT, ENCAPSULATION];

/// In AWS's order, since some clients take the first.
const RSA: &[Algorithm] = &[
    hashing("RSASSA_PKCS1_V1_5_SHA_256", SIGNING, Hash::Sha256).by(Scheme::RsaPkcs1),
    hashing("RSASSA_PKCS1_V1_5_SHA_384", SIGNING, Hash::Sha384).by(Scheme::RsaPkcs1),
    hashing("RSASSA_PKCS1_V1_5_SHA_512", SIGNING, Hash::Sha512).by(Scheme::RsaPkcs1),
    hashing("RSASSA_PSS_SHA_256", SIGNING, Hash::Sha256).by(Scheme::RsaPss),
    hashing("RSASSA_PSS_SHA_384", SIGNING, Hash::Sha384).by(Scheme::RsaPss),
    hashing("RSASSA_PSS_SHA_512", SIGNING, Hash::Sha512).by(Scheme::RsaPss),
    hashing("RSAES_OAEP_SHA_1", ENCRYPTION, Hash::Sha1),
    hashing("RSAES_OAEP_SHA_256", ENCRYPTION, Hash::Sha256),
];
const ECDSA_256: &[Algorithm] = &[hashing("ECDSA_SHA_256", SIGNING, Hash::Sha256)];
const ECDH: &[Algorithm] = &[plain("ECDH", AGREEMENT)];
const ED25519: &[Algorithm] = &[
    plain("ED25519_SHA_512", SIGNING),
    hashing("ED25519_PH_SHA_512", SIGNING, Hash::Sha512).by(Scheme::Ed25519ph),
];
const SM2: &[Algorithm] = &[hashing("SM2DSA", SIGNING, Hash::Sm3), plain("SM2PKE", ENCRYPTION)];
const ML_DSA: &[Algorithm] = &[plain("ML_DSA_SHAKE_256", SIGNING)];
const ML_KEM: &[Algorithm] = &[plain("ML_KEM", ENCAPSULATION)];
const AEAD: &[Algorithm] = &[plain(SYMMETRIC, ENCRYPTION)];

/// A key is created by the first of its name, and described by the first that fits it.
pub(super) const SPECS: &[Spec] = &[
    spec("ECC_NIST_P256", KeyType::P256, &[ECDSA_256, ECDH]),
    spec(
        "ECC_NIST_P384",
        KeyType::P384,
        &[&[hashing("ECDSA_SHA_384", SIGNING, Hash::Sha384)], ECDH],
    ),
    spec(
        "ECC_NIST_P521",
        KeyType::P521,
        &[&[hashing("ECDSA_SHA_512", SIGNING, Hash::Sha512)], ECDH],
    ),
    spec("ECC_SECG_P256K1", KeyType::Secp256k1, &[ECDSA_256, ECDH]),
    spec("ECC_NIST_EDWARDS25519", KeyType::Ed25519, &[ED25519]),
    spec("SM2", KeyType::Sm2, &[SM2, ECDH]),
    spec("RSA_2048", KeyType::Rsa2048, &[RSA]),
    spec("RSA_3072", KeyType::Rsa3072, &[RSA]),
    spec("RSA_4096", KeyType::Rsa4096, &[RSA]),
    spec("ML_DSA_44", KeyType::MlDsa44, &[ML_DSA]),
    spec("ML_DSA_65", KeyType::MlDsa65, &[ML_DSA]),
    spec("ML_DSA_87", KeyType::MlDsa87, &[ML_DSA]),
    spec("ML_KEM_512", KeyType::MlKem512, &[ML_KEM]),
    spec("ML_KEM_768", KeyType::MlKem768, &[ML_KEM]),
    spec("ML_KEM_1024", KeyType::MlKem1024, &[ML_KEM]),
    spec(SYMMETRIC, KeyType::Aes256Gcm96, &[AEAD]),
    spec(SYMMETRIC, KeyType::Aes128Gcm96, &[AEAD]),
    spec(SYMMETRIC, KeyType::ChaCha20Poly1305, &[AEAD]),
    // No stored HMAC key has fewer than 32 bytes, so this one has twice its 28.
    hmac("HMAC_224", Some(56), &[&[hashing("HMAC_SHA_224", MAC, Hash::Sha224)]]),
    hmac("HMAC_384", Some(48), &[&[hashing("HMAC_SHA_384", MAC, Hash::Sha384)]]),
    hmac("HMAC_512", Some(64), &[&[hashing("HMAC_SHA_512", MAC, Hash::Sha512)]]),
    hmac("HMAC_256", None, &[&[hashing("HMAC_SHA_256", MAC, Hash::Sha256)]]),
];

impl Spec {
    /// Nothing for a kind of key that AWS has no name for.
    pub fn of(key_type: KeyType, secret_len: usize) -> Option<&'static Self> {
        let fits = |spec: &Self| spec.secret_len.is_none_or(|len| len as usize == secret_len);
        SPECS.iter().find(|spec| spec.key_type == key_type && fits(spec))
    }

    pub fn algorithms(&self, usage: Usage) -> impl Iterator<Item = &'static Algorithm> {
        self.algorithms.iter().copied().flatten().filter(move |it| it.usage == usage)
    }
}

impl Usage {
    pub fn of(operation: Operation) -> Self {
        match operation {
            Operation::Encrypt | Operation::Decrypt => ENCRYPTION,
            Operation::Mac | Operation::VerifyMac => MAC,
            Operation::Agree => AGREEMENT,
            Operation::Encapsulate | Operation::Decapsulate => ENCAPSULATION,
            _ => SIGNING,
        }
    }

    /// An RSA key from Vault both signs and decrypts. Every key has an HMAC key too, but not here.
    pub fn is_of(self, purpose: Purpose) -> bool {
        self.purpose.operations().iter().all(|it| purpose.operations().contains(it))
    }
}

impl Algorithm {
    /// The one of this name, if the key has it for the operation.
    pub fn find(
        name: &str,
        key: &KeyFacts,
        operation: Operation,
    ) -> Result<&'static Self, Failure> {
        let (usage, refuse) = (Usage::of(operation), |why| Failure::invalid(INVALID_USAGE, why));
        if !usage.is_of(key.purpose) {
            return Err(refuse(format!("the key is not for {}", usage.name)));
        }
        let spec = Spec::of(key.key_type, key.secret_len);
        let spec =
            spec.ok_or_else(|| refuse(format!("AWS KMS's API has no {} keys", key.key_type)))?;
        spec.algorithms(usage).find(|it| it.name == name).ok_or_else(|| {
            let mut all = SPECS.iter().flat_map(|spec| spec.algorithms(usage));
            let own = Vec::from_iter(spec.algorithms(usage).map(|it| it.name)).join(", ");
            let why = format!("the algorithms of this {} key are {own}", spec.name);
            if all.any(|it| it.name == name) { refuse(why) } else { why.into() }
        })
    }

    /// All that the name fixes is the caller's word. The key's options and restrictions do the rest.
    pub fn settings(&self, key: &KeyFacts, operation: Operation) -> Result<Settings, Failure> {
        let scheme = self.scheme.or(key.key_type.scheme_for(operation));
        let row = scheme.ok_or_else(Failure::unexpected)?.row();
        let format = if row.has_der { SignatureFormat::Der } else { SignatureFormat::Fixed };
        let has_layouts = row.has_ciphertext_formats && operation.has_ciphertexts();
        let caller = Named {
            scheme,
            hash: self.hash,
            salt_length: row.has_salt.then_some(SaltLength::Digest),
            signature_format: operation.has_signatures().then_some(format),
            ciphertext_format: has_layouts.then_some(CiphertextFormat::Der),
            ..Named::default()
        };
        let sources = Sources { caller, key: (&key.options).into(), ..Sources::default() };
        let policy = match &key.public_key {
            Some(public_key) => Policy::for_key(operation, public_key, sources),
            None => Policy::new(operation, Some(key.key_type), sources),
        };
        let refuse =
            |conflict| Failure::invalid(INVALID_USAGE, warpseal::Error::from(conflict).to_string());
        policy.map(|policy| policy.settings()).map_err(refuse)
    }

    const fn by(self, scheme: Scheme) -> Self {
        Self { scheme: Some(scheme), ..self }
    }
}

/// Adds a key's spec, usage and lists of algorithms.
pub(super) fn describe(mut reply: Reply, spec: Option<&Spec>, purpose: Purpose) -> Reply {
    let usages = USAGES.into_iter().filter(|usage| usage.is_of(purpose));
    if let Some(usage) = usages.clone().next() {
        reply = reply.word("KeyUsage", usage.name);
    }
    let Some(spec) = spec else { return reply };
    usages.fold(
        reply.word("KeySpec", spec.name).word("CustomerMasterKeySpec", spec.name),
        |reply, usage| {
            reply.value(usage.list, Vec::from_iter(spec.algorithms(usage).map(|it| it.name)))
        },
    )
}

const fn usage(name: &'static str, purpose: Purpose, list: &'static str) -> Usage {
    Usage { name, purpose, list }
}

const fn plain(name: &'static str, usage: Usage) -> Algorithm {
    Algorithm { name, usage, scheme: None, hash: None }
}

const fn hashing(name: &'static str, usage: Usage, hash: Hash) -> Algorithm {
    Algorithm { hash: Some(hash), ..plain(name, usage) }
}

const fn spec(name: &'static str, key_type: KeyType, algorithms: &'static [&[Algorithm]]) -> Spec {
    Spec { name, key_type, secret_len: None, algorithms }
}

const fn hmac(
    name: &'static str,
    secret_len: Option<u32>,
    algorithms: &'static [&[Algorithm]],
) -> Spec {
    Spec { name, key_type: KeyType::Hmac, secret_len, algorithms }
}
