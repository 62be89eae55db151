//! Finding which master key, the current or an earlier one, opens a store or a backup.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use parking_lot::Mutex;

use crate::lineage::{EarlierKey, Lineage, Opener};
use crate::seal::{Lock, Sealer};
use crate::{Error, MasterKey, MasterSource};

/// The outcome of the last attempt to open a lock, since scrypt is slow on purpose.
#[derive(Default)]
pub(crate) struct LastAttempt(Mutex<Option<Attempt>>);

struct Attempt(MasterKey, Lock, Option<Opened>);

#[derive(Clone)]
struct Opened {
    sealer: Arc<Sealer>,
    /// The key that fitted, unless that was the current one.
    earlier: Option<EarlierKey>,
}

impl LastAttempt {
    /// A backup's sealer, if `master` or any earlier key opens `lock`.
    pub fn open(&self, master: &MasterKey, lock: &Lock) -> Option<Arc<Sealer>> {
        self.find(master, lock).map(|opened| opened.sealer)
    }

    /// A store's sealer. A key that a finished rotation replaced does not count.
    pub fn open_store(&self, source: &MasterSource, lock: &Lock) -> Result<Arc<Sealer>, Error> {
        let wrong = Error::WrongMasterKey("store");
        let error = match source.read().map(|master| self.find(&master, lock)) {
            Ok(Some(Opened { sealer, earlier: None })) => return Ok(sealer),
            Ok(Some(Opened { sealer, earlier: Some(EarlierKey { is_pending: true, .. }) })) => {
                // A rotation itself opens the store in this way, with a key that it was given.
                if !matches!(source, MasterSource::Given(_)) {
                    tracing::warn!(
                        "the store is still under the old master key, since a rotation has not \
                         finished; run `warpseal master-key rotate` again"
                    );
                }
                return Ok(sealer);
            }
            Ok(Some(Opened { earlier: Some(EarlierKey { name, .. }), .. })) => {
                return Err(Error::Unavailable(format!(
                    "{wrong}, which is still sealed under the earlier key {name}. If this is a \
                     copy from before a rotation and you want it, `warpseal master-key export \
                     {name} -o FILE` writes that key"
                )));
            }
            Ok(None) => wrong,
            Err(error) => error,
        };
        Err(source.with_mend(error))
    }

    fn find(&self, master: &MasterKey, lock: &Lock) -> Option<Opened> {
        let files = Lineage::files();
        let master = master.followed_by(files.iter().flat_map(|(_, text)| text.lines()));
        let mut last = self.0.lock();
        if let Some(Attempt(tried, on, outcome)) = &*last
            && on == lock
            && verify_slices_are_equal(tried.danger_text().as_ref(), master.danger_text().as_ref())
                .is_ok()
        {
            return outcome.clone();
        }
        let outcome = try_all(&master, lock);
        *last = Some(Attempt(master, lock.clone(), outcome.clone()));
        outcome
    }
}

fn try_all(master: &MasterKey, lock: &Lock) -> Option<Opened> {
    if let Some(sealer) = Sealer::unlock(master, lock) {
        return Some(Opened { sealer: sealer.into(), earlier: None });
    }
    let mut opener = Opener::new(master);
    let mut earlier: Vec<_> = master.earlier_lines().filter_map(|it| opener.open(it)).collect();
    earlier.sort_by_key(|it| !it.is_pending);
    earlier.into_iter().find_map(|it| {
        let sealer = Sealer::unlock(&it.key, lock)?.into();
        Some(Opened { sealer, earlier: Some(it) })
    })
}

impl MasterSource {
    /// The key in the store's folder, if a rotation made it to replace this one.
    pub fn misplaced_successor(&self) -> Option<MasterKey> {
        let Self::FileApart { inside, .. } = self else { return None };
        let (own, found) = (self.read().ok()?, Self::File(inside.clone()).read().ok()?);
        (!found.is(&own) && Lineage::open(&found).ok()?.holds(&own)).then_some(found)
    }

    /// Adds what to do about a key that is missing or wrong, if the right one may be nearby.
    pub fn with_mend(&self, error: Error) -> Error {
        match self.mend() {
            Some(mend) => Error::Unavailable(format!("{error}. {mend}")),
            None => error,
        }
    }

    /// No `mv` that it advises destroys a key which the moved file lacks.
    fn mend(&self) -> Option<String> {
        let (path, spare) = (self.path()?, self.spare_path().filter(|path| path.exists()));
        let is_absent = path.try_exists().is_ok_and(|exists| !exists);
        let path = path.display();
        match (self, spare) {
            (Self::FileApart { inside, .. }, _)
                if inside.exists() && (is_absent || self.misplaced_successor().is_some()) =>
            {
                let inside = inside.display();
                Some(format!(
                    "There is a key in {inside}, but store.master_key names {path}. Change that \
                     setting, or move the key: mv {inside} {path}"
                ))
            }
            (_, Some(spare)) => Some(format!(
                "A rotation failed and kept the key of that time; to go back to it: mv -b {} {path}",
                spare.display()
            )),
            (Self::FileApart { inside, .. }, None) if inside.exists() => Some(format!(
                "There is another key in {}; to use it, name it in store.master_key",
                inside.display()
            )),
            _ => None,
        }
    }
}
