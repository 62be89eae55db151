//! The life of a key. Whatever is slow happens before a transaction, which holds up all writers.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use der::Decode;
use warpseal::{Batch, Column, Derivation, Inputs, Operation, PublicKey};
use warpseal_core::{AnyKey, Certificate, Work};
use warpseal_store::{KeyRecord, Store, StoredVersion, Transaction};
use warpseal_wire::admin::{
    Der, ExportedKey, KeyDescription, KeyOptions, KeyUpdate, KeyVersion, MOST_VERSIONS, NewKey,
    NewVersion, Page, Purpose, Right, Secret, SecretVersion,
};
use warpseal_wire::{Code, KeyName, Refusal};

use super::{deletion, invalid, material, restricted, upkeep};
use crate::clock::Now;
use crate::control::Caller;
use crate::control::keys::{existing_version, unknown, usable_version};

/// With this bound a key fits a part of a backup, and its description a reply.
const LONGEST_CHAIN: usize = 16 << 10;

/// One tenant's keys.
pub(super) struct Keys<'a> {
    pub store: &'a Store,
    pub tenant: &'a str,
}

impl Keys<'_> {
    pub fn create(&self, new: NewKey) -> Result<KeyDescription, Refusal> {
        let NewKey { name, key_type, key_file, purpose, exportable, options, object_id, .. } = new;
        let (size, first) = (new.key_size.map(|size| size as usize), new.version.unwrap_or(1));
        object_id.as_deref().map_or(Ok(()), check_object_id)?;
        let imported = key_file.map(|file| material::parse(&file, key_type)).transpose()?;
        let key_type = match (imported.as_ref().map(AnyKey::key_type), key_type) {
            (Some(found), Some(due)) if found != due => {
                return Err(invalid(format!("the key is {found}, not {due}")));
            }
            (found, due) => found.or(due).ok_or_else(|| invalid("a key needs a type or a file"))?,
        };
        let (purpose, options) = match imported.as_ref().and_then(AnyKey::asymmetric) {
            Some(key) => restricted::settle(key.public_key(), purpose, options)?,
            None => (purpose.unwrap_or(Purpose::usual(key_type)), options),
        };
        if !purpose.suits(key_type) {
            return Err(invalid(format!("a {key_type} key cannot be held to {purpose}")));
        }
        let is_imported = imported.is_some();
        if first == 0 || first > 1 && !is_imported {
            return Err(invalid("versions count from 1, and only an imported key begins later"));
        }
        if size.is_some() && (is_imported || !key_type.is_symmetric()) {
            return Err(invalid("a key_size is for generating an HMAC key"));
        }
        new.derivation.check(key_type)?;
        let hmac_key = material::hmac_key(new.hmac_key, imported.as_ref())?;
        let key = imported.map_or_else(|| material::generate(key_type, size), Ok)?;
        let key = material::deriving(key, new.derivation)?;
        let options = options.unwrap_or_default();
        let mut policy =
            KeyRecord { exportable, options, object_id, ..KeyRecord::of(&key, purpose)? };
        (policy.oldest, policy.min_version, policy.latest) = (first, first, first);
        hold_back(&mut policy, is_imported, new.held_back)?;
        (policy.labels.description, policy.labels.tags) = (new.description, new.tags);
        policy.labels.check()?;
        let version =
            StoredVersion::of(&policy, (&key, hmac_key), Now::read().seconds(), is_imported)?;
        check_options(&policy, key.asymmetric().map(|key| key.public_key()))?;

        self.store.write(|it| {
            if it.tenant(self.tenant)?.is_none() {
                return Err(super::tenants::no_tenant(self.tenant));
            }
            if it.key(self.tenant, &name)?.is_some() {
                return Err(Refusal::new(Code::Conflict, format!("the key {name:?} exists")));
            }
            it.put_version((self.tenant, &name, first), &version)?;
            upkeep::change(it, (self.tenant, &name), &mut policy, new.upkeep)?;
            self.save(it, &name, &policy, first)
        })
    }

    pub fn show(&self, name: &str) -> Result<KeyDescription, Refusal> {
        self.store.read(|it| {
            let policy = self.policy(it, name)?;
            self.describe(it, name, &policy, policy.oldest..=policy.latest)
        })
    }

    /// Only the keys that the caller may read, and no hint of the others.
    pub fn list(
        &self,
        caller: &Caller,
        (after, limit): (&str, usize),
    ) -> Result<Page<String>, Refusal> {
        self.store.read(|it| {
            it.tenant(self.tenant)?.ok_or_else(|| super::tenants::no_tenant(self.tenant))?;
            let mut names = BTreeSet::new();
            for grant in caller.grants(Right::Read) {
                let (first, last) = grant.bounds();
                let found = it.key_names(self.tenant, after, (first, &last), limit + 1)?;
                names.extend(found.into_iter().filter(|name| grant.covers(name)));
            }
            Ok(Page::cut(names.into_iter().collect(), limit, |name| name))
        })
    }

    pub fn rotate(&self, new: NewVersion) -> Result<KeyDescription, Refusal> {
        let NewVersion { ref name, key_file, version: number, hmac_key, .. } = new;
        let before = self.store.read(|it| self.policy(it, name))?;
        let imported = key_file.map(|file| material::parse(&file, Some(before.key_type)));
        let (is_imported, imported) = (imported.is_some(), imported.transpose()?);
        let hmac_key = material::hmac_key(hmac_key, imported.as_ref())?;
        let key = match imported {
            Some(key) => key,
            None if before.key_type.is_symmetric() => {
                let key = self.store.read(|it| {
                    let policy = self.policy(it, name)?;
                    self.describe(it, name, &policy, policy.latest..=policy.latest)
                })?;
                let size = key.secret_versions.last().map(|it| it.key_size as usize);
                material::generate(before.key_type, size)?
            }
            None if before.private => material::generate(before.key_type, None)?,
            None => {
                return Err(invalid(format!(
                    "the key {name:?} is public: supply its next version"
                )));
            }
        };
        if (key.key_type(), !key.danger_secret_bytes().is_empty())
            != (before.key_type, before.private)
        {
            let half = if before.private { "private" } else { "public" };
            return Err(invalid(format!(
                "a version of {name:?} is a {half} {} key",
                before.key_type
            )));
        }
        if let Some(key) = key.asymmetric() {
            restricted::check_version(key.public_key(), &before)?;
        }
        let version =
            StoredVersion::of(&before, (&key, hmac_key), Now::read().seconds(), is_imported)?;
        self.store.write(|it| {
            let mut policy = self.policy(it, name)?;
            deletion::check_not_pending(name, &policy)?;
            if policy.id != before.id {
                return Err(Refusal::new(Code::Conflict, format!("the key {name:?} was replaced")));
            }
            if policy.latest - policy.oldest + 1 >= MOST_VERSIONS || policy.latest == u32::MAX {
                let why = format!("the key {name:?} has {MOST_VERSIONS} versions; trim some");
                return Err(Refusal::new(Code::Conflict, why));
            }
            upkeep::note_version(&mut policy, version.record.created);
            if let Some(due) = number.filter(|due| *due != policy.latest) {
                let why = format!("the next version of {name:?} is {}, not {due}", policy.latest);
                return Err(Refusal::new(Code::Conflict, why));
            }
            // It would look like a rotation and be none, and would start its count of nonces anew.
            for earlier in (policy.oldest..policy.latest).filter(|_| is_imported) {
                let stored = it.version((self.tenant, name, &policy), earlier)?;
                let why = if stored.has_material_of(&version) {
                    format!("this is version {earlier} of {name:?} already")
                } else if stored.shares_a_secret_with(&version) {
                    format!("version {earlier} of {name:?} has this key or this HMAC key already")
                } else {
                    continue;
                };
                return Err(Refusal::new(Code::Conflict, why));
            }
            if is_imported && policy.has_trimmed(&version) {
                let why = format!("this was a version of {name:?} already, and was trimmed");
                return Err(Refusal::new(Code::Conflict, why));
            }
            // After a restore or a rollback these may be past every version. The new one is usable.
            policy.min_version = policy.min_version.min(policy.latest);
            policy.min_signing_version = policy.min_signing_version.min(policy.latest);
            hold_back(&mut policy, is_imported, new.held_back)?;
            it.put_version((self.tenant, name, policy.latest), &version)?;
            self.save(it, name, &policy, policy.latest)
        })
    }

    pub fn update(&self, update: KeyUpdate) -> Result<KeyDescription, Refusal> {
        let KeyUpdate {
            name, disabled, deletable, min_version, min_signing_version, options, ..
        } = update;
        update.object_id.as_deref().map_or(Ok(()), check_object_id)?;
        self.store.write(|it| {
            let mut policy = self.policy(it, &name)?;
            deletion::check_not_pending(&name, &policy)?;
            upkeep::forget_the_ready(&mut policy);
            let labels = &mut policy.labels;
            if let Some(description) = update.description {
                labels.description = description;
            }
            for (tag, value) in update.tags {
                match value {
                    Some(value) => labels.tags.insert(tag, value),
                    None => labels.tags.remove(&tag),
                };
            }
            labels.check()?;
            policy.disabled = disabled.unwrap_or(policy.disabled);
            policy.deletable = deletable.unwrap_or(policy.deletable);
            policy.object_id = update.object_id.or(policy.object_id);
            policy.min_version = min_version.unwrap_or(policy.min_version);
            policy.min_signing_version = min_signing_version.unwrap_or(policy.min_signing_version);
            if min_version.is_some_and(|it| !(policy.oldest..=policy.latest).contains(&it))
                || min_signing_version.is_some_and(|it| it > policy.latest)
            {
                let KeyRecord { oldest, latest, .. } = policy;
                return Err(invalid(format!(
                    "the key {name:?} has the versions {oldest} to {latest}"
                )));
            }
            if let Some(options) = options {
                policy.options = options;
                let latest = it.version((self.tenant, &name, &policy), policy.latest)?;
                let public = (!policy.key_type.is_symmetric()).then(|| latest.public_key());
                check_options(&policy, public.transpose()?.as_ref())?;
            }
            upkeep::change(it, (self.tenant, &name), &mut policy, update.upkeep)?;
            self.save(it, &name, &policy, policy.latest)
        })
    }

    /// An empty chain takes the certificates off.
    pub fn certify(
        &self,
        name: &str,
        version: u32,
        chain: Vec<Der>,
    ) -> Result<KeyDescription, Refusal> {
        if chain.iter().map(|Der(bytes)| bytes.len()).sum::<usize>() > LONGEST_CHAIN {
            return Err(Refusal::new(Code::TooLarge, "a chain of certificates has up to 16 KiB"));
        }
        if chain.iter().any(|Der(bytes)| Certificate::from_der(bytes).is_err()) {
            return Err(invalid("this is not an X.509 certificate"));
        }
        let subject = chain.first().map(|Der(bytes)| PublicKey::parse(bytes)).transpose()?;
        self.store.write(|it| {
            let policy = self.policy(it, name)?;
            let version =
                existing_version(&policy, &KeyName::new(name).with_version(version), Now::read())?;
            if policy.key_type.is_symmetric() {
                return Err(invalid(format!(
                    "the key {name:?} is symmetric, and has no certificate"
                )));
            }
            let mut stored = it.version((self.tenant, name, &policy), version)?;
            let own = stored.public_key()?;
            if subject.is_some_and(|subject| subject != own) {
                let why = format!("the first certificate is not for version {version} of {name:?}");
                return Err(invalid(why));
            }
            stored.record.certificates = chain;
            it.put_version((self.tenant, name, version), &stored)?;
            self.save(it, name, &policy, version)
        })
    }

    pub fn trim(&self, name: &str, below: u32) -> Result<KeyDescription, Refusal> {
        self.store.write(|it| {
            let mut policy = self.policy(it, name)?;
            if below > policy.min_version {
                let why = format!(
                    "version {} of {name:?} is still in use; raise the key's min_version first",
                    policy.min_version
                );
                return Err(Refusal::new(Code::Conflict, why));
            }
            policy.oldest = policy.oldest.max(below.min(policy.latest));
            self.save(it, name, &policy, policy.latest)
        })
    }

    pub fn delete(&self, name: &str) -> Result<(), Refusal> {
        self.store.write(|it| {
            let policy = self.policy(it, name)?;
            if !policy.deletable {
                let why = format!("the key {name:?} is guarded; update it to be deletable first");
                return Err(Refusal::new(Code::Forbidden, why));
            }
            upkeep::check_no_evidence(name, &policy)?;
            Ok(it.delete_key(self.tenant, name)?)
        })
    }

    /// Schedules a deletion for after `wait` seconds, or else cancels one.
    pub fn schedule(&self, name: &str, wait: Option<u64>) -> Result<KeyDescription, Refusal> {
        self.store.write(|it| {
            let mut policy = self.policy(it, name)?;
            match wait {
                Some(wait) => deletion::schedule(name, &mut policy, wait)?,
                None => deletion::cancel(name, &mut policy)?,
            }
            self.save(it, name, &policy, policy.latest)
        })
    }

    pub fn export(&self, name: &str, version: u32) -> Result<ExportedKey, Refusal> {
        let (version, stored) = self.store.read(|it| {
            let policy = self.policy(it, name)?;
            if !(policy.exportable && policy.private) {
                let why = format!("the key {name:?} was not created as an exportable private key");
                return Err(Refusal::new(Code::Forbidden, why));
            }
            upkeep::check_no_evidence(name, &policy)?;
            let named = KeyName::new(name).with_version(version);
            let version = usable_version(&policy, &named, Operation::PublicKey, Now::read())?;
            Ok((version, it.version((self.tenant, name, &policy), version)?))
        })?;
        let hmac_key = stored.hmac_key()?.as_ref().map(Secret::from);
        Ok(ExportedKey::new(version, Secret::from(&stored.key()?), hmac_key))
    }

    fn policy(&self, transaction: &mut Transaction, name: &str) -> Result<KeyRecord, Refusal> {
        transaction.key(self.tenant, name)?.ok_or_else(|| unknown(&name.into()))
    }

    /// Writes a policy, and describes the key with the one version that the change concerns.
    fn save(
        &self,
        transaction: &mut Transaction,
        name: &str,
        policy: &KeyRecord,
        version: u32,
    ) -> Result<KeyDescription, Refusal> {
        transaction.put_key(self.tenant, name, policy)?;
        self.describe(transaction, name, policy, version..=version)
    }

    fn describe(
        &self,
        transaction: &mut Transaction,
        name: &str,
        policy: &KeyRecord,
        versions: std::ops::RangeInclusive<u32>,
    ) -> Result<KeyDescription, Refusal> {
        let mut key = KeyDescription::new(name.into(), policy.key_type, policy.purpose);
        (key.private, key.exportable) = (policy.private, policy.exportable);
        (key.disabled, key.deletable) = (policy.disabled, policy.deletable);
        key.latest_version = policy.current_version(Now::read().seconds());
        (key.min_version, key.upkeep) = (policy.min_version, policy.upkeep);
        (key.min_signing_version, key.object_id) =
            (policy.min_signing_version, policy.object_id.clone());
        (key.options, key.derivation) = (policy.options.clone(), policy.derivation);
        key.description.clone_from(&policy.labels.description);
        (key.tags, key.deletion_date) = (policy.labels.tags.clone(), policy.deletion);
        for number in versions {
            let stored = transaction.version((self.tenant, name, policy), number)?;
            if policy.key_type.is_symmetric() {
                let (size, record) = (stored.key_size() as u32, stored.record);
                let mut version = SecretVersion::new(number, record.created, record.imported, size);
                version.encryptions = record.encryptions;
                key.secret_versions.push(version);
                continue;
            }
            let (public_key, record) = (stored.public_key()?, stored.record);
            let mut version = KeyVersion::new(number, record.created, record.imported, public_key);
            version.certificates = record.certificates;
            version.signs_from =
                (number > key.latest_version).then(|| policy.signs_from(record.created));
            key.versions.push(version);
        }
        Ok(key)
    }
}

fn check_object_id(id: &str) -> Result<(), Refusal> {
    match hex::decode(id).is_ok_and(|id| (1..=64).contains(&id.len())) {
        true => Ok(()),
        false => Err(invalid("an object_id is 1 to 64 bytes in hex")),
    }
}

/// Has a key whose latest version was just imported only verify and decrypt, if that was asked for
/// or the key is convergent. Vault lets such a key encrypt with associated data, which its nonce
/// does not cover. The same plaintext would get that nonce here, and two tags under one nonce give
/// away the key that authenticates.
fn hold_back(policy: &mut KeyRecord, is_imported: bool, is_asked: bool) -> Result<(), Refusal> {
    if is_asked && !is_imported {
        return Err(invalid("only an imported version is held back"));
    }
    if is_asked || is_imported && policy.derivation == Derivation::Convergent {
        let next = policy.latest.checked_add(1);
        policy.min_signing_version = next.ok_or_else(|| invalid("no version could follow it"))?;
    }
    Ok(())
}

/// SHA-256 of its SubjectPublicKeyInfo.
pub(super) fn fingerprint(key: &PublicKey) -> String {
    hex::encode(digest(&SHA256, &key.to_der()))
}

/// Has the engine's own checks judge the options, on batches without items.
fn check_options(policy: &KeyRecord, key: Option<&PublicKey>) -> Result<(), Refusal> {
    let KeyOptions { scheme, hash, signature_format, deterministic, low_s, .. } = policy.options;
    if policy.options == KeyOptions::default() {
        return Ok(());
    }
    let scheme = scheme.or(policy.key_type.scheme_for(Operation::Sign));
    let Some((scheme, key)) = scheme.filter(|_| policy.purpose.allows(Operation::Sign)).zip(key)
    else {
        return Err(invalid("only a key that signs has options"));
    };
    let nothing = || std::iter::empty::<&[u8]>().collect::<Column>();
    let hash = hash.unwrap_or(scheme.default_hash());
    // `none` goes with digests in some schemes, and with messages in others.
    let check = |inputs: Inputs| {
        Work::new(Batch::verify(scheme, key, inputs.clone(), nothing()))?;
        let signing = Batch::sign(scheme, warpseal::Keys::per_item(nothing()), inputs);
        let signing = signing.signature_format(signature_format.unwrap_or_default());
        Work::new(signing.deterministic(deterministic).low_s(low_s)).map(drop)
    };
    check(Inputs::digests(hash, nothing()))
        .or_else(|_| check(Inputs::messages(hash, nothing())))
        .map_err(|why| invalid(format!("the options do not fit the key: {why}")))
}
