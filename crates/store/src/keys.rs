//! Keys and their versions, as they are stored.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use warpseal_core::{AnyKey, Derivation, Key, KeyType, PrivateKey, PublicKey, SecretKey, Usage};
use warpseal_wire::admin::{Der, KeyOptions, Purpose, Upkeep, by_name};
use zeroize::Zeroizing;

use crate::database::Value;
use crate::labels::Labels;
use crate::row::{Row, is_default};
use crate::rows::Transaction;
use crate::standing::{KeyStanding, MOST_FINGERPRINTS, Stamped, restamped};
use crate::table::Table;
use crate::{Change, Error, Withdrawal};

/// A key's policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct KeyRecord {
    /// Random, and in each of its versions, so that those of a deleted key cannot be put under a
    /// later one of the same name.
    pub id: String,
    #[serde(with = "by_name")]
    pub key_type: KeyType,
    pub purpose: Purpose,
    pub private: bool,
    pub exportable: bool,
    pub disabled: bool,
    pub deletable: bool,
    /// The versions from `oldest` to `latest` exist, and those from `min_version` on may be used.
    /// That is none of them if the store has learnt of their retirement, but not of their successor.
    pub oldest: u32,
    pub min_version: u32,
    pub latest: u32,
    pub options: KeyOptions,
    /// Older versions only verify and decrypt.
    #[serde(default)]
    pub min_signing_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object_id: Option<String>,
    #[serde(default, with = "by_name", skip_serializing_if = "is_default")]
    pub derivation: Derivation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub upkeep: Upkeep,
    /// When its latest version was made. It is kept only while the key rotates by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotated: u64,
    /// The versions that may not have begun to sign, oldest first, and when each was made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<(u32, u64)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The second for which its deletion is scheduled. Only a disabled key has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion: Option<u64>,
    /// The store keeps this up to date.
    #[serde(default, skip_serializing_if = "KeyPast::is_empty")]
    pub past: KeyPast,
}

/// When a key's settings were last changed, in microseconds since 1970 or 0 for never, and which versions it has lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPast {
    revived: u64,
    disabled: u64,
    min_version: u64,
    min_signing_version: u64,
    /// Of `deletable`, `options`, `upkeep` and `object_id`.
    pub(crate) settings: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) labels: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    deletion: u64,
    trimmed: Vec<String>,
}

/// What is public of a key's version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct VersionRecord {
    /// All that never changes of its key.
    pub key: String,
    /// The raw public key, in Base64. A symmetric key has a check value here, which tells its
    /// versions apart. Like any ciphertext, it can confirm a guess at the secret and no more.
    pub public: String,
    pub created: u64,
    pub imported: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Der>,
    /// What the JWK that it was imported from restricts it to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// How many bytes at the end of the row's secret are the version's HMAC key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hmac_key_len: usize,
    /// The encryptions with random nonces that nodes have reserved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encryptions: u64,
}

/// A key's version with its raw secrets, which are empty for a public key.
pub struct StoredVersion {
    /// What is public of it.
    pub record: VersionRecord,
    key_type: KeyType,
    derivation: Derivation,
    /// The key, and then any HMAC key.
    secret: Zeroizing<Vec<u8>>,
}

impl KeyPast {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl VersionRecord {
    /// Tells it from a version of the same number that another copy of the store has made.
    pub(crate) fn fingerprint(&self) -> String {
        hex::encode(&digest(&SHA256, self.public.as_bytes()).as_ref()[..4])
    }
}

impl KeyRecord {
    /// A key whose first version is `key`.
    pub fn new(key: &Key, purpose: Purpose) -> Result<Self, Error> {
        Self::of(&key.clone().into(), purpose)
    }

    /// The same for a key of any family.
    pub fn of(key: &AnyKey, purpose: Purpose) -> Result<Self, Error> {
        Ok(Self {
            id: crate::random_hex::<16>()?,
            key_type: key.key_type(),
            purpose,
            private: !key.danger_secret_bytes().is_empty(),
            exportable: false,
            disabled: false,
            deletable: false,
            oldest: 1,
            min_version: 1,
            latest: 1,
            options: KeyOptions::default(),
            min_signing_version: 0,
            object_id: None,
            derivation: key.symmetric().map_or(Derivation::None, SecretKey::derivation),
            upkeep: Upkeep::default(),
            rotated: 0,
            waiting: Vec::new(),
            labels: Labels::default(),
            deletion: None,
            past: KeyPast::default(),
        })
    }

    /// The version that signs at this second, unless another is named. One that is still waiting
    /// does so once no earlier one may.
    pub fn current_version(&self, now: u64) -> u32 {
        let waiting = self.waiting.iter().find(|(_, made)| now < self.signs_from(*made));
        let ready = waiting.map_or(self.latest, |(version, _)| version.saturating_sub(1));
        ready.max(self.min_version).max(self.min_signing_version).min(self.latest)
    }

    /// When a waiting version begins to sign. `made` was rounded down to a second.
    pub fn signs_from(&self, made: u64) -> u64 {
        match self.upkeep.publish_ahead {
            0 => 0,
            lead => made.saturating_add(lead).saturating_add(1),
        }
    }

    /// The second at which it is to be deleted, or else rotated. One that may not sign or encrypt is
    /// not rotated.
    pub fn due(&self) -> Option<u64> {
        let period = self.upkeep.auto_rotate_period;
        let is_in_use = !self.disabled && self.min_signing_version <= self.latest;
        self.deletion.or((period > 0 && is_in_use).then(|| self.rotated.saturating_add(period)))
    }

    /// The settings that share the stamp `past.settings`.
    pub(crate) fn settings(&self) -> (bool, &KeyOptions, Upkeep, &Option<String>) {
        (self.deletable, &self.options, self.upkeep, &self.object_id)
    }

    /// Whether one of its latest trimmed versions was the same key as this one.
    pub fn has_trimmed(&self, version: &StoredVersion) -> bool {
        self.past.trimmed.contains(&version.record.fingerprint())
    }

    /// Its versions repeat this. A policy with a sound seal can also come from a backup that an
    /// operator made up, and must not fit the versions of a key that allows less.
    pub(crate) fn identity(&self) -> String {
        let Self { id, key_type, purpose, exportable, derivation, .. } = self;
        match derivation {
            Derivation::None => format!("{id} {key_type} {purpose} {exportable}"),
            _ => format!("{id} {key_type} {purpose} {exportable} {derivation}"),
        }
    }

    pub(crate) fn standing(&self) -> KeyStanding {
        let past = &self.past;
        KeyStanding {
            id: self.id.clone(),
            deleted: Stamped { at: past.revived, value: false },
            disabled: Stamped { at: past.disabled, value: self.disabled },
            min_version: Stamped { at: past.min_version, value: self.min_version },
            min_signing_version: Stamped {
                at: past.min_signing_version,
                value: self.min_signing_version,
            },
            deletion: Stamped { at: past.deletion, value: self.deletion.unwrap_or(0) },
            oldest: self.oldest,
            trimmed: past.trimmed.clone(),
        }
    }

    /// The same key with another standing, in which it is not deleted.
    pub(crate) fn with_standing(self, standing: KeyStanding) -> Self {
        let KeyStanding {
            deleted,
            disabled,
            min_version,
            min_signing_version,
            deletion,
            oldest,
            ..
        } = standing;
        Self {
            disabled: disabled.value,
            min_version: min_version.value.max(oldest),
            min_signing_version: min_signing_version.value,
            deletion: Some(deletion.value).filter(|date| *date > 0 && disabled.value),
            oldest,
            past: KeyPast {
                revived: deleted.at,
                disabled: disabled.at,
                min_version: min_version.at,
                min_signing_version: min_signing_version.at,
                settings: self.past.settings,
                labels: self.past.labels,
                deletion: deletion.at,
                trimmed: standing.trimmed,
            },
            ..self
        }
    }

    /// Its past, once it has been changed to `new`.
    fn past_after(&self, new: &Self) -> KeyPast {
        let past = self.past.clone();
        KeyPast {
            disabled: restamped(past.disabled, self.disabled, new.disabled),
            min_version: restamped(past.min_version, self.min_version, new.min_version),
            min_signing_version: restamped(
                past.min_signing_version,
                self.min_signing_version,
                new.min_signing_version,
            ),
            settings: restamped(past.settings, self.settings(), new.settings()),
            labels: restamped(past.labels, &self.labels, &new.labels),
            deletion: restamped(past.deletion, self.deletion, new.deletion),
            ..past
        }
    }
}

impl StoredVersion {
    /// `key` as a version of the key with this record. Its HMAC key follows from it.
    pub fn new(of: &KeyRecord, key: &Key, created: u64, imported: bool) -> Self {
        let secret = key.private_key().map_or(&[][..], PrivateKey::danger_secret_bytes);
        Self::from_parts(of, key.public_key().as_bytes(), [secret, &[]], (created, imported))
            .restricted_as(Some(key))
    }

    /// A key of any family as a version, with this HMAC key or else a random one. A public key has
    /// none, and a key of the type `hmac` is its own.
    pub fn of(
        of: &KeyRecord,
        (key, hmac_key): (&AnyKey, Option<SecretKey>),
        created: u64,
        imported: bool,
    ) -> Result<Self, Error> {
        let hmac_key = match hmac_key {
            _ if !of.private || of.key_type == KeyType::Hmac => None,
            Some(given) => Some(given),
            None => Some(SecretKey::generate(KeyType::Hmac)?),
        };
        let salt = hmac::Key::new(hmac::HMAC_SHA256, format!("check value {}", of.id).as_bytes());
        let check = hmac::sign(&salt, key.danger_secret_bytes());
        let public =
            key.asymmetric().map_or(&check.as_ref()[..16], |it| it.public_key().as_bytes());
        let hmac_key = hmac_key.as_ref().map_or(&[][..], SecretKey::danger_secret_bytes);
        let secrets = [key.danger_secret_bytes(), hmac_key];
        Ok(Self::from_parts(of, public, secrets, (created, imported))
            .restricted_as(key.asymmetric()))
    }

    fn restricted_as(mut self, key: Option<&Key>) -> Self {
        self.record.usage = key.and_then(|key| key.public_key().limits()?.usage.clone());
        self
    }

    fn from_parts(
        of: &KeyRecord,
        public: &[u8],
        secrets: [&[u8]; 2],
        (created, imported): (u64, bool),
    ) -> Self {
        let record = VersionRecord {
            key: of.identity(),
            public: BASE64_STANDARD.encode(public),
            created,
            imported,
            certificates: Vec::new(),
            usage: None,
            hmac_key_len: secrets[1].len(),
            encryptions: 0,
        };
        let (key_type, derivation) = (of.key_type, of.derivation);
        Self { record, key_type, derivation, secret: secrets.concat().into() }
    }

    /// Rebuilds the key, which may be slow.
    pub fn key(&self) -> Result<AnyKey, Error> {
        let (key_type, (secret, _)) = (self.key_type, self.secrets());
        if key_type.is_symmetric() {
            let key = SecretKey::from_bytes(key_type, secret)?;
            return Ok(key.with_derivation(self.derivation)?.into());
        }
        let key: Key = match secret.is_empty() {
            true => self.public_key()?.into(),
            false => PrivateKey::from_bytes(key_type, secret)?.into(),
        };
        Ok(self.record.usage.iter().try_fold(key, |key, usage| usage.restrict(key))?.into())
    }

    /// Its HMAC key, unless it is a public key. A version that was stored without one has a
    /// one-way function of its secret, which is the same on every node and after every restore.
    pub fn hmac_key(&self) -> Result<Option<SecretKey>, Error> {
        let key = match self.secrets() {
            ([], _) => return Ok(None),
            (secret, _) if self.key_type == KeyType::Hmac => {
                SecretKey::from_bytes(KeyType::Hmac, secret)
            }
            (secret, []) => {
                let salt = hmac::Key::new(hmac::HMAC_SHA256, b"warpseal hmac key");
                SecretKey::from_bytes(KeyType::Hmac, hmac::sign(&salt, secret).as_ref())
            }
            (_, stored) => SecretKey::from_bytes(KeyType::Hmac, stored),
        };
        Ok(Some(key?))
    }

    /// Its public half. It fails for a symmetric key.
    pub fn public_key(&self) -> Result<PublicKey, Error> {
        let bytes = BASE64_STANDARD.decode(&self.record.public).unwrap_or_default();
        Ok(PublicKey::from_bytes(self.key_type, &bytes)?)
    }

    /// The length of its raw secret.
    pub fn key_size(&self) -> usize {
        self.secrets().0.len()
    }

    /// Whether both are the same key, whatever their HMAC keys.
    pub fn has_material_of(&self, other: &Self) -> bool {
        match self.key_type.is_symmetric() {
            true => warpseal_cpu::are_equal(self.secrets().0, other.secrets().0),
            false => self.record.public == other.record.public,
        }
    }

    /// Whether its key or its HMAC key is either of the other's.
    pub fn shares_a_secret_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| <[_; 2]>::from(it.secrets()));
        own.iter().any(|own| !own.is_empty() && others.iter().any(|it| is_same_secret(own, it)))
    }

    fn secrets(&self) -> (&[u8], &[u8]) {
        self.secret.split_at(self.secret.len().saturating_sub(self.record.hmac_key_len))
    }
}

/// Whether two secrets differ in nothing but zeros at the end, with which HMAC pads its key.
pub fn is_same_secret(one: &[u8], other: &[u8]) -> bool {
    let [one, other] = [one, other].map(|secret| {
        let mut padded = Zeroizing::new(vec![0; one.len().max(other.len())]);
        padded[..secret.len()].copy_from_slice(secret);
        padded
    });
    warpseal_cpu::are_equal(&one, &other)
}

impl Transaction<'_> {
    /// A key's policy.
    pub fn key(&mut self, tenant: &str, name: &str) -> Result<Option<KeyRecord>, Error> {
        self.get(Table::Keys, (tenant, name, 0))
    }

    /// The names of up to `limit` of a tenant's keys, after `after` and from `first` to `last`.
    pub fn key_names(
        &mut self,
        tenant: &str,
        after: &str,
        (first, last): (&str, &str),
        limit: usize,
    ) -> Result<Vec<String>, Error> {
        let (sign, start) = if first > after { (">=", first) } else { (">", after) };
        let condition = format!("tenant = $1 AND name {sign} $2 AND name <= $3");
        let rows =
            self.select(Table::Keys, &condition, &[tenant, start, last].map(Value::Text), limit)?;
        let rows = rows.into_iter().map(|row| Row { tenant: tenant.into(), ..row });
        rows.map(|row| row.secret(&self.sealer, Table::Keys).map(|_| row.name)).collect()
    }

    /// Adds or replaces a key's policy, stamps what that changes, and removes the versions below its
    /// oldest.
    pub fn put_key(&mut self, tenant: &str, name: &str, record: &KeyRecord) -> Result<(), Error> {
        let Some(before) = self.key(tenant, name)? else {
            self.check_key_limit(tenant)?;
            if record.due().is_some() {
                self.put_due((tenant, name), record.due())?;
            }
            // A new key has lost nothing.
            return self.write_key((tenant, name), Some(record), record);
        };
        let mut past = before.past_after(record);
        for version in before.oldest..record.oldest {
            past.trimmed.push(self.version((tenant, name, &before), version)?.record.fingerprint());
        }
        past.trimmed.drain(..past.trimmed.len().saturating_sub(MOST_FINGERPRINTS));
        self.write_key((tenant, name), Some(&before), &KeyRecord { past, ..record.clone() })
    }

    /// With the stamps that it has. Its standing goes into the history, unless it had that `before`.
    pub(crate) fn write_key(
        &mut self,
        (tenant, name): (&str, &str),
        before: Option<&KeyRecord>,
        record: &KeyRecord,
    ) -> Result<(), Error> {
        let standing = record.standing();
        if before.is_none_or(|before| before.standing() != standing) {
            let (tenant, name) = (tenant.into(), name.into());
            self.withdrawn.push(Withdrawal::Key { tenant, name, standing });
        }
        self.changes.push(Change::Key(tenant.into(), name.into()));
        self.index_key((tenant, name), before, Some(record))?;
        if record.oldest > 1 {
            self.delete_below(Table::KeyVersions, (tenant, name, record.oldest.into()))?;
        }
        self.put(Table::Keys, (tenant, name, 0), record, &[])
    }

    /// Adds many keys, each with its one version, under names that are not in use. It is for a
    /// store that no node uses yet, and heeds no limit.
    pub fn add_keys(
        &mut self,
        tenant: &str,
        keys: &[(String, KeyRecord, StoredVersion)],
    ) -> Result<(), Error> {
        let (mut policies, mut versions) = (Vec::new(), Vec::new());
        for (name, policy, StoredVersion { record, secret, .. }) in keys {
            let sealer = &self.sealer;
            policies.push(Row::sealed(sealer, Table::Keys, (tenant, name, 0), policy, &[])?);
            let row_id = (tenant, &**name, policy.latest.into());
            versions.push(Row::sealed(sealer, Table::KeyVersions, row_id, record, secret)?);
        }
        self.put_rows(Table::Keys, &policies)?;
        self.put_rows(Table::KeyVersions, &versions)
    }

    /// Removes a key and all its versions for good.
    pub fn delete_key(&mut self, tenant: &str, name: &str) -> Result<(), Error> {
        let Some(mut standing) = self.key(tenant, name)?.as_ref().map(KeyRecord::standing) else {
            return Ok(());
        };
        standing.deleted = standing.deleted.changed_to(true);
        self.remove_key(tenant, name, standing)
    }

    /// Leaves only its standing.
    pub(crate) fn remove_key(
        &mut self,
        tenant: &str,
        name: &str,
        standing: KeyStanding,
    ) -> Result<(), Error> {
        self.remember(Withdrawal::Key { tenant: tenant.into(), name: name.into(), standing })?;
        let before = self.key(tenant, name)?;
        self.index_key((tenant, name), before.as_ref(), None)?;
        self.changes.push(Change::Key(tenant.into(), name.into()));
        self.delete_below(Table::KeyVersions, (tenant, name, i64::MAX))?;
        self.delete_below(Table::Keys, (tenant, name, i64::MAX))
    }

    /// A version that `key` says there is.
    pub fn version(
        &mut self,
        (tenant, name, key): (&str, &str, &KeyRecord),
        version: u32,
    ) -> Result<StoredVersion, Error> {
        let row = self.row(Table::KeyVersions, (tenant, name, version.into()))?;
        let (tenant, name, version) = (tenant.into(), name.into(), version.into());
        let row = row.unwrap_or(Row { tenant, name, version, ..Row::default() });
        let (record, secret): (VersionRecord, _) = row.open(&self.sealer, Table::KeyVersions)?;
        match record.key == key.identity() {
            true => Ok(StoredVersion {
                record,
                key_type: key.key_type,
                derivation: key.derivation,
                secret,
            }),
            false => Err(Error::Altered(row.describe(Table::KeyVersions))),
        }
    }

    /// Adds or replaces a version.
    pub fn put_version(
        &mut self,
        (tenant, name, version): (&str, &str, u32),
        stored: &StoredVersion,
    ) -> Result<(), Error> {
        self.put(Table::KeyVersions, (tenant, name, version.into()), &stored.record, &stored.secret)
    }

    /// The raw RSA key under which a tenant wraps what it imports. No backup has it.
    pub fn wrapping_key(&mut self, tenant: &str) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let row = self.row(Table::WrappingKeys, (tenant, "", 0))?;
        row.map(|row| row.secret(&self.sealer, Table::WrappingKeys)).transpose()
    }

    /// Sets that key.
    pub fn put_wrapping_key(&mut self, tenant: &str, key: &PrivateKey) -> Result<(), Error> {
        self.put(Table::WrappingKeys, (tenant, "", 0), &(), key.danger_secret_bytes())
    }

    /// Notes whether the wrapped key with this hash has been imported. Returns whether it had been.
    pub fn mark_wrapped(
        &mut self,
        tenant: &str,
        hash: &str,
        is_spent: bool,
    ) -> Result<bool, Error> {
        let was_spent = self.row(Table::WrappingKeys, (tenant, hash, 0))?.is_some();
        match is_spent {
            true => self.put(Table::WrappingKeys, (tenant, hash, 0), &(), &[])?,
            false => self.delete_below(Table::WrappingKeys, (tenant, hash, i64::MAX))?,
        }
        Ok(was_spent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Location, MasterKey, MasterSource, Store};

    #[test]
    fn a_version_fits_no_policy_that_would_widen_its_key() {
        let key = Key::from(PrivateKey::generate(KeyType::P256).unwrap());
        let policy = KeyRecord::new(&key, Purpose::Sign).unwrap();
        let version = StoredVersion::new(&policy, &key, 0, false);
        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let fill = |it: &mut Transaction| it.put_version(("a", "b", 1), &version);
        let (store, ()) = Store::create(Location::Memory, source, fill).unwrap();
        let fits = |policy: KeyRecord| store.read(|it| it.version(("a", "b", &policy), 1)).is_ok();
        assert!(fits(KeyRecord { deletable: true, ..policy.clone() }));
        assert!(!fits(KeyRecord { exportable: true, ..policy.clone() }));
        assert!(!fits(KeyRecord { purpose: Purpose::Agree, ..policy.clone() }));
        assert!(!fits(KeyRecord { key_type: KeyType::Ed25519, ..policy }));
    }
}
