//! The caller's memory.
//!
//! # Safety
//! For every function here: a pointer is null, or valid for its type and length as PKCS#11 demands,
//! until the call that brought it returns.

use cryptoki_sys::*;

use crate::failure::{Result, fail};
use crate::mechanism::{Mechanism, Method};
use crate::object::Template;

pub unsafe fn slice<'a, T>(start: *const T, len: CK_ULONG) -> Result<&'a [T]> {
    let is_possible =
        (len as usize).checked_mul(size_of::<T>()).is_some_and(|it| isize::try_from(it).is_ok());
    match len {
        0 => Ok(&[]),
        _ if start.is_null() || !start.is_aligned() || !is_possible => fail(CKR_ARGUMENTS_BAD),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(start, len as usize) }),
    }
}

/// The place of a result, which is checked before the work is done.
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub unsafe fn new(target: *mut T) -> Result<Self> {
        if target.is_null() { fail(CKR_ARGUMENTS_BAD) } else { Ok(Self(target)) }
    }

    pub fn set(&self, value: T) -> Result {
        // SAFETY: the promise to `new`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

/// Room for a list. Without a start, the caller asks only for its length.
pub struct List<T> {
    start: *mut T,
    len: Out<CK_ULONG>,
    capacity: usize,
}

impl<T: Copy> List<T> {
    pub unsafe fn new(start: *mut T, len: *mut CK_ULONG) -> Result<Self> {
        // SAFETY: the caller's promise. The length holds a value if there is a start.
        unsafe {
            let target = Out::new(len)?;
            Ok(Self {
                start,
                len: target,
                capacity: if start.is_null() { 0 } else { len.read_unaligned() as usize },
            })
        }
    }

    pub fn is_question(&self) -> bool {
        self.start.is_null()
    }

    pub fn holds(&self, len: usize) -> bool {
        !self.is_question() && len <= self.capacity
    }

    /// Tells the length, and fails if there is room but too little.
    pub fn announce(&self, len: usize) -> Result {
        self.len.set(len as CK_ULONG)?;
        if self.is_question() || self.holds(len) { Ok(()) } else { fail(CKR_BUFFER_TOO_SMALL) }
    }

    pub fn fill(&self, items: &[T]) -> Result {
        if self.holds(items.len()) {
            for (index, item) in items.iter().enumerate() {
                // SAFETY: the promise to `new`, and there is room.
                unsafe { self.start.add(index).write_unaligned(*item) };
            }
        }
        self.announce(items.len())
    }
}

pub unsafe fn template<'a>(start: *const CK_ATTRIBUTE, len: CK_ULONG) -> Result<Template<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        let read =
            |it: &CK_ATTRIBUTE| Ok((it.type_, slice(it.pValue.cast::<u8>(), it.ulValueLen)?));
        slice(start, len)?.iter().map(read).collect::<Result<_>>().map(Template)
    }
}

/// GnuTLS names the mechanism that signs, where it means the one that makes an Ed25519 key.
pub unsafe fn generator(given: *const CK_MECHANISM) -> Result<CK_KEY_TYPE> {
    // SAFETY: the caller's promise.
    match unsafe { mechanism(given) }?.method {
        Method::Generate(kind) => Ok(kind),
        Method::Eddsa => Ok(CKK_EC_EDWARDS),
        _ => fail(CKR_MECHANISM_INVALID),
    }
}

pub unsafe fn mechanism(given: *const CK_MECHANISM) -> Result<Mechanism> {
    // SAFETY: the caller's promise. The parameters hold only numbers and pointers.
    unsafe {
        let given = slice(given, 1)?[0];
        let mut mechanism = Mechanism::new(given.mechanism)?;
        match mechanism.method {
            Method::Pss => {
                let pss: CK_RSA_PKCS_PSS_PARAMS = parameters(&given)?;
                mechanism.set_hashes(pss.hashAlg, pss.mgf)?;
                mechanism.salt_length =
                    pss.sLen.try_into().map_err(|_| CKR_MECHANISM_PARAM_INVALID)?;
            }
            Method::Oaep => {
                let oaep: CK_RSA_PKCS_OAEP_PARAMS = parameters(&given)?;
                mechanism.set_hashes(oaep.hashAlg, oaep.mgf)?;
                mechanism.bytes =
                    slice(oaep.pSourceData.cast::<u8>(), oaep.ulSourceDataLen)?.into();
            }
            Method::Eddsa if given.ulParameterLen > 0 => {
                let eddsa: CK_EDDSA_PARAMS = parameters(&given)?;
                mechanism.data_hash = (eddsa.phFlag != 0).then_some(warpseal_client::Hash::Sha512);
                mechanism.bytes = slice(eddsa.pContextData, eddsa.ulContextDataLen)?.into();
                // Parameters without the flag mean Ed25519ctx, which is offered only with a context.
                if !(usize::from(eddsa.phFlag == 0)..=255).contains(&mechanism.bytes.len()) {
                    return fail(CKR_MECHANISM_PARAM_INVALID);
                }
            }
            Method::MlDsa if given.ulParameterLen > 0 => {
                let more: CK_SIGN_ADDITIONAL_CONTEXT = parameters(&given)?;
                if more.ulContextLen > 255 {
                    return fail(CKR_MECHANISM_PARAM_INVALID);
                }
                mechanism.hedge = more.hedgeVariant;
                mechanism.bytes = slice(more.pContext, more.ulContextLen)?.into();
            }
            Method::Ecdh => {
                let ecdh: CK_ECDH1_DERIVE_PARAMS = parameters(&given)?;
                if ecdh.kdf != CKD_NULL || ecdh.ulSharedDataLen > 0 {
                    return fail(CKR_MECHANISM_PARAM_INVALID);
                }
                mechanism.bytes = slice(ecdh.pPublicData, ecdh.ulPublicDataLen)?.into();
            }
            _ if given.ulParameterLen > 0 => return fail(CKR_MECHANISM_PARAM_INVALID),
            _ => {}
        }
        Ok(mechanism)
    }
}

unsafe fn parameters<T: Copy>(given: &CK_MECHANISM) -> Result<T> {
    if given.pParameter.is_null() || given.ulParameterLen as usize != size_of::<T>() {
        return fail(CKR_MECHANISM_PARAM_INVALID);
    }
    // SAFETY: the caller's promise, and the length is right.
    Ok(unsafe { given.pParameter.cast::<T>().read_unaligned() })
}
