//! How to reach a server.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use warpseal_wire::Address;
use zeroize::Zeroizing;

use crate::Error;

/// How to reach a server.
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(crate) address: Address,
    pub(crate) token: Zeroizing<String>,
    pub(crate) timeout: Duration,
    pub(crate) retry_time: Duration,
    pub(crate) allow_plaintext: bool,
    identity: Option<(Vec<u8>, Zeroizing<Vec<u8>>)>,
    roots: Option<Vec<u8>>,
    tls: OnceLock<Arc<rustls::ClientConfig>>,
}

impl Config {
    /// A server at `address`, with no token yet.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            token: Zeroizing::default(),
            timeout: Duration::from_secs(60),
            retry_time: Duration::from_secs(10),
            allow_plaintext: false,
            identity: None,
            roots: None,
            tls: OnceLock::new(),
        }
    }

    /// The token to present.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Zeroizing::new(token.into());
        self
    }

    /// Trusts the certificates in this PEM text, in place of the system's.
    pub fn trust(mut self, pem: impl Into<Vec<u8>>) -> Self {
        (self.roots, self.tls) = (Some(pem.into()), OnceLock::new());
        self
    }

    /// Presents this certificate chain and its key, both PEM. The certificate identifies the client
    /// if there is no token.
    pub fn certificate(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        (self.identity, self.tls) = (Some((chain.into(), key.into().into())), OnceLock::new());
        self
    }

    /// How long a call goes on trying after its first failure: while the server is busy, unavailable
    /// or gone. The default is ten seconds. With zero, a client neither repeats nor reconnects.
    pub fn retry_for(mut self, time: Duration) -> Self {
        self.retry_time = time;
        self
    }

    /// How long a call waits for a server that is silent. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Allows plain TCP to another machine, which shows the token to the network.
    pub fn danger_allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
        self
    }

    pub(crate) fn tls(&self) -> Result<Arc<rustls::ClientConfig>, Error> {
        if let Some(tls) = self.tls.get() {
            return Ok(tls.clone());
        }
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            Some(pem) => CertificateDer::pem_slice_iter(pem).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            return Err(Error::Usage("no certificate to trust was found".into()));
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|error| Error::Usage(error.to_string()))?;
        let builder = builder.with_root_certificates(roots);
        let tls = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let unusable =
                    |why| Error::Usage(format!("the client certificate is unusable: {why}"));
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| unusable("its key is not unencrypted PEM".into()))?;
                let chain = CertificateDer::pem_slice_iter(chain).flatten().collect();
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(|why| unusable(why.to_string()))?
            }
        };
        Ok(self.tls.get_or_init(|| Arc::new(tls)).clone())
    }
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config").field("address", &self.address).finish_non_exhaustive()
    }
}
