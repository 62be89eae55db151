//! `command:`, a line for the shell that prints the master key.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use warpseal_store::{Custodian, MasterKey};
use zeroize::Zeroizing;

use super::child;
use super::memory::{Answer, Memory};

#[derive(Clone)]
pub struct KeyCommand {
    line: Zeroizing<String>,
    folder: PathBuf,
    time: Duration,
    memory: Arc<Memory>,
}

impl KeyCommand {
    pub fn new(line: &str, folder: &Path, time: Duration) -> Self {
        let (line, folder) = (Zeroizing::new(line.into()), Path::new(".").join(folder));
        Self { line, folder, time, memory: Arc::default() }
    }

    fn run(&self) -> Result<MasterKey> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(&*self.line).current_dir(&self.folder);
        let (status, output) = child::run(&mut shell, &[], self.time)?;
        ensure!(
            status.success(),
            "it ended with {status}; what it says is shown only on a terminal, so run it there"
        );
        let text = warpseal_core::text::read_small(&output[..], output.len() as u64);
        let text = text.unwrap_or_default();
        let word = text.split_whitespace().next().unwrap_or_default();
        let key = MasterKey::from_hex(&text).or_else(|| from_base64(word)).context(
            "it printed no key; that is 64 hex digits, or the Base64 of 32 bytes, and nothing before",
        )?;
        ensure!(
            !word.eq_ignore_ascii_case(&hex::encode(warpseal_core::Hash::Sha256.digest(&[])?)),
            "it printed the SHA-256 of nothing, so an earlier part of its pipeline has failed"
        );
        ensure!(
            !self.line.contains(word),
            "the key is written in the command, where every user of this host can see it; use \
             file:PATH or env:NAME"
        );
        Ok(key)
    }
}

impl Custodian for KeyCommand {
    fn read(&self) -> Result<MasterKey, String> {
        let this = self.clone();
        self.memory.key([], move || Answer { key: this.run(), is_final: false })
    }

    fn check_steady(&self) -> Result<(), String> {
        let (first, second) = (self.read()?, self.run().map_err(|why| format!("{why:#}"))?);
        match first.is(&second) {
            true => Ok(()),
            false => Err("it prints another key each time, so the store would be lost".into()),
        }
    }
}

/// Without the line, which may hold a credential.
impl fmt::Display for KeyCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the command")
    }
}

/// As the clouds' tools print a data key.
fn from_base64(word: &str) -> Option<MasterKey> {
    let bytes = Zeroizing::new(BASE64_STANDARD.decode(word).ok()?);
    MasterKey::from_hex(&Zeroizing::new(hex::encode(&*bytes)))
}
