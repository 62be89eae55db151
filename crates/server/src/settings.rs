//! The settings of a server.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use warpseal_wire::{Address, Limits};

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// The settings of a server. docs/protocol.md states the default limits.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where to listen. Port 0 takes a free one.
    pub listen: Vec<Address>,
    /// What `tls://` addresses need.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Whether plain TCP may listen beyond loopback.
    pub allow_plaintext: bool,
    /// Whether nothing may listen beyond loopback.
    pub loopback_only: bool,
    /// The threads that serve connections.
    pub threads: usize,
    /// What a connection is told, and held to.
    pub limits: Limits,
    /// The most connections at once.
    pub connections: usize,
    /// The most bytes of requests and replies that all connections together may hold. With several
    /// tokens, each may hold half of it.
    pub memory: usize,
    /// The time for a client to finish the handshake and present its token.
    pub greeting_time: Duration,
    /// The time for a frame to arrive once it has begun, and for a reply to be taken.
    pub frame_time: Duration,
    /// The time after which a silent connection is closed.
    pub idle_time: Duration,
    /// The time after which a server that is stopping gives up on clients that read slowly.
    pub drain_time: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: Vec::new(),
            tls: None,
            allow_plaintext: false,
            loopback_only: false,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            limits: Limits::default(),
            connections: 1 << 16,
            memory: 512 << 20,
            greeting_time: Duration::from_secs(10),
            frame_time: Duration::from_secs(30),
            idle_time: Duration::from_secs(600),
            drain_time: Duration::from_secs(60),
        }
    }
}

/// TLS 1.3 with a certificate chain and its key, both PEM.
pub fn tls_config(certificates: &[u8], key: &[u8]) -> Result<Arc<rustls::ServerConfig>, Error> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates).flatten().collect();
    if chain.is_empty() {
        return Err(Error("the TLS certificate file holds no PEM certificate".into()));
    }
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| Error("the TLS key file holds no unencrypted PEM private key".into()))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config
        .map(Arc::new)
        .map_err(|why| Error(format!("the TLS certificate or key is unusable: {why}")))
}
