//! `transit:`, a key of Vault, OpenBao or another Warpseal.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::uri::{SecretSource, Uri};
use super::wrapper::Wrapper;
use crate::vault::{Route, Vault};

pub struct TransitKey {
    address: String,
    mount: String,
    name: String,
    token: SecretSource,
    ca: Option<PathBuf>,
    namespace: Option<String>,
    time: Duration,
}

impl TransitKey {
    pub fn new(uri: &Uri, time: Duration) -> Result<Self> {
        let parts = || {
            let (address, path) =
                uri.head.split_once("/v1/").filter(|_| !uri.head.contains('@'))?;
            let (mount, name) = path.trim_end_matches('/').rsplit_once("/keys/")?;
            Some((address.into(), mount.into(), name.into()))
        };
        let (address, mount, name) = parts()
            .context("a transit: source begins as transit:https://HOST:PORT/v1/MOUNT/keys/NAME")?;
        let (token, ca) = (uri.secret("token-source")?, uri.path("ca-file").ok());
        Ok(Self { address, mount, name, token, ca, namespace: uri.get("namespace"), time })
    }

    /// Sends one member, and returns one.
    fn call(&self, verb: &str, (member, value): (&str, &str), result: &str) -> Result<String> {
        let route = Route {
            server: "the server",
            address: &self.address,
            mount: &self.mount,
            namespace: self.namespace.as_deref(),
            ca: self.ca.as_deref(),
            time: self.time,
        };
        let server = Vault::connect(&route, &self.token.read()?)?;
        let reply = server.write::<Value>(&format!("{verb}/{}", self.name), json!({member: value}));
        // A server's complaint may quote the request, or only its start.
        let mut reply = reply.map_err(|why| {
            let (why, start) = (format!("{why:#}"), value.get(..12).unwrap_or(value));
            anyhow!(why.split_once(start).map_or(why.clone(), |(before, _)| format!("{before}***")))
        })?;
        match reply.get_mut(result).map(Value::take) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(anyhow!("the server's reply has no {result}")),
        }
    }
}

impl Wrapper for TransitKey {
    fn kind(&self) -> &'static str {
        "transit"
    }

    fn credential(&self) -> &SecretSource {
        &self.token
    }

    fn wrap(&self, secret: &[u8]) -> Result<String> {
        let plaintext = Zeroizing::new(BASE64_STANDARD.encode(secret));
        self.call("encrypt", ("plaintext", &plaintext), "ciphertext")
    }

    fn unwrap(&self, wrapped: &str) -> Result<Zeroizing<Vec<u8>>> {
        let text = Zeroizing::new(self.call("decrypt", ("ciphertext", wrapped), "plaintext")?);
        let secret = BASE64_STANDARD.decode(&*text).ok().map(Zeroizing::new);
        secret.context("the server's plaintext is not Base64")
    }
}

impl fmt::Display for TransitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "transit:{}/v1/{}/keys/{}", self.address, self.mount, self.name)
    }
}
