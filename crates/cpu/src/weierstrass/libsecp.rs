//! ECDSA by libsecp256k1.

use secp256k1::ecdsa::{self, RecoverableSignature, RecoveryId, Signature};
use secp256k1::{Message, PublicKey, SecretKey};
use warpseal_core::secrecy::unwatched;
use warpseal_core::{Status, fill_random};
use zeroize::Zeroizing;

use crate::curves::{Item, Signatures};

pub(super) struct Ecdsa;

pub(super) fn secret_key(bytes: &[u8]) -> Result<SecretKey, Status> {
    let bytes = bytes.try_into().map_err(|_| Status::InvalidPrivateKey)?;
    unwatched(|| SecretKey::from_secret_bytes(bytes)).map_err(|_| Status::InvalidPrivateKey)
}

fn message(digest: &[u8]) -> Result<Message, Status> {
    digest.try_into().map(Message::from_digest).map_err(|_| Status::InvalidDigest)
}

pub(super) fn recover(digest: &[u8], pair: &[u8], id: u8) -> Option<[u8; 65]> {
    let id = RecoveryId::try_from(i32::from(id)).ok()?;
    let signature = RecoverableSignature::from_compact(pair, id).ok()?;
    Some(signature.recover_ecdsa(message(digest).ok()?).ok()?.serialize_uncompressed())
}

impl Signatures for Ecdsa {
    /// The nonce is RFC 6979's, with fresh randomness mixed in.
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let (key, mut fresh) = (secret_key(item.key())?, Zeroizing::new([0; 32]));
        fill_random(&mut *fresh).map_err(|_| Status::Failed)?;
        let (message, sign) =
            (message(digest)?, RecoverableSignature::sign_ecdsa_recoverable_with_noncedata);
        let (id, pair) = unwatched(|| sign(message, &key, &fresh).serialize_compact());
        signature[..64].copy_from_slice(&pair);
        signature[64..].fill(id.to_u8());
        Ok(())
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|point| {
            let key = PublicKey::from_slice(point).map_err(|_| Status::InvalidPublicKey)?;
            let mut signature =
                Signature::from_compact(signature).map_err(|_| Status::InvalidSignature)?;
            signature.normalize_s();
            ecdsa::verify(&signature, message(digest)?, &key).map_err(|_| Status::InvalidSignature)
        })
    }
}
