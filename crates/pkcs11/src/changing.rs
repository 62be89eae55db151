//! Changing, copying and destroying objects.

use cryptoki_sys::*;
use warpseal_client::KeyUpdate;

use crate::failure::{Failure, Result, fail};
use crate::object::{Object, Part, StoredKey, Template, as_text, is_unnamed, key_label};
use crate::process::with;
use crate::slot::{ask, confirm, has_key, object, refresh, reload};
use crate::{certificates, session_keys};

/// Only a private key's id can change. Any attribute may be set to the value that it has.
pub fn set(session: CK_SESSION_HANDLE, handle: CK_OBJECT_HANDLE, to: &Template<'_>) -> Result {
    let object = object(session, handle)?;
    let key = object.whole_key().filter(|key| key.session.is_none());
    check_unchanged(&object, to, if key.is_some() { &[CKA_ID] } else { &[] })?;
    match key.zip(to.get(CKA_ID)).filter(|(key, id)| key.id != *id) {
        // Java would take the key for renamed, find it still under its old alias, and delete that.
        Some((key, id)) if !is_unnamed(&key.name) && id != key.name.as_bytes() => {
            Err(Failure::new(CKR_ATTRIBUTE_READ_ONLY, "a key with a name cannot be renamed"))
        }
        Some((key, id)) => set_id(session, key, id),
        None => Ok(()),
    }
}

/// Only a session key can be copied, and only to the token. The copy is the same key of the server.
pub fn copy(
    session: CK_SESSION_HANDLE,
    handle: CK_OBJECT_HANDLE,
    changes: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let object = object(session, handle)?;
    let is_stored = changes.flag(CKA_TOKEN) == Some(true);
    let key = object.whole_key().filter(|key| key.session.is_some() && is_stored);
    let key = key.ok_or(CKR_ACTION_PROHIBITED)?;
    check_unchanged(&object, changes, &[CKA_TOKEN, CKA_ID])?;
    with(|state| state.check_writable(session))?;
    let is_pending =
        with(|state| Ok(state.session(key.session.unwrap_or_default())?.keys.contains(&key.name)))?;
    if !is_pending {
        return Err(prohibited("this session key has been copied already"));
    }
    changes.get(CKA_ID).map_or(Ok(()), |id| set_id(session, key, id))?;
    session_keys::release(key)?;
    reload(session, &key.name)?;
    with(|state| state.slot_of(session)?.handle((&key.name, key.version), Part::Private))
}

/// A private key takes all its versions with it, if the server's guard was lifted.
pub fn destroy(session: CK_SESSION_HANDLE, handle: CK_OBJECT_HANDLE) -> Result {
    let object = object(session, handle)?;
    if object.session().is_none() {
        with(|state| state.check_writable(session))?;
    }
    match object {
        Object::Secret { .. } => {}
        Object::Stored(Part::Private, key) if key.session.is_some() => {
            session_keys::destroy(session, &key)?
        }
        Object::Stored(_, key) if key.session.is_some() => {}
        Object::Stored(Part::Certificate(ordinal), key) => {
            certificates::destroy(session, &key, ordinal)?
        }
        Object::Stored(Part::Private, key) if !key.is_pinned => {
            confirm(session, &key)?;
            ask(session, |client| client.admin().delete_key(&key.name)).map_err(|failure| {
                failure.renumbered(CKR_FUNCTION_REJECTED, CKR_ACTION_PROHIBITED)
            })?;
            with(|state| state.slot_of(session).map(|slot| slot.hide(|name| name == key.name)))?;
        }
        // Programs destroy a pair half by half, so what is left of a deleted key can go.
        Object::Stored(_, key) => {
            let mut versions = reload(session, &key.name)?.into_iter().flat_map(|it| it.versions);
            if versions.any(|version| version.public_key == key.public) {
                return Err(prohibited(
                    "this goes with the private key that has the key's own label",
                ));
            }
        }
    }
    with(|state| state.slot_of(session).map(|slot| drop(slot.objects.remove(&handle))))
}

/// Programs pair a key with its certificate by their id, so two keys must not share one. It can also
/// become the key's label.
fn check_unused(session: CK_SESSION_HANDLE, own: &StoredKey, id: &[u8]) -> Result {
    refresh(session, None)?;
    let label = as_text(id).map(key_label);
    let has_it = |object: &Object| {
        let Object::Stored(_, key) = object else { return false };
        key.id == id
    };
    let is_name = match label.filter(|label| *label != own.name) {
        Some(label) => ask(session, |client| has_key(client, label))?,
        None => false,
    };
    match is_name || with(|state| Ok(state.slot_of(session)?.visible().any(|it| has_it(it.1))))? {
        true => Err(Failure::new(CKR_ATTRIBUTE_VALUE_INVALID, "a key of the slot has this id")),
        false => Ok(()),
    }
}

fn set_id(session: CK_SESSION_HANDLE, key: &StoredKey, id: &[u8]) -> Result {
    with(|state| state.check_writable(session))?;
    check_unused(session, key, id).and_then(|()| confirm(session, key))?;
    let mut update = KeyUpdate::new(&key.name);
    update.object_id = Some(hex::encode(id));
    ask(session, |client| client.admin().update_key(update))
        .map_err(|failure| failure.renumbered(CKR_ARGUMENTS_BAD, CKR_ATTRIBUTE_VALUE_INVALID))?;
    reload(session, &key.name).map(drop)
}

fn check_unchanged(object: &Object, to: &Template<'_>, except: &[CK_ATTRIBUTE_TYPE]) -> Result {
    let mut others = to.0.iter().filter(|(kind, _)| !except.contains(kind));
    others.try_for_each(|(kind, value)| match object.attribute(*kind) {
        Ok(own) if **own == **value => Ok(()),
        Err(failure) if failure.code == CKR_ATTRIBUTE_TYPE_INVALID => Err(failure),
        _ => fail(CKR_ATTRIBUTE_READ_ONLY),
    })
}

fn prohibited(why: &str) -> Failure {
    Failure::new(CKR_ACTION_PROHIBITED, why)
}
