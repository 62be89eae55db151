//! Objects and their attributes.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use cryptoki_sys::*;
use der::asn1::OctetStringRef;
use der::{Decode, Encode};
use warpseal_client::{KeyDescription, KeyName, KeyVersion, Operation, PublicKey, Purpose};
use warpseal_core::Certificate;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result, fail};
use crate::mechanism::{MECHANISMS, Mechanism, Method, family, parameter_set};

/// What the name of a key begins with if its program gave it none. 16 hex digits follow.
pub const UNNAMED: &str = "pkcs11-";

/// Attributes that a caller gave.
pub struct Template<'a>(pub Vec<(CK_ATTRIBUTE_TYPE, &'a [u8])>);

#[derive(Clone)]
pub enum Object {
    Stored(Part, Arc<StoredKey>),
    /// What an agreement or an encapsulation gave. It ends with its session.
    Secret {
        session: CK_SESSION_HANDLE,
        unique_id: String,
        key_type: CK_KEY_TYPE,
        value: Zeroizing<Vec<u8>>,
        label: Vec<u8>,
        id: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Private,
    Public,
    /// By its place in the chain.
    Certificate(usize),
}

/// One version of a key that the server holds.
pub struct StoredKey {
    pub name: String,
    pub public: PublicKey,
    pub purpose: Purpose,
    pub version: u32,
    /// Whether it is shown as `LABEL@VERSION`, which a rotation does not change.
    pub is_pinned: bool,
    /// The session that it ends with, unless it is an object of the token.
    pub session: Option<CK_SESSION_HANDLE>,
    /// When the server last said that its name still stands for it.
    pub confirmed_at: Mutex<Instant>,
    pub label: String,
    pub id: Vec<u8>,
    has_private: bool,
    is_imported: bool,
    is_exportable: bool,
    pub certificates: Vec<Vec<u8>>,
}

impl<'a> Template<'a> {
    pub fn get(&self, wanted: CK_ATTRIBUTE_TYPE) -> Option<&'a [u8]> {
        self.0.iter().find(|(kind, _)| *kind == wanted).map(|(_, value)| *value)
    }

    pub fn flag(&self, wanted: CK_ATTRIBUTE_TYPE) -> Option<bool> {
        self.get(wanted).map(|value| value.iter().any(|byte| *byte != 0))
    }

    pub fn number(&self, wanted: CK_ATTRIBUTE_TYPE) -> Result<Option<CK_ULONG>> {
        let number = self.get(wanted).map(|value| value.try_into().map(CK_ULONG::from_ne_bytes));
        Ok(number.transpose().map_err(|_| CKR_ATTRIBUTE_VALUE_INVALID)?)
    }

    /// Fails if it has two values for an attribute, or asks for an object that is not of this class or
    /// lacks one of these flags.
    pub fn check(&self, class: CK_OBJECT_CLASS, flags: &[(CK_ATTRIBUTE_TYPE, bool)]) -> Result {
        let twice = self.0.iter().find(|(kind, value)| self.get(*kind) != Some(value));
        let other_class = self.number(CKA_CLASS)?.filter(|own| *own != class).map(|_| CKA_CLASS);
        let other_flag = flags.iter().find(|(kind, due)| self.flag(*kind) == Some(!due));
        match twice.map(|it| it.0).or(other_class).or(other_flag.map(|it| it.0)) {
            Some(kind) => Err(Failure::new(
                CKR_TEMPLATE_INCONSISTENT,
                format!("the attribute {kind:#x} cannot have the value that the template gives it"),
            )),
            None => Ok(()),
        }
    }
}

impl StoredKey {
    /// The version that the server uses unless one is named, and then each one that is not retired
    /// under its number. There are none if the key is disabled, or of a type that PKCS#11 lacks.
    pub fn all(key: &KeyDescription) -> Vec<Self> {
        if key.disabled || family(key.key_type).is_none() {
            return Vec::new();
        }
        let latest = key.versions.iter().filter(|it| it.version == key.latest_version);
        let pinned = key.versions.iter().filter(|it| it.version >= key.min_version);
        let latest = latest.map(|version| Self::new(key, version, false));
        latest.chain(pinned.map(|version| Self::new(key, version, true))).collect()
    }

    fn new(key: &KeyDescription, version: &KeyVersion, is_pinned: bool) -> Self {
        let id = key.object_id.as_ref().and_then(|id| hex::decode(id).ok());
        // Java names a key only after it has been made, and through its id.
        let alias = id.as_deref().and_then(as_text).filter(|_| is_unnamed(&key.name));
        let label = alias.unwrap_or(&key.name);
        let (label, id) = match is_pinned {
            true => (format!("{label}@{}", version.version), None),
            false => (label.to_owned(), id),
        };
        Self {
            name: key.name.clone(),
            public: version.public_key.clone(),
            purpose: key.purpose,
            version: version.version,
            is_pinned,
            session: None,
            confirmed_at: Instant::now().into(),
            id: id.unwrap_or_else(|| label.clone().into()),
            label,
            has_private: key.private,
            is_imported: version.imported,
            is_exportable: key.exportable,
            certificates: version.certificates.iter().map(|der| der.0.clone()).collect(),
        }
    }

    pub fn key_name(&self) -> KeyName {
        KeyName::new(&self.name).with_version(self.version)
    }

    pub fn parts(&self) -> Vec<Part> {
        let keys = self.has_private.then_some(Part::Private).into_iter().chain([Part::Public]);
        keys.chain((0..self.certificates.len()).map(Part::Certificate)).collect()
    }

    fn of_key(&self, is_private: bool, kind: CK_ATTRIBUTE_TYPE) -> Result<Vec<u8>> {
        let (key_type, rsa) = (self.public.key_type(), self.public.rsa());
        let set = parameter_set(key_type);
        let may = |operation| flag(self.purpose.allows(operation));
        Ok(match (kind, is_private, rsa) {
            (CKA_CLASS, true, _) => number(CKO_PRIVATE_KEY),
            (CKA_CLASS, false, _) => number(CKO_PUBLIC_KEY),
            (CKA_KEY_TYPE, ..) => number(family(key_type).ok_or(CKR_GENERAL_ERROR)?),
            (CKA_LOCAL, ..) => flag(!self.is_imported),
            (CKA_KEY_GEN_MECHANISM, ..) => {
                let makes = |method| family(key_type).map(Method::Generate) == Some(method);
                let row = MECHANISMS.iter().find(|row| makes(row.1) && !self.is_imported);
                number(row.map_or(CK_UNAVAILABLE_INFORMATION, |row| row.0))
            }
            (CKA_ALLOWED_MECHANISMS, ..) => {
                let serves = |mechanism: Mechanism| {
                    let mut operations = self.purpose.operations().iter();
                    operations.any(|operation| mechanism.scheme(key_type, *operation).is_ok())
                };
                let all = MECHANISMS.iter().map(|row| row.0);
                all.filter(|it| Mechanism::new(*it).is_ok_and(serves)).flat_map(number).collect()
            }
            (CKA_WRAP_WITH_TRUSTED, true, _) => flag(false),
            (CKA_SUBJECT | CKA_START_DATE | CKA_END_DATE, ..) => Vec::new(),
            (CKA_PUBLIC_KEY_INFO, ..) => self.public.to_der(),
            (CKA_DERIVE, ..) => may(Operation::Agree),
            (CKA_SIGN, true, _) | (CKA_VERIFY, false, _) => may(Operation::Sign),
            (CKA_DECRYPT, true, _) | (CKA_ENCRYPT, false, _) => may(Operation::Decrypt),
            (CKA_DECAPSULATE, true, _) | (CKA_ENCAPSULATE, false, _) => may(Operation::Decapsulate),
            (CKA_PARAMETER_SET, ..) => number(set.ok_or(CKR_ATTRIBUTE_TYPE_INVALID)?),
            (CKA_VALUE, false, _) if set.is_some() => self.public.as_bytes().into(),
            (CKA_SEED, true, _) if set.is_some() => return fail(CKR_ATTRIBUTE_SENSITIVE),
            (CKA_SENSITIVE, true, _) => flag(true),
            (CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE, true, _) => {
                flag(!self.is_imported && !self.is_exportable)
            }
            (
                CKA_EXTRACTABLE | CKA_ALWAYS_AUTHENTICATE | CKA_SIGN_RECOVER | CKA_UNWRAP,
                true,
                _,
            ) => flag(false),
            (CKA_VERIFY_RECOVER | CKA_WRAP | CKA_TRUSTED, false, _) => flag(false),
            (CKA_VALUE, true, None) | (CKA_PRIVATE_EXPONENT..=CKA_COEFFICIENT, true, Some(_)) => {
                return fail(CKR_ATTRIBUTE_SENSITIVE);
            }
            (CKA_MODULUS, _, Some(key)) => key.modulus().into(),
            (CKA_MODULUS_BITS, _, Some(key)) => number(key.bits() as CK_ULONG),
            (CKA_PUBLIC_EXPONENT, _, Some(key)) => {
                key.exponent().to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect()
            }
            (CKA_EC_PARAMS, _, None) => {
                encoded(key_type.curve().ok_or(CKR_ATTRIBUTE_TYPE_INVALID)?.oid.to_der())?
            }
            (CKA_EC_POINT, _, None) if set.is_none() => {
                encoded(OctetStringRef::new(self.public.as_bytes()).and_then(|it| it.to_der()))?
            }
            _ => return fail(CKR_ATTRIBUTE_TYPE_INVALID),
        })
    }

    fn of_certificate(&self, ordinal: usize, kind: CK_ATTRIBUTE_TYPE) -> Result<Vec<u8>> {
        let der = &self.certificates[ordinal];
        let parsed = || Certificate::from_der(der);
        match kind {
            CKA_CLASS => Ok(number(CKO_CERTIFICATE)),
            CKA_CERTIFICATE_TYPE => Ok(number(CKC_X_509)),
            CKA_TRUSTED => Ok(flag(false)),
            CKA_CERTIFICATE_CATEGORY => Ok(number(CK_CERTIFICATE_CATEGORY_UNSPECIFIED)),
            CKA_START_DATE | CKA_END_DATE => Ok(Vec::new()),
            CKA_VALUE => Ok(der.clone()),
            CKA_SUBJECT => encoded(parsed().and_then(|it| it.facts.subject.to_der())),
            CKA_ISSUER => encoded(parsed().and_then(|it| it.facts.issuer.to_der())),
            CKA_SERIAL_NUMBER => encoded(parsed().and_then(|it| it.facts.serial_number.to_der())),
            _ => fail(CKR_ATTRIBUTE_TYPE_INVALID),
        }
    }
}

impl Object {
    pub fn attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Zeroizing<Vec<u8>>> {
        Ok(Zeroizing::new(match (self, kind) {
            (_, CKA_TOKEN) => flag(self.session().is_none()),
            (_, CKA_PRIVATE) => flag(self.is_private()),
            (_, CKA_MODIFIABLE) => flag(self.whole_key().is_some_and(|it| it.session.is_none())),
            (_, CKA_COPYABLE) => flag(self.whole_key().is_some_and(|it| it.session.is_some())),
            // A public key goes with its private key, and so does each version.
            (Self::Stored(Part::Public, key), CKA_DESTROYABLE) => flag(key.session.is_some()),
            (Self::Stored(Part::Private, key), CKA_DESTROYABLE) => flag(!key.is_pinned),
            (_, CKA_DESTROYABLE) => flag(true),
            (Self::Stored(part, key), CKA_UNIQUE_ID) => {
                let (view, part) = (if key.is_pinned { '@' } else { '=' }, format!("{part:?}"));
                format!("{}{view}{}/{part}", key.name, key.version).into()
            }
            // An issuer's certificate is found by its subject, and must not pass for the key's.
            (Self::Stored(Part::Certificate(ordinal @ 1..), key), CKA_LABEL | CKA_ID) => {
                format!("{}/issuer-{ordinal}", key.label).into()
            }
            (Self::Stored(_, key), CKA_LABEL) => key.label.clone().into(),
            (Self::Stored(_, key), CKA_ID) => key.id.clone(),
            (Self::Stored(Part::Certificate(ordinal), key), _) => {
                key.of_certificate(*ordinal, kind)?
            }
            (Self::Stored(part, key), _) => key.of_key(*part == Part::Private, kind)?,
            (Self::Secret { key_type, value, label, id, unique_id, .. }, _) => match kind {
                CKA_UNIQUE_ID => unique_id.clone().into(),
                CKA_CLASS => number(CKO_SECRET_KEY),
                CKA_KEY_TYPE => number(*key_type),
                CKA_VALUE => value.to_vec(),
                CKA_VALUE_LEN => number(value.len() as CK_ULONG),
                CKA_LABEL => label.clone(),
                CKA_ID => id.clone(),
                CKA_EXTRACTABLE => flag(true),
                CKA_SENSITIVE | CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE | CKA_LOCAL => {
                    flag(false)
                }
                CKA_ENCRYPT..=CKA_DERIVE => flag(false),
                _ => return fail(CKR_ATTRIBUTE_TYPE_INVALID),
            },
        }))
    }

    pub fn matches(&self, template: &Template<'_>) -> bool {
        template
            .0
            .iter()
            .all(|(kind, value)| self.attribute(*kind).is_ok_and(|own| **own == **value))
    }

    pub fn is_private(&self) -> bool {
        matches!(self, Self::Stored(Part::Private, _) | Self::Secret { .. })
    }

    /// The session that it ends with.
    pub fn session(&self) -> Option<CK_SESSION_HANDLE> {
        match self {
            Self::Secret { session, .. } => Some(*session),
            Self::Stored(_, key) => key.session,
        }
    }

    /// The private key that stands for all versions, if this is one.
    pub fn whole_key(&self) -> Option<&Arc<StoredKey>> {
        match self {
            Self::Stored(Part::Private, key) if !key.is_pinned => Some(key),
            _ => None,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let (Self::Stored(part, a), Self::Stored(other_part, b)) = (self, other) else {
            return false;
        };
        let certificate = |key: &'_ StoredKey| match part {
            Part::Certificate(ordinal) => key.certificates.get(*ordinal).cloned(),
            _ => None,
        };
        (part, a.version, a.purpose, &a.public) == (other_part, b.version, b.purpose, &b.public)
            && certificate(a) == certificate(b)
    }
}

pub fn as_text(id: &[u8]) -> Option<&str> {
    str::from_utf8(id).ok().filter(|text| !text.contains(char::is_control))
}

/// The key's label, from that of one of its versions or issuers.
pub fn key_label(label: &str) -> &str {
    ["/issuer-", "@"].iter().fold(label, |label, sign| match label.rsplit_once(sign) {
        Some((start, number)) if number.parse::<u32>().is_ok() => start,
        _ => label,
    })
}

pub fn is_unnamed(name: &str) -> bool {
    name.strip_prefix(UNNAMED).is_some_and(|rest| rest.len() == 16 && hex::decode(rest).is_ok())
}

pub fn random_hex() -> Result<String> {
    let mut bytes = [0; 8];
    warpseal_core::fill_random(&mut bytes)?;
    Ok(hex::encode(bytes))
}

fn flag(value: bool) -> Vec<u8> {
    vec![value.into()]
}

fn number(value: CK_ULONG) -> Vec<u8> {
    value.to_ne_bytes().into()
}

fn encoded(der: der::Result<Vec<u8>>) -> Result<Vec<u8>> {
    Ok(der.map_err(|_| CKR_GENERAL_ERROR)?)
}
