//! A client of the Vault or OpenBao that keys are copied from.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use zeroize::Zeroizing;

use crate::files;

const TIMEOUT: Duration = Duration::from_secs(60);

/// It holds a list of a million names.
const LONGEST_REPLY: u64 = 128 << 20;

#[derive(Args)]
#[command(next_help_heading = "Vault")]
pub struct VaultChoice {
    /// Its address: https://HOST:PORT, or http:// on loopback
    #[arg(long, env = "VAULT_ADDR", value_name = "URL")]
    from: String,
    /// The path of its Transit engine
    #[arg(long, value_name = "PATH", default_value = "transit")]
    mount: String,
    /// Its namespace
    #[arg(long, env = "VAULT_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// A file with its token [default: the variable VAULT_TOKEN]
    #[arg(long, value_name = "FILE")]
    vault_token_file: Option<PathBuf>,
    /// PEM certificates to trust for it, in place of the system's
    #[arg(long, env = "VAULT_CACERT", value_name = "FILE")]
    vault_ca: Option<PathBuf>,
}

pub struct Vault {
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

impl VaultChoice {
    pub fn connect(&self) -> Result<Vault> {
        let address: Uri = self.from.trim().parse().context("Vault's address is not a URL")?;
        let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_tls = address.scheme_str() == Some("https");
        ensure!(
            is_tls || is_local && address.scheme_str() == Some("http"),
            "Vault's address must be https://, or http:// on loopback, since keys come from there"
        );
        let token = match &self.vault_token_file {
            Some(file) => files::read_text(file)?,
            None => std::env::var("VAULT_TOKEN").unwrap_or_default().into(),
        };
        let token = Zeroizing::new(token.trim().to_owned());
        ensure!(!token.is_empty(), "Vault's token is needed: VAULT_TOKEN, or --vault-token-file");
        ensure!(token.bytes().all(|it| it.is_ascii_graphic()), "Vault's token is not one word");

        let roots = if is_tls { self.roots()? } else { Vec::new() };
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(RootCerts::new_with_certs(&roots)).build())
            // The token and the keys go to the address that was named, and by no other.
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT));
        let (address, mount) =
            (self.from.trim().trim_end_matches('/'), self.mount.trim_matches('/'));
        let (base, namespace) = (format!("{address}/v1/{mount}"), self.namespace.clone());
        Ok(Vault { agent: config.build().into(), base, token, namespace })
    }

    fn roots(&self) -> Result<Vec<Certificate<'static>>> {
        let Some(file) = &self.vault_ca else {
            let system = rustls_native_certs::load_native_certs().certs;
            return Ok(system.iter().map(|der| Certificate::from_der(der).to_owned()).collect());
        };
        let text = files::read_text(file)?;
        let roots =
            parse_pem(text.as_bytes()).map_while(Result::ok).filter_map(|item| match item {
                PemItem::Certificate(certificate) => Some(certificate),
                _ => None,
            });
        let roots = Vec::from_iter(roots);
        ensure!(!roots.is_empty(), "{} has no PEM certificate", file.display());
        Ok(roots)
    }
}

impl Vault {
    /// The `data` at a path under the mount.
    pub fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        data(path, self.signed(self.agent.get(format!("{}/{path}", self.base))).call())
    }

    pub fn write<T: DeserializeOwned>(&self, path: &str, body: serde_json::Value) -> Result<T> {
        let request = self.signed(self.agent.post(format!("{}/{path}", self.base)));
        data(path, request.send(body.to_string()))
    }

    fn signed<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let request = request.header("X-Vault-Token", &**self.token);
        self.namespace.iter().fold(request, |it, name| it.header("X-Vault-Namespace", name))
    }
}

fn data<T: DeserializeOwned>(
    path: &str,
    response: Result<Response<ureq::Body>, ureq::Error>,
) -> Result<T> {
    #[derive(Default, Deserialize)]
    struct Errors {
        errors: Vec<String>,
    }
    let mut response = response.context("cannot reach Vault")?;
    let body = response.body_mut().with_config().limit(LONGEST_REPLY).read_to_vec();
    let (status, body) = (response.status(), Zeroizing::new(body.context("Vault's reply")?));
    if !status.is_success() {
        let Errors { errors } = serde_json::from_slice(&body).unwrap_or_default();
        let words = Vec::from_iter(errors.iter().flat_map(|error| error.split_whitespace()));
        let why = match status.as_u16() {
            300..400 => "name its active node".into(),
            404 if words.is_empty() => "there is no such key, or none at all".into(),
            _ => words.join(" ").replace(char::is_control, ""),
        };
        bail!("Vault answers {path} with {}: {why:.300}", status.as_u16());
    }
    // The parser's message could quote a key.
    let envelope = serde_json::from_slice::<Envelope<T>>(&body).ok();
    envelope.map(|it| it.data).with_context(|| format!("Vault's reply to {path} is not Transit's"))
}
