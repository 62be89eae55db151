//! `init`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use warpseal_server::issue_first_token;
use warpseal_store::{MasterKey, MasterSource, Store};
use warpseal_wire::{Code, Refusal};

use super::master_key::{create, refuse_pipe, source};
use crate::config::{FILE_NAME, Values, answered, make_folder};
use crate::serve::USUAL_ADDRESS;
use crate::{Outcome, files, note, say};

#[derive(Args)]
pub struct Init {
    /// The folder for the configuration, the master key, the SQLite file and the audit log
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A PostgreSQL URL to keep the store at. To keep a password out of sight, set WARPSEAL_STORE_URL
    #[arg(long, value_name = "URL", default_value = "sqlite:store.db")]
    store: String,
    /// file:PATH, which is made if it is not there, env:NAME, passphrase-file:PATH, passphrase-env:NAME
    /// or prompt [default: file:DIR/master.key]
    #[arg(long, value_name = "SOURCE")]
    master_key: Option<String>,
    /// Print the token and its description as one JSON object
    #[arg(long)]
    json: bool,
}

impl Init {
    pub fn run(self) -> Result<Outcome> {
        let (folder, file) = (&self.folder, self.folder.join(FILE_NAME));
        ensure!(
            !file.exists(),
            "{} is there already; a store is never overwritten",
            file.display()
        );
        let (text, mut values) = (self.configuration()?, Values::empty(folder));
        values.add_toml(&text, &file)?;
        values.add_environment()?;
        let (location, source) = (values.location()?, values.master_source()?);

        refuse_pipe(&source)?;
        make_folder(folder)?;
        let new_key = match &source {
            MasterSource::File(path) if !path.exists() => Some(path),
            _ => None,
        };
        if let Some(path) = new_key {
            create(path, &MasterKey::generate()?)?;
        }
        let master = answered(source.clone(), "New master passphrase", true)?;
        let created = Store::create(location, master, issue_first_token);
        let (store, issued) = created.inspect_err(|refusal: &Refusal| {
            if let Some(path) = new_key
                && refusal.code != Code::InDoubt
            {
                let _ = std::fs::remove_file(path);
            }
        })?;
        files::create_secret(&file, text.as_bytes())?;
        let details = json!({"for_token": issued.description.id, "outcome": "done"});
        values.local_control(store)?.record("init", details)?;

        match &issued.token {
            Some(token) if !self.json => say!("{}", token.expose())?,
            _ => say!("{}", serde_json::to_string(&issued)?)?,
        }
        note!("That is the first token, an operator's, and it is shown only now.");
        note!("Keep a copy of the master key ({source}): without it, no key and no backup opens.");
        note!("Next: warpseal serve --data {}", folder.display());
        Ok(Outcome::Done)
    }

    fn configuration(&self) -> Result<String> {
        let master_key = match &self.master_key {
            Some(text) => source(text)?.within(&std::env::current_dir()?).to_string(),
            None => "file:master.key".into(),
        };
        // A JSON string is a TOML one.
        let (url, master_key) = (json!(self.store), json!(master_key));
        Ok(format!(
            r#"# docs/operations.md lists every setting. WARPSEAL_SECTION_NAME overrides one.
# Relative paths start at this folder.

[server]
listen = ["{USUAL_ADDRESS}"]

[store]
url = {url}
master_key = {master_key}

[tls]
# certificate = "tls.crt"
# key = "tls.key"

[monitor]
# listen = "127.0.0.1:7421"
"#
        ))
    }
}
