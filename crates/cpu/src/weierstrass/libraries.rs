//! Which library does each scheme of the family.

use aws_lc_rs::{agreement, digest, signature};
use warpseal_core::{Algorithm, KeyType, Kind, Operation, Scheme, Status};

use super::eckcdsa::Eckcdsa;
use super::portable::Portable;
use super::sm2_signatures::Sm2;
use super::{aws, bip340, libsecp};
use crate::curves::Signatures;
use crate::family::Library;

pub(super) fn implementation(
    library: Library,
    scheme: Scheme,
) -> Result<&'static dyn Signatures, Status> {
    let only = |portable: &'static dyn Signatures| (portable, portable);
    let (fastest, portable): (&dyn Signatures, &dyn Signatures) = match scheme {
        Scheme::EcdsaP224 => only(&Portable::<p224::NistP224>::NEW),
        Scheme::EcdsaP256 => (&P256, P256.portable),
        Scheme::EcdsaP384 => (&P384, P384.portable),
        Scheme::EcdsaP521 => (&P521, P521.portable),
        Scheme::EcdsaSecp256k1 => (&libsecp::Ecdsa, &Portable::<k256::Secp256k1>::NEW),
        Scheme::EcdsaBrainpoolP256r1 => only(&Portable::<bp256::BrainpoolP256r1>::NEW),
        Scheme::Sm2 => only(&Sm2),
        Scheme::EckcdsaP224 => only(&Eckcdsa::<p224::NistP224>::NEW),
        Scheme::EckcdsaP256 => only(&Eckcdsa::<p256::NistP256>::NEW),
        Scheme::Bip340 => (&bip340::Libsecp, &bip340::RustCrypto),
        _ => return Err(Status::Failed),
    };
    Ok(match library {
        Library::Fastest => fastest,
        Library::Portable => portable,
    })
}

/// Whether the fastest library for a kind is AWS-LC or libsecp256k1, and not RustCrypto.
pub(super) fn is_tuned(kind: Kind) -> bool {
    use KeyType::{P256, P384, P521, Secp256k1};
    let by_rfc6979 = kind.nonce_hash.is_some() && kind.scheme.algorithm() == Algorithm::Ecdsa;
    let by_rustcrypto =
        kind.operation == Operation::PublicKey || kind.operation == Operation::Sign && by_rfc6979;
    matches!(kind.scheme.key_type(), P256 | P384 | P521 | Secp256k1) && !by_rustcrypto
}

/// AWS-LC's form of a scheme of ECDH, if it has the curve.
pub(super) fn agreement(scheme: Scheme) -> Option<&'static agreement::Algorithm> {
    match scheme {
        Scheme::EcdhP256 => Some(&agreement::ECDH_P256),
        Scheme::EcdhP384 => Some(&agreement::ECDH_P384),
        Scheme::EcdhP521 => Some(&agreement::ECDH_P521),
        _ => None,
    }
}

static P256: aws::Ecdsa = aws::Ecdsa {
    signing: &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
    verifying: &signature::ECDSA_P256_SHA256_FIXED,
    hash: &digest::SHA256,
    portable: &Portable::<p256::NistP256>::NEW,
};

static P384: aws::Ecdsa = aws::Ecdsa {
    signing: &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
    verifying: &signature::ECDSA_P384_SHA384_FIXED,
    hash: &digest::SHA384,
    portable: &Portable::<p384::NistP384>::NEW,
};

static P521: aws::Ecdsa = aws::Ecdsa {
    signing: &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
    verifying: &signature::ECDSA_P521_SHA512_FIXED,
    hash: &digest::SHA512,
    portable: &Portable::<p521::NistP521>::NEW,
};
