//! Certificates. The server keeps a chain for each version of a key, with the key's own first.

use std::sync::Arc;

use cryptoki_sys::*;
use der::Decode;
use warpseal_client::{Der, PublicKey};
use warpseal_core::Certificate;

use crate::failure::{Failure, Result, inconsistent};
use crate::object::{Object, Part, StoredKey, Template};
use crate::process::with;
use crate::slot::{ask, refresh, reload};

/// Attaches a certificate to the key that it is for, or else to each chain that lacks it as its next.
pub fn create(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    if template.flag(CKA_TOKEN) != Some(true) {
        return Err(inconsistent("the server stores every certificate, so it needs CKA_TOKEN"));
    }
    template.check(CKO_CERTIFICATE, &[])?;
    let der = template.get(CKA_VALUE).ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    let new = Certificate::from_der(der).map_err(|_| {
        Failure::new(CKR_ATTRIBUTE_VALUE_INVALID, "this is not an X.509 certificate in DER")
    })?;
    with(|state| state.check_writable(session)).and_then(|()| refresh(session, None))?;
    let keys: Vec<Arc<StoredKey>> = with(|state| {
        let pinned = state.slot_of(session)?.visible().filter_map(|(_, object)| match object {
            Object::Stored(Part::Public, key) if key.is_pinned => Some(key.clone()),
            _ => None,
        });
        Ok(pinned.collect())
    })?;

    // An issuer's key may be of a type that Warpseal lacks.
    let subject = PublicKey::parse(der).ok();
    if let Some(key) = keys.iter().find(|key| Some(&key.public) == subject.as_ref()) {
        edit(session, key, |chain| *chain = vec![Der(der.into())])?;
        return handle(session, key, 0);
    }
    let is_issued = |last: &[u8]| {
        Certificate::from_der(last).is_ok_and(|Certificate { facts, .. }| {
            facts.issuer == new.facts.subject && facts.issuer != facts.subject
        })
    };
    let mut first = None;
    for key in keys.iter().filter(|key| key.certificates.last().is_some_and(|it| is_issued(it))) {
        let len = edit(session, key, |chain| {
            if chain.last().is_some_and(|last| is_issued(&last.0)) {
                chain.push(Der(der.into()));
            }
        })?;
        first = first.or(Some(handle(session, key, len.saturating_sub(1))?));
    }
    first.ok_or_else(|| {
        inconsistent(
            "the certificate is for none of the slot's keys, and next in none of their chains",
        )
    })
}

/// The issuers' certificates go with the key's own.
pub fn destroy(session: CK_SESSION_HANDLE, key: &StoredKey, ordinal: usize) -> Result {
    let der = &key.certificates[ordinal];
    let remove = |chain: &mut Vec<Der>| match chain.iter().position(|it| it.0 == *der) {
        Some(0) => chain.clear(),
        Some(index) => drop(chain.remove(index)),
        None => {}
    };
    edit(session, key, remove).map(drop)
}

/// Changes the chain as the server now has it, and returns its length. A version that is gone has none.
fn edit(
    session: CK_SESSION_HANDLE,
    key: &StoredKey,
    change: impl FnOnce(&mut Vec<Der>),
) -> Result<usize> {
    let mut versions = reload(session, &key.name)?.into_iter().flat_map(|it| it.versions);
    let own = versions.find(|it| it.version == key.version && it.public_key == key.public);
    let Some(before) = own.map(|version| version.certificates) else { return Ok(0) };
    let mut chain = before.clone();
    change(&mut chain);
    let len = chain.len();
    if chain != before {
        ask(session, |client| client.admin().set_certificates(key.key_name(), chain))?;
        reload(session, &key.name)?;
    }
    Ok(len)
}

fn handle(session: CK_SESSION_HANDLE, key: &StoredKey, ordinal: usize) -> Result<CK_OBJECT_HANDLE> {
    let part = Part::Certificate(ordinal);
    with(|state| state.slot_of(session)?.handle((&key.name, key.version), part))
}
