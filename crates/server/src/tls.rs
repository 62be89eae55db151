//! The server's certificate, which can be replaced while it runs, and those of clients.

use std::sync::Arc;

use der::Decode;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::Error;

/// TLS 1.3 as new connections get it. Clones share it.
#[derive(Clone, Debug)]
pub struct Tls(Arc<RwLock<Arc<ServerConfig>>>);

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
    pub fn new(certificates: &[u8], key: &[u8], clients: Option<&[u8]>) -> Result<Self, Error> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates).flatten().collect();
        if chain.is_empty() {
            return Err(Error("the TLS certificate file holds no PEM certificate".into()));
        }
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| Error("the TLS key file holds no unencrypted PEM private key".into()))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = match clients {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .map_err(|_| {
                        Error("the client CA file holds no usable PEM certificate".into())
                    })?
            }
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|why| Error(format!("the TLS certificate or key is unusable: {why}")))?;
        Ok(Self(Arc::new(RwLock::new(config.into()))))
    }

    /// Has new connections get `other`. Open ones stay as they are.
    pub fn replace(&self, other: &Self) {
        let config = other.current();
        *self.0.write() = config;
    }

    pub(crate) fn current(&self) -> Arc<ServerConfig> {
        self.0.read().clone()
    }
}

impl ClientCertificate {
    /// That of a connection whose handshake is over.
    pub fn of(connection: &rustls::ServerConnection) -> Option<Self> {
        let certificate =
            x509_cert::Certificate::from_der(connection.peer_certificates()?.first()?);
        let certificate = certificate.ok()?;
        let facts = certificate.tbs_certificate();
        let names = facts.get_extension::<SubjectAltName>().ok()?.map(|(_, names)| names.0);
        let names = names.unwrap_or_default().into_iter().filter_map(|name| match name {
            GeneralName::DnsName(it) | GeneralName::UniformResourceIdentifier(it) => {
                Some(it.to_string())
            }
            _ => None,
        });
        let mut names: Vec<_> = names.collect();
        names.sort();
        names.dedup();
        Some(Self { names, expires: facts.validity().not_after.to_unix_duration().as_secs() })
    }
}
