//! The mechanisms, and what each asks of the server.

use cryptoki_sys::*;
use warpseal_client::{Hash, KeyType, Operation, Scheme};
use warpseal_core::{Algorithm, Family};

use crate::failure::{Result, fail};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Ecdsa,
    Eddsa,
    Pkcs1,
    Pss,
    Oaep,
    Ecdh,
    MlDsa,
    MlKem,
    Generate(CK_KEY_TYPE),
}

/// Each mechanism, and the hash that it applies to its data.
pub const MECHANISMS: &[(CK_MECHANISM_TYPE, Method, Option<Hash>)] = {
    use Hash::{Sha3_224, Sha3_256, Sha3_384, Sha3_512, Sha224, Sha256, Sha384, Sha512};
    use Method::{Ecdsa, Generate, Pkcs1, Pss};
    &[
        (CKM_ECDSA, Ecdsa, None),
        (CKM_ECDSA_SHA224, Ecdsa, Some(Sha224)),
        (CKM_ECDSA_SHA256, Ecdsa, Some(Sha256)),
        (CKM_ECDSA_SHA384, Ecdsa, Some(Sha384)),
        (CKM_ECDSA_SHA512, Ecdsa, Some(Sha512)),
        (CKM_ECDSA_SHA3_224, Ecdsa, Some(Sha3_224)),
        (CKM_ECDSA_SHA3_256, Ecdsa, Some(Sha3_256)),
        (CKM_ECDSA_SHA3_384, Ecdsa, Some(Sha3_384)),
        (CKM_ECDSA_SHA3_512, Ecdsa, Some(Sha3_512)),
        (CKM_EDDSA, Method::Eddsa, None),
        (CKM_RSA_PKCS, Pkcs1, None),
        (CKM_SHA224_RSA_PKCS, Pkcs1, Some(Sha224)),
        (CKM_SHA256_RSA_PKCS, Pkcs1, Some(Sha256)),
        (CKM_SHA384_RSA_PKCS, Pkcs1, Some(Sha384)),
        (CKM_SHA512_RSA_PKCS, Pkcs1, Some(Sha512)),
        (CKM_SHA3_224_RSA_PKCS, Pkcs1, Some(Sha3_224)),
        (CKM_SHA3_256_RSA_PKCS, Pkcs1, Some(Sha3_256)),
        (CKM_SHA3_384_RSA_PKCS, Pkcs1, Some(Sha3_384)),
        (CKM_SHA3_512_RSA_PKCS, Pkcs1, Some(Sha3_512)),
        (CKM_RSA_PKCS_PSS, Pss, None),
        (CKM_SHA224_RSA_PKCS_PSS, Pss, Some(Sha224)),
        (CKM_SHA256_RSA_PKCS_PSS, Pss, Some(Sha256)),
        (CKM_SHA384_RSA_PKCS_PSS, Pss, Some(Sha384)),
        (CKM_SHA512_RSA_PKCS_PSS, Pss, Some(Sha512)),
        (CKM_SHA3_224_RSA_PKCS_PSS, Pss, Some(Sha3_224)),
        (CKM_SHA3_256_RSA_PKCS_PSS, Pss, Some(Sha3_256)),
        (CKM_SHA3_384_RSA_PKCS_PSS, Pss, Some(Sha3_384)),
        (CKM_SHA3_512_RSA_PKCS_PSS, Pss, Some(Sha3_512)),
        (CKM_RSA_PKCS_OAEP, Method::Oaep, None),
        (CKM_ECDH1_DERIVE, Method::Ecdh, None),
        (CKM_ML_DSA, Method::MlDsa, None),
        (CKM_ML_KEM, Method::MlKem, None),
        (CKM_EC_KEY_PAIR_GEN, Generate(CKK_EC), None),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, Generate(CKK_EC_EDWARDS), None),
        (CKM_EC_MONTGOMERY_KEY_PAIR_GEN, Generate(CKK_EC_MONTGOMERY), None),
        (CKM_RSA_PKCS_KEY_PAIR_GEN, Generate(CKK_RSA), None),
        (CKM_ML_DSA_KEY_PAIR_GEN, Generate(CKK_ML_DSA), None),
        (CKM_ML_KEM_KEY_PAIR_GEN, Generate(CKK_ML_KEM), None),
    ]
};

/// Each lattice key type, with its `CKA_KEY_TYPE` and its `CKA_PARAMETER_SET`.
pub const PARAMETER_SETS: [(KeyType, CK_KEY_TYPE, CK_ULONG); 6] = [
    (KeyType::MlDsa44, CKK_ML_DSA, CKP_ML_DSA_44),
    (KeyType::MlDsa65, CKK_ML_DSA, CKP_ML_DSA_65),
    (KeyType::MlDsa87, CKK_ML_DSA, CKP_ML_DSA_87),
    (KeyType::MlKem512, CKK_ML_KEM, CKP_ML_KEM_512),
    (KeyType::MlKem768, CKK_ML_KEM, CKP_ML_KEM_768),
    (KeyType::MlKem1024, CKK_ML_KEM, CKP_ML_KEM_1024),
];

/// Each hash as a mechanism, and as a mask function.
pub const HASHES: [(Hash, CK_MECHANISM_TYPE, CK_RSA_PKCS_MGF_TYPE); 9] = [
    (Hash::Sha1, CKM_SHA_1, CKG_MGF1_SHA1),
    (Hash::Sha224, CKM_SHA224, CKG_MGF1_SHA224),
    (Hash::Sha256, CKM_SHA256, CKG_MGF1_SHA256),
    (Hash::Sha384, CKM_SHA384, CKG_MGF1_SHA384),
    (Hash::Sha512, CKM_SHA512, CKG_MGF1_SHA512),
    (Hash::Sha3_224, CKM_SHA3_224, CKG_MGF1_SHA3_224),
    (Hash::Sha3_256, CKM_SHA3_256, CKG_MGF1_SHA3_256),
    (Hash::Sha3_384, CKM_SHA3_384, CKG_MGF1_SHA3_384),
    (Hash::Sha3_512, CKM_SHA3_512, CKG_MGF1_SHA3_512),
];

/// A mechanism with its parameters.
#[derive(Clone)]
pub struct Mechanism {
    pub method: Method,
    /// What the module applies to the data.
    pub data_hash: Option<Hash>,
    /// Of PSS or OAEP: the padding's hash, and its mask's.
    pub hashes: Option<(Hash, Hash)>,
    pub salt_length: u16,
    /// Whether a signature of ML-DSA must be randomised, or must not be.
    pub hedge: CK_HEDGE_TYPE,
    /// OAEP's label, the context of EdDSA or ML-DSA, or the peer of an agreement.
    pub bytes: Vec<u8>,
}

impl Mechanism {
    pub fn new(kind: CK_MECHANISM_TYPE) -> Result<Self> {
        let (_, method, data_hash) =
            *MECHANISMS.iter().find(|row| row.0 == kind).ok_or(CKR_MECHANISM_INVALID)?;
        let hedge = CKH_HEDGE_PREFERRED;
        Ok(Self { method, data_hash, hashes: None, salt_length: 0, hedge, bytes: Vec::new() })
    }

    pub fn set_hashes(&mut self, hash: CK_MECHANISM_TYPE, mask: CK_RSA_PKCS_MGF_TYPE) -> Result {
        let hash = HASHES
            .iter()
            .find(|row| row.1 == hash && self.data_hash.is_none_or(|own| own == row.0));
        let (hash, mask) =
            hash.zip(HASHES.iter().find(|row| row.2 == mask)).ok_or(CKR_MECHANISM_PARAM_INVALID)?;
        self.hashes = Some((hash.0, mask.0));
        Ok(())
    }

    pub fn scheme(&self, key_type: KeyType, operation: Operation) -> Result<Scheme> {
        let scheme = match self.method {
            Method::Ecdsa if family(key_type) == Some(CKK_EC) => {
                key_type.scheme_for(Operation::Sign)
            }
            Method::Ecdh => key_type.scheme_for(Operation::Agree),
            Method::Eddsa if self.data_hash.is_some() => Some(Scheme::Ed25519ph),
            Method::Eddsa if self.bytes.is_empty() => Some(Scheme::Ed25519),
            Method::Eddsa => Some(Scheme::Ed25519ctx),
            Method::Pkcs1 => Some(Scheme::RsaPkcs1),
            Method::Pss => Some(Scheme::RsaPss),
            Method::Oaep => Some(Scheme::RsaOaep),
            Method::MlDsa if family(key_type) == Some(CKK_ML_DSA) => {
                key_type.scheme_for(Operation::Sign)
            }
            Method::MlKem => key_type.scheme_for(Operation::Decapsulate),
            Method::Ecdsa | Method::MlDsa => None,
            Method::Generate(_) => return fail(CKR_MECHANISM_INVALID),
        };
        let scheme =
            scheme.filter(|scheme| scheme.takes(key_type)).ok_or(CKR_KEY_TYPE_INCONSISTENT)?;
        let offered = scheme.check_operation(operation);
        offered
            .map(|()| scheme)
            .map_err(|why| crate::failure::Failure::new(CKR_MECHANISM_INVALID, why))
    }

    pub fn info(&self) -> CK_MECHANISM_INFO {
        const ON_CURVES: CK_FLAGS = CKF_EC_F_P | CKF_EC_OID | CKF_EC_UNCOMPRESS;
        let (signs, generates) = (CKF_SIGN | CKF_VERIFY, CKF_GENERATE_KEY_PAIR);
        let ((least, most), flags) = match self.method {
            Method::Ecdsa => (sizes(CKK_EC), signs | ON_CURVES),
            Method::Eddsa => (sizes(CKK_EC_EDWARDS), signs),
            Method::Pkcs1 | Method::Pss => ((2048, 8192), signs),
            Method::Oaep => ((2048, 8192), CKF_ENCRYPT | CKF_DECRYPT),
            Method::Ecdh => (sizes(CKK_EC), CKF_DERIVE | ON_CURVES),
            Method::MlDsa => (sizes(CKK_ML_DSA), signs),
            Method::MlKem => (sizes(CKK_ML_KEM), CKF_ENCAPSULATE | CKF_DECAPSULATE),
            Method::Generate(CKK_EC) => (sizes(CKK_EC), generates | ON_CURVES),
            Method::Generate(kind) => (sizes(kind), generates),
        };
        CK_MECHANISM_INFO { ulMinKeySize: least, ulMaxKeySize: most, flags: flags | CKF_HW }
    }
}

/// PKCS#11's key type, where it has one.
pub fn family(key_type: KeyType) -> Option<CK_KEY_TYPE> {
    let signing = key_type.scheme_for(Operation::Sign).map(Scheme::algorithm);
    match (key_type.row().family, signing) {
        (Family::Weierstrass, _) => (signing == Some(Algorithm::Ecdsa)).then_some(CKK_EC),
        (Family::Curve25519, Some(_)) => Some(CKK_EC_EDWARDS),
        (Family::Curve25519, None) => Some(CKK_EC_MONTGOMERY),
        (Family::Rsa, _) => Some(CKK_RSA),
        (Family::Lattice, _) => {
            PARAMETER_SETS.iter().find(|row| row.0 == key_type).map(|row| row.1)
        }
        (Family::Symmetric, _) => None,
    }
}

pub fn parameter_set(key_type: KeyType) -> Option<CK_ULONG> {
    PARAMETER_SETS.iter().find(|row| row.0 == key_type).map(|row| row.2)
}

/// The smallest and the largest key of this kind that can be made: in bits, or for lattices in bytes.
fn sizes(kind: CK_KEY_TYPE) -> (CK_ULONG, CK_ULONG) {
    let types = KeyType::ALL.iter().filter(|key_type| family(**key_type) == Some(kind));
    let unit = if matches!(kind, CKK_ML_DSA | CKK_ML_KEM) { 8 } else { 1 };
    let sizes = types.filter_map(|it| it.row().bits).map(|bits| bits as CK_ULONG / unit);
    (sizes.clone().min().unwrap_or_default(), sizes.max().unwrap_or_default())
}
