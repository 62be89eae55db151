//! Reading and writing the files that commands name. `-` is standard input or output.

mod irreplaceable;
mod output;

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use zeroize::Zeroizing;

pub use self::output::{Holds, Output, create_secret, sync_name};

/// No key, certificate bundle, token list or signature is larger.
const SMALL: usize = 1 << 20;

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// The device and inode of each file that has been opened, which no output may replace.
static INPUTS: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

fn is_input(file: &Metadata) -> bool {
    let inputs = INPUTS.lock().unwrap_or_else(PoisonError::into_inner);
    file.is_file() && inputs.contains(&(file.dev(), file.ino()))
}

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
    let text = warpseal_core::text::read_small(&bytes[..], bytes.len() as u64);
    text.with_context(|| format!("{} is not text", path.display()))
}

/// Whether `path` holds just these bytes, so that writing them would change nothing.
pub fn holds(path: &Path, bytes: &[u8]) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == bytes.len() as u64)
        && std::fs::read(path).is_ok_and(|held| held == bytes)
}
