//! Ed25519 and X25519 by AWS-LC's C interface. Its Rust one has no contexts.
#![allow(unsafe_code)]

use aws_lc_sys as sys;
use warpseal_core::Scheme;
use warpseal_core::secrecy::declassify;
use zeroize::Zeroizing;

/// A message with its variant and context. For Ed25519ph it is a SHA-512 digest.
#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub scheme: Scheme,
    pub bytes: &'a [u8],
    pub context: &'a [u8],
}

impl Message<'_> {
    fn is_whole(&self) -> bool {
        self.scheme != Scheme::Ed25519ph || self.bytes.len() == 64
    }
}

/// A seed, and then its public key.
pub(super) type KeyPair = Zeroizing<[u8; 64]>;

pub(super) fn key_pair(seed: &[u8; 32]) -> KeyPair {
    // Copy the seed: AWS-LC reads it twice, and the caller's buffer could change in between. A
    // context is read only once.
    let seed = std::hint::black_box(Zeroizing::new(*seed));
    let (mut public, mut pair) = ([0; 32], Zeroizing::new([0; 64]));
    // SAFETY: the three arrays have the lengths that the function reads and writes.
    unsafe {
        sys::ED25519_keypair_from_seed(public.as_mut_ptr(), pair.as_mut_ptr(), seed.as_ptr())
    };
    pair
}

pub(super) fn sign(pair: &KeyPair, message: Message<'_>) -> Option<[u8; 64]> {
    let Message { scheme, bytes, context } = Some(message).filter(Message::is_whole)?;
    let mut signature = [0; 64];
    let (out, key, text) = (signature.as_mut_ptr(), pair.as_ptr(), bytes.as_ptr());
    // SAFETY: signature, key and any digest have 64 bytes; the other lengths go with their pointers.
    let done = unsafe {
        match scheme {
            Scheme::Ed25519ph => {
                sys::ED25519ph_sign_digest(out, text, key, context.as_ptr(), context.len())
            }
            Scheme::Ed25519ctx => {
                sys::ED25519ctx_sign(out, text, bytes.len(), key, context.as_ptr(), context.len())
            }
            _ => sys::ED25519_sign(out, text, bytes.len(), key),
        }
    };
    (done == 1).then_some(signature)
}

pub(super) fn verify(key: &[u8; 32], message: Message<'_>, signature: &[u8; 64]) -> bool {
    let Message { scheme, bytes, context } = message;
    let (signature, key, text) = (signature.as_ptr(), key.as_ptr(), bytes.as_ptr());
    // SAFETY: as in `sign`, and the key has 32 bytes.
    let verdict = || unsafe {
        match scheme {
            Scheme::Ed25519ph => {
                sys::ED25519ph_verify_digest(text, signature, key, context.as_ptr(), context.len())
            }
            Scheme::Ed25519ctx => sys::ED25519ctx_verify(
                text,
                bytes.len(),
                signature,
                key,
                context.as_ptr(),
                context.len(),
            ),
            _ => sys::ED25519_verify(text, bytes.len(), signature, key),
        }
    };
    message.is_whole() && verdict() == 1
}

/// Nothing if the secret is all zeros.
pub(super) fn x25519(key: &[u8; 32], peer: &[u8; 32]) -> Option<[u8; 32]> {
    let mut secret = [0; 32];
    // SAFETY: the three arrays have the lengths that the function reads and writes.
    let mut done = unsafe { sys::X25519(secret.as_mut_ptr(), key.as_ptr(), peer.as_ptr()) };
    // Only a peer of small order fails, whatever the key.
    (*declassify(&mut done) == 1).then_some(secret)
}
