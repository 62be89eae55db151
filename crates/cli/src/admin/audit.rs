//! `audit`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use warpseal_server::{AuditScope, verify_audit};
use zeroize::Zeroizing;

use crate::config::ConfigChoice;
use crate::{Outcome, files, note, say};

#[derive(Args)]
pub struct Audit {
    #[command(subcommand)]
    act: Act,
    #[command(flatten)]
    config: ConfigChoice,
}

#[derive(Subcommand)]
enum Act {
    /// Check that no record was altered, removed, added or moved
    Verify {
        /// Logs in order, or folders of them [default: the configuration's]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The audit key, in place of --data. Without the store, a log that is absent or cut short goes unnoticed
        #[arg(long, value_name = "FILE", requires = "paths", conflicts_with_all = ["data", "config"])]
        key_file: Option<PathBuf>,
        /// Check only this node's log, and that of its commands with --data; may be repeated
        /// [default: every node that the store knows of]
        #[arg(long = "node", value_name = "NAME")]
        nodes: Vec<String>,
        /// Accept stretches of logs, whose other files are elsewhere
        #[arg(long)]
        partial: bool,
    },
    /// Print the audit key, for whoever checks logs without the store. It can also forge them
    Key,
}

impl Audit {
    pub fn run(self) -> Result<Outcome> {
        let values = || {
            ensure!(
                self.config.is_given(),
                "this needs --data or --config, or to verify --key-file"
            );
            self.config.read()
        };
        let Act::Verify { mut paths, key_file, nodes, partial } = self.act else {
            let values = values()?;
            let control = values.local_control(values.open_store()?)?;
            say!("{}", hex::encode(control.danger_audit_key()?))?;
            return Ok(Outcome::Done);
        };
        let (key, anchors) = match key_file {
            Some(file) => {
                let key = hex::decode(files::read_text(&file)?.trim()).ok();
                let key = key.filter(|key| key.len() == 32);
                let why =
                    || format!("{} holds no audit key, which is 64 hex digits", file.display());
                (key.with_context(why)?, Vec::new())
            }
            None => {
                let values = values()?;
                let store = values.open_store()?;
                // If the node's own folder is gone, its logs are missing: a fault, not wrong usage.
                let folder = values.audit_folder()?;
                let is_there = folder.try_exists().unwrap_or(true);
                paths.extend((paths.is_empty() && is_there).then_some(folder));
                (store.danger_audit_key().into(), store.read(|it| it.anchors())?)
            }
        };
        let scope = AuditScope { nodes, partial };
        let verdict = verify_audit(&Zeroizing::new(key), &paths, &anchors, &scope)?;
        verdict.unread.iter().for_each(|what| note!("{what}"));
        for (node, records) in &verdict.chains {
            say!("{node}: records {} to {}", records.start(), records.end())?;
        }
        verdict.faults.iter().try_for_each(|fault| say!("FAULT {fault}"))?;
        say!("{}", if verdict.faults.is_empty() { "valid" } else { "invalid" })?;
        Ok(Outcome::of(verdict.faults.is_empty()))
    }
}
