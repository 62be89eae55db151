//! `backup` and `restore`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal_client::{RestoreOptions, Restored};
use warpseal_store::BackupOrigin;

use super::Access;
use super::master_key::backup_key;
use crate::files::{self, Holds, Output};
use crate::{Outcome, note, say};

/// More than a line of a backup has.
const LONGEST_LINE: u64 = 64 << 20;

#[derive(Args)]
pub struct Backup {
    /// The file, which only the store's master key opens; or - for standard output. It may replace an
    /// earlier backup of the same store, and nothing else
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub struct Restore {
    /// The backup
    file: PathBuf,
    /// The backup's master key, if it is not the store's: file:PATH, env:NAME, passphrase-file:PATH,
    /// passphrase-env:NAME, prompt, command:LINE, transit:URL or pkcs11:URI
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
    access: Access,
}

/// Takes a backup, a line at a time, if its first shows that it may replace what is there.
struct Writer<'a> {
    output: Output,
    replaced: Option<(&'a Path, BackupOrigin)>,
}

impl Backup {
    pub fn run(self) -> Result<Outcome> {
        let Self { output: path, access } = self;
        let output = Output::create(Some(&path), Holds::Backup)?;
        let is_taken = output.draft().is_some() && path.metadata().is_ok_and(|it| it.len() > 0);
        let replaced = is_taken.then(|| origin_of(&path)).transpose()?.map(|it| (&*path, it));
        let start = replaced.as_ref().and_then(|(_, earlier)| earlier.succession());
        let mut writer = Writer { output, replaced };
        access.run(None, |admin| Ok(admin.backup_from(start, &mut writer)?))?;
        writer.output.finish().map(|()| Outcome::Done)
    }
}

fn origin_of(path: &Path) -> Result<BackupOrigin> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?.take(LONGEST_LINE)).read_until(b'\n', &mut line)?;
    BackupOrigin::of(&line).with_context(|| {
        format!("{} exists, and a backup replaces only one of the same store", path.display())
    })
}

impl Writer<'_> {
    fn take(&mut self, line: &[u8]) -> Result<()> {
        if let Some((path, earlier)) = self.replaced.take() {
            let (path, own) = (path.display(), BackupOrigin::of(line).context("it is no backup")?);
            ensure!(own.is_of_same_store(&earlier), "{path} is a backup of another store");
        }
        self.output.write(line)
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.take(line).map(|()| line.len()).map_err(|why| io::Error::other(format!("{why:#}")))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
        let restored = self.access.run(None, |admin| {
            Ok(admin.restore_with(BufReader::new(file), key.as_ref(), options)?)
        })?;
        let [left_out, changed, added] = match self.dry_run {
            true => ["would leave out", "would change", "would add"],
            false => ["left out", "changed", "added"],
        };
        restored.left_out.iter().for_each(|it| note!("{left_out} {it}"));
        if !self.access.json {
            restored.changed.iter().try_for_each(|it| say!("{changed} {it}"))?;
        }
        self.access.show(&restored, |Restored { keys, tenants, tokens, kept, .. }| {
            format!("{added} {keys} keys, {tenants} tenants and {tokens} tokens; {kept} were there")
        })?;
        Ok(Outcome::of(restored.conflicts.is_empty()))
    }
}
