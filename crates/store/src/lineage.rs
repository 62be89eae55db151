//! The master keys that came before the current one, which older backups still need.
//!
//! Each is a line of JSON, sealed under the current key. The lines follow that key in its own file,
//! so they survive the loss of the store. For a key that has no file, they are in the user's
//! configuration folder.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::seal::{Lock, Sealer};
use crate::{Error, MasterKey, text};

/// A master key with the ones that it replaced, opened.
pub struct Lineage {
    current: MasterKey,
    /// The oldest first.
    pub earlier: Vec<EarlierKey>,
    /// The file in [`Lineage::folder`] that holds earlier keys under this one, if there is one.
    pub file: Option<PathBuf>,
}

/// A master key that a rotation replaced.
#[derive(Clone)]
pub struct EarlierKey {
    /// Random, and the same under every later key.
    pub name: String,
    /// When it was replaced, in seconds since 1970.
    pub replaced: u64,
    /// Whether its rotation may not have committed. Only then does it still open the store:
    /// otherwise whoever has a leaked key could put a store of their own in its place.
    pub is_pending: bool,
    /// The key itself.
    pub key: MasterKey,
}

/// The first member is how [`MasterKey`] recognises such a line.
#[derive(Serialize, Deserialize)]
struct Line {
    earlier_master_key: String,
    replaced: u64,
    pending: bool,
    lock: Lock,
    sealed: String,
}

/// Opens lines under one key. It derives each root key once, since scrypt is slow.
pub(crate) struct Opener<'a> {
    key: &'a MasterKey,
    tried: Vec<(Lock, Option<Sealer>)>,
}

/// Warpseal's folder among the user's configuration, by the XDG Base Directory Specification.
pub fn user_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".config"));
    named.into_iter().chain(usual).find(|it| it.is_absolute()).map(|it| it.join("warpseal"))
}

impl Lineage {
    /// Where earlier keys are kept apart from the current one.
    pub fn folder() -> Option<PathBuf> {
        user_folder().map(|folder| folder.join("earlier-keys"))
    }

    /// The files of [`Lineage::folder`] that can be read, under whichever key, each with its text.
    pub fn files() -> Vec<(PathBuf, String)> {
        let entries = Self::folder().and_then(|folder| folder.read_dir().ok());
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "jsonl"));
        let mut files: Vec<_> = paths
            .filter_map(|path| text::read(&path).ok().map(|text| (path, text.to_string())))
            .collect();
        files.sort();
        files
    }

    /// The name of the earlier key that a line holds.
    pub fn name_in(line: &str) -> Option<String> {
        Line::read(line).map(|line| line.earlier_master_key)
    }

    /// Opens the earlier keys that come with `key`, and those in the user's folder that fit it.
    pub fn open(key: &MasterKey) -> Result<Self, Error> {
        let mut this = Self { current: key.alone(), earlier: Vec::new(), file: None };
        let mut opener = Opener::new(key);
        for (index, line) in key.earlier_lines().enumerate() {
            this.add(opener.open(line).ok_or_else(|| {
                Error::Invalid(format!(
                    "earlier key number {} after the master key is damaged, or was sealed under \
                     another; take the file from a copy, or delete that line",
                    index + 1
                ))
            })?);
        }
        for (path, text) in Self::files() {
            for earlier in text.lines().filter_map(|line| opener.open(line)) {
                this.file.get_or_insert_with(|| path.clone());
                this.add(earlier);
            }
        }
        Ok(this)
    }

    /// Takes in the key that this one is about to replace, as pending, and all that came before it.
    pub fn inherit(&mut self, old: Self) -> Result<(), Error> {
        let replaced = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let name = crate::random_hex::<4>()?;
        let last = EarlierKey { name, replaced, is_pending: true, key: old.current };
        old.earlier.into_iter().chain([last]).for_each(|earlier| self.add(earlier));
        Ok(())
    }

    /// Whether `key` is the current key or an earlier one.
    pub fn holds(&self, key: &MasterKey) -> bool {
        self.current.is(key) || self.earlier.iter().any(|earlier| earlier.key.is(key))
    }

    /// The current key, with the earlier ones sealed under it.
    pub fn seal(&self) -> Result<MasterKey, Error> {
        let sealer = Sealer::create(&self.current)?;
        let lines = self.earlier.iter().map(|earlier| {
            let mut line = Line {
                earlier_master_key: earlier.name.clone(),
                replaced: earlier.replaced,
                pending: earlier.is_pending,
                lock: sealer.lock.clone(),
                sealed: String::new(),
            };
            let secret = earlier.key.secret().as_bytes();
            line.sealed =
                BASE64_STANDARD.encode(sealer.seal(&[line.context().as_bytes()], secret)?);
            Ok(serde_json::to_string(&line).expect("it has only text for keys"))
        });
        let lines = lines.collect::<Result<Vec<_>, Error>>()?;
        Ok(self.current.followed_by(lines.iter().map(String::as_str)))
    }

    fn add(&mut self, new: EarlierKey) {
        match self.earlier.iter_mut().find(|known| known.key.is(&new.key)) {
            Some(known) => {
                known.is_pending |= new.is_pending;
                known.replaced = known.replaced.max(new.replaced);
            }
            None if self.current.is(&new.key) => {}
            None => self.earlier.push(new),
        }
    }
}

impl MasterKey {
    /// The same with its earlier keys from the user's folder, for a server that lacks that folder.
    #[must_use]
    pub fn with_earlier_keys(&self) -> Self {
        let (files, mut opener) = (Lineage::files(), Opener::new(self));
        let lines = files.iter().flat_map(|(_, text)| text.lines());
        self.followed_by(lines.filter(|line| opener.open(line).is_some()))
    }
}

impl<'a> Opener<'a> {
    pub fn new(key: &'a MasterKey) -> Self {
        Self { key, tried: Vec::new() }
    }

    pub fn open(&mut self, line: &str) -> Option<EarlierKey> {
        let line = Line::read(line)?;
        if !self.tried.iter().any(|(lock, _)| *lock == line.lock) {
            self.tried.push((line.lock.clone(), Sealer::unlock(self.key, &line.lock)));
        }
        let sealer = self.tried.iter().find(|(lock, _)| *lock == line.lock)?.1.as_ref()?;
        let sealed = BASE64_STANDARD.decode(&line.sealed).ok()?;
        let secret = sealer.open(&[line.context().as_bytes()], &sealed)?;
        Some(EarlierKey {
            key: MasterKey::new(std::str::from_utf8(&secret).ok()?),
            name: line.earlier_master_key,
            replaced: line.replaced,
            is_pending: line.pending,
        })
    }
}

impl Line {
    fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    fn context(&self) -> String {
        format!("earlier master key {} {} {}", self.replaced, self.pending, self.earlier_master_key)
    }
}
