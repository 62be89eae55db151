//! `master-key rotate`, in three steps, after each of which the new key alone opens the store.
//!
//! 1. The new key is on disk, with the old one sealed under it and marked as pending.
//! 2. One transaction seals the store under the new key.
//! 3. The mark is taken off, and the old key opens only backups from then on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use warpseal_server::Control;
use warpseal_store::{Lineage, MasterKey, MasterSource};
use warpseal_wire::Code;
use zeroize::Zeroizing;

use super::file::{KeyFile, create, is_regular, refuse_fleeting};
use super::keeper::Keeper;
use crate::config::{Values, answered};
use crate::{note, say};

/// A rotation after its first step.
struct Rotation {
    old: MasterKey,
    new: MasterKey,
    lineage: Lineage,
    keeper: Keeper,
    undo: Undo,
}

/// How to take back the first step.
enum Undo {
    /// The owner brought the key. With the old one pending, it is safe to put in its place.
    Nothing,
    Remove(PathBuf),
    PutBack(Zeroizing<String>),
}

pub fn run(values: &Values, to: Option<MasterSource>) -> Result<()> {
    let from = values.master_source()?;
    let mut rotation = match to.as_ref().map(|to| (to, to.generated_path())) {
        None => Rotation::in_place(values, &from)?,
        Some((to, Some(path))) if !path.exists() => Rotation::to_new_file(values, to, path)?,
        Some((to, _)) => with_spare(&from, to, || Rotation::to_given(values, to))?,
    };
    let rows = rotation.commit(values, to.as_ref().unwrap_or(&from))?;
    rotation.settle().context(
        "the store is under the new master key, but the old one is still marked to open it; \
         rotate again",
    )?;
    rotation.remove_spare(&from);
    say!("sealed {rows} rows under {}", to.as_ref().unwrap_or(&from))?;
    rotation.advise(&from, to.as_ref());
    Ok(())
}

impl Rotation {
    fn in_place(values: &Values, from: &MasterSource) -> Result<Self> {
        let mut keeper = Keeper::lock(from)?;
        let old = values.latest_master_key()?;
        let file = keeper.own.as_mut().filter(|_| from.generated_path().is_some());
        let file = file.with_context(|| {
            format!("the master key comes from {from}, so name the new one with --to SOURCE")
        })?;
        let (lineage, new) = succeed(&old, &MasterKey::generate()?)?;
        let undo = Undo::PutBack(file.text()?);
        file.put_new(&from.stored_form(&new)?)?;
        Ok(Self { old, new, lineage, keeper, undo })
    }

    fn to_new_file(values: &Values, to: &MasterSource, path: &Path) -> Result<Self> {
        values.check_lasts(path).context("give --to another path, or leave it out")?;
        let old = values.latest_master_key()?;
        let (lineage, new) = succeed(&old, &MasterKey::generate()?)?;
        create(path, &to.stored_form(&new)?)?;
        let keeper = Keeper { own: Some(KeyFile::lock(path)?), apart: None };
        Ok(Self { old, new, lineage, keeper, undo: Undo::Remove(path.into()) })
    }

    fn to_given(values: &Values, to: &MasterSource) -> Result<Self> {
        refuse_fleeting(to)?;
        let mut keeper = Keeper::lock(to)?;
        let old = values.latest_master_key()?;
        let given = answered(to.clone(), "New master passphrase", true)?.read()?;
        let (lineage, new) = succeed(&old, &given)?;
        if !lineage.earlier.is_empty() {
            keeper.begin(values, &lineage, &new)?;
        }
        Ok(Self { old, new, lineage, keeper, undo: Undo::Nothing })
    }

    /// The store is opened by the new key, so a rotation that was killed can be run again as it was.
    fn commit(&mut self, values: &Values, to: &MasterSource) -> Result<u64> {
        let open = |key: &MasterKey| values.open_store_with(MasterSource::Given(key.clone()));
        let control = open(&self.new).and_then(|store| values.local_control(store));
        let control = control.and_then(|control| refuse_circle(&control, to).map(|()| control));
        let rotated = control.inspect_err(|_| self.undo())?.rotate_master_key(&self.new);
        rotated.map_err(|refusal| {
            let is_unchanged = refusal.code != Code::InDoubt && open(&self.old).is_ok();
            let state = if is_unchanged {
                self.undo();
                "the master key was not changed"
            } else {
                "the rotation did not finish; the new master key opens the store either way, so \
                 keep it and run this again"
            };
            anyhow::Error::new(refusal).context(state)
        })
    }

    /// If this fails, what stays still opens the store.
    fn undo(&mut self) {
        match (&self.undo, &mut self.keeper.own) {
            (Undo::Remove(path), _) => drop(std::fs::remove_file(path)),
            (Undo::PutBack(text), Some(file)) => drop(file.write(text.lines())),
            _ => {}
        }
    }

    fn settle(&mut self) -> Result<()> {
        if self.lineage.earlier.is_empty() {
            return Ok(());
        }
        self.lineage.earlier.iter_mut().for_each(|earlier| earlier.is_pending = false);
        self.keeper.update(&self.lineage.seal()?)
    }

    fn remove_spare(&self, from: &MasterSource) {
        let Some(path) = from.spare_path() else { return };
        if from.at(path.clone()).read().is_ok_and(|key| self.lineage.holds(&key)) {
            let _ = std::fs::remove_file(path);
        }
    }

    fn advise(&self, from: &MasterSource, to: Option<&MasterSource>) {
        if let Some(earlier) = self.lineage.earlier.iter().find(|it| it.key.is(&self.old)) {
            let name = &earlier.name;
            note!("The old key stays, as {name}, for old backups, until `master-key drop {name}`.");
        }
        if let (Some(path), Some(_)) = (to.unwrap_or(from).path(), &self.keeper.own) {
            note!("Back up {} now, all of it: it holds the earlier keys too.", path.display());
        } else if let Some(path) = &self.keeper.apart {
            note!("Back up {} with the new key: it holds the earlier keys.", path.display());
        }
        match (from, to) {
            (_, None) => note!("Copy it to every other node."),
            (MasterSource::File(old), Some(MasterSource::File(new)))
            | (MasterSource::PassphraseFile(old), Some(MasterSource::PassphraseFile(new))) => {
                if old.canonicalize().ok() != new.canonicalize().ok() {
                    note!("Next, on every node: mv {} {}", new.display(), old.display());
                }
            }
            (_, Some(to @ MasterSource::Custodian(_))) if to.path().is_some() => {
                note!(
                    "Next, on every node: put that file, and set store.master_key to the new source."
                );
            }
            (_, Some(_)) => note!("Next, on every node: have store.master_key give the new key."),
        }
    }
}

/// Only a running node could unwrap a key that the store itself has wrapped.
fn refuse_circle(control: &Control, to: &MasterSource) -> Result<()> {
    let MasterSource::Custodian(custodian) = to else { return Ok(()) };
    ensure!(
        !custodian.danger_credential().is_some_and(|token| control.has_token(&token)),
        "{to} is a key in this very store, which could then never be opened again"
    );
    Ok(())
}

/// The lineage of `new` once it has replaced `old`, and that sealed.
fn succeed(old: &MasterKey, new: &MasterKey) -> Result<(Lineage, MasterKey)> {
    let mut lineage = Lineage::open(new)?;
    lineage.inherit(Lineage::open(old)?)?;
    let sealed = lineage.seal()?;
    Ok((lineage, sealed))
}

/// Until the owner's file has taken the old key, a script that moved it over that key's file would
/// lose the store. So that file has a second name meanwhile, which needs no room on the disk.
fn with_spare(
    from: &MasterSource,
    to: &MasterSource,
    prepare: impl FnOnce() -> Result<Rotation>,
) -> Result<Rotation> {
    let paths = from.path().zip(from.spare_path()).filter(|_| to.path().is_some_and(is_regular));
    let spare = paths.and_then(|(path, spare)| {
        std::fs::hard_link(path.canonicalize().ok()?, &spare).ok().map(|()| spare)
    });
    let prepared = prepare();
    match (&prepared, spare) {
        (Ok(_), Some(spare)) => drop(std::fs::remove_file(spare)),
        (Err(_), Some(spare)) => {
            note!("The master key stays, and until the next rotation is also {}.", spare.display());
        }
        (_, None) => {}
    }
    prepared
}
