//! Key pairs that end with their session, as Java makes them before it names one and keeps it.
//!
//! The module holds no private key, so these too are keys of the server, which it deletes again.
#![allow(unsafe_code)]

use std::sync::{Arc, Once};

use cryptoki_sys::*;
use warpseal_client::{Grant, KeyUpdate, NewKey, Right};

use crate::failure::{Failure, Result};
use crate::object::{Object, Part, StoredKey};
use crate::process::with;
use crate::slot::ask;
use crate::state::Session;

/// Returns the handles of the public and of the private key.
pub fn generate(session: CK_SESSION_HANDLE, new: NewKey) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let token = ask(session, |client| client.admin().describe_token(None))?;
    let grants: Vec<Grant> = token.allow.iter().filter_map(|grant| grant.parse().ok()).collect();
    let has = |right| grants.iter().any(|grant| grant.gives(right) && grant.covers(&new.name));
    if !(has(Right::Update) && has(Right::Delete)) {
        let why = "a key without CKA_TOKEN is deleted with its session, which needs the rights \
                   update and delete on pkcs11-*";
        return Err(Failure::new(CKR_FUNCTION_REJECTED, why));
    }

    // Java exits with its sessions open.
    static WATCHING: Once = Once::new();
    // SAFETY: the handler is ours, and the C library runs it before we are unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::atexit(end_at_exit) });

    let key = ask(session, |client| client.admin().create_key(new))?;
    let mut key = StoredKey::all(&key).into_iter().next().ok_or(CKR_GENERAL_ERROR)?;
    key.session = Some(session);
    let key = Arc::new(key);
    with(|state| {
        state.session(session)?.keys.push(key.name.clone());
        let mut add = |part| state.add(session, Object::Stored(part, key.clone()));
        Ok([add(Part::Public)?, add(Part::Private)?])
    })
}

/// Has the key outlast its session. Returns whether it was yet to end with it.
pub fn release(key: &StoredKey) -> Result<bool> {
    with(|state| {
        let names = &mut state.session(key.session.unwrap_or_default())?.keys;
        let index = names.iter().position(|name| *name == key.name);
        Ok(index.map(|index| names.remove(index)).is_some())
    })
}

/// Deletes it, unless it was kept.
pub fn destroy(session: CK_SESSION_HANDLE, key: &StoredKey) -> Result {
    if release(key)? { delete(session, &key.name) } else { Ok(()) }
}

/// Deletes the keys of sessions that are about to end. A failure does not keep them from ending.
pub fn end(is_meant: impl Fn(CK_SESSION_HANDLE, &Session) -> bool) {
    let keys = with(|state| {
        let sessions = state.sessions.iter_mut().filter(|(handle, it)| is_meant(**handle, it));
        let keys = sessions.flat_map(|(handle, it)| it.keys.drain(..).map(|name| (*handle, name)));
        Ok(Vec::from_iter(keys))
    });
    for (session, name) in keys.unwrap_or_default() {
        if let Err(failure) = delete(session, &name) {
            let why = format!("the session key {name:?} is left on the server");
            Failure::new(failure.report(), why).report();
        }
    }
}

extern "C" fn end_at_exit() {
    let _ = std::panic::catch_unwind(|| end(|_, _| true));
}

fn delete(session: CK_SESSION_HANDLE, name: &str) -> Result {
    let mut update = KeyUpdate::new(name);
    update.deletable = Some(true);
    ask(session, |client| {
        client.admin().update_key(update)?;
        client.admin().delete_key(name)
    })
}
