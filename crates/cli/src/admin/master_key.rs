//! `master-key`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use warpseal_store::MasterSource;

use crate::config::{ConfigChoice, answered};
use crate::{Outcome, files, note, say};

#[derive(Args)]
pub struct MasterKey {
    #[command(subcommand)]
    act: Act,
    #[command(flatten)]
    config: ConfigChoice,
}

#[derive(Subcommand)]
enum Act {
    /// Seal the whole store under another master key
    Rotate {
        /// The new key: file:PATH, which is made if it is not there, env:NAME, passphrase-file:PATH,
        /// passphrase-env:NAME or prompt
        #[arg(long, value_name = "SOURCE")]
        to: String,
    },
}

impl MasterKey {
    pub fn run(self) -> Result<Outcome> {
        let Self { act: Act::Rotate { to }, config } = self;
        ensure!(config.is_given(), "this needs the master key, and so --data or --config");
        let (to, values) = (source(&to)?, config.read()?);
        let control = values.local_control(values.open_store()?)?;
        make_if_missing(&to)?;
        let key = answered(to.clone(), "New master passphrase", true)?.read()?;
        say!("sealed {} rows under {to}", control.rotate_master_key(&key)?)?;
        note!(
            "now put the new key where {} is, on every node; keep the old one for old backups",
            values.master_source()?
        );
        Ok(Outcome::Done)
    }
}

/// Not by clap, whose error would quote a key that was given in place of its source.
pub fn source(text: &str) -> Result<MasterSource> {
    Ok(text.parse()?)
}

/// Writes a new key, durably, if the source is a file that is not there. Returns whether it did.
pub fn make_if_missing(source: &MasterSource) -> Result<bool> {
    let MasterSource::File(path) = source else { return Ok(false) };
    let is_missing = !path.exists();
    if is_missing {
        let key = warpseal_store::MasterKey::generate()?;
        files::create_secret(
            path,
            zeroize::Zeroizing::new([key.danger_text(), "\n"].concat()).as_bytes(),
        )?;
    }
    Ok(is_missing)
}
