//! The server's certificate, which can be replaced while it runs, and those of clients.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use der::Decode;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::Error;
use crate::clock::Now;

/// TLS takes some that RFC 5280 does not, such as one with a long serial number.
type Certificate = CertificateInner<Raw>;

/// TLS as new connections get it. Clones share it.
#[derive(Clone, Debug)]
pub struct Tls(Arc<RwLock<Loaded>>);

/// The oldest version of TLS that a server takes.
#[derive(Clone, Copy, Debug, Default)]
pub enum TlsVersion {
    /// With ECDHE and authenticated ciphers only.
    V1_2,
    /// The default.
    #[default]
    V1_3,
}

/// Its times are in seconds since 1970: for several certificates, the first.
#[derive(Clone, Debug)]
struct Loaded {
    config: Arc<ServerConfig>,
    expires: Option<u64>,
    chain_expires: Option<u64>,
    client_ca_expires: Option<u64>,
}

/// What counts of a client's certificate, once TLS has checked it.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    /// The DNS names and URIs among its alternative names.
    pub(crate) names: Vec<String>,
    /// In seconds since 1970.
    pub(crate) expires: u64,
}

impl Tls {
    /// From a certificate chain and its key, and the authorities whose client certificates count, all
    /// PEM. A client may always go without a certificate, and present a token.
    pub fn new(
        certificates: &[u8],
        key: &[u8],
        clients: Option<&[u8]>,
        oldest: TlsVersion,
    ) -> Result<Self, Error> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates).flatten().collect();
        if chain.is_empty() {
            return Err(Error("the TLS certificate file holds no PEM certificate".into()));
        }
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| Error("the TLS key file holds no unencrypted PEM private key".into()))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let authorities = CertificateDer::pem_slice_iter(clients.unwrap_or_default());
        let authorities: Vec<_> = authorities.flatten().collect();
        let [expires, chain_expires, client_ca_expires] =
            [&chain[..1], &chain[1..], &authorities].map(first_expiry);
        let verifier = match clients {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(_) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(authorities);
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .map_err(|_| {
                        Error("the client CA file holds no usable PEM certificate".into())
                    })?
            }
        };
        let versions: &[_] = match oldest {
            TlsVersion::V1_2 => &[&TLS13, &TLS12],
            TlsVersion::V1_3 => &[&TLS13],
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|why| Error(format!("the TLS certificate or key is unusable: {why}")))?;
        let loaded = Loaded { config: config.into(), expires, chain_expires, client_ca_expires };
        Ok(Self(Arc::new(RwLock::new(loaded))))
    }

    /// Has new connections get `other`. Open ones stay as they are.
    pub fn replace(&self, other: &Self) {
        let loaded = other.0.read().clone();
        *self.0.write() = loaded;
    }

    /// Fails if the server's own certificate has expired.
    pub fn check_expiry(&self) -> Result<(), Error> {
        let Some(end) = self.0.read().expires.filter(|end| Now::read().seconds() > *end) else {
            return Ok(());
        };
        let end = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(end));
        Err(Error(format!("the TLS certificate expired at {end}")))
    }

    /// Each kind of certificate that it has, and when that expires.
    pub(crate) fn expiries(&self) -> Vec<(&'static str, u64)> {
        let Loaded { expires, chain_expires, client_ca_expires, .. } = *self.0.read();
        let all = [("server", expires), ("chain", chain_expires), ("client_ca", client_ca_expires)];
        all.into_iter().filter_map(|(kind, end)| Some((kind, end?))).collect()
    }

    pub(crate) fn current(&self) -> Arc<ServerConfig> {
        self.0.read().config.clone()
    }
}

impl FromStr for TlsVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "1.2" => Ok(Self::V1_2),
            "1.3" => Ok(Self::V1_3),
            _ => Err(Error("the version of TLS is 1.2 or 1.3".into())),
        }
    }
}

impl ClientCertificate {
    /// That of a connection whose handshake is over.
    pub fn of(connection: &rustls::ServerConnection) -> Option<Self> {
        let certificate = Certificate::from_der(connection.peer_certificates()?.first()?);
        let certificate = certificate.ok()?;
        let facts = certificate.tbs_certificate();
        let names = facts.get_extension::<SubjectAltName>().ok()?.map(|(_, names)| names.0);
        let names = names.unwrap_or_default().into_iter().filter_map(|name| match name {
            // Neither type may pass for the other, nor a URI climb out of a prefix.
            GeneralName::DnsName(it) => Some(it.to_string()).filter(|it| !it.contains(':')),
            GeneralName::UniformResourceIdentifier(it) => Some(it.to_string())
                .filter(|it| it.contains(':') && !it.split('/').any(|part| part == "..")),
            _ => None,
        });
        let mut names: Vec<_> = names.collect();
        names.sort();
        names.dedup();
        Some(Self { names, expires: facts.validity().not_after.to_unix_duration().as_secs() })
    }
}

fn first_expiry(certificates: &[CertificateDer<'_>]) -> Option<u64> {
    let all = certificates.iter().filter_map(|der| Certificate::from_der(der).ok());
    all.map(|it| it.tbs_certificate().validity().not_after.to_unix_duration().as_secs()).min()
}
