//! The two standards' internal algorithms, by AWS-LC.
//!
//! Its public interface cannot take the randomness of a signature, which deterministic signing and
//! the recheck of a GPU need. So this links to the functions that its headers `ml_dsa.h` and
//! `ml_kem.h` export. They take and give the standards' bytes, and allocate nothing.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::c_int;

use elliptic_curve::subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::sets::{MU_LEN, ParameterSet, SECRET_LEN};
use crate::key::Secret;
use crate::secrecy::{declassify, unwatched, verdict};

type In = *const u8;
type Out = *mut u8;
type Len = *mut usize;

/// Those of ML-DSA return 1 on success, and those of ML-KEM 0.
#[derive(Clone, Copy)]
pub(super) enum Native {
    Dsa {
        expand: unsafe extern "C" fn(Out, Out, In) -> c_int,
        public_of: unsafe extern "C" fn(Out, In) -> c_int,
        sign: unsafe extern "C" fn(In, Out, Len, In, usize, In, usize, In) -> c_int,
        verify: unsafe extern "C" fn(In, In, usize, In, usize) -> c_int,
    },
    Kem {
        expand: unsafe extern "C" fn(Out, Len, Out, Len, In) -> c_int,
        check_public: unsafe extern "C" fn(In, usize) -> c_int,
        encapsulate: unsafe extern "C" fn(Out, Len, Out, Len, In, In) -> c_int,
        decapsulate: unsafe extern "C" fn(Out, Len, In, In) -> c_int,
    },
}

macro_rules! link {
    ($set:ident, $variant:ident, $($name:ident($($argument:ty),+) = $($symbol:literal)+;)+) => {
        pub(super) mod $set {
            use super::*;

            unsafe extern "C" {
                $(
                    #[link_name = concat!("aws_lc_0_48_0_", $($symbol),+)]
                    fn $name($(_: $argument),+) -> c_int;
                )+
            }
            pub const NATIVE: Native = Native::$variant { $($name),+ };
        }
    };
}

macro_rules! dsa {
    ($($set:ident $size:literal)+) => {$(link! {
        $set, Dsa,
        expand(Out, Out, In) = "ml_dsa_" $size "_keypair_internal";
        public_of(Out, In) = "ml_dsa_" $size "_pack_pk_from_sk";
        sign(In, Out, Len, In, usize, In, usize, In) = "ml_dsa_extmu_" $size "_sign_internal";
        verify(In, In, usize, In, usize) = "ml_dsa_extmu_" $size "_verify";
    })+};
}

macro_rules! kem {
    ($($set:ident $size:literal)+) => {$(link! {
        $set, Kem,
        expand(Out, Len, Out, Len, In) = "ml_kem_" $size "_keypair_deterministic";
        check_public(In, usize) = "ml_kem_" $size "_check_pk";
        encapsulate(Out, Len, Out, Len, In, In) = "ml_kem_" $size "_encapsulate_deterministic";
        decapsulate(Out, Len, In, In) = "ml_kem_" $size "_decapsulate";
    })+};
}

dsa!(MlDsa44 "44" MlDsa65 "65" MlDsa87 "87");
kem!(MlKem512 "512" MlKem768 "768" MlKem1024 "1024");

/// Each gives nothing, or false, for a slice of another length than the set's, or a set of the other
/// standard.
impl ParameterSet {
    /// Makes a call that has a secret, and wipes the stack that it used. AWS-LC states up to 108 kB
    /// of buffers for ML-DSA, and 30 kB for ML-KEM.
    fn with_secret(&self, call: impl FnOnce() -> c_int) -> Option<()> {
        #[inline(never)]
        fn apart(call: impl FnOnce() -> c_int) -> c_int {
            unwatched(call)
        }
        let mut code = apart(call);
        match self.signs() {
            true => zeroize::zeroize_stack::<{ 144 << 10 }>(),
            false => zeroize::zeroize_stack::<{ 48 << 10 }>(),
        }
        // It says whether a key is valid, which is the item's status.
        (*declassify(&mut code) == c_int::from(self.signs())).then_some(())
    }

    /// The public and the expanded key of a seed.
    pub(super) fn expand(&self, seed: &[u8]) -> Option<(Vec<u8>, Secret)> {
        let seed = Some(seed).filter(|seed| seed.len() == self.seed_len)?.as_ptr();
        let (mut public_len, mut expanded_len) = (self.public_len, self.expanded_len);
        let (mut public, mut expanded) = (vec![0; public_len], Secret::new(vec![0; expanded_len]));
        let (to_public, to_expanded) = (public.as_mut_ptr(), expanded.as_mut_ptr());
        // SAFETY: all three buffers have the set's lengths.
        self.with_secret(|| unsafe {
            match self.native {
                Native::Dsa { expand, .. } => expand(to_public, to_expanded, seed),
                Native::Kem { expand, .. } => {
                    expand(to_public, &mut public_len, to_expanded, &mut expanded_len, seed)
                }
            }
        })?;
        declassify(&mut public[..]);
        Some((public, expanded))
    }

    /// The public key of an expanded one, if all its parts belong together. For ML-DSA that is
    /// computed anew. ML-KEM's keeps no noise, so it must pass its hash and open a ciphertext.
    pub(super) fn public_of(&self, expanded: &[u8]) -> Option<Vec<u8>> {
        let expanded = Some(expanded).filter(|key| key.len() == self.expanded_len)?;
        let mut public = vec![0; self.public_len];
        if let Native::Dsa { public_of, .. } = self.native {
            // SAFETY: both buffers have the set's lengths.
            self.with_secret(|| unsafe { public_of(public.as_mut_ptr(), expanded.as_ptr()) })?;
            declassify(&mut public[..]);
            return Some(public);
        }
        public.copy_from_slice(&expanded[self.public_len - 32..][..self.public_len]);
        declassify(&mut public[..]);
        let (mut sent, mut received) =
            (vec![0; self.value_len + SECRET_LEN], Zeroizing::new([0; SECRET_LEN]));
        self.encapsulate(&public, &[0x5a; SECRET_LEN], &mut sent)?;
        let (ciphertext, secret) = sent.split_at(self.value_len);
        self.decapsulate(expanded, ciphertext, &mut *received)?;
        verdict(received.ct_eq(secret)).then_some(public)
    }

    /// Whether it has the right length, and for ML-KEM whether its values are below the modulus.
    pub fn is_public_key(&self, key: &[u8]) -> bool {
        key.len() == self.public_len
            && match self.native {
                Native::Dsa { .. } => true,
                // SAFETY: the length goes with its pointer.
                Native::Kem { check_public, .. } => unsafe {
                    check_public(key.as_ptr(), key.len()) == 0
                },
            }
    }

    /// ML-DSA.Sign_internal, of a given mu.
    pub fn sign(
        &self,
        expanded: &[u8],
        (mu, randomness): (&[u8; MU_LEN], &[u8; SECRET_LEN]),
        signature: &mut [u8],
    ) -> Option<()> {
        let (Native::Dsa { sign, .. }, mut len) = (self.native, signature.len()) else {
            return None;
        };
        (expanded.len() == self.expanded_len && len == self.value_len).then_some(())?;
        let (key, to, no_prefix) = (expanded.as_ptr(), signature.as_mut_ptr(), std::ptr::null());
        // SAFETY: all buffers have the set's lengths. With mu, no prefix is read.
        self.with_secret(|| unsafe {
            sign(key, to, &mut len, mu.as_ptr(), MU_LEN, no_prefix, 0, randomness.as_ptr())
        })
    }

    /// ML-DSA.Verify_internal, of a given mu.
    pub fn verify(&self, public: &[u8], mu: &[u8; MU_LEN], signature: &[u8]) -> bool {
        let Native::Dsa { verify, .. } = self.native else { return false };
        // SAFETY: the key has the set's length, and the others go with their pointers.
        let verify = || unsafe {
            verify(public.as_ptr(), signature.as_ptr(), signature.len(), mu.as_ptr(), MU_LEN)
        };
        public.len() == self.public_len && verify() == 1
    }

    /// ML-KEM.Encaps_internal, after the check of the key. `value` is the ciphertext and the secret.
    pub fn encapsulate(
        &self,
        public: &[u8],
        randomness: &[u8; SECRET_LEN],
        value: &mut [u8],
    ) -> Option<()> {
        let Native::Kem { encapsulate, .. } = self.native else { return None };
        (public.len() == self.public_len).then_some(())?;
        let (ciphertext, secret) = value.split_at_mut_checked(self.value_len)?;
        let (mut len, mut secret_len) = (ciphertext.len(), secret.len());
        let (ciphertext, secret) = (ciphertext.as_mut_ptr(), secret.as_mut_ptr());
        // SAFETY: the key has the set's length, and the outputs' lengths go with their pointers.
        self.with_secret(|| unsafe {
            encapsulate(
                ciphertext,
                &mut len,
                secret,
                &mut secret_len,
                public.as_ptr(),
                randomness.as_ptr(),
            )
        })
    }

    /// ML-KEM.Decaps_internal, after the check of the key's hash.
    pub fn decapsulate(&self, expanded: &[u8], ciphertext: &[u8], secret: &mut [u8]) -> Option<()> {
        let (Native::Kem { decapsulate, .. }, mut len) = (self.native, secret.len()) else {
            return None;
        };
        (expanded.len() == self.expanded_len && ciphertext.len() == self.value_len).then_some(())?;
        // SAFETY: both inputs have the set's lengths, and the output's goes with its pointer.
        self.with_secret(|| unsafe {
            decapsulate(secret.as_mut_ptr(), &mut len, ciphertext.as_ptr(), expanded.as_ptr())
        })
    }
}
