//! Deletions that wait. The key is disabled meanwhile, and the store's agenda has the date.

use serde_json::json;
use warpseal_store::KeyRecord;
use warpseal_wire::{Code, Refusal};

use super::invalid;
use super::upkeep::check_no_evidence;
use crate::clock::{self, Now};
use crate::control::State;

const LONGEST_WAIT: u64 = 365 * 24 * 3600;

pub(super) fn schedule(name: &str, policy: &mut KeyRecord, wait: u64) -> Result<(), Refusal> {
    if !(1..=LONGEST_WAIT).contains(&wait) {
        return Err(invalid("a deletion waits from a second to 365 days"));
    }
    check_not_pending(name, policy).and(check_no_evidence(name, policy))?;
    (policy.disabled, policy.deletion) = (true, Some(Now::read().seconds() + wait));
    Ok(())
}

pub(super) fn cancel(name: &str, policy: &mut KeyRecord) -> Result<(), Refusal> {
    let why = || Refusal::new(Code::Forbidden, format!("the key {name:?} is not pending deletion"));
    policy.deletion.take().map(drop).ok_or_else(why)
}

/// Nothing of such a key is changed, so that nobody takes it for one that will stay.
pub(super) fn check_not_pending(name: &str, policy: &KeyRecord) -> Result<(), Refusal> {
    let why = || format!("the key {name:?} is pending deletion; cancel that first");
    policy.deletion.map_or(Ok(()), |_| Err(Refusal::new(Code::Forbidden, why())))
}

impl State {
    /// Deletes a key whose date has come, unless that was cancelled a moment ago.
    pub(super) fn delete_as_scheduled(&self, tenant: &str, name: &str) -> Result<(), Refusal> {
        let cause = json!({"tenant": tenant, "key": name, "scheduled": true});
        let is_due = |key: Option<KeyRecord>| {
            key.and_then(|key| key.deletion).is_some_and(|date| date <= Now::read().seconds())
        };
        let deleted = self.audited(None, "key.delete", cause, || {
            self.store.write(|it| match is_due(it.key(tenant, name)?) {
                true => Ok(it.delete_key(tenant, name)?),
                false => Err(Refusal::new(Code::Conflict, "the deletion is no longer scheduled")),
            })?;
            // That also logs the withdrawal, by which a rollback of the store is mended.
            let seen = self.catch_up(clock::elapsed());
            let bookmark = self.following.lock().bookmark.clone().filter(|_| seen.is_ok());
            tracing::info!("the key {name:?} of {tenant:?} was deleted on its schedule");
            Ok(((), json!({"change": bookmark.map(|it| it.change)})))
        });
        deleted.or_else(|why| if why.code == Code::Conflict { Ok(()) } else { Err(why) })
    }
}
