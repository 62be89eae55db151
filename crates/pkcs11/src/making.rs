//! Making and destroying objects: key pairs, certificates and agreed secrets.

use cryptoki_sys::*;
use der::Decode;
use der::asn1::{ObjectIdentifier, OctetStringRef, PrintableStringRef};
use warpseal_client::{KeyType, NewKey, Operation as Kind, PublicKey, Purpose};

use crate::failure::{Failure, Result, fail};
use crate::mechanism::family;
use crate::mechanism::{Mechanism, Method};
use crate::object::{Object, Part, StoredKey, Template};
use crate::operation::Operation;
use crate::process::with;
use crate::slot::{ask, confirm, object, refresh};

/// Returns the handles of the public and of the private key.
pub fn generate(
    session: CK_SESSION_HANDLE,
    mechanism: &Mechanism,
    (public, private): (&Template<'_>, &Template<'_>),
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let Method::Generate(wanted) = mechanism.method else { return fail(CKR_MECHANISM_INVALID) };
    if private.flag(CKA_TOKEN) != Some(true) {
        return Err(inconsistent(
            "the server stores every key, so the private template needs CKA_TOKEN",
        ));
    }
    let key_type = if wanted == CKK_RSA { rsa_size(public)? } else { curve(public, wanted)? };
    public.check(CKO_PUBLIC_KEY, &[])?;
    private.check(CKO_PRIVATE_KEY, &[(CKA_SENSITIVE, true), (CKA_EXTRACTABLE, false)])?;
    for named in [public.number(CKA_KEY_TYPE)?, private.number(CKA_KEY_TYPE)?] {
        if named.is_some() && named != Some(wanted) && named != family(key_type) {
            return Err(inconsistent("CKA_KEY_TYPE is not that of the mechanism"));
        }
    }
    let either = |kind| private.get(kind).or(public.get(kind)).filter(|value| !value.is_empty());
    let id = either(CKA_ID).map(hex::encode);
    let name = match either(CKA_LABEL) {
        Some(label) => String::from_utf8_lossy(label).into(),
        None => id.clone().map_or_else(random_name, Ok)?,
    };
    let config = writable(session)
        .and_then(|()| with(|state| Ok(state.slot_of(session)?.config.clone())))?;
    if !config.shows_name(&name) || !config.shows_type(key_type) {
        return Err(inconsistent("the slot's keys or key_types would hide this key"));
    }
    let mut new = NewKey::generate(name, key_type);
    (new.purpose, new.object_id) = (Some(purpose(private, key_type)), id);
    let key = ask(session, |client| client.admin().create_key(new))
        .map_err(|failure| failure.renumbered(CKR_DATA_LEN_RANGE, CKR_DEVICE_MEMORY))?;
    let handles = with(|state| state.show(session, StoredKey::new(key).ok_or(CKR_GENERAL_ERROR)?))?;
    Ok([handle_of(&handles, Part::Public)?, handle_of(&handles, Part::Private)?])
}

/// A key has one purpose, and many programs ask for all. Then it signs; an RSA key also decrypts.
fn purpose(private: &Template<'_>, key_type: KeyType) -> Purpose {
    let asks = |kind| private.flag(kind) == Some(true);
    match (asks(CKA_SIGN), Purpose::SignAndDecrypt.suits(key_type)) {
        (true, true) if asks(CKA_DECRYPT) => Purpose::SignAndDecrypt,
        (false, true) if asks(CKA_DECRYPT) => Purpose::Decrypt,
        (false, false) if asks(CKA_DERIVE) && Purpose::Agree.suits(key_type) => Purpose::Agree,
        _ if Purpose::Sign.suits(key_type) => Purpose::Sign,
        _ => Purpose::Agree,
    }
}

fn rsa_size(public: &Template<'_>) -> Result<KeyType> {
    let exponent = public.get(CKA_PUBLIC_EXPONENT).unwrap_or(&[1, 0, 1]);
    if !exponent.iter().skip_while(|byte| **byte == 0).eq(&[1, 0, 1]) {
        return Err(inconsistent("a new RSA key has the exponent 65537"));
    }
    match public.number(CKA_MODULUS_BITS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? {
        2048 => Ok(KeyType::Rsa2048),
        3072 => Ok(KeyType::Rsa3072),
        4096 => Ok(KeyType::Rsa4096),
        _ => Err(Failure::new(CKR_KEY_SIZE_RANGE, "a new RSA key has 2048, 3072 or 4096 bits")),
    }
}

/// Programs disagree on which of two mechanisms makes an X25519 key, so the curve alone counts there.
fn curve(public: &Template<'_>, wanted: CK_KEY_TYPE) -> Result<KeyType> {
    /// GnuPG's, which older tools send.
    const OLD_ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.11591.15.1");
    let parameters = public.get(CKA_EC_PARAMS).ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    let found =
        match (ObjectIdentifier::from_der(parameters), PrintableStringRef::from_der(parameters)) {
            (Ok(OLD_ED25519), _) => Some(KeyType::Ed25519),
            (Ok(oid), _) => KeyType::ALL
                .iter()
                .copied()
                .find(|it| it.curve().is_some_and(|curve| curve.oid == oid)),
            (_, Ok(name)) if name.as_str() == "edwards25519" => Some(KeyType::Ed25519),
            (_, Ok(name)) if name.as_str() == "curve25519" => Some(KeyType::X25519),
            _ => None,
        };
    let fits = |key_type: &KeyType| {
        family(*key_type).is_some_and(|own| (own == CKK_EC) == (wanted == CKK_EC))
    };
    Ok(found.filter(fits).ok_or(CKR_CURVE_NOT_SUPPORTED)?)
}

fn random_name() -> Result<String> {
    let mut bytes = [0; 8];
    warpseal_core::fill_random(&mut bytes)?;
    Ok(format!("pkcs11-{}", hex::encode(bytes)))
}

/// Attaches a certificate to the key that it is for. Nothing else can be created.
pub fn create(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    if template.number(CKA_CLASS)? != Some(CKO_CERTIFICATE) {
        return Err(inconsistent(
            "only certificates can be written; `warpseal key import` takes keys",
        ));
    }
    if template.flag(CKA_TOKEN) != Some(true) {
        return Err(inconsistent("the server stores every certificate, so it needs CKA_TOKEN"));
    }
    template.check(CKO_CERTIFICATE, &[])?;
    let der = template.get(CKA_VALUE).ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    let subject =
        PublicKey::parse(der).map_err(|why| Failure::new(CKR_ATTRIBUTE_VALUE_INVALID, why))?;
    writable(session).and_then(|()| refresh(session, None))?;
    let key = with(|state| {
        Ok(state.slot_of(session)?.visible().find_map(|(_, object)| match object {
            Object::Stored(_, key) if key.public == subject => Some(key.key_name()),
            _ => None,
        }))
    })?;
    let key = key.ok_or_else(|| inconsistent("the certificate is for none of the slot's keys"))?;
    let key = ask(session, |client| client.admin().certify_key(key, der))?;
    let handles = with(|state| state.show(session, StoredKey::new(key).ok_or(CKR_GENERAL_ERROR)?))?;
    handle_of(&handles, Part::Certificate(0))
}

/// A private key takes all its versions with it, if the server's guard was lifted.
pub fn destroy(session: CK_SESSION_HANDLE, handle: CK_OBJECT_HANDLE) -> Result {
    match object(session, handle)? {
        Object::Secret { .. } => {}
        Object::Stored(Part::Private, key) => {
            writable(session).and_then(|()| confirm(session, &key))?;
            ask(session, |client| client.admin().delete_key(&key.name)).map_err(|failure| {
                failure.renumbered(CKR_FUNCTION_REJECTED, CKR_ACTION_PROHIBITED)
            })?;
            with(|state| state.slot_of(session).map(|slot| slot.hide(|name| name == key.name)))?;
        }
        Object::Stored(..) => {
            return Err(Failure::new(CKR_ACTION_PROHIBITED, "this goes with its private key"));
        }
    }
    with(|state| state.slot_of(session).map(|slot| drop(slot.objects.remove(&handle))))
}

/// The secret is an object of the session, and can be read.
pub fn derive(
    session: CK_SESSION_HANDLE,
    mechanism: Mechanism,
    key: CK_OBJECT_HANDLE,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    if [CKA_TOKEN, CKA_SENSITIVE].iter().any(|kind| template.flag(*kind) == Some(true)) {
        return Err(inconsistent("an agreed secret is for reading: neither stored nor sensitive"));
    }
    template.check(CKO_SECRET_KEY, &[(CKA_EXTRACTABLE, true)])?;
    // Some wrap the point in DER. No raw one has the length of a wrapped one.
    let is_raw = [29, 32, 33, 49, 57, 65, 97].contains(&mechanism.bytes.len());
    let wrapped = <&OctetStringRef>::from_der(&mechanism.bytes).ok().filter(|_| !is_raw);
    let peer = wrapped.map_or(&mechanism.bytes[..], OctetStringRef::as_bytes).to_vec();
    let mut value = Operation::new(session, Kind::Agree, mechanism, key)?
        .update(&peer)?
        .finish(session, &[])?;

    // The standard cuts from the front.
    let len = template
        .number(CKA_VALUE_LEN)?
        .filter(|len| *len > 0)
        .map_or(value.len(), |len| len as usize);
    let surplus = value.len().checked_sub(len).ok_or(CKR_KEY_SIZE_RANGE)?;
    value.drain(..surplus);
    let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);
    let [label, id] = [CKA_LABEL, CKA_ID].map(|it| template.get(it).unwrap_or_default().into());
    with(|state| state.add(session, Object::Secret { session, key_type, value, label, id }))
}

fn writable(session: CK_SESSION_HANDLE) -> Result {
    with(|state| match state.session(session)?.flags & CKF_RW_SESSION {
        0 => fail(CKR_SESSION_READ_ONLY),
        _ => Ok(()),
    })
}

fn handle_of(handles: &[(Part, CK_OBJECT_HANDLE)], part: Part) -> Result<CK_OBJECT_HANDLE> {
    Ok(handles.iter().find(|(own, _)| *own == part).ok_or(CKR_GENERAL_ERROR)?.1)
}

fn inconsistent(why: &str) -> Failure {
    Failure::new(CKR_TEMPLATE_INCONSISTENT, why)
}
