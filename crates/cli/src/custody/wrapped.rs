//! A master key's file whose first line is encrypted by a token or a Transit server.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use warpseal_store::{Custodian, MasterKey};
use zeroize::Zeroizing;

use super::memory::{Answer, Memory};
use super::uri::read_file;
use super::wrapper::{Wrapper, WrongPin};

#[derive(Clone)]
pub struct WrappedFile {
    path: PathBuf,
    wrapper: Arc<dyn Wrapper>,
    memory: Arc<Memory>,
}

/// The first member is how [`MasterKey`] recognises such a line.
#[derive(Serialize, Deserialize)]
struct Line {
    wrapped_master_key: String,
    by: String,
}

impl WrappedFile {
    pub fn new(path: PathBuf, wrapper: Arc<dyn Wrapper>) -> Self {
        Self { path, wrapper, memory: Arc::default() }
    }

    fn open(&self) -> Result<MasterKey> {
        let (name, kind) = (self.path.display(), self.wrapper.kind());
        let text = read_file(&self.path).with_context(|| format!("cannot read {name}"))?;
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let line = lines.next().filter(|line| MasterKey::is_wrapped_line(line));
        let line = line.and_then(|line| serde_json::from_str::<Line>(line).ok());
        let line = line.with_context(|| format!("{name} holds no wrapped master key"))?;
        ensure!(line.by == kind, "the key in {name} was not wrapped by a {kind}: source");
        Ok(self.unwrap(&line)?.followed_by(lines))
    }

    fn unwrap(&self, line: &Line) -> Result<MasterKey> {
        let secret = self.wrapper.unwrap(&line.wrapped_master_key)?;
        let key = str::from_utf8(&secret).ok().and_then(MasterKey::from_hex);
        key.context("what it decrypted is no master key")
    }

    /// The line is decrypted once before anything depends on it: the right to encrypt may come
    /// without the right to decrypt.
    fn line_for(&self, key: &MasterKey) -> Result<String> {
        let secret = key.danger_text().lines().next().unwrap_or_default();
        let wrapped_master_key = self.wrapper.wrap(secret.as_bytes())?;
        let line = Line { wrapped_master_key, by: self.wrapper.kind().into() };
        let again = self.unwrap(&line).context("it encrypts, but does not decrypt")?;
        ensure!(again.is(key), "it decrypts to another key than it was given");
        Ok(serde_json::to_string(&line)?)
    }
}

impl Custodian for WrappedFile {
    fn read(&self) -> Result<MasterKey, String> {
        let (this, credential) = (self.clone(), self.wrapper.credential().path());
        self.memory.key(credential.into_iter().chain([&*self.path]), move || {
            let key = this.open();
            Answer { is_final: key.as_ref().err().is_none_or(|why| why.is::<WrongPin>()), key }
        })
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn wrap(&self, key: &MasterKey) -> Result<String, String> {
        self.line_for(key).map_err(|why| format!("{why:#}"))
    }

    fn danger_credential(&self) -> Option<Zeroizing<String>> {
        self.wrapper.credential().read().ok()
    }
}

impl fmt::Display for WrappedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wrapper.fmt(f)
    }
}
