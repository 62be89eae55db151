//! The C boundary.
#![allow(unsafe_code)]

mod entries;
mod guard;
mod memory;

use std::ffi::CStr;
use std::sync::atomic::Ordering;

use cryptoki_sys::*;

use self::entries::{V2_40, V3_0, V3_2};
use self::guard::guarded;
use self::memory::{List, Out};
use crate::listing::KNOWS_LATTICES;

/// Functions that are not offered, by their number of arguments.
macro_rules! absent {
    ($($name:ident($($type:ident),*);)*) => {$(
        extern "C" fn $name<$($type),*>($(_: $type),*) -> CK_RV {
            CKR_FUNCTION_NOT_SUPPORTED
        }
    )*};
}

absent! {
    absent_1(A);
    absent_2(A, B);
    absent_3(A, B, C);
    absent_4(A, B, C, D);
    absent_5(A, B, C, D, E);
    absent_6(A, B, C, D, E, F);
    absent_7(A, B, C, D, E, F, G);
    absent_8(A, B, C, D, E, F, G, H);
    absent_9(A, B, C, D, E, F, G, H, I);
    absent_10(A, B, C, D, E, F, G, H, I, J);
}

extern "C" fn not_parallel(_: CK_SESSION_HANDLE) -> CK_RV {
    CKR_FUNCTION_NOT_PARALLEL
}

/// A function list: these members, and the functions of version 2.40.
macro_rules! since_2_40 {
    ($list:ident { $($member:ident: $value:expr),* $(,)? }) => {
        $list {
            $($member: $value,)*
            C_Initialize: Some(entries::initialize),
            C_Finalize: Some(entries::finalize),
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
            C_CopyObject: Some(entries::copy_object),
            C_DestroyObject: Some(entries::destroy_object),
            C_GetObjectSize: Some(absent_3),
            C_GetAttributeValue: Some(entries::get_attribute_value),
            C_SetAttributeValue: Some(entries::set_attribute_value),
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
        }
    };
}

/// The same, and the functions that version 3.0 added.
macro_rules! since_3_0 {
    ($list:ident { $($member:ident: $value:expr),* $(,)? }) => {
        since_2_40!($list {
            $($member: $value,)*
            C_GetInterfaceList: Some(C_GetInterfaceList),
            C_GetInterface: Some(C_GetInterface),
            C_LoginUser: Some(entries::login_user),
            C_SessionCancel: Some(entries::session_cancel),
            C_MessageEncryptInit: Some(absent_3),
            C_EncryptMessage: Some(absent_9),
            C_EncryptMessageBegin: Some(absent_5),
            C_EncryptMessageNext: Some(absent_8),
            C_MessageEncryptFinal: Some(absent_1),
            C_MessageDecryptInit: Some(absent_3),
            C_DecryptMessage: Some(absent_9),
            C_DecryptMessageBegin: Some(absent_5),
            C_DecryptMessageNext: Some(absent_8),
            C_MessageDecryptFinal: Some(absent_1),
            C_MessageSignInit: Some(absent_3),
            C_SignMessage: Some(absent_7),
            C_SignMessageBegin: Some(absent_3),
            C_SignMessageNext: Some(absent_7),
            C_MessageSignFinal: Some(absent_1),
            C_MessageVerifyInit: Some(absent_3),
            C_VerifyMessage: Some(absent_7),
            C_VerifyMessageBegin: Some(absent_3),
            C_VerifyMessageNext: Some(absent_7),
            C_MessageVerifyFinal: Some(absent_1),
        })
    };
}

static FUNCTIONS_2_40: CK_FUNCTION_LIST =
    since_2_40!(CK_FUNCTION_LIST { version: V2_40, C_GetInfo: Some(entries::get_info_2_40) });

static FUNCTIONS_3_0: CK_FUNCTION_LIST_3_0 =
    since_3_0!(CK_FUNCTION_LIST_3_0 { version: V3_0, C_GetInfo: Some(entries::get_info_3_0) });

static FUNCTIONS_3_2: CK_FUNCTION_LIST_3_2 = since_3_0!(CK_FUNCTION_LIST_3_2 {
    version: V3_2,
    C_GetInfo: Some(entries::get_info_3_2),
    C_EncapsulateKey: Some(entries::encapsulate_key),
    C_DecapsulateKey: Some(entries::decapsulate_key),
    C_VerifySignatureInit: Some(entries::verify_signature_init),
    C_VerifySignature: Some(entries::verify_signature),
    C_VerifySignatureUpdate: Some(entries::verify_signature_update),
    C_VerifySignatureFinal: Some(entries::verify_signature_final),
    C_GetSessionValidationFlags: Some(absent_3),
    C_AsyncComplete: Some(absent_3),
    C_AsyncGetID: Some(absent_3),
    C_AsyncJoin: Some(absent_5),
    C_WrapKeyAuthenticated: Some(absent_8),
    C_UnwrapKeyAuthenticated: Some(absent_10),
});

const INTERFACE_NAME: &CStr = c"PKCS 11";

struct Interface(CK_VERSION, CK_INTERFACE);

// SAFETY: it points to statics, which nobody writes.
unsafe impl Sync for Interface {}

/// The first is the default.
static INTERFACES: [Interface; 3] = [
    Interface::new(V3_2, &FUNCTIONS_3_2),
    Interface::new(V3_0, &FUNCTIONS_3_0),
    Interface::new(V2_40, &FUNCTIONS_2_40),
];

impl Interface {
    const fn new<T>(version: CK_VERSION, functions: &'static T) -> Self {
        let interface = CK_INTERFACE {
            pInterfaceName: INTERFACE_NAME.as_ptr().cast_mut().cast(),
            pFunctionList: std::ptr::from_ref(functions).cast_mut().cast(),
            flags: 0,
        };
        Self(version, interface)
    }

    fn has(&self, version: &CK_VERSION) -> bool {
        (self.0.major, self.0.minor) == (version.major, version.minor)
    }

    fn hand_out(&'static self) -> &'static CK_INTERFACE {
        KNOWS_LATTICES.fetch_or(self.has(&V3_2), Ordering::Relaxed);
        &self.1
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn C_GetFunctionList(out: *mut *mut CK_FUNCTION_LIST) -> CK_RV {
    // SAFETY: the standard's promise for the pointer.
    guarded(|| unsafe { Out::new(out) }?.set((&raw const FUNCTIONS_2_40).cast_mut()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn C_GetInterfaceList(list: *mut CK_INTERFACE, len: *mut CK_ULONG) -> CK_RV {
    let all = INTERFACES.each_ref().map(|interface| *interface.hand_out());
    // SAFETY: the standard's promise for the pointers.
    guarded(|| unsafe { List::new(list, len) }?.fill(&all))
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
        let is_ours =
            (name.is_null() || CStr::from_ptr(name.cast()) == INTERFACE_NAME) && flags == 0;
        let found = INTERFACES.iter().find(|it| version.as_ref().is_none_or(|due| it.has(due)));
        let found = found.filter(|_| is_ours).ok_or(CKR_ARGUMENTS_BAD)?;
        Out::new(out)?.set(std::ptr::from_ref(found.hand_out()).cast_mut())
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
