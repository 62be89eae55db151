//! Where results go. A file appears under its name only once it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use super::{irreplaceable, is_input, is_standard};
use crate::note;

/// What an output holds, which decides who may read it and what it may replace.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// It has the mode of the file that it replaces, or else what the umask leaves.
    Public,
    /// Only its owner can read it, and it is on disk when it is finished. So for the others.
    Secret,
    /// It replaces nothing.
    Key,
    /// Whoever writes it must check what it replaces.
    Backup,
}

pub struct Output {
    holds: Holds,
    sink: Sink,
}

enum Sink {
    Stream(File),
    File(NamedTempFile, PathBuf),
}

impl Output {
    /// Call it before the work. It replaces no file that is opened as an input before it is finished.
    pub fn create(path: Option<&Path>, holds: Holds) -> Result<Self> {
        let Some(path) = path.filter(|path| !is_standard(path)) else {
            return Self::stream(io::stdout().as_fd().try_clone_to_owned()?.into(), holds);
        };
        let failed = || format!("cannot write {}", path.display());
        let existing = match fs::metadata(path) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => None,
            found => Some(found.with_context(failed)?),
        };
        let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        let is_stream = existing.as_ref().is_some_and(|file| !file.is_file())
            || descriptors.iter().any(|name| path.starts_with(name));
        if is_stream && holds != Holds::Key {
            let file = File::options().append(true).open(path).with_context(failed)?;
            return Self::stream(file, holds);
        }
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        ensure!(
            !name.is_empty() && path.as_os_str().as_encoded_bytes().ends_with(name),
            "{}: that names a folder",
            failed()
        );
        check_replaceable(path, holds)?;
        let mode = match holds {
            Holds::Public => existing.map_or(0o666, |file| file.permissions().mode() & 0o777),
            _ => 0o600,
        };
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let file = temporary_beside(&path, mode).with_context(failed)?;
        Ok(Self { holds, sink: Sink::File(file, path) })
    }

    /// A shell makes the file of `>` with the usual mode.
    fn stream(file: File, holds: Holds) -> Result<Self> {
        let facts = file.metadata()?;
        let mode = facts.permissions().mode();
        if holds != Holds::Public
            && facts.is_file()
            && mode & 0o077 != 0
            && file.set_permissions(Permissions::from_mode(mode & 0o700)).is_err()
        {
            note!("warning: the output's file is another user's, and not private; use -o");
        }
        Ok(Self { holds, sink: Sink::Stream(file) })
    }

    /// Its name until it is finished, unless it is a stream.
    pub fn draft(&self) -> Option<&Path> {
        match &self.sink {
            Sink::Stream(_) => None,
            Sink::File(file, _) => Some(file.path()),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.sink {
            Sink::Stream(stream) => Ok(stream.write_all(bytes)?),
            Sink::File(file, path) => file
                .as_file()
                .write_all(bytes)
                .with_context(|| format!("cannot write {}", path.display())),
        }
    }

    /// Writes all that there is.
    pub fn put(mut self, bytes: &[u8]) -> Result<()> {
        self.write(bytes)?;
        self.finish()
    }

    /// Writes one line, which is all that there is.
    pub fn put_line(mut self, line: &str) -> Result<()> {
        self.write(zeroize::Zeroizing::new([line, "\n"].concat()).as_bytes())?;
        self.finish()
    }

    pub fn finish(self) -> Result<()> {
        let Sink::File(file, path) = self.sink else { return Ok(()) };
        // The work may have taken long.
        check_replaceable(&path, self.holds)?;
        let keep = || -> io::Result<()> {
            if self.holds == Holds::Public {
                return Ok(file.persist(&path).map(drop)?);
            }
            file.as_file().sync_all()?;
            match self.holds {
                Holds::Key => file.persist_noclobber(&path)?,
                _ => file.persist(&path)?,
            };
            File::open(folder_of(&path))?.sync_all()
        };
        keep().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Writes a new file that only its owner can read, durably. It never replaces one.
pub fn create_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    Output::create(Some(path), Holds::Key)?.put(bytes)
}

fn check_replaceable(path: &Path, holds: Holds) -> Result<()> {
    let name = path.display();
    match holds {
        Holds::Key if path.symlink_metadata().is_ok() => {
            bail!("{name} exists, and a key is never overwritten")
        }
        _ if path.metadata().is_ok_and(|file| is_input(&file)) => {
            bail!("the output would replace {name}, which is an input")
        }
        Holds::Backup if irreplaceable::is_backup(path) => Ok(()),
        _ => match irreplaceable::reason(path) {
            Some(reason) => bail!("the output would replace {name}, which {reason}"),
            None => Ok(()),
        },
    }
}

fn temporary_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let made = builder
        .prefix(".warpseal-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path));
    // The library's message would name the temporary file.
    made.map_err(|error| error.kind().into())
}

/// Puts on disk the name of a file that another process may just have made. A folder that cannot be
/// synced, such as a mounted secret's, has no new names.
pub fn sync_name(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        Err(why) if [InvalidInput, PermissionDenied, ReadOnlyFilesystem].contains(&why.kind()) => {
            Ok(())
        }
        synced => synced,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
