//! Certificates. The server keeps a chain for each version of a key, with the key's own first.

use std::collections::BTreeSet;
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
    Certificate::from_der(der).map_err(|_| {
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
        edit(session, key, |chain| {
            if chain.first().is_none_or(|own| own.0 != der) {
                *chain = with_issuers(der, &keys);
            }
        })?;
        return handle(session, key, 0);
    }
    let mut first = None;
    for key in keys.iter().filter(|key| place(&key.certificates, der).is_some()) {
        let mut ordinal = None;
        edit(session, key, |chain| {
            let Some(at) = place(&Vec::from_iter(chain.iter().map(|it| it.0.clone())), der) else {
                return;
            };
            let keeps_rest = chain.get(at + 1).is_some_and(|next| follows(der, &next.0));
            chain.splice(at..if keeps_rest { at + 1 } else { chain.len() }, [Der(der.into())]);
            ordinal = Some(at);
        })?;
        first = first.or(ordinal.map(|ordinal| handle(session, key, ordinal)).transpose()?);
    }
    // It may have joined a chain together with the certificate that it issued.
    let held =
        keys.iter().find_map(|key| Some((key, key.certificates.iter().position(|it| it == der)?)));
    let held = held.map(|(key, ordinal)| handle(session, key, ordinal)).transpose()?;
    first.or(held).ok_or_else(|| {
        inconsistent(
            "the certificate is for none of the slot's keys, and next in none of their chains",
        )
    })
}

/// Whether `next` follows `last` in a chain.
fn follows(last: &[u8], next: &[u8]) -> bool {
    match [last, next].map(Certificate::from_der) {
        [Ok(last), Ok(next)] => last.is_from(&next) && !last.is_from(&last),
        _ => false,
    }
}

/// Where an issuer's certificate belongs in a chain that lacks it: at the end, or in place of the
/// one that it renews.
fn place(chain: &[Vec<u8>], der: &[u8]) -> Option<usize> {
    let new = Certificate::from_der(der).ok()?;
    let is_renewed = |held: &Vec<u8>| Certificate::from_der(held).is_ok_and(|old| new.renews(&old));
    let fits = |at: &usize| follows(&chain[at - 1], der) && chain.get(*at).is_none_or(is_renewed);
    (1..=chain.len()).find(fits).filter(|_| chain.iter().all(|held| held != der))
}

/// A certificate, and the issuers that follow it beyond doubt in the chains of other keys. Java
/// writes no issuer that it can already see.
fn with_issuers(der: &[u8], keys: &[Arc<StoredKey>]) -> Vec<Der> {
    let known = BTreeSet::from_iter(keys.iter().flat_map(|key| key.certificates.iter().skip(1)));
    let (mut chain, mut last) = (vec![Der(der.into())], der);
    while let [next] = Vec::from_iter(known.iter().copied().filter(|next| follows(last, next)))[..]
        && chain.iter().all(|own| own.0 != *next)
    {
        chain.push(Der(next.clone()));
        last = next;
    }
    chain
}

/// The issuers' certificates go with the key's own.
pub fn destroy(session: CK_SESSION_HANDLE, key: &StoredKey, ordinal: usize) -> Result {
    let der = &key.certificates[ordinal];
    let remove = |chain: &mut Vec<Der>| match chain.iter().position(|it| it.0 == *der) {
        Some(0) => chain.clear(),
        Some(index) => drop(chain.remove(index)),
        None => {}
    };
    edit(session, key, remove)
}

/// Changes the chain as the server now has it. A version that is gone has none.
fn edit(session: CK_SESSION_HANDLE, key: &StoredKey, change: impl FnOnce(&mut Vec<Der>)) -> Result {
    let mut versions = reload(session, &key.name)?.into_iter().flat_map(|it| it.versions);
    let own = versions.find(|it| it.version == key.version && it.public_key == key.public);
    let Some(before) = own.map(|version| version.certificates) else { return Ok(()) };
    let mut chain = before.clone();
    change(&mut chain);
    if chain != before {
        ask(session, |client| client.admin().set_certificates(key.key_name(), chain))?;
        reload(session, &key.name)?;
    }
    Ok(())
}

fn handle(session: CK_SESSION_HANDLE, key: &StoredKey, ordinal: usize) -> Result<CK_OBJECT_HANDLE> {
    let part = Part::Certificate(ordinal);
    with(|state| state.slot_of(session)?.handle((&key.name, key.version), part))
}
