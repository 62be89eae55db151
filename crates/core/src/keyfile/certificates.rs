//! The keys of certificates, certificate requests and PKCS#7 bundles. No signature, date or
//! extension of theirs is judged.

use std::collections::HashSet;

use der::asn1::{AnyRef, BitStringRef, IntRef, ObjectIdentifier};
use der::oid::AssociatedOid;
use der::{Decode, DecodeOwned, Encode, Reader, Sequence, SliceReader, Tag, TagNumber, Tagged};
use pkcs8::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, SubjectKeyIdentifier};
use x509_cert::name::Name;
use x509_cert::request::CertReq;
use x509_cert::time::Time;

use super::asn1::{self, ContentInfo, items};
use super::entry::{Found, KeyEntry, alone, readable};
use super::refusals::invalid;
use crate::{Error, Key};

/// An X.509 certificate whose dates are left unread. `x509_cert` refuses those before 1970, and Go
/// writes the year 1 where a program gives none.
#[doc(hidden)]
#[derive(Sequence)]
pub struct Certificate<'a> {
    pub facts: Facts<'a>,
    algorithm: AlgorithmIdentifierRef<'a>,
    signature: BitStringRef<'a>,
}

/// RFC 5280's TBSCertificate.
#[doc(hidden)]
#[derive(Sequence)]
pub struct Facts<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    version: Option<u8>,
    pub serial_number: IntRef<'a>,
    algorithm: AlgorithmIdentifierRef<'a>,
    pub issuer: Name,
    validity: Vec<AnyRef<'a>>,
    pub subject: Name,
    key: SubjectPublicKeyInfoRef<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    issuer_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    subject_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    extensions: Option<AnyRef<'a>>,
}

impl Certificate<'_> {
    /// Whether it names `other` as its issuer: by name, and by key id if both have one.
    pub fn is_from(&self, other: &Self) -> bool {
        let due = self.extension::<AuthorityKeyIdentifier>().and_then(|it| it.key_identifier);
        let ids = due.zip(other.extension::<SubjectKeyIdentifier>());
        self.facts.issuer == other.facts.subject && ids.is_none_or(|(due, own)| due == own.0)
    }

    /// Whether it says what `old` does, from the same issuer, for at least as long.
    pub fn renews(&self, old: &Self) -> bool {
        let end = |it: &Facts| {
            let time = Time::from_der(&it.validity.get(1)?.to_der().ok()?);
            time.ok().map(Time::to_unix_duration)
        };
        let (new, old) = (&self.facts, &old.facts);
        (&new.issuer, &new.subject, &new.key) == (&old.issuer, &old.subject, &old.key)
            && end(new) >= end(old)
    }

    fn extension<T: AssociatedOid + DecodeOwned>(&self) -> Option<T> {
        let all: Vec<Extension> = self.facts.extensions?.decode_as().ok()?;
        T::from_der(all.iter().find(|it| it.extn_id == T::OID)?.extn_value.as_bytes()).ok()
    }
}

const SIGNED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.2");
const CERTIFICATES: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };

/// Nothing if `der` is none of the three.
pub(super) fn read(der: &[u8]) -> Option<Found> {
    let mut reader = SliceReader::new(der).ok()?;
    if let Ok(certificate) = reader.decode::<Certificate<'_>>() {
        // OpenSSL's trusted certificate is followed by one sequence of settings.
        let is_whole = reader.is_finished()
            || reader.decode::<Vec<AnyRef<'_>>>().is_ok() && reader.is_finished();
        return is_whole.then(|| Ok(vec![entry(&certificate, None)?]));
    }
    if let Ok(request) = CertReq::from_der(der) {
        return Some(alone(subject_key(&request.info.public_key)));
    }
    let bundle = ContentInfo::from_der(der).ok().filter(|it| it.kind == SIGNED_DATA)?;
    let list = items(bundle.value).ok()?.into_iter().find(|part| part.tag() == CERTIFICATES);
    let all = list.map_or(Ok(Vec::new()), items).ok()?;
    let all = all.iter().map(|it| Some((it.to_der().ok()?, None))).collect::<Option<_>>()?;
    Some(leaves("the PKCS#7 file", all))
}

/// The keys of the certificates that issued none of the others, since a bundle has no order. Each
/// certificate comes with its alias, if it has one.
pub(super) fn leaves(what: &str, bundle: Vec<(Vec<u8>, Option<String>)>) -> Found {
    let (mut all, mut issuers, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    for (der, alias) in bundle.iter().filter(|(der, _)| seen.insert(der)) {
        let certificate = Certificate::from_der(der)
            .map_err(|_| invalid(format!("{what} has a damaged certificate")))?;
        let facts = &certificate.facts;
        let (issuer, subject) = (facts.issuer.to_string(), facts.subject.to_string());
        issuers.extend(Some(issuer).filter(|issuer| *issuer != subject));
        all.push((certificate, subject, alias));
    }
    let leaves = all.iter().filter(|(_, subject, _)| !issuers.contains(subject));
    readable(what, leaves.map(|(certificate, _, alias)| entry(certificate, (*alias).clone())))
}

fn entry(certificate: &Certificate<'_>, alias: Option<String>) -> Result<KeyEntry, Error> {
    let facts = &certificate.facts;
    let id = alias.unwrap_or_else(|| facts.subject.to_string());
    Ok(KeyEntry::new(subject_key(&facts.key)?, Some(id)))
}

fn subject_key(info: &impl Encode) -> Result<Key, Error> {
    let key = info.to_der().ok().and_then(|der| asn1::read_public(&der));
    key.unwrap_or_else(|| Err(invalid("the certificate's key is damaged")))
}
