//! Making keys on the server: generated there, or imported.

use cryptoki_sys::*;
use der::asn1::{ObjectIdentifier, PrintableStringRef, UintRef};
use der::{Decode, Encode};
use warpseal_client::{KeyType, NewKey, PrivateKey, Purpose};
use warpseal_wire::admin::check_name;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result, inconsistent};
use crate::mechanism::{PARAMETER_SETS, family};
use crate::object::{Part, StoredKey, Template, UNNAMED, as_text, random_hex};
use crate::process::with;
use crate::slot::ask;
use crate::{certificates, session_keys};

/// What no private key of the server can be otherwise.
const GUARDED: &[(CK_ATTRIBUTE_TYPE, bool)] = &[(CKA_SENSITIVE, true), (CKA_EXTRACTABLE, false)];

/// Returns the handles of the public and of the private key.
pub fn generate(
    session: CK_SESSION_HANDLE,
    wanted: CK_KEY_TYPE,
    (public, private): (&Template<'_>, &Template<'_>),
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let key_type = match wanted {
        CKK_RSA => rsa_size(public)?,
        CKK_ML_DSA | CKK_ML_KEM => lattice(public, private, wanted)?,
        _ => curve(public, wanted)?,
    };
    public.check(CKO_PUBLIC_KEY, &[])?;
    private.check(CKO_PRIVATE_KEY, GUARDED)?;
    for named in [public.number(CKA_KEY_TYPE)?, private.number(CKA_KEY_TYPE)?] {
        if named.is_some() && named != Some(wanted) && named != family(key_type) {
            return Err(inconsistent("CKA_KEY_TYPE is not that of the mechanism"));
        }
    }
    let either = |kind| private.get(kind).or(public.get(kind)).filter(|value| !value.is_empty());
    let (label, id) = (either(CKA_LABEL), either(CKA_ID));
    let mut new = NewKey::generate(name(label, id)?, key_type);
    (new.purpose, new.object_id) = (Some(purpose(private, key_type)), id.map(hex::encode));
    check_shown(session, &new.name, key_type)?;
    match (private.flag(CKA_TOKEN), label.or(id)) {
        (Some(true), _) => store(session, new),
        (_, None) => session_keys::generate(session, new),
        // It would look like any key of the server, and then vanish.
        _ => Err(inconsistent("a key with a label or an id is stored, so it needs CKA_TOKEN")),
    }
}

/// Stores a certificate or a private key.
pub fn create(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    match template.number(CKA_CLASS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? {
        CKO_CERTIFICATE => certificates::create(session, template),
        CKO_PRIVATE_KEY => import(session, template),
        _ => Err(inconsistent("only certificates and private keys can be written")),
    }
}

fn import(session: CK_SESSION_HANDLE, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    if template.flag(CKA_TOKEN) != Some(true) {
        return Err(inconsistent("the server stores every imported key, so it needs CKA_TOKEN"));
    }
    template.check(CKO_PRIVATE_KEY, GUARDED)?;
    let key = private_key(template)?;
    let key_type = key.public_key().key_type();
    let [label, id] = [CKA_LABEL, CKA_ID].map(|it| template.get(it).filter(|it| !it.is_empty()));
    // Java gives its alias as the id, and no label.
    let name = match id.and_then(as_text).filter(|_| label.is_none()) {
        Some(alias) if check_name("key", alias).is_ok() => alias.into(),
        Some(_) => name(None, None)?,
        None => name(label, id)?,
    };
    let mut new = NewKey::import(name, &key.into());
    (new.purpose, new.object_id) = (Some(purpose(template, key_type)), id.map(hex::encode));
    check_shown(session, &new.name, key_type)?;
    let stored = store(session, new);
    // The key is in a connection's buffer until that is freed.
    with(|state| {
        state.slot_of(session)?.login.iter_mut().for_each(|login| login.idle.clear());
        Ok(())
    })?;
    stored.map(|[_, private]| private)
}

fn private_key(template: &Template<'_>) -> Result<PrivateKey> {
    let get = |kind| template.get(kind).ok_or(CKR_TEMPLATE_INCOMPLETE);
    let key = match template.number(CKA_KEY_TYPE)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? {
        CKK_RSA => {
            // PKCS#1 has a version, and then the same numbers in the order of their attributes.
            let mut numbers = vec![&[0][..], get(CKA_MODULUS)?];
            for kind in CKA_PUBLIC_EXPONENT..=CKA_COEFFICIENT {
                numbers.push(get(kind)?);
            }
            let numbers: der::Result<Vec<_>> = numbers.into_iter().map(UintRef::new).collect();
            let der =
                numbers.and_then(|it| it.to_der()).map_err(|_| CKR_ATTRIBUTE_VALUE_INVALID)?;
            PrivateKey::from_bytes(KeyType::Rsa, &Zeroizing::new(der))
        }
        kind @ (CKK_ML_DSA | CKK_ML_KEM) => {
            let key_type = lattice(template, template, kind)?;
            let [seed, expanded] = [CKA_SEED, CKA_VALUE]
                .map(|it| template.get(it).map(|bytes| PrivateKey::from_bytes(key_type, bytes)));
            match (seed, expanded) {
                (Some(Ok(one)), Some(Ok(other))) if one.public_key() != other.public_key() => {
                    return Err(inconsistent("CKA_SEED and CKA_VALUE are of different keys"));
                }
                (_, Some(Err(why))) => Err(why),
                (seed, expanded) => seed.or(expanded).ok_or(CKR_TEMPLATE_INCOMPLETE)?,
            }
        }
        CKK_EC => {
            // The scalar is a big integer, which may have lost or gained leading zeros.
            let (key_type, scalar) = (curve(template, CKK_EC)?, get(CKA_VALUE)?);
            let width = key_type.curve().map_or(0, |curve| curve.width);
            let scalar = scalar.strip_prefix(&[0]).filter(|it| it.len() == width).unwrap_or(scalar);
            let zeros = vec![0; width.saturating_sub(scalar.len())];
            PrivateKey::from_bytes(key_type, &Zeroizing::new([&zeros, scalar].concat()))
        }
        kind @ (CKK_EC_EDWARDS | CKK_EC_MONTGOMERY) => {
            PrivateKey::from_bytes(curve(template, kind)?, get(CKA_VALUE)?)
        }
        _ => return Err(inconsistent("the module has no keys of this type")),
    };
    key.map_err(|why| Failure::new(CKR_ATTRIBUTE_VALUE_INVALID, why))
}

fn name(label: Option<&[u8]>, id: Option<&[u8]>) -> Result<String> {
    Ok(match (label, id) {
        (Some(label), _) => String::from_utf8_lossy(label).into(),
        (None, Some(id)) => hex::encode(id),
        (None, None) => format!("{UNNAMED}{}", random_hex()?),
    })
}

fn check_shown(session: CK_SESSION_HANDLE, name: &str, key_type: KeyType) -> Result {
    let config = with(|state| Ok(state.slot_of(session)?.config.clone()))?;
    match config.shows_name(name) && config.shows_type(key_type) {
        true => Ok(()),
        false => Err(inconsistent("the slot's keys or key_types would hide this key")),
    }
}

/// Returns the handles of the public and of the private key.
fn store(session: CK_SESSION_HANDLE, new: NewKey) -> Result<[CK_OBJECT_HANDLE; 2]> {
    with(|state| state.check_writable(session))?;
    let key = ask(session, |client| client.admin().create_key(new))
        .map_err(|failure| failure.renumbered(CKR_DATA_LEN_RANGE, CKR_DEVICE_MEMORY))?;
    with(|state| {
        state.show(session, StoredKey::all(&key))?;
        let (slot, version) = (state.slot_of(session)?, (key.name.as_str(), key.latest_version));
        Ok([slot.handle(version, Part::Public)?, slot.handle(version, Part::Private)?])
    })
}

/// A key has one purpose, and many programs ask for all. Then it signs; an RSA key also decrypts.
fn purpose(private: &Template<'_>, key_type: KeyType) -> Purpose {
    let asks = |kind| private.flag(kind) == Some(true);
    match (asks(CKA_SIGN), Purpose::SignAndDecrypt.suits(key_type)) {
        (true, true) if asks(CKA_DECRYPT) => Purpose::SignAndDecrypt,
        (false, true) if asks(CKA_DECRYPT) => Purpose::Decrypt,
        (false, false) if asks(CKA_DERIVE) && Purpose::Agree.suits(key_type) => Purpose::Agree,
        _ => Purpose::usual(key_type),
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

fn lattice(public: &Template<'_>, private: &Template<'_>, wanted: CK_KEY_TYPE) -> Result<KeyType> {
    let set = public.number(CKA_PARAMETER_SET)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    if private.number(CKA_PARAMETER_SET)?.is_some_and(|own| own != set) {
        return Err(inconsistent("the templates name different parameter sets"));
    }
    let row = PARAMETER_SETS.iter().find(|row| (row.1, row.2) == (wanted, set));
    Ok(row.ok_or(CKR_PARAMETER_SET_NOT_SUPPORTED)?.0)
}
