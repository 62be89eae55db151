//! The aliases that a node has looked up for one tenant.

use std::collections::HashMap;

use parking_lot::RwLock;
use warpseal_store::{KeyRecord, Store, Transaction};
use warpseal_wire::admin::could_be_key;
use warpseal_wire::{Code, KeyName, Refusal};

/// With this many, the cache starts again.
const MOST: usize = 50_000;

#[derive(Default)]
pub(crate) struct AliasCache(RwLock<Known>);

#[derive(Default)]
struct Known {
    keys: HashMap<Box<str>, KeyName>,
    /// It rises with every change. What was read from the store goes in only if it has not since.
    changes: u64,
}

impl AliasCache {
    pub fn find(&self, alias: &str) -> Option<KeyName> {
        self.0.read().keys.get(alias).cloned()
    }

    /// Reads an alias from the store. It blocks.
    pub fn load(
        &self,
        (store, tenant): (&Store, &str),
        alias: &str,
    ) -> Result<Option<KeyName>, Refusal> {
        let changes = self.0.read().changes;
        let found = store.read(|it| holder(it, tenant, alias))?;
        let Some(key) = found.map(|(key, _)| KeyName::new(key)) else { return Ok(None) };
        let mut known = self.0.write();
        if known.keys.len() >= MOST {
            known.keys.clear();
        }
        if known.changes == changes {
            known.keys.insert(alias.into(), key.clone());
        }
        Ok(Some(key))
    }

    /// One alias, or all.
    pub(super) fn forget(&self, alias: Option<&str>) {
        let mut known = self.0.write();
        known.changes += 1;
        match alias {
            Some(alias) => drop(known.keys.remove(alias)),
            None => known.keys.clear(),
        }
    }
}

/// The name and policy of the key that has an alias. The index only points there: the key's own row
/// must have the claim too.
pub(super) fn holder(
    transaction: &mut Transaction,
    tenant: &str,
    alias: &str,
) -> Result<Option<(String, KeyRecord)>, Refusal> {
    let Some((key, claim)) = transaction.alias(tenant, alias)? else { return Ok(None) };
    let policy = transaction.key(tenant, &key)?;
    Ok(policy.filter(|it| it.labels.aliases.get(alias) == Some(&claim)).map(|it| (key, it)))
}

/// Also for an alias of a key on which the caller has no right at all.
pub(crate) fn unknown(alias: &str) -> Refusal {
    let name = if could_be_key(alias) { "..." } else { alias };
    Refusal::new(Code::NotFound, format!("there is no alias {name:?}"))
}
