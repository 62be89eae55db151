//! RSA by AWS-LC, which blinds each private operation and verifies its result.
#![allow(unsafe_code)]

mod model;

use std::ptr::{NonNull, null_mut};

use aws_lc_sys as sys;
use warpseal_core::rsa::{Native, Private, Public, padding};
use warpseal_core::secrecy::{declassify, unwatched};
use warpseal_core::{Hash, Operation, PrivateKey, Scheme, Status, Work};
use zeroize::Zeroizing;

use crate::family::{Family, Library, are_equal};

/// Has verification find the salt's length in the signature.
const ANY_SALT: i32 = -2;

pub(crate) struct Rsa;

#[derive(Clone, Copy)]
struct Item<'a> {
    work: &'a Work,
    index: usize,
}

impl Family for Rsa {
    fn compute(
        &self,
        library: Library,
        (work, index): (&Work, usize),
        value: &mut [u8],
    ) -> Result<(), Status> {
        compute(library, Item { work, index }, value)
    }

    fn judge(&self, library: Library, (work, index): (&Work, usize), value: &[u8]) -> Option<bool> {
        matches!(work.operation(), Operation::Sign | Operation::Encrypt)
            .then(|| is_plausible(library, Item { work, index }, value))
    }
}

fn compute(library: Library, item: Item<'_>, value: &mut [u8]) -> Result<(), Status> {
    let (Item { work, index }, key) = (item, item.work.rsa_public(item.index)?);
    match work.operation() {
        Operation::Sign => sign(item, key, value),
        Operation::Verify => {
            work.input(index)?;
            verify(library, item, key, work.rsa_number(index, key)?)
        }
        Operation::Encrypt => {
            let text = work.rsa_plaintext(index, key)?;
            let oaep = key.native().and_then(|key| Oaep::new(item, key, Operation::Encrypt));
            oaep.and_then(|oaep| oaep.run(text, value)).map(drop).ok_or(Status::Failed)
        }
        Operation::Decrypt => {
            padding::lay_decrypted(&decrypt(item, work.rsa_number(index, key)?)?, value);
            Ok(())
        }
        Operation::PublicKey => {
            value.copy_from_slice(work.parsed_key(index)?.public_key().as_bytes());
            Ok(())
        }
        _ => Err(Status::Failed),
    }
}

/// Whether a signature is valid; or whether a ciphertext opens, as far as the key at hand can tell.
fn is_plausible(library: Library, item: Item<'_>, value: &[u8]) -> bool {
    let Item { work, index } = item;
    let Some(key) = work.rsa_public(index).ok().filter(|key| value < key.modulus()) else {
        return false;
    };
    match work.operation() {
        Operation::Sign => verify(library, item, key, value).is_ok(),
        _ => work.rsa_plaintext(index, key).is_ok_and(|text| {
            // Only keys with `halves` are validated well enough that decryption cannot fail by
            // chance.
            let can_tell = private(item).is_ok_and(|key| key.halves().is_some());
            !can_tell || decrypt(item, value).is_ok_and(|it| are_equal(&it, text))
        }),
    }
}

fn private(Item { work, index }: Item<'_>) -> Result<&Private, Status> {
    work.parsed_key(index)?.private_key().and_then(PrivateKey::rsa).ok_or(Status::InvalidPrivateKey)
}

fn sign(item: Item<'_>, public: &Public, signature: &mut [u8]) -> Result<(), Status> {
    let (Item { work, index }, buffer) = (item, &mut [0; 64]);
    let (key, digest) = (private(item)?.native().as_ptr(), work.rsa_digest(index, buffer)?);
    let salt = work.salt_len(public)?.map_or(0, |len| len as i32);
    let (hash, mask) = algorithms(item);
    assert_eq!(signature.len(), public.modulus().len());
    let (out, most, from, len) =
        (signature.as_mut_ptr(), signature.len(), digest.as_ptr(), digest.len());
    // SAFETY: the key is alive, and the signature is as long as its modulus.
    let signed = unsafe {
        match work.scheme() {
            Scheme::RsaPss => {
                sys::RSA_sign_pss_mgf1(key, &mut 0, out, most, from, len, hash, mask, salt)
            }
            _ => sys::RSA_sign(sys::EVP_MD_type(hash), from, len, out, &mut 0, key),
        }
    };
    Native::succeeded(signed).then_some(()).ok_or(Status::Failed)
}

/// The signature is as long as the modulus, and below it.
fn verify(library: Library, item: Item<'_>, key: &Public, signature: &[u8]) -> Result<(), Status> {
    let (Item { work, index }, buffer) = (item, &mut [0; 64]);
    let (digest, salt) = (work.rsa_digest(index, buffer)?, work.salt_len(key)?);
    let valid = match library {
        Library::Portable => model::is_valid(work, key, digest, salt, signature),
        Library::Fastest => {
            let (key, (hash, mask)) =
                (key.native().ok_or(Status::Failed)?.as_ptr(), algorithms(item));
            let (from, len, salt) =
                (digest.as_ptr(), digest.len(), salt.map_or(ANY_SALT, |len| len as i32));
            let (signature, size) = (signature.as_ptr(), signature.len());
            // SAFETY: the key is alive, and it only reads the two slices.
            Native::succeeded(unsafe {
                match work.scheme() {
                    Scheme::RsaPss => {
                        sys::RSA_verify_pss_mgf1(key, from, len, hash, mask, salt, signature, size)
                    }
                    _ => sys::RSA_verify(sys::EVP_MD_type(hash), from, len, signature, size, key),
                }
            })
        }
    };
    valid.then_some(()).ok_or(Status::InvalidSignature)
}

fn decrypt(item: Item<'_>, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>, Status> {
    let oaep =
        Oaep::new(item, private(item)?.native(), Operation::Decrypt).ok_or(Status::Failed)?;
    let mut text = Zeroizing::new(vec![0; ciphertext.len()]);
    let len = oaep.run(ciphertext, &mut text).ok_or(Status::InvalidCiphertext)?;
    text.truncate(len);
    Ok(text)
}

/// AWS-LC's hashes for the padding and for its mask.
fn algorithms(item: Item<'_>) -> (*const sys::EVP_MD, *const sys::EVP_MD) {
    // SAFETY: each returns a static.
    let algorithm = |hash| unsafe {
        match hash {
            Hash::Sha1 => sys::EVP_sha1(),
            Hash::Sha224 => sys::EVP_sha224(),
            Hash::Sha256 => sys::EVP_sha256(),
            Hash::Sha384 => sys::EVP_sha384(),
            Hash::Sha512 => sys::EVP_sha512(),
            Hash::Sha3_224 => sys::EVP_sha3_224(),
            Hash::Sha3_256 => sys::EVP_sha3_256(),
            Hash::Sha3_384 => sys::EVP_sha3_384(),
            Hash::Sha3_512 => sys::EVP_sha3_512(),
            _ => unreachable!("a checked batch of RSA has no other"),
        }
    };
    let (hash, mask) = item.work.rsa_hashes();
    (algorithm(hash), algorithm(mask))
}

/// A key that is set up to encrypt or to decrypt one item.
struct Oaep(NonNull<sys::EVP_PKEY_CTX>, Operation);

impl Oaep {
    fn new(item: Item<'_>, key: &Native, operation: Operation) -> Option<Self> {
        let ((hash, mask), label) = (algorithms(item), item.work.context(item.index));
        let check = |returned| Native::succeeded(returned).then_some(());
        // SAFETY: the wrapper takes a reference to the key, and the context one to the wrapper. The
        // context takes over the label's copy, unless it fails to.
        unsafe {
            let wrapper = NonNull::new(sys::EVP_PKEY_new())?.as_ptr();
            let wrapped = check(sys::EVP_PKEY_set1_RSA(wrapper, key.as_ptr()));
            let context =
                wrapped.and_then(|()| NonNull::new(sys::EVP_PKEY_CTX_new(wrapper, null_mut())));
            sys::EVP_PKEY_free(wrapper);
            let oaep = Self(context?, operation);
            let context = oaep.0.as_ptr();
            check(match operation {
                Operation::Encrypt => sys::EVP_PKEY_encrypt_init(context),
                _ => sys::EVP_PKEY_decrypt_init(context),
            })?;
            check(sys::EVP_PKEY_CTX_set_rsa_padding(context, sys::RSA_PKCS1_OAEP_PADDING))?;
            check(sys::EVP_PKEY_CTX_set_rsa_oaep_md(context, hash))?;
            check(sys::EVP_PKEY_CTX_set_rsa_mgf1_md(context, mask))?;
            if !label.is_empty() {
                let copy =
                    NonNull::new(sys::OPENSSL_memdup(label.as_ptr().cast(), label.len()))?.as_ptr();
                if check(sys::EVP_PKEY_CTX_set0_rsa_oaep_label(context, copy.cast(), label.len()))
                    .is_none()
                {
                    sys::OPENSSL_free(copy);
                    return None;
                }
            }
            Some(oaep)
        }
    }

    /// Returns how much of `to` it wrote.
    fn run(self, from: &[u8], to: &mut [u8]) -> Option<usize> {
        let run = match self.1 {
            Operation::Encrypt => sys::EVP_PKEY_encrypt,
            _ => sys::EVP_PKEY_decrypt,
        };
        let mut len = to.len();
        // SAFETY: the context is alive, and both lengths are those of their slices.
        let done = unwatched(|| unsafe {
            run(self.0.as_ptr(), to.as_mut_ptr(), &mut len, from.as_ptr(), from.len())
        });
        // The outcome and the length are public: the caller learns both.
        let (done, len) = *declassify(&mut (done, len));
        Native::succeeded(done).then_some(len)
    }
}

impl Drop for Oaep {
    fn drop(&mut self) {
        // SAFETY: this is its owner.
        unsafe { sys::EVP_PKEY_CTX_free(self.0.as_ptr()) }
    }
}
