//! A slot's dealings with its server: logging in, and finding keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cryptoki_sys::*;
use warpseal_client::{Client, Code, Error, Paging};

use crate::config::SlotConfig;
use crate::failure::{Failure, Result, fail};
use crate::object::{StoredKey, Template};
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
        CKU_CONTEXT_SPECIFIC if is_logged_in => return Ok(()),
        _ => return fail(CKR_USER_TYPE_INVALID),
    }
    let config =
        slot.client.clone().token(str::from_utf8(pin).map_err(|_| CKR_PIN_INCORRECT)?.trim());
    let client = Client::connect(&config).map_err(|error| match error.code() {
        Some(Code::Unauthenticated) => Failure::new(CKR_PIN_INCORRECT, error),
        _ => Failure::new(CKR_DEVICE_ERROR, error),
    })?;
    with(|state| {
        // Another token may see other keys.
        let slot = state.slot_of(session)?;
        (slot.login, slot.listed_at) =
            (Some(Login { config: config.into(), idle: vec![client] }), None);
        slot.hide(|_| true);
        Ok(())
    })
}

pub fn log_out(session: CK_SESSION_HANDLE) -> Result {
    with(|state| {
        Ok(state.slot_of(session)?.login.take().map(drop).ok_or(CKR_USER_NOT_LOGGED_IN)?)
    })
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
    let mut client = idle.map_or_else(|| Client::connect(&config), Ok)?;
    let answer = calls(&mut client);
    if !matches!(answer, Err(Error::Connection(_) | Error::InDoubt(_) | Error::Protocol(_))) {
        let _ = with(|state| {
            let login = state.slot_of(session)?.login.as_mut();
            let same =
                login.filter(|it| Arc::ptr_eq(&it.config, &config) && it.idle.len() < MOST_IDLE);
            same.into_iter().zip([client]).for_each(|(login, client)| login.idle.push(client));
            Ok(())
        });
    }
    Ok(answer?)
}

pub fn start_search(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result {
    let label = template.get(CKA_LABEL).and_then(|label| str::from_utf8(label).ok());
    refresh(session, label.filter(|label| !label.is_empty()))?;
    with(|state| {
        let visible = state.slot_of(session)?.visible();
        let mut found: Vec<_> =
            visible.filter(|(_, object)| object.matches(template)).map(|it| it.0).collect();
        found.reverse();
        match &mut state.session(session)?.found {
            Some(_) => return fail(CKR_OPERATION_ACTIVE),
            idle => *idle = Some(found),
        }
        Ok(())
    })
}

/// Asks the server about one key, or about all. While it is away, what was known stands.
pub fn refresh(session: CK_SESSION_HANDLE, only: Option<&str>) -> Result {
    let stale = with(|state| {
        let slot = state.slot_of(session)?;
        let is_fresh =
            slot.login.is_none() || slot.listed_at.is_some_and(|at| at.elapsed() < FRESH);
        Ok((!is_fresh).then(|| (slot.config.clone(), slot.has_shown_any())))
    })?;
    let Some((config, knows_some)) = stale else { return Ok(()) };
    let keys = match ask(session, |client| describe(client, &config, only)) {
        Err(failure) if failure.code == CKR_DEVICE_ERROR && knows_some => return Ok(()),
        keys => keys?,
    };
    with(|state| {
        let slot = state.slot_of(session)?;
        let is_absent =
            |name: &str| keys.binary_search_by(|key| key.name.as_str().cmp(name)).is_err();
        slot.hide(|name| only.is_none_or(|only| only == name) && is_absent(name));
        slot.listed_at = only.map_or(Some(Instant::now()), |_| slot.listed_at);
        keys.into_iter().try_for_each(|key| state.show(session, key).map(drop))
    })
}

/// The keys that the slot shows, in the order of their names.
fn describe(
    client: &mut Client,
    config: &SlotConfig,
    only: Option<&str>,
) -> std::result::Result<Vec<StoredKey>, Error> {
    let mut names = match (only, config.exact_names()) {
        (Some(name), _) => Vec::from_iter(config.shows_name(name).then(|| name.into())),
        (_, Some(names)) => names.into(),
        _ => list(client, config)?,
    };
    names.sort();
    let mut keys = Vec::new();
    for name in names {
        match client.admin().describe_key(&name) {
            Err(error) if matches!(error.code(), Some(Code::UnknownKey | Code::InvalidRequest)) => {
            }
            key => keys.extend(
                StoredKey::new(key?).filter(|key| config.shows_type(key.public.key_type())),
            ),
        }
    }
    Ok(keys)
}

fn list(client: &mut Client, config: &SlotConfig) -> std::result::Result<Vec<String>, Error> {
    let (mut names, mut after) = (Vec::new(), None);
    loop {
        let page = client.admin().list_keys(Paging::new(after, None))?;
        names.extend(page.items.into_iter().filter(|name| config.shows_name(name)));
        if names.len() > MOST_KEYS {
            return Err(Error::Usage(format!(
                "a slot shows up to {MOST_KEYS} keys; narrow its `keys`"
            )));
        }
        after = page.next;
        if after.is_none() {
            return Ok(names);
        }
    }
}
