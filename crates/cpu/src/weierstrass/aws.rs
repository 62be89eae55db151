//! ECDSA by AWS-LC.

use aws_lc_rs::digest::{self, Digest};
use aws_lc_rs::signature::{
    EcdsaKeyPair, EcdsaSigningAlgorithm, EcdsaVerificationAlgorithm, ParsedPublicKey,
};
use der::Encode;
use warpseal_core::secrecy::unwatched;
use warpseal_core::{Curve, Key, Status};
use zeroize::Zeroizing;

use crate::curves::{Item, Signatures};

pub(super) struct Ecdsa {
    pub signing: &'static EcdsaSigningAlgorithm,
    pub verifying: &'static EcdsaVerificationAlgorithm,
    /// The longest hash that is no wider than the curve. Every digest passes as one of this hash.
    pub hash: &'static digest::Algorithm,
    /// The fallback for a digest integer that is wider than `hash`. No real hash produces one.
    pub portable: &'static dyn Signatures,
}

impl Ecdsa {
    fn key_pair(&self, curve: &Curve, scalar: &[u8]) -> Option<EcdsaKeyPair> {
        let key = sec1::EcPrivateKey {
            private_key: Some(scalar).filter(|scalar| scalar.len() == curve.width)?,
            parameters: Some(curve.oid.into()),
            public_key: None,
        };
        let der = Zeroizing::new(key.to_der().ok()?);
        unwatched(|| EcdsaKeyPair::from_private_key_der(self.signing, &der).ok())
    }

    fn digest(&self, integer: &[u8]) -> Option<Digest> {
        let (top, digest) = integer.split_at(integer.len() - self.hash.output_len());
        Digest::import_less_safe(digest, self.hash).ok().filter(|_| top.iter().all(|it| *it == 0))
    }
}

impl Signatures for Ecdsa {
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let Some(digest) = self.digest(digest) else {
            return self.portable.sign(item, digest, signature);
        };
        let make = || self.key_pair(item.work.curve, item.key());
        let own;
        // If the key was first used for ECDH, its cache holds that form, and the pair is built
        // here.
        let shared = item.work.shared_key(item.index).and_then(Key::private_key);
        let pair = match shared.and_then(|key| key.prepared(make)) {
            Some(prepared) => prepared.as_ref(),
            None => {
                own = make();
                own.as_ref()
            }
        };
        let pair = pair.ok_or(Status::InvalidPrivateKey)?;
        let signed = unwatched(|| pair.sign_digest(&digest));
        signature.copy_from_slice(signed.map_err(|_| Status::Failed)?.as_ref());
        Ok(())
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        let Some(digest) = self.digest(digest) else {
            return self.portable.verify(item, digest, signature);
        };
        item.with_public_key(|point| {
            let make = || ParsedPublicKey::new(self.verifying, point).ok();
            let own;
            let key = match item.work.shared_key(item.index) {
                Some(key) => key.public_key().prepared(make).and_then(Option::as_ref),
                None => {
                    own = make();
                    own.as_ref()
                }
            };
            let key = key.ok_or(Status::InvalidPublicKey)?;
            let verdict = key.verify_digest_sig(&digest, signature);
            verdict.map_err(|_| Status::InvalidSignature)
        })
    }
}
