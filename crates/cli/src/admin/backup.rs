//! `backup` and `restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal_client::{Restored, Secret};

use super::Place;
use super::master_key::source;
use crate::config::answered;
use crate::{Outcome, files, note};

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
        let key = self.master_key.as_deref().map(|text| {
            let key = answered(source(text)?, "The backup's master passphrase", false)?.read()?;
            anyhow::Ok(Secret::from(key.danger_text().to_owned()))
        });
        let (key, mut file) = (key.transpose()?, files::open(&self.file)?);
        // It is read twice.
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            std::io::copy(&mut file, &mut copy)?;
            std::io::Seek::rewind(&mut copy)?;
            file = copy;
        }
        let restored =
            self.place.run(None, |admin| Ok(admin.restore(BufReader::new(file), key.as_ref())?))?;
        for key in &restored.conflicts {
            note!(
                "left out {key}: the store has another key of that name, or lacks its latest version"
            );
        }
        self.place.show(&restored, |Restored { keys, tenants, tokens, kept, .. }| {
            format!("added {keys} keys, {tenants} tenants and {tokens} tokens; {kept} were there")
        })?;
        Ok(Outcome::of(restored.conflicts.is_empty()))
    }
}
