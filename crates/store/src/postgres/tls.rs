//! TLS to PostgreSQL: the files that the settings name, and the handshake.

use std::future::{Ready, ready};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_rustls::TlsConnector;
use warpseal_core::Key;
use zeroize::Zeroizing;

use super::certificate::{Verifier, end_point};
use super::settings::{Roots, SslMode, Tls, in_home};
use crate::{Error, text};

/// A stream whose handshake is over. It is a trait so that the driver's can be implemented for it.
pub(super) trait Secured: AsyncRead + AsyncWrite + Send + Unpin {
    fn certificate(&self) -> Option<&CertificateDer<'static>>;
}

/// Tells the driver that the stream it is given has TLS already.
pub(super) struct Established;

/// The files are read for each connection, so a renewed one needs no restart.
pub(super) fn config(tls: &Tls, mode: SslMode, host: &str) -> Result<ClientConfig, Error> {
    if mode == SslMode::VerifyFull && host.is_empty() {
        return Err(Error::Invalid("verify-full needs a host beside hostaddr".into()));
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier {
        trusted: trusted(tls, mode)?,
        host: (mode == SslMode::VerifyFull).then(|| host.into()),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&tls.versions)
        .map_err(|why| Error::Invalid(why.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &tls.certificate {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let identity = identity(tls, path, &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    config.enable_sni = tls.sends_name;
    Ok(config)
}

pub(super) async fn handshake(
    config: ClientConfig,
    host: &str,
    stream: TcpStream,
) -> io::Result<Box<dyn Secured>> {
    // This is only sent, and an address is not. The verifier has the name that it checks.
    let name = ServerName::try_from(host.to_owned()).unwrap_or(stream.peer_addr()?.ip().into());
    let secured = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    let secured = secured.map_err(|error| {
        let why = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            )) => "its certificate is from no authority in sslrootcert".into(),
            Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForName)) => {
                format!("its certificate is not for the name {host}")
            }
            _ => format!("TLS failed: {error}"),
        };
        io::Error::other(why)
    })?;
    Ok(Box::new(secured))
}

fn trusted(tls: &Tls, mode: SslMode) -> Result<Option<Vec<CertificateDer<'static>>>, Error> {
    let trusted = match &tls.roots {
        Roots::File(path) => certificates("sslrootcert", path)?,
        Roots::Unnamed if mode < SslMode::VerifyCa => return Ok(None),
        Roots::Unnamed if tls.mode.is_some() => {
            let why = "this sslmode needs sslrootcert: the authority's file, or with verify-full \
                       sslrootcert=system";
            return Err(Error::Invalid(why.into()));
        }
        Roots::Unnamed | Roots::System => rustls_native_certs::load_native_certs().certs,
    };
    match in_home(".postgresql/root.crl").filter(|path| path.exists()) {
        Some(path) => Err(unusable("sslcrl", &path, "revocation lists are not supported")),
        None => Ok(Some(trusted)),
    }
}

/// The client's certificates and key. rustls's own check that they match would refuse version 1.
fn identity(tls: &Tls, chain: &Path, provider: &CryptoProvider) -> Result<CertifiedKey, Error> {
    let chain = certificates("sslcert", chain)?;
    let path = tls.key.as_ref().ok_or_else(|| Error::Invalid("sslcert needs sslkey".into()))?;
    let failed = |why: &dyn std::fmt::Display| unusable("sslkey", path, why);
    let facts = path.metadata().map_err(|why| failed(&why))?;
    if !facts.is_file() || facts.mode() & if facts.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(failed(&"it must be a file of mode 0600, or 0640 if root owns it"));
    }
    let file = Zeroizing::new(std::fs::read(path).map_err(|why| failed(&why))?);
    let parsed = Key::parse_with_passphrase(&file, tls.key_password.as_bytes());
    let key = match parsed.as_ref().map(Key::private_key) {
        Ok(Some(key)) => PrivatePkcs8KeyDer::from(key.to_pkcs8_der().to_vec()).into(),
        Ok(None) => return Err(failed(&"it holds no private key")),
        // TLS has kinds of key that the store has not.
        Err(why) => PrivateKeyDer::from_pem_slice(&file)
            .map_err(|_| failed(&format!("{why}; if it is encrypted, see sslpassword")))?,
    };
    let key = provider.key_provider.load_private_key(key).map_err(|why| failed(&why))?;
    Ok(CertifiedKey::new(chain, key))
}

fn certificates(keyword: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let text = text::read(path).map_err(|why| unusable(keyword, path, why))?;
    let all = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| unusable(keyword, path, "it holds no PEM certificate, or a damaged one"))
}

fn unusable(keyword: &str, path: &Path, why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot use {} as {keyword}: {why}", path.display()))
}

impl Secured for tokio_rustls::client::TlsStream<TcpStream> {
    fn certificate(&self) -> Option<&CertificateDer<'static>> {
        self.get_ref().1.peer_certificates()?.first()
    }
}

impl TlsStream for Box<dyn Secured> {
    fn channel_binding(&self) -> ChannelBinding {
        let hash = self.certificate().and_then(|der| end_point(der));
        hash.map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl TlsConnect<Box<dyn Secured>> for Established {
    type Stream = Box<dyn Secured>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Stream>>;

    fn connect(self, stream: Self::Stream) -> Self::Future {
        ready(Ok(stream))
    }
}
