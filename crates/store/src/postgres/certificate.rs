//! Checking the server's certificate by libpq's rules.
//!
//! rustls builds and checks the chain. It refuses the certificates that PostgreSQL's manual has
//! users make: those of X.509 version 1, self-signed ones that are marked as authorities, and ones
//! whose only name is the common name. So it is given the server's certificate in a normal form,
//! while the issuer's signature is checked over the bytes that were really signed.

use std::net::IpAddr;

use aws_lc_rs::digest;
use der::asn1::{AnyRef, ContextSpecific, Ia5String, OctetString};
use der::oid::AssociatedOid;
use der::{Decode, Encode, TagMode, TagNumber, Tagged};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

type Certificate = CertificateInner<Raw>;

#[derive(Debug)]
pub(super) struct Verifier {
    /// The authorities. Without any, the server need only have its certificate's key.
    pub trusted: Option<Vec<CertificateDer<'static>>>,
    /// The name that the certificate must have, for `verify-full`.
    pub host: Option<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

/// A server's certificate as version 3, without basic constraints. Its key, issuer, dates and
/// signature are the original's.
struct Normalized {
    certificate: CertificateDer<'static>,
    /// Its `TBSCertificate`, and the original's.
    body: Vec<u8>,
    signed_body: Vec<u8>,
}

/// An algorithm that checks the original's body when it is asked about the normalized one.
#[derive(Debug)]
struct OverOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    body: &'a [u8],
    signed_body: &'a [u8],
}

/// The hash of a certificate that channel binding takes (RFC 5929, section 4.1).
pub(super) fn end_point(der: &[u8]) -> Option<Vec<u8>> {
    let algorithm = Certificate::from_der(der).ok()?.signature_algorithm().oid.to_string();
    // With RSA, and with ECDSA. SHA-256 also stands in for MD5 and SHA-1.
    let hash = match &*algorithm {
        "1.2.840.113549.1.1.4" | "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" => &digest::SHA256,
        "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => &digest::SHA256,
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &digest::SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, der).as_ref().into())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (mut roots, mut intermediates) = (RootCertStore::empty(), intermediates.to_vec());
        for der in trusted {
            match is_root(der, der == own, now) {
                true => drop(roots.add(der.clone())),
                false => intermediates.push(der.clone()),
            }
        }
        let Normalized { certificate, body, signed_body } = normalized(own, self.host.as_deref())?;
        let (body, signed_body) = (&body[..], &signed_body[..]);
        let algorithms = self.algorithms.all.iter();
        let algorithms: Vec<_> =
            algorithms.map(|&algorithm| OverOriginal { algorithm, body, signed_body }).collect();
        let algorithms: Vec<_> = algorithms.iter().map(|it| it as _).collect();
        let parsed = ParsedCertificate::try_from(&certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            &intermediates,
            now,
            &algorithms,
        )?;
        match &self.host {
            Some(host) if !has_name(own, host) => Err(CertificateError::NotValidForName.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let own = normalized(own, None)?.certificate;
        verify_tls12_signature(message, &own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let own = normalized(own, None)?.certificate;
        verify_tls13_signature(message, &own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = if message == self.body { self.signed_body } else { message };
        self.algorithm.verify_signature(key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

/// As in OpenSSL, a chain ends only at a self-issued certificate that is valid now, and that is an
/// authority or the server's very own.
fn is_root(der: &[u8], is_servers_own: bool, now: UnixTime) -> bool {
    let Ok(certificate) = Certificate::from_der(der) else { return false };
    let facts = certificate.tbs_certificate();
    let [from, until] = [facts.validity().not_before, facts.validity().not_after]
        .map(|time| time.to_unix_duration().as_secs());
    let is_authority = facts.version() == Version::V1
        || facts.get_extension::<BasicConstraints>().ok().flatten().is_some_and(|(_, it)| it.ca);
    // The dates of the server's own are checked with the chain, which names the fault.
    facts.subject() == facts.issuer()
        && (is_servers_own || is_authority && (from..=until).contains(&now.as_secs()))
}

/// The common name counts unless there is an alternative name of the host's kind.
fn has_name(der: &[u8], host: &str) -> bool {
    let Ok(certificate) = Certificate::from_der(der) else { return false };
    let facts = certificate.tbs_certificate();
    let Ok(names) = facts.get_extension::<SubjectAltName>() else { return false };
    let (names, address) = (names.map_or(Vec::new(), |(_, names)| names.0), address_bytes(host));
    let is_match = |name: &GeneralName| match name {
        GeneralName::DnsName(name) => matches(name.as_str(), host),
        GeneralName::IpAddress(bytes) => address.as_deref() == Some(bytes.as_bytes()),
        _ => false,
    };
    let is_of_kind = |name: &GeneralName| match name {
        GeneralName::DnsName(_) => address.is_none(),
        GeneralName::IpAddress(_) => address.is_some(),
        _ => false,
    };
    let common_name = facts.subject().common_name().ok().flatten();
    names.iter().any(is_match)
        || !names.iter().any(is_of_kind) && common_name.is_some_and(|it| matches(&it.value(), host))
}

/// A leading `*.` stands for one label.
fn matches(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(name), Some((label, host))) => !label.is_empty() && name.eq_ignore_ascii_case(host),
        _ => name.eq_ignore_ascii_case(host),
    }
}

fn address_bytes(host: &str) -> Option<Vec<u8>> {
    Some(match host.parse().ok()? {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    })
}

/// `host` becomes its only alternative name, so that an authority's name constraints apply to that
/// name wherever the original has it. Whether the original does have it is checked apart.
fn normalized(der: &[u8], host: Option<&str>) -> Result<Normalized, CertificateError> {
    let build = || {
        let parsed = Certificate::from_der(der)?;
        let mut extensions = parsed.tbs_certificate().extensions().cloned().unwrap_or_default();
        extensions.retain(|it| it.extn_id != BasicConstraints::OID);
        if let Some(host) = host {
            let name = match address_bytes(host) {
                Some(bytes) => GeneralName::IpAddress(OctetString::new(bytes)?),
                None => GeneralName::DnsName(Ia5String::new(host)?),
            };
            let extn_value = OctetString::new(SubjectAltName(vec![name]).to_der()?)?;
            extensions.retain(|it| it.extn_id != SubjectAltName::OID);
            extensions.push(Extension {
                extn_id: SubjectAltName::OID,
                critical: false,
                extn_value,
            });
        }
        // The version and the extensions are the fields with tags of their own.
        let (version, tagged_extensions) =
            (tagged(0, Version::V3)?, tagged(3, extensions.clone())?);
        let mut parts = Vec::<AnyRef>::from_der(der)?;
        let signed_body = parts[0].to_der()?;
        let mut fields = Vec::<AnyRef>::from_der(&signed_body)?;
        fields.retain(|field| !field.tag().is_context_specific());
        fields.insert(0, AnyRef::from_der(&version)?);
        if !extensions.is_empty() {
            fields.push(AnyRef::from_der(&tagged_extensions)?);
        }
        let body = fields.to_der()?;
        parts[0] = AnyRef::from_der(&body)?;
        Ok(Normalized { certificate: parts.to_der()?.into(), body, signed_body })
    };
    build().map_err(|_: der::Error| CertificateError::BadEncoding)
}

fn tagged(number: u32, value: impl der::EncodeValue + Tagged) -> der::Result<Vec<u8>> {
    ContextSpecific { tag_number: TagNumber(number), tag_mode: TagMode::Explicit, value }.to_der()
}
