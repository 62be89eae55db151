//! Bounds the encryptions of each version of a symmetric key, over all nodes.
//!
//! Random nonces of 96 bits are safe for 2^32 encryptions under one key (NIST SP 800-38D). A node
//! adds to the version's count in the store before it encrypts, so a crash can only count too many.
//! The node whose reservation reaches `rotate_after` rotates the key. The old version goes on to twice
//! that, for requests that name it or are under way.

use serde_json::json;
use warpseal::Operation;
use warpseal_core::symmetric::MOST_ENCRYPTIONS;
use warpseal_wire::{Code, KeyName, Refusal};

use crate::clock::{self, Now};
use crate::control::State;
use crate::control::directory::Tenant;
use crate::control::keys::{Found, Miss, identity_of, unknown};

impl State {
    /// Loads a key, and reserves what a batch of so many items may need of it. It blocks.
    pub fn load_key(
        &self,
        tenant: &Tenant,
        name: &KeyName,
        (operation, items): (Operation, usize),
    ) -> Result<(), Refusal> {
        // A rotation unloads the key, and its new version needs a reservation too.
        for _ in 0..2 {
            tenant.keys.load((&self.store, &tenant.name), name, operation)?;
            let found = match tenant.keys.find(name, operation, Now::read()) {
                Ok(found) => found,
                Err(Miss::Refused(refusal)) => return Err(refusal),
                Err(Miss::Cold) => continue,
            };
            let (Some(allowance), mut is_due) = (&found.allowance, false) else { break };
            allowance.top_up(items as u64, |welcome| {
                let reserved = self.reserve((&tenant.name, name), &found, items as u64..=welcome);
                is_due = reserved.as_ref().is_ok_and(|(_, is_due)| *is_due);
                reserved.map(|(count, _)| count)
            })?;
            if !is_due || !self.rotate_worn(&tenant.name, name.name(), found.version) {
                break;
            }
        }
        Ok(())
    }

    /// Adds some of `wanted` to a version's count. Returns how many, and whether the key is due for
    /// rotation. It adds none if the version is worn out and the request can go on to a later one.
    fn reserve(
        &self,
        (tenant, name): (&str, &KeyName),
        found: &Found,
        wanted: std::ops::RangeInclusive<u64>,
    ) -> Result<(u64, bool), Refusal> {
        let rotate_after = self.settings.rotate_after.min(MOST_ENCRYPTIONS / 2);
        let (least, most) = wanted.into_inner();
        let (key, version) = (name.name(), found.version);
        let reserved = self.store.write(|it| {
            let policy = it.key(tenant, key)?.filter(|it| identity_of(it) == found.identity);
            let policy = policy.filter(|it| it.oldest <= version).ok_or_else(|| unknown(name))?;
            let mut stored = it.version((tenant, key, &policy), version)?;
            let left = (2 * rotate_after).saturating_sub(stored.record.encryptions);
            let count = most.min(rotate_after / 16).max(least).min(left);
            if count < least {
                return Ok((None, version == policy.latest));
            }
            stored.record.encryptions += count;
            it.put_version((tenant, key, version), &stored)?;
            let is_worn = stored.record.encryptions >= rotate_after;
            Ok::<_, Refusal>((Some(count), is_worn && version == policy.latest))
        });
        match reserved {
            Ok((Some(count), is_due)) => Ok((count, is_due)),
            Ok((None, is_latest)) => {
                let is_rotated = is_latest && self.rotate_worn(tenant, key, version);
                // Another node may have rotated it a moment ago.
                self.catch_up(clock::elapsed())?;
                if name.version() == 0 && (is_rotated || !is_latest) {
                    return Ok((0, false));
                }
                let why = format!(
                    "version {version} of the key {key:?} has encrypted as often as random nonces \
                     allow; use a later one"
                );
                Err(Refusal::new(Code::Forbidden, why))
            }
            // The batch has not begun, and counting it twice does no harm.
            Err(it) if it.code == Code::InDoubt => Err(Refusal::new(Code::Unavailable, it.message)),
            Err(refusal) => Err(refusal),
        }
    }

    /// Adds the version after `worn`, unless another node has. Returns whether there is one now.
    fn rotate_worn(&self, tenant: &str, name: &str, worn: u32) -> bool {
        let rotated = self.rotate_after((tenant, name), worn, json!({"worn_version": worn}));
        match &rotated {
            Ok(true) => tracing::warn!(
                "version {worn} of the key {name:?} of {tenant:?} has encrypted so often that the \
                 key was rotated; earlier backups lack the new version"
            ),
            Ok(false) => {}
            Err(why) => tracing::error!(
                "the key {name:?} of {tenant:?} must be rotated, and will stop encrypting: {why}"
            ),
        }
        rotated.is_ok() && self.catch_up(clock::elapsed()).is_ok()
    }
}
