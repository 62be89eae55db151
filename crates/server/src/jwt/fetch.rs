//! Fetching a JWK set from the address that an operator has named.

use std::net::IpAddr;
use std::time::Duration;

use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use super::key_set::KeySet;

/// Well within the time that a connection has to log in.
const TIMEOUT: Duration = Duration::from_secs(5);

const LONGEST_SET: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Endpoint {
    url: Uri,
    /// If there are none, the system's.
    roots: Vec<Certificate<'static>>,
}

impl Endpoint {
    pub fn new(url: &str, authorities: Option<&str>) -> Result<Self, String> {
        let url: Uri = url.parse().map_err(|_| "the JWKS URL is not a URL")?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if !(url.scheme_str() == Some("https") || is_local && url.scheme_str() == Some("http")) {
            return Err("the JWKS URL must be https://, or http:// on loopback".into());
        }
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err("the JWKS URL must have no user or password, since reviewers see it".into());
        }
        let items = parse_pem(authorities.unwrap_or_default().as_bytes());
        let roots = items.map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        match roots.collect::<Option<Vec<_>>>() {
            Some(roots) if roots.is_empty() == authorities.is_none() => Ok(Self { url, roots }),
            _ => Err("the JWKS's authorities must be certificates in PEM, and nothing else".into()),
        }
    }

    /// It blocks. The keys come from that address and by no other: no redirect, and no proxy.
    pub fn fetch(mut self) -> Result<KeySet, String> {
        if self.roots.is_empty() && self.url.scheme_str() == Some("https") {
            let system = rustls_native_certs::load_native_certs().certs;
            self.roots.extend(system.iter().map(|der| Certificate::from_der(der).to_owned()));
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(RootCerts::new_with_certs(&self.roots)).build())
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT));
        let reply = Agent::from(config.build()).get(self.url).call();
        let mut reply = reply.map_err(|why| why.to_string())?;
        if reply.status() != 200 {
            return Err(format!("the status is {}", reply.status().as_u16()));
        }
        let body = reply.body_mut().with_config().limit(LONGEST_SET).read_to_vec();
        let body = body.map_err(|why| why.to_string())?;
        KeySet::parse(&body).or_else(|why| {
            // A set without a usable key is no outage: the issuer has withdrawn those that we hold.
            let json = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
            if !json["keys"].is_array() {
                return Err(why);
            }
            tracing::warn!("a JWKS has no usable key: {why}");
            Ok(KeySet::default())
        })
    }
}
