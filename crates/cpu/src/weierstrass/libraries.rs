//! Which library does each scheme of the family.

use aws_lc_rs::{agreement, digest, signature};
use warpseal_core::{KeyType, Kind, Operation, Scheme, Status};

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

/// Whether a library is quicker at one item of a kind than the batched arithmetic. RustCrypto never
/// is, nor libsecp256k1 at signing, after which its binding blinds the context anew.
pub(super) fn is_tuned(kind: Kind) -> bool {
    match (kind.scheme.key_type(), kind.operation) {
        (_, Operation::PublicKey) | (KeyType::Secp256k1, Operation::Sign) => false,
        (KeyType::P256 | KeyType::P384 | KeyType::P521, _) => kind.nonce_hash.is_none(),
        (key_type, _) => key_type == KeyType::Secp256k1,
    }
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
