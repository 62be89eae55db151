//! The master key, and where it comes from.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use zeroize::Zeroizing;

use crate::Error;

const LONGEST_FILE: usize = 4096;

/// A master key as its owner keeps it: 64 hex digits, or a passphrase.
#[derive(Clone)]
pub struct MasterKey(pub(crate) Zeroizing<String>);

/// Where a master key is read from. It is read again when the store turns out to have a new one.
#[derive(Clone, Debug)]
pub enum MasterSource {
    /// `file:PATH`, which holds 64 hex digits.
    File(PathBuf),
    /// `env:NAME`, likewise.
    Variable(String),
    /// `passphrase-file:PATH`, whose first line counts.
    PassphraseFile(PathBuf),
    /// `passphrase-env:NAME`.
    PassphraseVariable(String),
    /// `prompt`, which only the command line can answer.
    Prompt,
    /// The key itself.
    Given(MasterKey),
}

impl MasterKey {
    /// 256 new random bits.
    pub fn generate() -> Result<Self, Error> {
        Ok(Self::new(crate::random_hex::<32>()?))
    }

    /// The key or passphrase with this text. The store records which of the two it takes.
    pub fn new(text: impl Into<String>) -> Self {
        Self(Zeroizing::new(text.into()))
    }

    /// Its text.
    pub fn danger_text(&self) -> &str {
        &self.0
    }

    /// The bytes, unless it is a passphrase.
    pub(crate) fn bytes(&self) -> Option<Zeroizing<[u8; 32]>> {
        let mut bytes = Zeroizing::new([0; 32]);
        hex::decode_to_slice(&*self.0, &mut *bytes).ok().map(|()| bytes)
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}

impl MasterSource {
    /// Reads the key.
    pub fn read(&self) -> Result<MasterKey, Error> {
        let fail = |why: &dyn fmt::Display| {
            Error::Invalid(format!("cannot read the master key from {self}: {why}"))
        };
        let text = match self {
            Self::Given(key) => return Ok(key.clone()),
            Self::Prompt => return Err(fail(&"there is no terminal")),
            Self::File(path) | Self::PassphraseFile(path) => {
                let mut text = Zeroizing::new(String::with_capacity(2 * LONGEST_FILE));
                let read = File::open(path)
                    .and_then(|file| file.take(LONGEST_FILE as u64).read_to_string(&mut text));
                read.map(|_| text).map_err(|why| fail(&why))?
            }
            Self::Variable(name) | Self::PassphraseVariable(name) => Zeroizing::new(
                std::env::var(name).map_err(|_| fail(&"it is not set, or not text"))?,
            ),
        };
        let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
        match self {
            Self::File(_) | Self::Variable(_) => {
                let key = MasterKey::new(line.trim());
                let how = "it is not 64 hex digits; `openssl rand -hex 32` makes a key";
                key.bytes().map(|_| key).ok_or_else(|| fail(&how))
            }
            _ if line.is_empty() => Err(fail(&"the passphrase is empty")),
            _ => Ok(MasterKey::new(line)),
        }
    }

    /// The same, with a relative path taken from `folder`.
    #[must_use]
    pub fn within(self, folder: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(folder.join(path)),
            Self::PassphraseFile(path) => Self::PassphraseFile(folder.join(path)),
            other => other,
        }
    }
}

impl FromStr for MasterSource {
    type Err = Error;

    /// The error does not quote the text, which may be the key itself.
    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(match text.split_once(':').filter(|(_, place)| !place.is_empty()) {
            Some(("file", path)) => Self::File(path.into()),
            Some(("env", name)) => Self::Variable(name.into()),
            Some(("passphrase-file", path)) => Self::PassphraseFile(path.into()),
            Some(("passphrase-env", name)) => Self::PassphraseVariable(name.into()),
            None if text == "prompt" => Self::Prompt,
            _ => {
                let forms =
                    "file:PATH, env:NAME, passphrase-file:PATH, passphrase-env:NAME or prompt";
                return Err(Error::Invalid(format!("a master key's source is {forms}")));
            }
        })
    }
}

impl fmt::Display for MasterSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Variable(name) => write!(f, "env:{name}"),
            Self::PassphraseFile(path) => write!(f, "passphrase-file:{}", path.display()),
            Self::PassphraseVariable(name) => write!(f, "passphrase-env:{name}"),
            Self::Prompt | Self::Given(_) => f.write_str("prompt"),
        }
    }
}
