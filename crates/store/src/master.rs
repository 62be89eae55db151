//! The master key, and where it comes from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use warpseal_cpu::Locked;
use zeroize::Zeroizing;

use crate::{Error, text};

/// How many bytes of a file's first line count as the passphrase.
const LONGEST_PASSPHRASE: usize = 4096;

/// A master key as its owner keeps it: a line of 64 hex digits or a passphrase, and then a line for
/// each earlier key that is sealed under it.
#[derive(Clone)]
pub struct MasterKey(Arc<(Zeroizing<String>, Locked)>);

/// Where a master key is read from. It is read again when the store turns out to have a new one.
#[derive(Clone, Debug)]
pub enum MasterSource {
    /// `file:PATH`, which holds 64 hex digits.
    File(PathBuf),
    /// A file that is not at the usual place in the store's folder. A key that turns up at that place
    /// is never used, but errors say what to do with it.
    FileApart {
        /// The file.
        path: PathBuf,
        /// The folder's `master.key`.
        inside: PathBuf,
    },
    /// `env:NAME`, likewise.
    Variable(String),
    /// `passphrase-file:PATH`, whose first line counts.
    PassphraseFile(PathBuf),
    /// `passphrase-env:NAME`.
    PassphraseVariable(String),
    /// `prompt`, which only the command line can answer.
    Prompt,
    /// `pkcs11:`, `transit:` or `command:`, which the command line parses.
    Custodian(Arc<dyn Custodian>),
    /// The key itself.
    Given(MasterKey),
}

/// A device, server or program that hands out a master key. Neither its name nor an error holds a
/// secret, and each call takes a bounded time.
pub trait Custodian: fmt::Display + Send + Sync {
    /// The key. While that does not fit, a store calls this in every transaction.
    fn read(&self) -> Result<MasterKey, String>;

    /// Fails if it would give another key next time.
    fn check_steady(&self) -> Result<(), String> {
        Ok(())
    }

    /// The file that holds the key, if it keeps it wrapped.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// The first line of that file, for a new key.
    fn wrap(&self, _: &MasterKey) -> Result<String, String> {
        Err("it takes no new key".into())
    }

    /// The PIN or token that it is asked with.
    fn danger_credential(&self) -> Option<Zeroizing<String>> {
        None
    }
}

impl MasterKey {
    /// 256 new random bits.
    pub fn generate() -> Result<Self, Error> {
        Ok(Self::new(crate::random_hex::<32>()?))
    }

    /// The key or passphrase with this text. The store records which of the two it takes.
    pub fn new(text: impl Into<String>) -> Self {
        let text = Zeroizing::new(text.into());
        let locked = Locked::new(text.as_str());
        Self(Arc::new((text, locked)))
    }

    /// The key in a text that begins with 64 hex digits, and the earlier keys that follow.
    pub fn from_hex(text: &str) -> Option<Self> {
        // A shell joins the lines of an unquoted `$(cat FILE)` with spaces.
        let key = Self::new(text.split_whitespace().next()?);
        key.bytes().map(|_| key.followed_by(text.split_whitespace()))
    }

    /// Its text.
    pub fn danger_text(&self) -> &str {
        &self.0.0
    }

    /// Whether it is the same key, whichever earlier ones come with each.
    pub fn is(&self, other: &Self) -> bool {
        verify_slices_are_equal(self.secret().as_bytes(), other.secret().as_bytes()).is_ok()
    }

    /// Whether a line is meant to hold an earlier key.
    pub fn is_earlier_line(line: &str) -> bool {
        line.trim_start().starts_with(r#"{"earlier_master_key""#)
    }

    /// Whether a line is meant to hold a key that a [`Custodian`] has wrapped.
    pub fn is_wrapped_line(line: &str) -> bool {
        line.trim_start().starts_with(r#"{"wrapped_master_key""#)
    }

    /// The earlier keys, sealed.
    pub fn earlier_lines(&self) -> impl Iterator<Item = &str> {
        self.danger_text().lines().skip(1).filter(|line| Self::is_earlier_line(line))
    }

    /// The key or passphrase itself.
    pub(crate) fn secret(&self) -> &str {
        self.danger_text().split('\n').next().unwrap_or_default()
    }

    /// The same without its earlier keys.
    pub(crate) fn alone(&self) -> Self {
        Self::new(self.secret())
    }

    /// The same with the earlier keys that are among `lines`.
    #[must_use]
    pub fn followed_by<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Self {
        let mut all = vec![self.danger_text()];
        for line in lines.filter(|line| Self::is_earlier_line(line)) {
            all.push(line);
        }
        Self::new(all.join("\n"))
    }

    /// The bytes, unless it is a passphrase.
    pub(crate) fn bytes(&self) -> Option<Zeroizing<[u8; 32]>> {
        let mut bytes = Zeroizing::new([0; 32]);
        hex::decode_to_slice(self.secret(), &mut *bytes).ok().map(|()| bytes)
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}

impl fmt::Debug for dyn Custodian {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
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
            Self::Custodian(custodian) => return custodian.read().map_err(|why| fail(&why)),
            Self::Prompt => return Err(fail(&"there is no terminal")),
            Self::File(path) | Self::FileApart { path, .. } | Self::PassphraseFile(path) => {
                text::read(path).map_err(|why| fail(&why))?
            }
            Self::Variable(name) | Self::PassphraseVariable(name) => Zeroizing::new(
                std::env::var(name).map_err(|_| fail(&"it is not set, or not text"))?,
            ),
        };
        let text = text.trim_start_matches('\u{feff}');
        let line = text.lines().next().unwrap_or_default();
        let key = match self {
            _ if MasterKey::is_wrapped_line(line) => {
                return Err(fail(&"it is wrapped; name its pkcs11: or transit: source"));
            }
            Self::File(_) | Self::FileApart { .. } | Self::Variable(_) => {
                let how = "it is not 64 hex digits; `openssl rand -hex 32` makes a key";
                return MasterKey::from_hex(text).ok_or_else(|| fail(&how));
            }
            _ if line.is_empty() => return Err(fail(&"the passphrase is empty")),
            Self::PassphraseFile(_) => line.get(..LONGEST_PASSPHRASE).unwrap_or(line),
            _ => line,
        };
        Ok(MasterKey::new(key).followed_by(text.lines().skip(1)))
    }

    /// The file that Warpseal fills with a key of its own making, if this source has one.
    pub fn generated_path(&self) -> Option<&Path> {
        self.path().filter(|_| !matches!(self, Self::PassphraseFile(_)))
    }

    /// What that file is to hold for `key`: its own text, or that with the key wrapped.
    pub fn stored_form(&self, key: &MasterKey) -> Result<MasterKey, Error> {
        let Self::Custodian(custodian) = self else { return Ok(key.clone()) };
        let line = custodian.wrap(key).map_err(|why| {
            Error::Invalid(format!("cannot wrap a new master key with {self}: {why}"))
        })?;
        Ok(MasterKey::new(line).followed_by(key.earlier_lines()))
    }

    /// Its file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::FileApart { path, .. } | Self::PassphraseFile(path) => {
                Some(path)
            }
            Self::Custodian(custodian) => custodian.path(),
            _ => None,
        }
    }

    /// Where a rotation that failed early leaves a second name for its file.
    pub fn spare_path(&self) -> Option<PathBuf> {
        let mut name = self.plain_path()?.as_os_str().to_owned();
        name.push(".before-rotation");
        Some(name.into())
    }

    /// The same kind of file at another path.
    #[must_use]
    pub fn at(&self, path: PathBuf) -> Self {
        match self {
            Self::PassphraseFile(_) => Self::PassphraseFile(path),
            _ => Self::File(path),
        }
    }

    /// The same, with a relative path taken from `folder`.
    #[must_use]
    pub fn within(self, folder: &Path) -> Self {
        match self.plain_path() {
            Some(path) => self.at(folder.join(path)),
            None => self,
        }
    }

    fn plain_path(&self) -> Option<&Path> {
        self.path().filter(|_| !matches!(self, Self::Custodian(_)))
    }
}

impl FromStr for MasterSource {
    type Err = Error;

    /// The error does not quote the text, which may be the key itself.
    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(match text.split_once(':').filter(|(_, location)| !location.is_empty()) {
            Some(("file", path)) => Self::File(path.into()),
            Some(("env", name)) => Self::Variable(name.into()),
            Some(("passphrase-file", path)) => Self::PassphraseFile(path.into()),
            Some(("passphrase-env", name)) => Self::PassphraseVariable(name.into()),
            None if text == "prompt" => Self::Prompt,
            _ => {
                let forms = "file:PATH, env:NAME, passphrase-file:PATH, passphrase-env:NAME, \
                             prompt, command:LINE, transit:URL or pkcs11:URI";
                return Err(Error::Invalid(format!("a master key's source is {forms}")));
            }
        })
    }
}

impl fmt::Display for MasterSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::FileApart { path, .. } => write!(f, "file:{}", path.display()),
            Self::Variable(name) => write!(f, "env:{name}"),
            Self::PassphraseFile(path) => write!(f, "passphrase-file:{}", path.display()),
            Self::PassphraseVariable(name) => write!(f, "passphrase-env:{name}"),
            Self::Custodian(custodian) => fmt::Display::fmt(custodian, f),
            Self::Prompt | Self::Given(_) => f.write_str("prompt"),
        }
    }
}
