//! The flags that name the Vault that keys are copied from.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::files;
use crate::vault::{Route, Vault};

const TIMEOUT: Duration = Duration::from_secs(60);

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

impl VaultChoice {
    pub fn connect(&self) -> Result<Vault> {
        let token = match &self.vault_token_file {
            Some(file) => files::read_text(file)?,
            None => std::env::var("VAULT_TOKEN").unwrap_or_default().into(),
        };
        ensure!(
            !token.trim().is_empty(),
            "Vault's token is needed: VAULT_TOKEN, or --vault-token-file"
        );
        let route = Route {
            server: "Vault",
            address: &self.from,
            mount: &self.mount,
            namespace: self.namespace.as_deref(),
            ca: self.vault_ca.as_deref(),
            time: TIMEOUT,
        };
        Vault::connect(&route, &token)
    }
}
