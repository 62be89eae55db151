//! Where the earlier master keys are written: after the key in its file, and in the user's folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use warpseal_store::{Lineage, MasterKey, MasterSource, random_hex};

use super::file::{KeyFile, is_regular};
use crate::config::{Values, make_folder};
use crate::files;

pub struct Keeper {
    /// The key's own file, if its source is one that exists.
    pub own: Option<KeyFile>,
    /// The file in the user's folder.
    pub apart: Option<PathBuf>,
}

impl Keeper {
    pub fn lock(source: &MasterSource) -> Result<Self> {
        let own = source.path().filter(|path| is_regular(path)).map(KeyFile::lock).transpose()?;
        Ok(Self { own, apart: None })
    }

    /// Writes the earlier keys of a key that its owner brought. What the owner keeps of it may be
    /// its file, or only its text, so both places get them. One must succeed.
    pub fn begin(&mut self, values: &Values, lineage: &Lineage, key: &MasterKey) -> Result<()> {
        let apart = put_apart(values, lineage.file.clone(), key);
        match (self.own.as_mut().map(|file| file.put(key)), apart) {
            (Some(Ok(())), apart) => self.apart = apart.ok(),
            (_, Ok(path)) => (self.own, self.apart) = (None, Some(path)),
            (Some(Err(why)), Err(_)) => return Err(why),
            (None, Err(why)) => {
                return Err(why.context(
                    "the old master key needs a place, for the sake of old backups: set \
                     XDG_CONFIG_HOME to a folder that lasts, or rotate to a file",
                ));
            }
        }
        Ok(())
    }

    /// Writes them again, where they are.
    pub fn update(&mut self, key: &MasterKey) -> Result<()> {
        self.own.iter_mut().try_for_each(|file| file.put(key))?;
        self.apart.iter().try_for_each(|path| KeyFile::lock(path)?.write(key.earlier_lines()))
    }

    /// Removes an earlier key from the key's file, which then holds `rest`, and from under every key
    /// in the user's folder.
    pub fn forget(&mut self, name: &str, rest: &MasterKey) -> Result<()> {
        let is_other = |line: &&str| Lineage::name_in(line).as_deref() != Some(name);
        self.own.iter_mut().try_for_each(|file| file.put(rest))?;
        for (path, text) in Lineage::files() {
            match text.lines().filter(is_other).collect::<Vec<_>>() {
                rest if rest.len() == text.lines().count() => {}
                rest if rest.is_empty() => std::fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?,
                rest => KeyFile::lock(&path)?.write(rest)?,
            }
        }
        Ok(())
    }
}

fn put_apart(values: &Values, known: Option<PathBuf>, key: &MasterKey) -> Result<PathBuf> {
    if let Some(path) = known {
        return KeyFile::lock(&path)?.write(key.earlier_lines()).map(|()| path);
    }
    let folder = Lineage::folder().context("this user has no configuration folder")?;
    values.check_lasts(&folder)?;
    make_folder(&folder)?;
    let path = folder.join(format!("{}.jsonl", random_hex::<8>()?));
    let text: String = key.earlier_lines().flat_map(|line| [line, "\n"]).collect();
    files::create_secret(&path, text.as_bytes()).map(|()| path)
}
