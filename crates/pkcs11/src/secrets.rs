//! Secrets from an agreement or an encapsulation. Each is an object of its session, and can be read.

use cryptoki_sys::*;
use der::Decode;
use der::asn1::OctetStringRef;
use warpseal_client::Operation as Kind;
use warpseal_core::lattice::SECRET_LEN;
use warpseal_core::split_encapsulation;
use zeroize::Zeroizing;

use crate::failure::{Result, inconsistent};
use crate::mechanism::Mechanism;
use crate::object::{Object, Template, random_hex};
use crate::operation::Operation;
use crate::process::with;

pub fn derive(
    session: CK_SESSION_HANDLE,
    mechanism: Mechanism,
    key: CK_OBJECT_HANDLE,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let len = wanted_len(template)?;
    // Some wrap the point in DER. No raw one has the length of a wrapped one.
    let is_raw = [29, 32, 33, 49, 57, 65, 97].contains(&mechanism.bytes.len());
    let wrapped = <&OctetStringRef>::from_der(&mechanism.bytes).ok().filter(|_| !is_raw);
    let peer = wrapped.map_or(&mechanism.bytes[..], OctetStringRef::as_bytes).to_vec();
    let mut value = Operation::new(session, Kind::Agree, mechanism, key)?
        .update(&peer)?
        .finish(session, &[])?;

    // The standard cuts from the front.
    let surplus = len.map_or(Some(0), |len| value.len().checked_sub(len));
    value.drain(..surplus.ok_or(CKR_KEY_SIZE_RANGE)?);
    keep(session, value, template)
}

/// Returns the ciphertext, and the secret's handle.
pub fn encapsulate(
    session: CK_SESSION_HANDLE,
    operation: Operation,
    template: &Template<'_>,
) -> Result<(Vec<u8>, CK_OBJECT_HANDLE)> {
    check_whole(template)?;
    let both = operation.finish(session, &[])?;
    let (ciphertext, secret) = split_encapsulation(&both);
    Ok((ciphertext.into(), keep(session, secret.to_vec().into(), template)?))
}

pub fn decapsulate(
    session: CK_SESSION_HANDLE,
    operation: Operation,
    ciphertext: &[u8],
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    check_whole(template)?;
    let operation = operation
        .update(ciphertext)
        .map_err(|it| it.renumbered(CKR_ENCRYPTED_DATA_LEN_RANGE, CKR_WRAPPED_KEY_LEN_RANGE))?;
    keep(session, operation.finish(session, &[])?, template)
}

/// The standard has no rule for cutting a secret of ML-KEM.
fn check_whole(template: &Template<'_>) -> Result {
    match wanted_len(template)? {
        None | Some(SECRET_LEN) => Ok(()),
        Some(_) => Err(inconsistent("a secret of ML-KEM has 32 bytes")),
    }
}

/// Fails unless the template is one for a secret that can be read.
fn wanted_len(template: &Template<'_>) -> Result<Option<usize>> {
    if [CKA_TOKEN, CKA_SENSITIVE].iter().any(|kind| template.flag(*kind) == Some(true)) {
        return Err(inconsistent("a shared secret is for reading: neither stored nor sensitive"));
    }
    template.check(CKO_SECRET_KEY, &[(CKA_EXTRACTABLE, true)])?;
    Ok(template.number(CKA_VALUE_LEN)?.filter(|len| *len > 0).map(|len| len as usize))
}

fn keep(
    session: CK_SESSION_HANDLE,
    value: Zeroizing<Vec<u8>>,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);
    let [label, id] = [CKA_LABEL, CKA_ID].map(|it| template.get(it).unwrap_or_default().into());
    let secret = Object::Secret { session, unique_id: random_hex()?, key_type, value, label, id };
    with(|state| state.add(session, secret))
}
