//! `backup` and `restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal_client::{RestoreOptions, Restored, Secret};

use super::Place;
use super::master_key::backup_key;
use crate::config::answered;
use crate::{Outcome, files, note, say};

#[derive(Args)]
pub struct Backup {
    /// The new file, which only the store's master key opens; or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Restore {
    /// The backup
    file: PathBuf,
    /// The backup's master key, if it is not the store's: file:PATH, env:NAME, passphrase-file:PATH,
    /// passphrase-env:NAME or prompt
    #[arg(long, value_name = "SOURCE")]
    master_key: Option<String>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Restore only this key, as NAME or TENANT/NAME; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Bring back this key although it was deleted, as NAME or TENANT/NAME; may be repeated
    #[arg(long, value_name = "NAME")]
    revive: Vec<String>,
    #[command(flatten)]
    place: Place,
}

impl Backup {
    pub fn run(self) -> Result<Outcome> {
        let Self { output, place } = self;
        if files::is_standard(&output) {
            place.run(None, |admin| Ok(admin.backup(std::io::stdout().lock())?))?;
            return Ok(Outcome::Done);
        }
        let failed = || format!("cannot write {}", output.display());
        ensure!(!output.exists(), "{} exists, and a backup never overwrites", output.display());
        let folder = Path::new(".").join(output.parent().unwrap_or(Path::new("")));
        let file = tempfile::Builder::new().prefix(".warpseal-").tempfile_in(&folder);
        let file = file.map_err(|why| std::io::Error::from(why.kind())).with_context(failed)?;
        place.run(None, |admin| Ok(admin.backup(file.as_file())?))?;
        let keep = || {
            file.as_file().sync_all()?;
            file.persist_noclobber(&output)?;
            File::open(folder)?.sync_all()
        };
        keep().with_context(failed)?;
        Ok(Outcome::Done)
    }
}

impl Restore {
    pub fn run(self) -> Result<Outcome> {
        let key = self.master_key.as_deref().map(backup_key);
        let (key, mut file) = (key.transpose()?, files::open(&self.file)?);
        // It is read twice.
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            std::io::copy(&mut file, &mut copy)?;
            std::io::Seek::rewind(&mut copy)?;
            file = copy;
        }
        let mut options = RestoreOptions::default();
        (options.dry_run, options.only, options.revive) = (self.dry_run, self.only, self.revive);
        let restored = self.place.run(None, |admin| {
            Ok(admin.restore_with(BufReader::new(file), key.as_ref(), options)?)
        })?;
        let [left_out, changed, added] = match self.dry_run {
            true => ["would leave out", "would change", "would add"],
            false => ["left out", "changed", "added"],
        };
        restored.left_out.iter().for_each(|it| note!("{left_out} {it}"));
        if !self.place.json {
            restored.changed.iter().try_for_each(|it| say!("{changed} {it}"))?;
        }
        self.place.show(&restored, |Restored { keys, tenants, tokens, kept, .. }| {
            format!("{added} {keys} keys, {tenants} tenants and {tokens} tokens; {kept} were there")
        })?;
        Ok(Outcome::of(restored.conflicts.is_empty()))
    }
}
