//! Roles and secret ids as a node knows them, so that a login that fails never asks the database.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Semaphore;
use warpseal_store::{Error, News, RoleRecord, SecretIdRecord, TokenRecord};
use warpseal_wire::admin::LoginMethod;

use super::secrets::{Presented, hash};
use crate::jwt::KeySource;

/// How many of a role's valid logins, and how many of its renewals, may wait for the store.
const WAITING: usize = 256;

#[derive(Default)]
pub(crate) struct Roles {
    by_name: RwLock<HashMap<String, Arc<Role>>>,
    /// By accessor, each with its role's name.
    secret_ids: RwLock<HashMap<String, (String, SecretIdRecord)>>,
}

pub(crate) struct Role {
    pub name: String,
    pub tenant: String,
    pub record: RoleRecord,
    /// Those of a JWT role.
    pub keys: Option<KeySource>,
    /// Its one turn at verifying signatures.
    pub verifying: Arc<Semaphore>,
    pub logins: Queue,
    pub renewals: Queue,
}

/// A role writes one token at a time, so roles take turns at the store.
pub(crate) struct Queue {
    pub places: Semaphore,
    pub turn: Arc<Semaphore>,
}

impl Roles {
    pub fn get(&self, name: &str) -> Option<Arc<Role>> {
        self.by_name.read().get(name).cloned()
    }

    pub fn filter(&self, is_wanted: impl Fn(&Role) -> bool) -> Vec<Arc<Role>> {
        self.by_name.read().values().filter(|role| is_wanted(role)).cloned().collect()
    }

    /// The secret id that this is, valid or not, and its role. How long the look-up takes can only
    /// tell about a hash.
    pub fn secret_id(&self, presented: &str) -> Option<(Arc<Role>, SecretIdRecord)> {
        let hash = hash(presented.as_bytes(), Presented::SecretId);
        let (role, record) = self.secret_ids.read().get(&hash[..TokenRecord::ID_DIGITS])?.clone();
        let role = self.get(&role).filter(|role| role.record.id == record.role_id)?;
        (record.hash == hash).then_some((role, record))
    }

    pub fn expired_secret_ids(&self, now: u64) -> Vec<String> {
        let all = self.secret_ids.read();
        all.iter().filter(|(_, (_, it))| it.has_expired(now)).map(|(id, _)| id.clone()).collect()
    }

    /// Takes its changes out of `news`. Returns the faults of the rows that cannot be believed, which
    /// then count as absent.
    pub fn apply(&self, news: &mut News) -> Vec<Error> {
        let mut faults = Vec::new();
        if news.afresh {
            let named: HashSet<_> = news.roles.iter().map(|(name, _)| name).collect();
            self.by_name.write().retain(|name, _| named.contains(name));
            let named: HashSet<_> = news.secret_ids.iter().map(|(accessor, _)| accessor).collect();
            self.secret_ids.write().retain(|accessor, _| named.contains(accessor));
        }
        for (name, read) in std::mem::take(&mut news.roles) {
            match read.map_err(|fault| faults.push(fault)).ok().flatten() {
                None => drop(self.by_name.write().remove(&name)),
                Some((_, record)) if self.get(&name).is_some_and(|it| it.record == record) => {}
                Some((tenant, record)) => {
                    let role = Role::new(name.clone(), tenant, record);
                    self.by_name.write().insert(name, role.into());
                }
            }
        }
        for (accessor, read) in std::mem::take(&mut news.secret_ids) {
            match read.map_err(|fault| faults.push(fault)).ok().flatten() {
                None => self.secret_ids.write().remove(&accessor),
                Some(found) => self.secret_ids.write().insert(accessor, found),
            };
        }
        faults
    }
}

impl Role {
    fn new(name: String, tenant: String, record: RoleRecord) -> Self {
        let keys = match &record.method {
            LoginMethod::Jwt(rules) => KeySource::new(rules)
                .inspect_err(|why| {
                    tracing::error!("nobody can log in under the role {name}: {why}")
                })
                .ok(),
            _ => None,
        };
        let turn = || Arc::new(Semaphore::new(1));
        let queue = || Queue { places: Semaphore::new(WAITING), turn: turn() };
        Self { name, tenant, record, keys, verifying: turn(), logins: queue(), renewals: queue() }
    }
}
