//! Objects and their attributes.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use cryptoki_sys::*;
use der::asn1::OctetStringRef;
use der::{Decode, Encode};
use warpseal_client::{KeyDescription, KeyName, Operation, PublicKey, Purpose};
use x509_cert::Certificate;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result, fail};
use crate::mechanism::{MECHANISMS, Mechanism, Method, family};

/// Attributes that a caller gave.
pub struct Template<'a>(pub Vec<(CK_ATTRIBUTE_TYPE, &'a [u8])>);

#[derive(Clone)]
pub enum Object {
    Stored(Part, Arc<StoredKey>),
    /// What an agreement gave. It ends with its session.
    Secret {
        session: CK_SESSION_HANDLE,
        key_type: CK_KEY_TYPE,
        value: Zeroizing<Vec<u8>>,
        label: Vec<u8>,
        id: Vec<u8>,
    },
}

#[derive(Clone, Copy, PartialEq)]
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
    /// When the server last said that its name still stands for it.
    pub confirmed_at: Mutex<Instant>,
    id: Vec<u8>,
    has_private: bool,
    is_imported: bool,
    is_exportable: bool,
    certificates: Vec<Vec<u8>>,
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
    /// Its latest version, unless it is disabled or of a type that PKCS#11 lacks.
    pub fn new(mut key: KeyDescription) -> Option<Self> {
        family(key.key_type).filter(|_| !key.disabled)?;
        let version = key.versions.pop()?;
        Some(Self {
            id: key
                .object_id
                .and_then(|id| hex::decode(id).ok())
                .unwrap_or_else(|| key.name.clone().into()),
            name: key.name,
            public: version.public_key,
            purpose: key.purpose,
            version: version.version,
            confirmed_at: Instant::now().into(),
            has_private: key.private,
            is_imported: version.imported,
            is_exportable: key.exportable,
            certificates: version
                .certificates
                .into_iter()
                .map(|certificate| certificate.0)
                .collect(),
        })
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
            (CKA_EC_POINT, _, None) => {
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
            CKA_SUBJECT => encoded(parsed().and_then(|it| it.tbs_certificate().subject().to_der())),
            CKA_ISSUER => encoded(parsed().and_then(|it| it.tbs_certificate().issuer().to_der())),
            CKA_SERIAL_NUMBER => {
                encoded(parsed().and_then(|it| it.tbs_certificate().serial_number().to_der()))
            }
            _ => fail(CKR_ATTRIBUTE_TYPE_INVALID),
        }
    }
}

impl Object {
    pub fn attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Zeroizing<Vec<u8>>> {
        Ok(Zeroizing::new(match (self, kind) {
            (_, CKA_MODIFIABLE | CKA_COPYABLE) => flag(false),
            (_, CKA_TOKEN) => flag(self.session().is_none()),
            // The other parts of a key go with its private one.
            (_, CKA_PRIVATE | CKA_DESTROYABLE) => flag(self.is_private()),
            // An issuer's certificate is found by its subject, and must not pass for the key's.
            (Self::Stored(Part::Certificate(ordinal @ 1..), key), CKA_LABEL | CKA_ID) => {
                format!("{}/issuer-{ordinal}", key.name).into()
            }
            (Self::Stored(_, key), CKA_LABEL) => key.name.clone().into(),
            (Self::Stored(_, key), CKA_ID) => key.id.clone(),
            (Self::Stored(Part::Certificate(ordinal), key), _) => {
                key.of_certificate(*ordinal, kind)?
            }
            (Self::Stored(part, key), _) => key.of_key(*part == Part::Private, kind)?,
            (Self::Secret { key_type, value, label, id, .. }, _) => match kind {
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
        if let Self::Secret { session, .. } = self { Some(*session) } else { None }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let (Self::Stored(part, a), Self::Stored(other_part, b)) = (self, other) else {
            return false;
        };
        let certificate = |key: &'_ StoredKey| match part {
            Part::Certificate(ordinal) => key.certificates.get(*ordinal).cloned(),
            _ => None,
        };
        (part, a.version, a.purpose, &a.id, &a.public)
            == (other_part, b.version, b.purpose, &b.id, &b.public)
            && certificate(a) == certificate(b)
    }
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
