//! The functions of PKCS#11. Their pointers are as `memory` demands, by the standard.

use std::ffi::c_void;

use cryptoki_sys::*;
use warpseal_client::Operation::{
    self as Kind, Decapsulate, Decrypt, Encapsulate, Encrypt, Sign, Verify,
};

use super::memory::{List, Out, generator, mechanism, slice, template};
use crate::failure::{Result, fail};
use crate::mechanism::{MECHANISMS, Mechanism};
use crate::operation::{self, Operation};
use crate::process::{self, with};
use crate::{changing, info, making, secrets, session_keys, slot};

type Session = CK_SESSION_HANDLE;
type Handle = CK_OBJECT_HANDLE;

pub const V2_40: CK_VERSION = CK_VERSION { major: 2, minor: 40 };
pub const V3_0: CK_VERSION = CK_VERSION { major: 3, minor: 0 };
pub const V3_2: CK_VERSION = CK_VERSION { major: 3, minor: 2 };

/// Each body returns a [`Result`], and no panic leaves it.
macro_rules! entries {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> CK_RV {
            // SAFETY: the standard's promise for the pointers.
            super::guard::guarded(|| unsafe { $body })
        }
    )*};
}

entries! {
    fn initialize(arguments: *mut c_void) {
        arguments.cast::<CK_C_INITIALIZE_ARGS>().as_ref().map_or(Ok(()), check_locking)?;
        process::initialize()
    }

    fn finalize(reserved: *mut c_void) {
        if !reserved.is_null() {
            return fail(CKR_ARGUMENTS_BAD);
        }
        session_keys::end(|_, _| true);
        process::finalize()
    }

    fn get_info_2_40(out: *mut CK_INFO) {
        Out::new(out)?.set(info::module(V2_40)?)
    }

    fn get_info_3_0(out: *mut CK_INFO) {
        Out::new(out)?.set(info::module(V3_0)?)
    }

    fn get_info_3_2(out: *mut CK_INFO) {
        Out::new(out)?.set(info::module(V3_2)?)
    }

    fn get_slot_list(_only_present: CK_BBOOL, list: *mut CK_SLOT_ID, len: *mut CK_ULONG) {
        let count = with(|state| Ok(state.slots.len() as CK_SLOT_ID))?;
        List::new(list, len)?.fill(&Vec::from_iter(0..count))
    }

    fn get_slot_info(slot: CK_SLOT_ID, out: *mut CK_SLOT_INFO) {
        Out::new(out)?.set(info::slot(slot)?)
    }

    fn get_token_info(slot: CK_SLOT_ID, out: *mut CK_TOKEN_INFO) {
        Out::new(out)?.set(info::token(slot)?)
    }

    fn get_mechanism_list(slot: CK_SLOT_ID, list: *mut CK_MECHANISM_TYPE, len: *mut CK_ULONG) {
        info::slot(slot)?;
        List::new(list, len)?.fill(&Vec::from_iter(MECHANISMS.iter().map(|row| row.0)))
    }

    fn get_mechanism_info(slot: CK_SLOT_ID, kind: CK_MECHANISM_TYPE, out: *mut CK_MECHANISM_INFO) {
        info::slot(slot)?;
        Out::new(out)?.set(Mechanism::new(kind)?.info())
    }

    fn open_session(slot: CK_SLOT_ID, flags: CK_FLAGS, _own: *mut c_void, _notify: CK_NOTIFY, out: *mut Session) {
        Out::new(out)?.set(with(|state| state.open_session(slot, flags))?)
    }

    fn close_session(session: Session) {
        session_keys::end(|handle, _| handle == session);
        with(|state| {
            state.session(session)?;
            state.close_sessions(|handle, _| handle == session);
            Ok(())
        })
    }

    fn close_all_sessions(slot: CK_SLOT_ID) {
        session_keys::end(|_, session| session.slot == slot);
        with(|state| {
            state.slot(slot)?;
            state.close_sessions(|_, session| session.slot == slot);
            Ok(())
        })
    }

    fn get_session_info(session: Session, out: *mut CK_SESSION_INFO) {
        Out::new(out)?.set(info::session(session)?)
    }

    fn login(session: Session, user: CK_USER_TYPE, pin: *mut u8, len: CK_ULONG) {
        slot::log_in(session, user, slice(pin, len)?)
    }

    // The token says who the user is.
    fn login_user(session: Session, user: CK_USER_TYPE, pin: *mut u8, len: CK_ULONG, _name: *mut u8, _its_len: CK_ULONG) {
        slot::log_in(session, user, slice(pin, len)?)
    }

    fn session_cancel(session: Session, flags: CK_FLAGS) {
        operation::cancel(session, flags)
    }

    fn logout(session: Session) {
        let slot = with(|state| Ok(state.session(session)?.slot))?;
        session_keys::end(|_, session| session.slot == slot);
        slot::log_out(session)
    }

    fn create_object(session: Session, attributes: *mut CK_ATTRIBUTE, len: CK_ULONG, out: *mut Handle) {
        Out::new(out)?.set(making::create(session, &template(attributes, len)?)?)
    }

    fn destroy_object(session: Session, object: Handle) {
        changing::destroy(session, object)
    }

    fn copy_object(session: Session, object: Handle, attributes: *mut CK_ATTRIBUTE, len: CK_ULONG, out: *mut Handle) {
        Out::new(out)?.set(changing::copy(session, object, &template(attributes, len)?)?)
    }

    fn set_attribute_value(session: Session, object: Handle, attributes: *mut CK_ATTRIBUTE, len: CK_ULONG) {
        changing::set(session, object, &template(attributes, len)?)
    }

    fn get_attribute_value(session: Session, object: Handle, attributes: *mut CK_ATTRIBUTE, len: CK_ULONG) {
        let (object, mut outcome) = (slot::object(session, object)?, Ok(()));
        for index in 0..slice(attributes, len)?.len() {
            let attribute = attributes.add(index);
            let out_list = List::new((*attribute).pValue.cast::<u8>(), &raw mut (*attribute).ulValueLen)?;
            if let Err(failure) = object.attribute((*attribute).type_).and_then(|value| out_list.fill(&value)) {
                ((*attribute).ulValueLen, outcome) = (CK_UNAVAILABLE_INFORMATION, Err(failure));
            }
        }
        outcome
    }

    fn find_objects_init(session: Session, attributes: *mut CK_ATTRIBUTE, len: CK_ULONG) {
        slot::start_search(session, &template(attributes, len)?)
    }

    fn find_objects(session: Session, list: *mut Handle, most: CK_ULONG, len: *mut CK_ULONG) {
        let count = Out::new(list).and(Out::new(len))?;
        count.set(0)?;
        let found = with(|state| {
            let found = state.session(session)?.found.as_mut().ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
            Ok(Vec::from_iter(std::iter::from_fn(|| found.pop()).take(most as usize)))
        })?;
        count.set(most)?;
        List::new(list, len)?.fill(&found)
    }

    fn find_objects_final(session: Session) {
        with(|state| Ok(state.session(session)?.found.take().map(drop).ok_or(CKR_OPERATION_NOT_INITIALIZED)?))
    }

    fn encrypt_init(session: Session, how: *mut CK_MECHANISM, key: Handle) {
        begin(session, Encrypt, how, key)
    }

    fn encrypt(session: Session, data: *mut u8, len: CK_ULONG, out: *mut u8, out_len: *mut CK_ULONG) {
        finish(session, Encrypt, Some(slice(data, len)), List::new(out, out_len))
    }

    fn decrypt_init(session: Session, how: *mut CK_MECHANISM, key: Handle) {
        begin(session, Decrypt, how, key)
    }

    fn decrypt(session: Session, data: *mut u8, len: CK_ULONG, out: *mut u8, out_len: *mut CK_ULONG) {
        finish(session, Decrypt, Some(slice(data, len)), List::new(out, out_len))
    }

    fn sign_init(session: Session, how: *mut CK_MECHANISM, key: Handle) {
        begin(session, Sign, how, key)
    }

    fn sign(session: Session, data: *mut u8, len: CK_ULONG, out: *mut u8, out_len: *mut CK_ULONG) {
        finish(session, Sign, Some(slice(data, len)), List::new(out, out_len))
    }

    fn sign_update(session: Session, data: *mut u8, len: CK_ULONG) {
        operation::take(session, Sign)?.update(slice(data, len)?)?.resume(session)
    }

    fn sign_final(session: Session, out: *mut u8, out_len: *mut CK_ULONG) {
        finish(session, Sign, None, List::new(out, out_len))
    }

    fn verify_init(session: Session, how: *mut CK_MECHANISM, key: Handle) {
        begin(session, Verify, how, key)
    }

    fn verify(session: Session, data: *mut u8, len: CK_ULONG, signature: *mut u8, its_len: CK_ULONG) {
        let operation = operation::take(session, Verify)?.in_one_part()?.update(slice(data, len)?)?;
        operation.finish(session, slice(signature, its_len)?).map(drop)
    }

    fn verify_update(session: Session, data: *mut u8, len: CK_ULONG) {
        operation::take(session, Verify)?.update(slice(data, len)?)?.resume(session)
    }

    fn verify_final(session: Session, signature: *mut u8, len: CK_ULONG) {
        operation::take(session, Verify)?.finish(session, slice(signature, len)?).map(drop)
    }

    fn verify_signature_init(session: Session, how: *mut CK_MECHANISM, key: Handle, signature: *mut u8, len: CK_ULONG) {
        if how.is_null() {
            return operation::take_with_signature(session).map(drop);
        }
        operation::begin(session, Verify, mechanism(how)?, key, Some(slice(signature, len)?))
    }

    fn verify_signature(session: Session, data: *mut u8, len: CK_ULONG) {
        let operation = operation::take_with_signature(session)?.in_one_part()?;
        operation.update(slice(data, len)?)?.finish(session, &[]).map(drop)
    }

    fn verify_signature_update(session: Session, data: *mut u8, len: CK_ULONG) {
        operation::take_with_signature(session)?.update(slice(data, len)?)?.resume(session)
    }

    fn verify_signature_final(session: Session) {
        operation::take_with_signature(session)?.finish(session, &[]).map(drop)
    }

    fn generate_key_pair(
        session: Session,
        how: *mut CK_MECHANISM,
        public: *mut CK_ATTRIBUTE,
        public_len: CK_ULONG,
        private: *mut CK_ATTRIBUTE,
        private_len: CK_ULONG,
        public_out: *mut Handle,
        private_out: *mut Handle
    ) {
        let outputs = [Out::new(public_out)?, Out::new(private_out)?];
        let templates = (&template(public, public_len)?, &template(private, private_len)?);
        let handles = making::generate(session, generator(how)?, templates)?;
        outputs.iter().zip(handles).try_for_each(|(output, handle)| output.set(handle))
    }

    fn derive_key(
        session: Session,
        how: *mut CK_MECHANISM,
        key: Handle,
        attributes: *mut CK_ATTRIBUTE,
        len: CK_ULONG,
        out: *mut Handle
    ) {
        Out::new(out)?.set(secrets::derive(session, mechanism(how)?, key, &template(attributes, len)?)?)
    }

    fn encapsulate_key(
        session: Session,
        how: *mut CK_MECHANISM,
        key: Handle,
        attributes: *mut CK_ATTRIBUTE,
        len: CK_ULONG,
        ciphertext: *mut u8,
        its_len: *mut CK_ULONG,
        out: *mut Handle
    ) {
        let out_list = List::new(ciphertext, its_len)?;
        let operation = Operation::new(session, Encapsulate, mechanism(how)?, key)?;
        if !out_list.holds(operation.longest_output()) {
            return out_list.announce(operation.longest_output());
        }
        let out = Out::new(out)?;
        let (ciphertext, secret) = secrets::encapsulate(session, operation, &template(attributes, len)?)?;
        out.set(secret).and_then(|()| out_list.fill(&ciphertext))
    }

    fn decapsulate_key(
        session: Session,
        how: *mut CK_MECHANISM,
        key: Handle,
        attributes: *mut CK_ATTRIBUTE,
        len: CK_ULONG,
        ciphertext: *mut u8,
        its_len: CK_ULONG,
        out: *mut Handle
    ) {
        let operation = Operation::new(session, Decapsulate, mechanism(how)?, key)?;
        let (ciphertext, template) = (slice(ciphertext, its_len)?, template(attributes, len)?);
        Out::new(out)?.set(secrets::decapsulate(session, operation, ciphertext, &template)?)
    }
}

/// The module has only the system's locks, so a program that offers its own must allow those too.
fn check_locking(arguments: &CK_C_INITIALIZE_ARGS) -> Result {
    let CK_C_INITIALIZE_ARGS { CreateMutex, DestroyMutex, LockMutex, UnlockMutex, .. } = *arguments;
    match [
        CreateMutex.is_some(),
        DestroyMutex.is_some(),
        LockMutex.is_some(),
        UnlockMutex.is_some(),
    ] {
        _ if !arguments.pReserved.is_null() => fail(CKR_ARGUMENTS_BAD),
        [true, true, true, true] if arguments.flags & CKF_OS_LOCKING_OK == 0 => fail(CKR_CANT_LOCK),
        [true, true, true, true] | [false, false, false, false] => Ok(()),
        _ => fail(CKR_ARGUMENTS_BAD),
    }
}

/// Without a mechanism it cancels the operation.
unsafe fn begin(session: Session, kind: Kind, how: *mut CK_MECHANISM, key: Handle) -> Result {
    if how.is_null() {
        return operation::take(session, kind).map(drop);
    }
    // SAFETY: the caller's promise.
    operation::begin(session, kind, unsafe { mechanism(how) }?, key, None)
}

/// Asking for the length, or offering too little room, leaves the operation as it was. There is no
/// `data` if it has come in parts.
fn finish(
    session: Session,
    kind: Kind,
    data: Option<Result<&[u8]>>,
    out_list: Result<List<u8>>,
) -> Result {
    let operation = operation::take(session, kind)?;
    let operation = if data.is_some() { operation.in_one_part()? } else { operation };
    let data = data.unwrap_or(Ok(&[]));
    let (data, out_list, longest) = (data?, out_list?, operation.longest_output());
    if out_list.is_question() || !out_list.holds(longest) && !operation.output_varies() {
        return operation.resume(session).and_then(|()| out_list.announce(longest));
    }
    let output = operation.clone().update(data)?.finish(session, &[])?;
    if !out_list.holds(output.len()) {
        operation.resume(session)?;
    }
    out_list.fill(&output)
}
