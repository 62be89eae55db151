//! Keys as AWS-LC holds them. Its Rust interface takes no public exponent above 33 bits.
#![allow(unsafe_code)]

use std::ptr::{NonNull, null_mut};

use aws_lc_sys as sys;
use der::asn1::UintRef;
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use zeroize::Zeroizing;

/// Miller-Rabin rounds. A crafted composite passes with a probability of at most 4^-16.
const PRIMALITY_ROUNDS: i32 = 16;

/// An `RSA` of AWS-LC, which wipes it on drop.
pub struct Native(NonNull<sys::RSA>);

// SAFETY: the key is not changed once it is made, and AWS-LC locks the values that it caches in it.
unsafe impl Send for Native {}
// SAFETY: as above.
unsafe impl Sync for Native {}

struct Integer(NonNull<sys::BIGNUM>);

impl Native {
    /// For AWS-LC's functions, while `self` lives.
    pub fn as_ptr(&self) -> *mut sys::RSA {
        self.0.as_ptr()
    }

    pub(super) fn public(key: &RsaPublicKeyRef<'_>) -> Option<Self> {
        let (n, e) = (Integer::new(key.modulus)?, Integer::new(key.public_exponent)?);
        // SAFETY: both are alive, and are copied.
        Self::own(unsafe { sys::RSA_new_public_key_large_e(n.as_ptr(), e.as_ptr()) })
    }

    /// Nothing unless the numbers fit each other.
    pub(super) fn private(key: &RsaPrivateKeyRef<'_>) -> Option<Self> {
        if key.other_prime_infos.is_some() {
            return Self::without_primes(key);
        }
        let numbers = [
            key.modulus,
            key.public_exponent,
            key.private_exponent,
            key.prime1,
            key.prime2,
            key.exponent1,
            key.exponent2,
            key.coefficient,
        ];
        let numbers = numbers.into_iter().map(Integer::new).collect::<Option<Vec<_>>>()?;
        let [n, e, d, p, q, dp, dq, inverse] = std::array::from_fn(|i| numbers[i].as_ptr());
        // SAFETY: all are alive, and are copied. It checks every equation between them.
        let key = unsafe { sys::RSA_new_private_key_large_e(n, e, d, p, q, dp, dq, inverse) };
        Self::own(key).filter(|_| numbers[3].is_prime() && numbers[4].is_prime())
    }

    /// AWS-LC knows two primes at most. It verifies each private result, so one trial checks d.
    fn without_primes(key: &RsaPrivateKeyRef<'_>) -> Option<Self> {
        let (native, d) = (Self::public(&key.public_key())?, Integer::new(key.private_exponent)?);
        let mut number = vec![0; key.modulus.as_bytes().len()];
        crate::fill_random(&mut number[1..]).ok()?;
        let (mut root, mut len) = (Zeroizing::new(number.clone()), 0);
        // SAFETY: nothing else has the key yet, and it takes over d. Both buffers are as long as
        // the modulus.
        let signed = unsafe {
            let d = std::mem::ManuallyDrop::new(d);
            sys::RSA_set0_key(native.as_ptr(), null_mut(), null_mut(), d.as_ptr());
            let (key, out, size) = (native.as_ptr(), root.as_mut_ptr(), number.len());
            sys::RSA_sign_raw(key, &mut len, out, size, number.as_ptr(), size, sys::RSA_NO_PADDING)
        };
        Self::succeeded(signed).then_some(native)
    }

    /// A new key with e = 65537, as PKCS#1 DER.
    pub(super) fn generate(bits: usize) -> Option<Zeroizing<Vec<u8>>> {
        let e = Integer::new(UintRef::new(&[1, 0, 1]).ok()?)?;
        let (mut der, mut len) = (null_mut(), 0);
        // SAFETY: the key and e are alive. AWS-LC allocates `len` bytes at `der`, and wipes them
        // when they are freed.
        unsafe {
            let key = Self::own(sys::RSA_new())?;
            let made = sys::RSA_generate_key_ex(key.as_ptr(), bits as i32, e.as_ptr(), null_mut());
            let written = Self::succeeded(made)
                && Self::succeeded(sys::RSA_private_key_to_bytes(&mut der, &mut len, key.as_ptr()));
            let copy = written.then(|| Zeroizing::new(std::slice::from_raw_parts(der, len).into()));
            sys::OPENSSL_free(der.cast());
            copy
        }
    }

    /// Whether a call returned 1. A failure's entries are cleared from this thread's error queue.
    pub fn succeeded(returned: i32) -> bool {
        // SAFETY: it has no preconditions.
        unsafe { sys::ERR_clear_error() };
        returned == 1
    }

    fn own(key: *mut sys::RSA) -> Option<Self> {
        Self::succeeded(1);
        NonNull::new(key).map(Self)
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: this is its owner.
        unsafe { sys::RSA_free(self.as_ptr()) }
    }
}

impl Integer {
    fn new(number: UintRef<'_>) -> Option<Self> {
        let bytes = number.as_bytes();
        // SAFETY: it reads the slice, and allocates.
        NonNull::new(unsafe { sys::BN_bin2bn(bytes.as_ptr(), bytes.len(), null_mut()) }).map(Self)
    }

    fn as_ptr(&self) -> *mut sys::BIGNUM {
        self.0.as_ptr()
    }

    fn is_prime(&self) -> bool {
        // SAFETY: the number is alive; it makes its own context.
        Native::succeeded(unsafe {
            sys::BN_is_prime_ex(self.as_ptr(), PRIMALITY_ROUNDS, null_mut(), null_mut())
        })
    }
}

impl Drop for Integer {
    fn drop(&mut self) {
        // SAFETY: this is its owner.
        unsafe { sys::BN_clear_free(self.as_ptr()) }
    }
}
