//! Merging keys.

use std::ops::Range;

use super::{Merge, Subject};
use crate::database::Value;
use crate::row::Row;
use crate::seal::Sealer;
use crate::standing::{KeyStanding, Stamped, seconds_now};
use crate::table::Table;
use crate::upkeep::RESPITE;
use crate::{Change, Error, KeyRecord, VersionRecord, Withdrawal};

/// A key as a backup has it.
struct Saved<'a> {
    tenant: &'a str,
    name: &'a str,
    /// As `TENANT/NAME`.
    full_name: &'a str,
    record: KeyRecord,
    /// All of them, in order.
    versions: &'a [&'a Row],
    sealer: &'a Sealer,
}

impl Merge<'_, '_> {
    pub(super) fn key(&mut self, row: &Row, versions: &[&Row], from: &Sealer) -> Result<(), Error> {
        let (Row { tenant, name, .. }, record) = (row, row.open(from, Table::Keys)?.0);
        let full_name = &format!("{tenant}/{name}");
        let saved = Saved { tenant, name, full_name, record, versions, sealer: from };
        let identity = |key: &KeyRecord| (key.identity(), key.private);
        match self.held_key(tenant, name)? {
            None => self.add_key(&saved),
            Some(held) if identity(&held) == identity(&saved.record) => self.join(&held, &saved),
            Some(_) => {
                self.conflict(Subject("key", full_name), "the store has another key of that name");
                // It may be restored later from an earlier backup, once the name is free.
                let (tenant, name, standing) =
                    (tenant.into(), name.into(), saved.record.standing());
                self.write(|it| it.remember(Withdrawal::Key { tenant, name, standing }))
            }
        }
    }

    /// Returns whether the store has that key.
    pub(super) fn withdraw_key(
        &mut self,
        tenant: &str,
        name: &str,
        standing: &KeyStanding,
    ) -> Result<bool, Error> {
        let Some(held) = self.held_key(tenant, name)?.filter(|held| held.id == standing.id) else {
            return Ok(false);
        };
        let fork = self.fork((tenant, name), &held, standing, None)?;
        let standing = held.standing().tightened(&standing.clone().below(fork.unwrap_or(u32::MAX)));
        let full_name = format!("{tenant}/{name}");
        if standing.deleted.value || standing.oldest > held.latest {
            let what = if standing.deleted.value {
                "deleted"
            } else {
                "deleted, as all its versions were trimmed"
            };
            self.change(Subject("key", &full_name), what);
            self.carry.gone_keys.extend(self.options.dry_run.then_some(full_name));
            self.write(|it| it.remove_key(tenant, name, standing))?;
        } else {
            self.update_key((tenant, name), &held, &held.clone().with_standing(standing))?;
        }
        Ok(true)
    }

    fn held_key(&mut self, tenant: &str, name: &str) -> Result<Option<KeyRecord>, Error> {
        let held = self.transaction.key(tenant, name)?;
        Ok(held.filter(|_| !self.carry.gone_keys.contains(&format!("{tenant}/{name}"))))
    }

    fn add_key(&mut self, saved: &Saved) -> Result<(), Error> {
        let Saved { tenant, name, full_name, .. } = *saved;
        let (subject, mut standing) = (Subject("key", full_name), saved.record.standing());
        let like = Withdrawal::Key {
            tenant: tenant.into(),
            name: name.into(),
            standing: standing.clone(),
        };
        let remembered = self.transaction.remembered(&like)?;
        if let Some(Withdrawal::Key { standing: known, .. }) = &remembered {
            standing = standing.merged(known);
        }
        standing.deleted = standing.deleted.max(self.first_deletion(saved)?);
        let is_revived = self.options.revives(tenant, name);
        let obstacle = if standing.deleted.value && !is_revived {
            Some("it was deleted, and comes back only with --revive")
        } else if standing.oldest > saved.record.latest {
            Some("all its versions in the backup were trimmed")
        } else if !self.has_tenant(tenant, is_revived)? {
            Some("its tenant was deleted, so it comes back only with --revive")
        } else {
            None
        };
        if let Some(why) = obstacle {
            // It needs an operator only if one has asked for it by name.
            match self.options.names(tenant, name) {
                true => self.conflict(subject, why),
                false => self.leave_out(subject, why),
            }
            return Ok(());
        }
        if standing.deleted.value {
            standing.deleted = standing.deleted.changed_to(false);
            if standing.deletion.value > 0 {
                standing.deletion = standing.deletion.changed_to(0);
            }
            self.change(subject, "revived");
        }
        let mut record = saved.record.clone().with_standing(standing);
        if record.deletion.is_some() {
            self.change(subject, give_respite(&mut record));
        }
        self.restored.keys += 1;
        self.add(subject, full_name.into());
        self.note_lost_rights(saved, &record);
        self.add_versions(saved, record.oldest)?;
        if remembered.is_some() {
            return self.write(|it| {
                it.forget(&like).and_then(|()| it.write_key((tenant, name), None, &record))
            });
        }
        // A later key of this part may give up an alias, which must then find this one's row.
        if !record.labels.aliases.is_empty() {
            return self.write(|it| it.write_key((tenant, name), None, &record));
        }
        if !self.options.dry_run {
            let (row_id, sealer) = ((tenant, name, 0), &self.transaction.sealer);
            self.new_keys.push(Row::sealed(sealer, Table::Keys, row_id, &record, &[])?);
            self.transaction.changes.push(Change::Key(tenant.into(), name.into()));
            self.transaction.index_key((tenant, name), None, Some(&record))?;
        }
        Ok(())
    }

    /// The deletion under schema 1 of a key of this name, if this key is that old. It only ever
    /// keeps a key out, since it cannot tell one from another of the same name.
    fn first_deletion(&mut self, saved: &Saved) -> Result<Stamped<bool>, Error> {
        let (tenant, name) = (saved.tenant.into(), saved.name.into());
        let standing = KeyStanding::of_unknown_key(Stamped::default());
        let known = self.transaction.remembered(&Withdrawal::Key { tenant, name, standing })?;
        let (Some(Withdrawal::Key { standing, .. }), Some(first)) = (known, saved.versions.first())
        else {
            return Ok(Stamped::default());
        };
        let (first, _): (VersionRecord, _) = first.open(saved.sealer, Table::KeyVersions)?;
        let is_older = first.created < standing.deleted.at / 1_000_000;
        Ok(if is_older { standing.deleted } else { Stamped::default() })
    }

    /// Makes one key of the store's state of it and the backup's.
    fn join(&mut self, held: &KeyRecord, saved: &Saved) -> Result<(), Error> {
        let (row_id, theirs) = ((saved.tenant, saved.name), &saved.record);
        let (mut merged, mut standing) = (held.clone(), theirs.standing());
        let fork = self.fork(row_id, held, &standing, Some(saved))?;
        self.raise_counts(held, saved, fork)?;
        match fork {
            None if theirs.latest > held.latest => {
                (merged.latest, merged.rotated) = (theirs.latest, theirs.rotated);
                merged.waiting.clone_from(&theirs.waiting);
            }
            None => {}
            Some(fork) => {
                let why = format!(
                    "its versions from {fork} on, for the store has others of those numbers"
                );
                self.conflict(Subject("key", saved.full_name), why);
                standing = standing.below(fork);
            }
        }
        if theirs.past.settings > held.past.settings {
            (merged.deletable, merged.options) = (theirs.deletable, theirs.options.clone());
            merged.upkeep = theirs.upkeep;
            merged.object_id = theirs.object_id.clone();
            merged.past.settings = theirs.past.settings;
        }
        // A version that has begun to sign in either copy must not wait again.
        if (merged.upkeep, merged.latest) != (held.upkeep, held.latest) {
            let ready = [held, theirs].map(|it| it.current_version(seconds_now()));
            let ready = if fork.is_none() { ready[0].max(ready[1]) } else { ready[0] };
            merged.waiting.retain(|(version, _)| *version > ready);
        }
        if theirs.past.labels > held.past.labels {
            (merged.labels, merged.past.labels) = (theirs.labels.clone(), theirs.past.labels);
        }
        let merged = merged.with_standing(held.standing().merged(&standing));
        self.restored.kept += 1;
        self.note_lost_rights(saved, &merged);
        if merged.latest > held.latest {
            self.add_versions(saved, merged.oldest.max(held.latest + 1))?;
        }
        self.update_key(row_id, held, &merged)
    }

    /// Takes the backup's count of encryptions for each common version, where that is higher.
    fn raise_counts(
        &mut self,
        held: &KeyRecord,
        saved: &Saved,
        fork: Option<u32>,
    ) -> Result<(), Error> {
        let Saved { tenant, name, .. } = *saved;
        let common = held.oldest..=fork.map_or(held.latest, |fork| fork.saturating_sub(1));
        for row in saved.versions.iter().filter(|_| held.key_type.is_symmetric()) {
            let (theirs, _): (VersionRecord, _) = row.open(saved.sealer, Table::KeyVersions)?;
            let number = row.version as u32;
            if common.contains(&number) {
                let mut ours = self.transaction.version((tenant, name, held), number)?;
                if theirs.encryptions > ours.record.encryptions {
                    ours.record.encryptions = theirs.encryptions;
                    self.write(|it| it.put_version((tenant, name, number), &ours))?;
                }
            }
        }
        Ok(())
    }

    /// The first of the store's versions that is another key than the other copy's of that number.
    /// Two copies of a store that both rotate a key fork it so.
    fn fork(
        &mut self,
        (tenant, name): (&str, &str),
        held: &KeyRecord,
        theirs: &KeyStanding,
        saved: Option<&Saved>,
    ) -> Result<Option<u32>, Error> {
        if saved.is_none() && theirs.oldest <= held.oldest {
            return Ok(None);
        }
        let open =
            |row: &Row, sealer| Ok::<VersionRecord, Error>(row.open(sealer, Table::KeyVersions)?.0);
        let their_versions =
            saved.iter().flat_map(|it| it.versions.iter().map(|row| open(row, it.sealer)));
        let their_versions = their_versions.collect::<Result<Vec<_>, _>>()?;
        let (condition, values) = ("tenant = $1 AND name = $2", [tenant, name].map(Value::Text));
        for row in self.transaction.select(Table::KeyVersions, condition, &values, usize::MAX)? {
            let ours: VersionRecord = row.open(&self.transaction.sealer, Table::KeyVersions)?.0;
            let number = row.version as u32;
            let differs = match (number.checked_sub(theirs.oldest), theirs.fingerprint(number)) {
                (Some(index), _) => {
                    their_versions.get(index as usize).is_some_and(|it| it.public != ours.public)
                }
                (None, Some(fingerprint)) => fingerprint != ours.fingerprint(),
                // A version that they have trimmed cannot be younger than one that they have kept.
                (None, None) => their_versions.first().is_some_and(|it| it.created < ours.created),
            };
            if differs {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    fn add_versions(&mut self, saved: &Saved, first: u32) -> Result<(), Error> {
        let is_due = |row: &&&Row| row.version >= first.into() && !self.options.dry_run;
        for &row in saved.versions.iter().filter(is_due) {
            let (from, to) = (saved.sealer, &self.transaction.sealer);
            self.new_versions.push(row.clone().resealed(Table::KeyVersions, from, to)?);
        }
        Ok(())
    }

    /// Names what the backup has or allows of a key, and the store will not.
    fn note_lost_rights(&mut self, saved: &Saved, merged: &KeyRecord) {
        let (subject, theirs) = (Subject("key", saved.full_name), &saved.record);
        let end = theirs.latest.saturating_add(1);
        if let Some(trimmed) = versions(theirs.oldest..merged.oldest.min(end)) {
            self.leave_out(subject, format!("{trimmed}, trimmed since"));
        }
        let retired = theirs.min_version.max(merged.oldest)..merged.min_version.min(end);
        if let Some(retired) = versions(retired) {
            self.leave_out(subject, format!("the use of {retired}, retired since"));
        }
        if merged.disabled && !theirs.disabled {
            self.leave_out(subject, "its use, for it was disabled since");
        }
    }

    fn update_key(
        &mut self,
        (tenant, name): (&str, &str),
        held: &KeyRecord,
        merged: &KeyRecord,
    ) -> Result<(), Error> {
        if merged == held {
            return Ok(());
        }
        let (merged, end) = (&mut merged.clone(), held.latest.saturating_add(1));
        let deletion = (merged.deletion != held.deletion).then(|| give_respite(merged));
        let minimum =
            |what: &str, old: u32, new: u32| (old != new).then(|| format!("{what} {new}"));
        let changes = [
            versions(end.max(merged.oldest)..merged.latest.saturating_add(1))
                .map(|it| format!("{it} added")),
            versions(held.oldest..merged.oldest.min(end)).map(|it| format!("{it} trimmed")),
            minimum("retired below version", held.min_version, merged.min_version),
            minimum("signs from version", held.min_signing_version, merged.min_signing_version),
            (merged.disabled != held.disabled)
                .then(|| if merged.disabled { "disabled" } else { "enabled" }.into()),
            (merged.settings() != held.settings()).then(|| "given its later settings".into()),
            (merged.labels != held.labels)
                .then(|| "given its later description, tags and aliases".into()),
            deletion,
        ];
        let full_name = format!("{tenant}/{name}");
        changes
            .into_iter()
            .flatten()
            .for_each(|what| self.change(Subject("key", &full_name), what));
        self.write(|it| it.write_key((tenant, name), Some(held), merged))
    }
}

/// Puts off a deletion that is too near, and says how the key now stands. The stamp stays, so a later
/// cancelling still wins, and the same merge again changes nothing.
fn give_respite(record: &mut KeyRecord) -> String {
    let now = seconds_now();
    record.deletion = record.deletion.map(|date| date.max(now + RESPITE));
    record.deletion.map_or("no longer to be deleted".into(), |date| {
        format!("to be deleted in {} days, unless that is cancelled", (date - now) / (24 * 3600))
    })
}

/// In words, unless there are none.
fn versions(range: Range<u32>) -> Option<String> {
    match range.len() {
        0 => None,
        1 => Some(format!("version {}", range.start)),
        _ => Some(format!("versions {} to {}", range.start, range.end - 1)),
    }
}
