//! The file of a master key. At every moment it holds either all of its old text or all of the new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use warpseal_store::{MasterKey, MasterSource};
use zeroize::Zeroizing;

use crate::files;

/// A file that no other `master-key` command changes while this lives.
pub struct KeyFile {
    /// Without symbolic links.
    path: PathBuf,
    locked: File,
}

/// Writes a key to a new file, durably.
pub fn create(path: &Path, key: &MasterKey) -> Result<()> {
    files::create_secret(path, joined([key.danger_text()]).as_bytes())
}

/// Fails if a new key would come from something that gives it only once.
pub fn refuse_fleeting(source: &MasterSource) -> Result<()> {
    if let MasterSource::Custodian(custodian) = source {
        let steady = custodian.check_steady();
        steady.map_err(|why| anyhow!("cannot take a new master key from {source}: {why}"))?;
    }
    ensure!(
        source.path().is_none_or(|path| !path.exists() || is_regular(path)),
        "{source} is a pipe or no regular file, so the new master key would be kept nowhere; \
         name a file, or env:NAME for a key that is kept elsewhere"
    );
    Ok(())
}

/// A shell's here-document is a file too, but has no name any more.
pub fn is_regular(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| path.is_file())
}

impl KeyFile {
    pub fn lock(path: &Path) -> Result<Self> {
        let failed = || format!("cannot read {}", path.display());
        let path = path.canonicalize().with_context(failed)?;
        let locked = File::open(&path).with_context(failed)?;
        let is_taken =
            flock(&locked, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
        // The other command may have replaced the file between the opening and the lock.
        ensure!(
            !is_taken && locked.metadata()?.ino() == path.metadata()?.ino(),
            "another `warpseal master-key` is changing {}",
            path.display()
        );
        Ok(Self { path, locked })
    }

    pub fn text(&self) -> Result<Zeroizing<String>> {
        files::read_text(&self.path)
    }

    /// Puts in the earlier keys of the key that it holds. If that is wrapped, it stays so.
    pub fn put(&mut self, key: &MasterKey) -> Result<()> {
        let text = self.text()?;
        let first = text.lines().find(|line| !line.trim().is_empty());
        match first.filter(|line| MasterKey::is_wrapped_line(line)) {
            Some(line) => self.put_new(&MasterKey::new(line).followed_by(key.earlier_lines())),
            None => self.put_new(key),
        }
    }

    /// Puts in a key in its stored form, and its earlier keys. Other lines are the owner's notes,
    /// and stay.
    pub fn put_new(&mut self, key: &MasterKey) -> Result<()> {
        let text = self.text()?;
        let after_key = text.lines().skip_while(|line| line.trim().is_empty()).skip(1);
        let notes = after_key.filter(|line| !MasterKey::is_earlier_line(line));
        let mut lines = key.danger_text().split('\n');
        self.write(lines.next().into_iter().chain(notes).chain(lines))
    }

    pub fn write<'a>(&mut self, lines: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let text = joined(lines);
        let written = self.replace(&text).or_else(|why| self.overwrite(&text).map_err(|_| why));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// The draft's name is fixed, so that a killed command's is removed by the next.
    fn replace(&mut self, text: &str) -> io::Result<()> {
        let (draft, before) =
            (self.path.with_file_name(self.draft_name()), self.locked.metadata()?);
        let _ = fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        let mut write = || {
            let _ = flock(&file, FlockOperation::NonBlockingLockExclusive);
            // Root may rotate the key of a service that runs as another user.
            fchown(&file, Some(before.uid()), Some(before.gid()))?;
            file.set_permissions(before.permissions())?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.locked = file;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }

    /// For a full disk, or a file that is a mount of its own. It is safe only where the key's own
    /// line stays as it is, and all the text lies in the one page that a write changes at once.
    fn overwrite(&self, text: &str) -> io::Result<()> {
        let before = Zeroizing::new(fs::read(&self.path)?);
        let key = text.lines().next().unwrap_or_default();
        if !before.starts_with(key.as_bytes()) || text.len().max(before.len()) > 4096 {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // Blank lines cover the rest of a longer text, until that is cut off.
        let mut padded = Zeroizing::new(vec![b'\n'; text.len().max(before.len())]);
        padded[..text.len()].copy_from_slice(text.as_bytes());
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(&padded, 0)?;
        file.set_len(text.len() as u64)?;
        file.sync_all()
    }

    fn draft_name(&self) -> String {
        format!(".{}.new", self.path.file_name().unwrap_or_default().display())
    }
}

fn joined<'a>(lines: impl IntoIterator<Item = &'a str>) -> Zeroizing<String> {
    Zeroizing::new(lines.into_iter().flat_map(|line| [line, "\n"]).collect::<Vec<_>>().concat())
}
