//! The life of a key. Whatever is slow happens before a transaction, which holds up all writers.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use der::Decode;
use warpseal::{Batch, Column, Inputs, Key, Operation, PrivateKey, PublicKey};
use warpseal_core::Work;
use warpseal_store::{KeyRecord, Store, StoredVersion, Transaction};
use warpseal_wire::admin::{
    Der, ExportedKey, KeyDescription, KeyOptions, KeyUpdate, KeyVersion, NewKey, Page, Purpose,
    Right, Secret,
};
use warpseal_wire::{Code, KeyName, Refusal};

use super::invalid;
use super::restricted;
use crate::clock::Now;
use crate::control::Caller;
use crate::control::keys::{existing_version, unknown, usable_version};

/// With these bounds a key fits a part of a backup, and its description a reply.
const MOST_VERSIONS: u32 = 1024;
const LONGEST_CHAIN: usize = 16 << 10;

/// One tenant's keys.
pub(super) struct Keys<'a> {
    pub store: &'a Store,
    pub tenant: &'a str,
}

impl Keys<'_> {
    pub fn create(&self, new: NewKey) -> Result<KeyDescription, Refusal> {
        let NewKey { name, key_type, key_file, purpose, exportable, options, object_id, .. } = new;
        if object_id
            .as_ref()
            .is_some_and(|id| !hex::decode(id).is_ok_and(|id| (1..=64).contains(&id.len())))
        {
            return Err(invalid("an object_id is 1 to 64 bytes in hex"));
        }
        let imported = key_file.map(parse).transpose()?;
        let key_type = match (imported.as_ref().map(Key::key_type), key_type) {
            (Some(found), Some(due)) if found != due => {
                return Err(invalid(format!("the key is {found}, not {due}")));
            }
            (found, due) => found.or(due).ok_or_else(|| invalid("a key needs a type or a file"))?,
        };
        let (purpose, options) = match &imported {
            Some(key) => restricted::settle(key.public_key(), purpose, options)?,
            None => (purpose.unwrap_or(Purpose::usual(key_type)), options),
        };
        if !purpose.suits(key_type) {
            return Err(invalid(format!("a {key_type} key cannot be held to {purpose}")));
        }
        let is_imported = imported.is_some();
        let key = imported.map_or_else(|| PrivateKey::generate(key_type).map(Key::from), Ok)?;
        let options = options.unwrap_or_default();
        let policy = KeyRecord { exportable, options, object_id, ..KeyRecord::new(&key, purpose)? };
        check_options(&policy, key.public_key())?;
        let version = StoredVersion::new(&policy, &key, Now::read().seconds(), is_imported);

        self.store.write(|it| {
            if it.tenant(self.tenant)?.is_none() {
                return Err(super::tenants::no_tenant(self.tenant));
            }
            if it.key(self.tenant, &name)?.is_some() {
                return Err(Refusal::new(Code::Conflict, format!("the key {name:?} exists")));
            }
            it.put_version((self.tenant, &name, 1), &version)?;
            self.save(it, &name, &policy, 1)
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

    pub fn rotate(&self, name: &str, key_file: Option<Secret>) -> Result<KeyDescription, Refusal> {
        let (before, is_imported) =
            (self.store.read(|it| self.policy(it, name))?, key_file.is_some());
        let key = match key_file {
            Some(file) => parse(file)?,
            None if before.private => PrivateKey::generate(before.key_type)?.into(),
            None => {
                return Err(invalid(format!(
                    "the key {name:?} is public: supply its next version"
                )));
            }
        };
        if (key.key_type(), key.private_key().is_some()) != (before.key_type, before.private) {
            let half = if before.private { "private" } else { "public" };
            return Err(invalid(format!(
                "a version of {name:?} is a {half} {} key",
                before.key_type
            )));
        }
        restricted::check_version(key.public_key(), &before)?;
        let version = StoredVersion::new(&before, &key, Now::read().seconds(), is_imported);
        self.store.write(|it| {
            let mut policy = self.policy(it, name)?;
            if policy.id != before.id {
                return Err(Refusal::new(Code::Conflict, format!("the key {name:?} was replaced")));
            }
            if policy.latest - policy.oldest + 1 >= MOST_VERSIONS || policy.latest == u32::MAX {
                let why = format!("the key {name:?} has {MOST_VERSIONS} versions; trim some");
                return Err(Refusal::new(Code::Conflict, why));
            }
            policy.latest += 1;
            // After a restore or a rollback these may be past every version. The new one is usable.
            policy.min_version = policy.min_version.min(policy.latest);
            policy.min_signing_version = policy.min_signing_version.min(policy.latest);
            it.put_version((self.tenant, name, policy.latest), &version)?;
            self.save(it, name, &policy, policy.latest)
        })
    }

    pub fn update(&self, update: KeyUpdate) -> Result<KeyDescription, Refusal> {
        let KeyUpdate {
            name, disabled, deletable, min_version, min_signing_version, options, ..
        } = update;
        self.store.write(|it| {
            let mut policy = self.policy(it, &name)?;
            policy.disabled = disabled.unwrap_or(policy.disabled);
            policy.deletable = deletable.unwrap_or(policy.deletable);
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
                check_options(&policy, &latest.public_key()?)?;
            }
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
        if chain.iter().any(|Der(bytes)| x509_cert::Certificate::from_der(bytes).is_err()) {
            return Err(invalid("this is not an X.509 certificate"));
        }
        let subject = chain.first().map(|Der(bytes)| PublicKey::parse(bytes)).transpose()?;
        self.store.write(|it| {
            let policy = self.policy(it, name)?;
            let version = existing_version(&policy, &KeyName::new(name).with_version(version))?;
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
        self.store.write(|it| match self.policy(it, name)?.deletable {
            true => Ok(it.delete_key(self.tenant, name)?),
            false => Err(Refusal::new(
                Code::Forbidden,
                format!("the key {name:?} is guarded; update it to be deletable first"),
            )),
        })
    }

    pub fn export(&self, name: &str, version: u32) -> Result<ExportedKey, Refusal> {
        let (version, stored) = self.store.read(|it| {
            let policy = self.policy(it, name)?;
            if !(policy.exportable && policy.private) {
                let why = format!("the key {name:?} was not created as an exportable private key");
                return Err(Refusal::new(Code::Forbidden, why));
            }
            let named = KeyName::new(name).with_version(version);
            let version = usable_version(&policy, &named, Operation::PublicKey)?;
            Ok((version, it.version((self.tenant, name, &policy), version)?))
        })?;
        Ok(ExportedKey::new(version, Secret::from(&stored.key()?)))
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
        (key.latest_version, key.min_version) = (policy.latest, policy.min_version);
        (key.min_signing_version, key.object_id) =
            (policy.min_signing_version, policy.object_id.clone());
        key.options = policy.options.clone();
        for number in versions {
            let stored = transaction.version((self.tenant, name, policy), number)?;
            let (public_key, record) = (stored.public_key()?, stored.record);
            let mut version = KeyVersion::new(number, record.created, record.imported, public_key);
            version.certificates = record.certificates;
            key.versions.push(version);
        }
        Ok(key)
    }
}

/// SHA-256 of its SubjectPublicKeyInfo.
pub(super) fn fingerprint(key: &PublicKey) -> String {
    hex::encode(digest(&SHA256, &key.to_der()))
}

fn parse(file: Secret) -> Result<Key, Refusal> {
    Key::parse(file.expose().as_bytes()).map_err(|why| invalid(why.to_string()))
}

/// Has the engine's own checks judge the options, on batches without items.
fn check_options(policy: &KeyRecord, key: &PublicKey) -> Result<(), Refusal> {
    let KeyOptions { scheme, hash, signature_format, deterministic, low_s, .. } = policy.options;
    if policy.options == KeyOptions::default() {
        return Ok(());
    }
    let scheme = scheme.or(policy.key_type.scheme_for(Operation::Sign));
    let Some(scheme) = scheme.filter(|_| policy.purpose.allows(Operation::Sign)) else {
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
