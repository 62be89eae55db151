//! A client of a Transit server: Vault, OpenBao or Warpseal.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::Agent;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use zeroize::Zeroizing;

use crate::files;

/// It holds a list of a million names.
const LONGEST_REPLY: u64 = 128 << 20;

/// How to reach a server's Transit engine.
pub struct Route<'a> {
    /// What messages call it.
    pub server: &'static str,
    pub address: &'a str,
    pub mount: &'a str,
    pub namespace: Option<&'a str>,
    /// The certificates to trust, in place of the system's.
    pub ca: Option<&'a Path>,
    /// For each request.
    pub time: Duration,
}

pub struct Vault {
    server: &'static str,
    agent: Agent,
    /// The URL of the mount.
    base: String,
    token: Zeroizing<String>,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

impl Vault {
    pub fn connect(route: &Route<'_>, token: &str) -> Result<Self> {
        let (server, text) = (route.server, route.address.trim());
        let address: Uri =
            text.parse().with_context(|| format!("{server}'s address is not a URL"))?;
        let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_tls = address.scheme_str() == Some("https");
        ensure!(
            is_tls || is_local && address.scheme_str() == Some("http"),
            "{server}'s address must be https://, or http:// on loopback, since keys come from there"
        );
        let token = Zeroizing::new(token.trim().to_owned());
        ensure!(token.bytes().all(|it| it.is_ascii_graphic()), "{server}'s token is not one word");

        let roots = if is_tls { roots(route.ca)? } else { Vec::new() };
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(RootCerts::new_with_certs(&roots)).build())
            // The token and the keys go to the address that was named, and by no other.
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(route.time));
        let (address, mount) = (text.trim_end_matches('/'), route.mount.trim_matches('/'));
        let (base, namespace) =
            (format!("{address}/v1/{mount}"), route.namespace.map(String::from));
        Ok(Self { server, agent: config.build().into(), base, token, namespace })
    }

    /// The `data` at a path under the mount.
    pub fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.data(path, self.signed(self.agent.get(format!("{}/{path}", self.base))).call())
    }

    pub fn write<T: DeserializeOwned>(&self, path: &str, body: serde_json::Value) -> Result<T> {
        let request = self.signed(self.agent.post(format!("{}/{path}", self.base)));
        self.data(path, request.send(body.to_string()))
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let request = self.signed(self.agent.delete(format!("{}/{path}", self.base)));
        self.data(path, request.call()).map(|IgnoredAny| ())
    }

    fn signed<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let request = request.header("X-Vault-Token", &**self.token);
        self.namespace.iter().fold(request, |it, name| it.header("X-Vault-Namespace", name))
    }

    fn data<T: DeserializeOwned>(
        &self,
        path: &str,
        response: Result<Response<ureq::Body>, ureq::Error>,
    ) -> Result<T> {
        #[derive(Default, Deserialize)]
        struct Errors {
            errors: Vec<String>,
        }
        let server = self.server;
        let mut response = response.with_context(|| format!("cannot reach {server}"))?;
        let body = response.body_mut().with_config().limit(LONGEST_REPLY).read_to_vec();
        let body = Zeroizing::new(body.with_context(|| format!("{server}'s reply"))?);
        let status = response.status();
        if !status.is_success() {
            let Errors { errors } = serde_json::from_slice(&body).unwrap_or_default();
            let words = Vec::from_iter(errors.iter().flat_map(|error| error.split_whitespace()));
            let why = match status.as_u16() {
                300..400 => "name its active node".into(),
                404 if words.is_empty() => "there is no such key, or none at all".into(),
                _ => words.join(" ").replace(char::is_control, "").replace(&**self.token, "***"),
            };
            bail!("{server} answers {path} with {}: {why:.300}", status.as_u16());
        }
        let body = if status.as_u16() == 204 { br#"{"data": null}"# } else { &body[..] };
        // The parser's message could quote a key.
        let envelope = serde_json::from_slice::<Envelope<T>>(body).ok();
        envelope
            .map(|it| it.data)
            .with_context(|| format!("{server}'s reply to {path} is not Transit's"))
    }
}

fn roots(ca: Option<&Path>) -> Result<Vec<Certificate<'static>>> {
    let Some(file) = ca else {
        let system = rustls_native_certs::load_native_certs().certs;
        return Ok(system.iter().map(|der| Certificate::from_der(der).to_owned()).collect());
    };
    let text = files::read_text(file)?;
    let roots = parse_pem(text.as_bytes()).map_while(Result::ok).filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    let roots = Vec::from_iter(roots);
    ensure!(!roots.is_empty(), "{} has no PEM certificate", file.display());
    Ok(roots)
}
