//! The C boundary.
#![allow(unsafe_code)]

mod entries;
mod guard;
mod memory;

use std::ffi::CStr;

use cryptoki_sys::*;

use self::guard::guarded;
use self::memory::{List, Out};
use crate::failure::fail;
use crate::info::CRYPTOKI;

/// Functions that are not offered, by their number of arguments.
macro_rules! absent {
    ($($name:ident($($type:ident),*);)*) => {$(
        extern "C" fn $name<$($type),*>($(_: $type),*) -> CK_RV {
            CKR_FUNCTION_NOT_SUPPORTED
        }
    )*};
}

absent! {
    absent_2(A, B);
    absent_3(A, B, C);
    absent_4(A, B, C, D);
    absent_5(A, B, C, D, E);
    absent_6(A, B, C, D, E, F);
    absent_8(A, B, C, D, E, F, G, H);
}

extern "C" fn not_parallel(_: CK_SESSION_HANDLE) -> CK_RV {
    CKR_FUNCTION_NOT_PARALLEL
}

static FUNCTIONS: CK_FUNCTION_LIST = CK_FUNCTION_LIST {
    version: CRYPTOKI,
    C_Initialize: Some(entries::initialize),
    C_Finalize: Some(entries::finalize),
    C_GetInfo: Some(entries::get_info),
    C_GetFunctionList: Some(C_GetFunctionList),
    C_GetSlotList: Some(entries::get_slot_list),
    C_GetSlotInfo: Some(entries::get_slot_info),
    C_GetTokenInfo: Some(entries::get_token_info),
    C_GetMechanismList: Some(entries::get_mechanism_list),
    C_GetMechanismInfo: Some(entries::get_mechanism_info),
    C_InitToken: Some(absent_4),
    C_InitPIN: Some(absent_3),
    C_SetPIN: Some(absent_5),
    C_OpenSession: Some(entries::open_session),
    C_CloseSession: Some(entries::close_session),
    C_CloseAllSessions: Some(entries::close_all_sessions),
    C_GetSessionInfo: Some(entries::get_session_info),
    C_GetOperationState: Some(absent_3),
    C_SetOperationState: Some(absent_5),
    C_Login: Some(entries::login),
    C_Logout: Some(entries::logout),
    C_CreateObject: Some(entries::create_object),
    C_CopyObject: Some(absent_5),
    C_DestroyObject: Some(entries::destroy_object),
    C_GetObjectSize: Some(absent_3),
    C_GetAttributeValue: Some(entries::get_attribute_value),
    C_SetAttributeValue: Some(absent_4),
    C_FindObjectsInit: Some(entries::find_objects_init),
    C_FindObjects: Some(entries::find_objects),
    C_FindObjectsFinal: Some(entries::find_objects_final),
    C_EncryptInit: Some(entries::encrypt_init),
    C_Encrypt: Some(entries::encrypt),
    C_EncryptUpdate: Some(absent_5),
    C_EncryptFinal: Some(absent_3),
    C_DecryptInit: Some(entries::decrypt_init),
    C_Decrypt: Some(entries::decrypt),
    C_DecryptUpdate: Some(absent_5),
    C_DecryptFinal: Some(absent_3),
    C_DigestInit: Some(absent_2),
    C_Digest: Some(absent_5),
    C_DigestUpdate: Some(absent_3),
    C_DigestKey: Some(absent_2),
    C_DigestFinal: Some(absent_3),
    C_SignInit: Some(entries::sign_init),
    C_Sign: Some(entries::sign),
    C_SignUpdate: Some(entries::sign_update),
    C_SignFinal: Some(entries::sign_final),
    C_SignRecoverInit: Some(absent_3),
    C_SignRecover: Some(absent_5),
    C_VerifyInit: Some(entries::verify_init),
    C_Verify: Some(entries::verify),
    C_VerifyUpdate: Some(entries::verify_update),
    C_VerifyFinal: Some(entries::verify_final),
    C_VerifyRecoverInit: Some(absent_3),
    C_VerifyRecover: Some(absent_5),
    C_DigestEncryptUpdate: Some(absent_5),
    C_DecryptDigestUpdate: Some(absent_5),
    C_SignEncryptUpdate: Some(absent_5),
    C_DecryptVerifyUpdate: Some(absent_5),
    C_GenerateKey: Some(absent_5),
    C_GenerateKeyPair: Some(entries::generate_key_pair),
    C_WrapKey: Some(absent_6),
    C_UnwrapKey: Some(absent_8),
    C_DeriveKey: Some(entries::derive_key),
    C_SeedRandom: Some(absent_3),
    C_GenerateRandom: Some(absent_3),
    C_GetFunctionStatus: Some(not_parallel),
    C_CancelFunction: Some(not_parallel),
    C_WaitForSlotEvent: Some(absent_3),
};

const INTERFACE_NAME: &CStr = c"PKCS 11";

struct Interface(CK_INTERFACE);

// SAFETY: it points to statics, which nobody writes.
unsafe impl Sync for Interface {}

static INTERFACE: Interface = Interface(CK_INTERFACE {
    pInterfaceName: INTERFACE_NAME.as_ptr().cast_mut().cast(),
    pFunctionList: (&raw const FUNCTIONS).cast_mut().cast(),
    flags: 0,
});

#[unsafe(no_mangle)]
unsafe extern "C" fn C_GetFunctionList(out: *mut *mut CK_FUNCTION_LIST) -> CK_RV {
    // SAFETY: the standard's promise for the pointer.
    guarded(|| unsafe { Out::new(out) }?.set((&raw const FUNCTIONS).cast_mut()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn C_GetInterfaceList(list: *mut CK_INTERFACE, len: *mut CK_ULONG) -> CK_RV {
    // SAFETY: the standard's promise for the pointers.
    guarded(|| unsafe { List::new(list, len) }?.fill(&[INTERFACE.0]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn C_GetInterface(
    name: *mut u8,
    version: *mut CK_VERSION,
    out: *mut *mut CK_INTERFACE,
    flags: CK_FLAGS,
) -> CK_RV {
    // SAFETY: the standard's promise for the pointers.
    guarded(|| unsafe {
        let is_ours = (name.is_null() || CStr::from_ptr(name.cast()) == INTERFACE_NAME)
            && version
                .as_ref()
                .is_none_or(|it| (it.major, it.minor) == (CRYPTOKI.major, CRYPTOKI.minor));
        match is_ours && flags == 0 {
            true => Out::new(out)?.set((&raw const INTERFACE.0).cast_mut()),
            false => fail(CKR_ARGUMENTS_BAD),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(guarded(|| panic!("on purpose")), CKR_GENERAL_ERROR);
    }
}
