//! `master-key`.

mod file;
mod keeper;
mod rotate;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use warpseal_client::Secret;
use warpseal_store::{Lineage, MasterSource};

pub use self::file::{create, refuse_fleeting};
use self::keeper::Keeper;
use crate::config::{ConfigChoice, Values, answered};
use crate::{Outcome, custody, note, say};

#[derive(Args)]
pub struct MasterKey {
    #[command(subcommand)]
    act: Act,
    #[command(flatten)]
    config: ConfigChoice,
}

#[derive(Subcommand)]
enum Act {
    /// Seal the whole store under another master key, and keep the old one for old backups
    Rotate {
        /// The new key: file:PATH, which is made if it is not there, env:NAME, passphrase-file:PATH,
        /// passphrase-env:NAME, prompt, command:LINE, transit:URL or pkcs11:URI
        /// [default: a new key in the present key's file]
        #[arg(long, value_name = "SOURCE")]
        to: Option<String>,
    },
    /// List the earlier master keys, which open the backups of their time
    List,
    /// Destroy an earlier master key. The backups of its time then open no more
    Drop {
        /// Its name, as `list` shows it
        name: String,
    },
    /// Write a master key to a new file, in the clear
    Export {
        /// An earlier key's name, as `list` shows it; or current
        name: String,
        /// The file
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

impl MasterKey {
    pub fn run(self) -> Result<Outcome> {
        ensure!(self.config.is_given(), "this needs the master key, and so --data or --config");
        let values = self.config.read()?;
        match self.act {
            Act::Rotate { to } => {
                let to = to.map(|text| source(&text, values.master_key_time())).transpose()?;
                rotate::run(&values, to)?;
            }
            Act::List => list(&values)?,
            Act::Drop { name } => drop_earlier(&values, &name)?,
            Act::Export { name, output } => export(&values, &name, &output)?,
        }
        Ok(Outcome::Done)
    }
}

/// Not by clap, whose error would quote a key that was given in place of its source.
fn source(text: &str, time: Duration) -> Result<MasterSource> {
    custody::source(text, Path::new(""), time)
}

/// What opens a backup: the key from that source, with the earlier keys that it opens.
pub fn backup_key(text: &str) -> Result<Secret> {
    let source = source(text, custody::USUAL_TIME)?;
    let key = answered(source, "The backup's master passphrase", false)?.read()?;
    Ok(Secret::from(key.with_earlier_keys().danger_text().to_owned()))
}

fn lineage(values: &Values) -> Result<Lineage> {
    Ok(Lineage::open(&values.master_key()?)?)
}

fn list(values: &Values) -> Result<()> {
    for earlier in lineage(values)?.earlier {
        let state =
            if earlier.is_pending { "; that rotation did not finish: run it again" } else { "" };
        say!("{}: replaced {}{state}", earlier.name, super::date(earlier.replaced))?;
    }
    Ok(())
}

/// The name is not quoted, since it may be a key.
fn position(lineage: &Lineage, name: &str) -> Result<usize> {
    let position = lineage.earlier.iter().position(|earlier| earlier.name == name);
    position.context("no earlier master key has that name; `warpseal master-key list` shows them")
}

fn drop_earlier(values: &Values, name: &str) -> Result<()> {
    let source = values.master_source()?;
    let mut keeper = Keeper::lock(&source)?;
    let key = values.master_key()?;
    let mut lineage = Lineage::open(&key)?;
    let earlier = lineage.earlier.remove(position(&lineage, name)?);
    ensure!(
        !earlier.is_pending,
        "the store may still be sealed under {name}; finish with `warpseal master-key rotate` first"
    );
    let is_in_source = key.earlier_lines().any(|it| Lineage::name_in(it).as_deref() == Some(name));
    keeper.own.take_if(|_| !is_in_source);
    ensure!(
        !is_in_source || keeper.own.is_some(),
        "{source} itself holds {name}: take that line out of it"
    );
    let rest = lineage.seal()?;
    // It must open without that key.
    let control =
        values.local_control(values.open_store_with(MasterSource::Given(rest.clone()))?)?;
    let record =
        |outcome| control.record("master_key.drop", json!({"name": name, "outcome": outcome}));
    record("begun")?;
    let dropped = keeper.forget(name, &rest);
    record(if dropped.is_ok() { "done" } else { "failed" })?;
    dropped?;
    say!("dropped {name}")?;
    note!("Older copies of the master key still hold it: replace them, on every node too.");
    Ok(())
}

fn export(values: &Values, name: &str, output: &Path) -> Result<()> {
    if name == "current" {
        let key = values.master_key()?.with_earlier_keys();
        ensure!(
            warpseal_store::MasterKey::from_hex(key.danger_text()).is_some_and(|hex| hex.is(&key)),
            "the master key is a passphrase, which is not written out"
        );
        // A copy that does not open the store would be found out only when it is needed.
        let store = values.open_store_with(MasterSource::Given(key.clone()))?;
        values.local_control(store)?.record("master_key.export", json!({"outcome": "done"}))?;
        return create(output, &key);
    }
    let lineage = lineage(values)?;
    create(output, &lineage.earlier[position(&lineage, name)?].key)
}
