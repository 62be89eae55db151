//! `audit`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use warpseal_server::verify_audit;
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
        /// The audit key, in place of --data. Without the store, a log that was cut short goes unnoticed
        #[arg(long, value_name = "FILE", requires = "paths", conflicts_with_all = ["data", "config"])]
        key_file: Option<PathBuf>,
        /// Accept a stretch of a log, whose older or newer files are elsewhere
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
        let Act::Verify { mut paths, key_file, partial } = self.act else {
            let values = values()?;
            let control = values.local_control(values.open_store()?)?;
            say!("{}", hex::encode(control.danger_audit_key()?))?;
            return Ok(Outcome::Done);
        };
        let (key, anchors) = match key_file {
            Some(file) => {
                let key = hex::decode(files::read_text(&file)?.trim()).ok();
                (
                    key.with_context(|| format!("{} holds no key in hex", file.display()))?,
                    Vec::new(),
                )
            }
            None => {
                let values = values()?;
                let store = values.open_store()?;
                paths.extend(paths.is_empty().then_some(values.audit_folder()?));
                (store.danger_audit_key().into(), store.read(|it| it.anchors())?)
            }
        };
        let mut verdict = verify_audit(&Zeroizing::new(key), &paths, &anchors, !partial)?;

        for (node, _) in anchors.iter().filter(|(node, _)| !verdict.chains.contains_key(node)) {
            let values = values()?;
            let is_own = node.strip_suffix("-local").unwrap_or(node) == values.node()?;
            match is_own && !partial && paths == [values.audit_folder()?] {
                true => verdict.faults.push(format!("the whole log of {node} is missing")),
                false => note!("the store also knows the log of {node}, which is not here"),
            }
        }
        for (node, records) in &verdict.chains {
            say!("{node}: records {} to {}", records.start(), records.end())?;
        }
        verdict.faults.iter().try_for_each(|fault| say!("FAULT {fault}"))?;
        say!("{}", if verdict.faults.is_empty() { "valid" } else { "invalid" })?;
        Ok(Outcome::of(verdict.faults.is_empty()))
    }
}
