//! HMAC through `aws-lc-sys`. `aws-lc-rs` has none with SHA-3, and copies a KiB of state for each message.
#![allow(unsafe_code)]

use std::ptr::{NonNull, null, null_mut};

use aws_lc_sys::{HMAC_CTX, HMAC_CTX_free, HMAC_CTX_new, HMAC_Final, HMAC_Init_ex, HMAC_Update};
use warpseal_core::{Hash, Status};

/// A key that has been hashed once, for any number of messages. AWS-LC wipes it when it is freed.
pub(crate) struct Hmac {
    context: NonNull<HMAC_CTX>,
    len: usize,
}

impl Hmac {
    pub fn new(hash: Hash, key: &[u8]) -> Result<Self, Status> {
        let digest = match hash {
            Hash::Sha1 => aws_lc_sys::EVP_sha1,
            Hash::Sha224 => aws_lc_sys::EVP_sha224,
            Hash::Sha256 => aws_lc_sys::EVP_sha256,
            Hash::Sha384 => aws_lc_sys::EVP_sha384,
            Hash::Sha512 => aws_lc_sys::EVP_sha512,
            Hash::Sha3_224 => aws_lc_sys::EVP_sha3_224,
            Hash::Sha3_256 => aws_lc_sys::EVP_sha3_256,
            Hash::Sha3_384 => aws_lc_sys::EVP_sha3_384,
            Hash::Sha3_512 => aws_lc_sys::EVP_sha3_512,
            _ => return Err(Status::Failed),
        };
        let len = hash.digest_len().ok_or(Status::Failed)?;
        // SAFETY: it takes nothing, and gives a context or null.
        let context = NonNull::new(unsafe { HMAC_CTX_new() }).ok_or(Status::Failed)?;
        let hmac = Self { context, len };
        // SAFETY: the context is ours, and the key comes with its length.
        check(unsafe {
            HMAC_Init_ex(context.as_ptr(), key.as_ptr().cast(), key.len(), digest(), null_mut())
        })?;
        Ok(hmac)
    }

    /// Writes the HMAC of the pieces, one after another. `value` must be as long as a digest.
    pub fn write(&mut self, pieces: &[&[u8]], value: &mut [u8]) -> Result<(), Status> {
        let (context, mut len) = (self.context.as_ptr(), 0);
        if value.len() != self.len {
            return Err(Status::Failed);
        }
        // SAFETY: the context is ours and has its key, which no key and no hash keep. Each piece comes
        // with its length, and `value` has room for exactly one digest.
        unsafe {
            check(HMAC_Init_ex(context, null(), 0, null(), null_mut()))?;
            pieces.iter().try_for_each(|it| check(HMAC_Update(context, it.as_ptr(), it.len())))?;
            check(HMAC_Final(context, value.as_mut_ptr(), &raw mut len))
        }
    }
}

impl Drop for Hmac {
    fn drop(&mut self) {
        // SAFETY: it came from `HMAC_CTX_new`, and nothing uses it any more.
        unsafe { HMAC_CTX_free(self.context.as_ptr()) }
    }
}

fn check(result: std::ffi::c_int) -> Result<(), Status> {
    if result == 1 { Ok(()) } else { Err(Status::Failed) }
}
