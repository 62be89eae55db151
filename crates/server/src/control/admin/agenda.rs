//! Rotations and deletions that the node does by itself. Any node may take one on. A rotation names
//! the number that the new version must get, so it never happens twice.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};
use warpseal_store::{KeyRecord, Transaction};
use warpseal_wire::Refusal;
use warpseal_wire::admin::NewVersion;

use super::keys::Keys;
use crate::clock::{self, Now};
use crate::control::State;

/// How often the store is asked for keys that are due.
pub(in crate::control) const ROUND: Duration = Duration::from_secs(1);

/// The keys of one round.
const AT_ONCE: usize = 64;

/// After how many seconds a rotation that failed is tried again.
const RETRY: u64 = 600;

/// The most seconds after which a date does not count as missed.
const LATEST: u64 = 3600;

/// The most seconds by which a missed rotation is put off.
const RESPITE: u64 = 86_400;

impl State {
    /// Rotates keys whose latest version has reached its `auto_rotate_period`, and deletes those
    /// whose waiting period is over.
    pub(in crate::control) fn keep_agenda(&self) {
        let (now, is_fit) =
            (Now::read(), || self.is_reachable() && self.check(Now::read()).is_ok());
        if !is_fit() {
            return;
        }
        let due = self.store.read(|it| it.due_keys(now.seconds(), AT_ONCE)).unwrap_or_default();
        // A node that is stopping waits for the round.
        let has_time = || clock::elapsed() - now.elapsed < ROUND;
        for (tenant, name) in due.iter().take_while(|_| is_fit() && has_time()) {
            if let Err(why) = self.tend(tenant, name) {
                tracing::error!(
                    "the key {name:?} of {tenant:?} is due, and was not rotated or deleted: {why}"
                );
                self.late_rotations.fetch_add(1, Relaxed);
                let later = Some(Now::read().seconds() + RETRY);
                let _ = self.store.write(|it| it.put_due((tenant, name), later));
            }
        }
    }

    fn tend(&self, tenant: &str, name: &str) -> Result<(), Refusal> {
        let aged = match self.store.write(|it| take_on(it, tenant, name))? {
            None => return Ok(()),
            Some(key) if key.deletion.is_some() => return self.delete_as_scheduled(tenant, name),
            Some(key) => key.latest,
        };
        self.check_space()?;
        if self.rotate_after((tenant, name), aged, json!({"aged_version": aged}))? {
            tracing::info!("the key {name:?} of {tenant:?} was rotated on its schedule");
        }
        Ok(())
    }

    /// Adds the version after `last`, and records `cause`. Returns false if another has done so.
    pub(super) fn rotate_after(
        &self,
        (tenant, name): (&str, &str),
        last: u32,
        mut cause: Value,
    ) -> Result<bool, Refusal> {
        let mut next = NewVersion::new(name, None);
        next.version = last.checked_add(1);
        (cause["tenant"], cause["key"]) = (tenant.into(), name.into());
        let rotated = self.audited(None, "key.rotate", cause, || {
            let key = Keys { store: &self.store, tenant }.rotate(next)?;
            // With its change in the log, a rollback of the store is reported to have lost it.
            let seen = self.catch_up(clock::elapsed());
            let bookmark = self.following.lock().bookmark.clone().filter(|_| seen.is_ok());
            let (version, change) =
                (key.version_numbers().next_back(), bookmark.map(|it| it.change));
            Ok((true, json!({"version": version, "change": change})))
        });
        rotated.or_else(|why| match self.store.read(|it| it.key(tenant, name)) {
            Ok(Some(key)) if key.latest > last => Ok(false),
            _ => Err(why),
        })
    }
}

/// The policy of a key, if it is due and no other node has just taken it on. A node that
/// takes it on puts it off, so that others only try if that node fails.
fn take_on(it: &mut Transaction, tenant: &str, name: &str) -> Result<Option<KeyRecord>, Refusal> {
    let now = Now::read().seconds();
    if !it.is_due((tenant, name), now)? {
        return Ok(None);
    }
    let Some(mut policy) = it.key(tenant, name)? else {
        return Ok(it.put_due((tenant, name), None).map(|()| None)?);
    };
    // If no node ran on its date, this may be a snapshot from before the deletion was cancelled, or
    // from before a rotation whose version a later backup has.
    let watched = clock::elapsed().as_secs().min(LATEST);
    if policy.deletion.is_some_and(|date| date + watched < now) {
        tracing::warn!(
            "the key {name:?} of {tenant:?} is overdue for deletion, which is put off by a week"
        );
        return Ok(it.put_off_deletion(tenant, name).map(|()| None)?);
    }
    // One that has been put off has a later date than its policy gives, and is not put off again.
    let unwatched = now.saturating_sub(watched + 2).min(policy.due().unwrap_or(0));
    let is_missed = it.is_due((tenant, name), unwatched)?;
    // A restore may have added versions without saying when they were made.
    policy.rotated = it.version((tenant, name, &policy), policy.latest)?.record.created;
    let is_due = policy.due().is_some_and(|due| due <= now);
    if is_due && is_missed && policy.deletion.is_none() {
        let respite = policy.upkeep.auto_rotate_period.min(RESPITE);
        tracing::warn!(
            "the key {name:?} of {tenant:?} is overdue for rotation, which is put off by {respite} \
             seconds; if the store is from a snapshot, restore the latest backup now"
        );
        return Ok(it.put_due((tenant, name), Some(now + respite)).map(|()| None)?);
    }
    it.put_due((tenant, name), if is_due { Some(now + 60) } else { policy.due() })?;
    Ok(is_due.then_some(policy))
}
