//! Reading and writing the files that commands name. `-` is standard input or output.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

/// No key, certificate bundle, token list or signature is larger.
const SMALL: usize = 1 << 20;

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// The device and inode of each file that has been opened, which no output may replace.
static INPUTS: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

pub fn open(path: &Path) -> Result<File> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    let file = if is_standard(path) {
        ensure!(
            !STDIN_TAKEN.swap(true, Ordering::Relaxed),
            "standard input can stand for only one file"
        );
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    let file = file.with_context(|| format!("cannot read {}", path.display()))?;
    let facts = file.metadata()?;
    ensure!(!facts.is_dir(), "{} is a folder, not a file", path.display());
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).push((facts.dev(), facts.ino()));
    Ok(file)
}

/// All of a small file, which may be secret.
pub fn read_small(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    // Room for any key from the start, since growing would leave a copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(32 << 10));
    let read = open(path)?.take(SMALL as u64 + 1).read_to_end(&mut bytes);
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= SMALL, "{} is larger than 1 MiB: is it the right file?", path.display());
    Ok(bytes)
}

/// A small text file, without a byte-order mark, from UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> Result<Zeroizing<String>> {
    let bytes = read_small(path)?;
    let mut text = Zeroizing::new(String::with_capacity(2 * bytes.len()));
    let read = as_utf8(&bytes[..]).read_to_string(&mut text);
    read.with_context(|| format!("{} is not text", path.display()))?;
    Ok(text)
}

/// Drops a byte-order mark, and converts UTF-16 that has one. Other bytes pass unchanged.
pub fn as_utf8<R: Read>(reader: R) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader)
}

/// Where results go. A file appears under its name only once it is whole.
pub enum Output {
    Stream(Box<dyn Write>),
    File(NamedTempFile, PathBuf),
}

impl Output {
    /// Call it once the inputs are open: it refuses to replace any of them.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| !is_standard(path)) else {
            return Ok(Self::Stream(Box::new(io::stdout())));
        };
        let failed = || format!("cannot write {}", path.display());
        let existing = fs::metadata(path).ok();
        let inputs = INPUTS.lock().unwrap_or_else(PoisonError::into_inner);
        let is_input =
            |file: &fs::Metadata| file.is_file() && inputs.contains(&(file.dev(), file.ino()));
        ensure!(
            !existing.as_ref().is_some_and(is_input),
            "the output would replace {}, which is an input",
            path.display()
        );
        let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        if existing.as_ref().is_some_and(|file| !file.is_file())
            || descriptors.iter().any(|name| path.starts_with(name))
        {
            return Ok(Self::Stream(Box::new(
                File::options().append(true).open(path).with_context(failed)?,
            )));
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let mode = existing.map_or(0o666, |file| file.permissions().mode() & 0o777);
        Ok(Self::File(temporary_beside(&path, mode).with_context(failed)?, path))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Stream(stream) => Ok(stream.write_all(bytes).and_then(|()| stream.flush())?),
            Self::File(file, path) => file
                .as_file()
                .write_all(bytes)
                .with_context(|| format!("cannot write {}", path.display())),
        }
    }

    pub fn finish(self) -> Result<()> {
        if let Self::File(file, path) = self {
            file.persist(&path)
                .map_err(io::Error::from)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// Writes a new file that only its owner can read, durably. It never replaces one.
pub fn create_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = temporary_beside(path, 0o600)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        File::open(folder_of(path))?.sync_all()
    };
    match write() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            anyhow::bail!("{} exists, and a key is never overwritten", path.display())
        }
        written => written.with_context(|| format!("cannot write {}", path.display())),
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

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
