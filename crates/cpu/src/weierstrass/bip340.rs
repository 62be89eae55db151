//! BIP-340 by libsecp256k1, and by RustCrypto.

use k256::schnorr::{SigningKey, VerifyingKey};
use secp256k1::{Keypair, PublicKey, schnorr};
use warpseal_core::secrecy::unwatched;
use warpseal_core::{Status, fill_random};
use zeroize::Zeroizing;

use super::{libsecp, scalars};
use crate::curves::{Item, Signatures};

pub(super) struct Libsecp;
pub(super) struct RustCrypto;

fn auxiliary(item: Item<'_>) -> Result<Zeroizing<[u8; 32]>, Status> {
    let mut bytes = Zeroizing::new([0; 32]);
    if !item.work.options().deterministic {
        fill_random(&mut *bytes).map_err(|_| Status::Failed)?;
    }
    Ok(bytes)
}

impl Signatures for Libsecp {
    fn sign(&self, item: Item<'_>, message: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let (key, auxiliary) = (libsecp::secret_key(item.key())?, auxiliary(item)?);
        let pair = unwatched(|| Keypair::from_secret_key(&key));
        let signed = unwatched(|| schnorr::sign_with_aux_rand(message, &pair, &auxiliary));
        signature.copy_from_slice(signed.as_byte_array());
        Ok(())
    }

    fn verify(&self, item: Item<'_>, message: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|point| {
            let key = PublicKey::from_slice(point).map_err(|_| Status::InvalidPublicKey)?;
            let bytes = signature.try_into().map_err(|_| Status::MalformedSignature)?;
            let signature = schnorr::Signature::from_byte_array(bytes);
            schnorr::verify(&signature, message, &key.x_only_public_key().0)
                .map_err(|_| Status::InvalidSignature)
        })
    }
}

impl Signatures for RustCrypto {
    fn sign(&self, item: Item<'_>, message: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        self.sign_with_nonce(item, &*auxiliary(item)?, message, signature)
    }

    fn verify(&self, item: Item<'_>, message: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|point| {
            scalars::point::<k256::Secp256k1>(point)?;
            VerifyingKey::from_slice(&point[1..33])
                .and_then(|key| key.verify_raw(message, &signature.try_into()?))
                .map_err(|_| Status::InvalidSignature)
        })
    }

    fn sign_with_nonce(
        &self,
        item: Item<'_>,
        auxiliary: &[u8],
        message: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status> {
        let key = SigningKey::from(*scalars::secret::<k256::Secp256k1>(item.key())?);
        let signed = auxiliary.try_into().ok().and_then(|bytes| key.sign_raw(message, bytes).ok());
        signature.copy_from_slice(&signed.ok_or(Status::Failed)?.to_bytes());
        Ok(())
    }
}
