//! A slot's dealings with its server: logging in, and finding keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cryptoki_sys::*;
use warpseal_client::{Client, Code, Error, Hash, KeyDescription, Paging};

use crate::config::SlotConfig;
use crate::failure::{Failure, Result, fail};
use crate::listing::Listing;
use crate::object::{Object, StoredKey, Template, UNNAMED, as_text, is_unnamed, key_label};
use crate::process::with;
use crate::state::Login;

/// Programs search many times in a row. The server is asked again after this long.
const FRESH: Duration = Duration::from_secs(2);

const MOST_KEYS: usize = 10_000;
const MOST_IDLE: usize = 64;

pub fn log_in(session: CK_SESSION_HANDLE, user: CK_USER_TYPE, pin: &[u8]) -> Result {
    let (slot, is_logged_in) =
        with(|state| state.slot_of(session).map(|it| (it.config.clone(), it.login.is_some())))?;
    match user {
        CKU_USER if is_logged_in => return fail(CKR_USER_ALREADY_LOGGED_IN),
        CKU_USER => {}
        // No key asks for its PIN again.
        CKU_CONTEXT_SPECIFIC => return fail(CKR_OPERATION_NOT_INITIALIZED),
        _ => return fail(CKR_USER_TYPE_INVALID),
    }
    let config =
        slot.client.clone().token(str::from_utf8(pin).map_err(|_| CKR_PIN_INCORRECT)?.trim());
    let client = Client::connect(&config).map_err(|error| match error.code() {
        Some(Code::Unauthenticated) => Failure::new(CKR_PIN_INCORRECT, error),
        _ => Failure::new(CKR_DEVICE_ERROR, error),
    })?;
    let (login, hash) =
        (Login { config: config.into(), idle: vec![client] }, Hash::Sha256.digest(pin)?);
    with(|state| state.slot_of(session).map(|slot| slot.log_in(login, hash)))
}

pub fn log_out(session: CK_SESSION_HANDLE) -> Result {
    with(|state| if state.log_out(session)? { Ok(()) } else { fail(CKR_USER_NOT_LOGGED_IN) })
}

/// For the functions on objects, to which a handle without a login is only not valid.
pub fn object(session: CK_SESSION_HANDLE, handle: CK_OBJECT_HANDLE) -> Result<Object> {
    let object = with(|state| state.object(session, handle).cloned());
    object.map_err(|it| it.renumbered(CKR_USER_NOT_LOGGED_IN, CKR_OBJECT_HANDLE_INVALID))
}

/// Makes calls on a connection that no other thread has meanwhile.
pub fn ask<T>(
    session: CK_SESSION_HANDLE,
    calls: impl FnOnce(&mut Client) -> std::result::Result<T, Error>,
) -> Result<T> {
    let (config, idle) = with(|state| {
        let login = state.slot_of(session)?.login.as_mut().ok_or(CKR_USER_NOT_LOGGED_IN)?;
        Ok((login.config.clone(), login.idle.pop()))
    })?;
    let connected = idle.map_or_else(|| Client::connect(&config), Ok);
    let (answer, client) = match connected {
        Ok(mut client) => (calls(&mut client), Some(client)),
        Err(error) => (Err(error), None),
    };
    let _ = with(|state| {
        let login = state.slot_of(session)?.login.as_mut();
        let Some(login) = login.filter(|it| Arc::ptr_eq(&it.config, &config)) else {
            return Ok(());
        };
        match &answer {
            // The program can then log in with a new token.
            Err(error) if error.code() == Some(Code::Unauthenticated) => {
                _ = state.log_out(session)?
            }
            Err(Error::Connection(_) | Error::InDoubt(_) | Error::Protocol(_)) => {}
            _ => login.idle.extend(client.filter(|_| login.idle.len() < MOST_IDLE)),
        }
        Ok(())
    });
    Ok(answer?)
}

/// Fails if the key was deleted, and another has taken its name. What the server said in the last
/// moments stands.
pub fn confirm(session: CK_SESSION_HANDLE, key: &StoredKey) -> Result {
    if with(|_| Ok(key.confirmed_at.lock().is_ok_and(|at| at.elapsed() < FRESH)))? {
        return Ok(());
    }
    if ask(session, |client| client.key(key.key_name()))?.public_key != key.public {
        return Err(Failure::new(
            CKR_KEY_HANDLE_INVALID,
            format!("the key {:?} was replaced", key.name),
        ));
    }
    // Under the module's lock, no fork can come while this one is held.
    with(|_| {
        if let Ok(mut at) = key.confirmed_at.lock() {
            *at = Instant::now();
        }
        Ok(())
    })
}

pub fn start_search(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result {
    let label = template.get(CKA_LABEL).and_then(|label| str::from_utf8(label).ok());
    refresh(session, label.filter(|label| !label.is_empty()))?;
    with(|state| {
        // Under the module's lock, no fork can come while this holds the loader's.
        let listing = Listing::of(template);
        let is_found = |object: &Object| {
            object.matches(template) && listing.as_ref().is_none_or(|it| it.includes(object))
        };
        let visible = state.slot_of(session)?.visible();
        let mut found: Vec<_> = visible.filter(|it| is_found(it.1)).map(|it| it.0).collect();
        found.reverse();
        match &mut state.session(session)?.found {
            Some(_) => return fail(CKR_OPERATION_ACTIVE),
            idle => *idle = Some(found),
        }
        Ok(())
    })
}

/// Asks the server about the keys that can have this label, or about all. While it is away, what was
/// known stands.
pub fn refresh(session: CK_SESSION_HANDLE, label: Option<&str>) -> Result {
    let stale = with(|state| {
        let slot = state.slot_of(session)?;
        let is_fresh =
            slot.login.is_none() || slot.listed_at.is_some_and(|at| at.elapsed() < FRESH);
        Ok((!is_fresh).then(|| (slot.config.clone(), slot.has_shown_any())))
    })?;
    let Some((config, knows_some)) = stale else { return Ok(()) };
    let only = label.map(key_label);
    let (keys, has_unnamed) = match ask(session, |client| find(client, &config, only)) {
        Err(failure) if failure.code == CKR_DEVICE_ERROR && knows_some => return Ok(()),
        found => found?,
    };
    with(|state| {
        let slot = state.slot_of(session)?;
        let was_asked =
            |name: &str| only.is_none_or(|only| only == name) || has_unnamed && is_unnamed(name);
        let is_absent =
            |name: &str| keys.binary_search_by(|key| key[0].name.as_str().cmp(name)).is_err();
        slot.hide(|name| was_asked(name) && is_absent(name));
        slot.listed_at = only.map_or(Some(Instant::now()), |_| slot.listed_at);
        keys.into_iter().try_for_each(|versions| state.show(session, versions))
    })
}

/// Asks the server about one key, however lately it did, and has searches find it as it now is.
pub fn reload(session: CK_SESSION_HANDLE, name: &str) -> Result<Option<KeyDescription>> {
    let key = match ask(session, |client| describe_one(client, name)) {
        Err(failure) if failure.code == CKR_KEY_HANDLE_INVALID => None,
        key => Some(key?),
    };
    with(|state| match key.as_ref().map(StoredKey::all).filter(|all| !all.is_empty()) {
        Some(versions) => state.show(session, versions),
        None => state.slot_of(session).map(|slot| slot.hide(|shown| shown == name)),
    })?;
    Ok(key)
}

type Answer<T> = std::result::Result<T, Error>;

/// The key of this name, or all keys. If there is none of that name, it gives the keys whose labels
/// are not their names, and says so.
fn find(
    client: &mut Client,
    config: &SlotConfig,
    only: Option<&str>,
) -> Answer<(Vec<Vec<StoredKey>>, bool)> {
    if let Some(name) = only.filter(|name| config.shows_name(name)) {
        let keys = describe(client, config, vec![name.into()])?;
        if !keys.is_empty() {
            return Ok((keys, false));
        }
    }
    let names = list(client, config, if only.is_some() { UNNAMED } else { "" })?;
    Ok((describe(client, config, names)?, true))
}

/// The versions of those of the keys that the slot shows, in the order of their names.
fn describe(
    client: &mut Client,
    config: &SlotConfig,
    mut names: Vec<String>,
) -> Answer<Vec<Vec<StoredKey>>> {
    names.sort();
    let mut keys = Vec::new();
    for name in names {
        match describe_one(client, &name) {
            Err(error) if matches!(error.code(), Some(Code::UnknownKey | Code::InvalidRequest)) => {
            }
            Err(error) if error.code() == Some(Code::Forbidden) => {}
            Err(error) => return Err(error),
            Ok(key) if config.shows_type(key.key_type) => keys.push(StoredKey::all(&key)),
            Ok(_) => {}
        }
    }
    keys.retain(|versions| !versions.is_empty());
    Ok(keys)
}

/// A key's name is its label even while it is disabled, so no other key has that as an alias.
fn describe_one(client: &mut Client, name: &str) -> Answer<KeyDescription> {
    let mut key = client.admin().describe_key(name)?;
    let id = key.object_id.as_ref().and_then(|id| hex::decode(id).ok());
    if let Some(alias) = id.as_deref().and_then(as_text).filter(|_| is_unnamed(name))
        && has_key(client, key_label(alias))?
    {
        key.object_id = None;
    }
    Ok(key)
}

/// Whether the token can read a key of this name.
pub fn has_key(client: &mut Client, name: &str) -> Answer<bool> {
    let Err(error) = client.admin().describe_key(name) else { return Ok(true) };
    match error.code() {
        Some(Code::UnknownKey | Code::InvalidRequest | Code::Forbidden) => Ok(false),
        _ => Err(error),
    }
}

fn list(client: &mut Client, config: &SlotConfig, prefix: &str) -> Answer<Vec<String>> {
    let is_meant = |name: &String| name.starts_with(prefix) && config.shows_name(name);
    if let Some(names) = config.exact_names() {
        return Ok(names.iter().filter(|name| is_meant(name)).cloned().collect());
    }
    let (mut names, mut after) = (Vec::new(), (!prefix.is_empty()).then(|| prefix.to_owned()));
    loop {
        let page = client.admin().list_keys(Paging::new(after, None))?;
        names.extend(page.items.into_iter().filter(is_meant));
        if names.len() > MOST_KEYS {
            return Err(Error::Usage(format!(
                "a slot shows up to {MOST_KEYS} keys; narrow its `keys`"
            )));
        }
        after = page.next.filter(|last| last.starts_with(prefix));
        if after.is_none() {
            return Ok(names);
        }
    }
}
