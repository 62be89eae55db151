//! The keys that callers without a token may read. They are all in memory, so they are served
//! while the store is down.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::RwLock;
use warpseal_store::{Error, News, OpenKey};

#[derive(Default)]
pub(crate) struct OpenKeys(RwLock<HashMap<String, OfTenant>>);

#[derive(Default)]
struct OfTenant {
    all: Arc<OpenSet>,
    each: BTreeMap<String, Arc<OpenSet>>,
}

/// Keys by name. A change makes a new set.
#[derive(Default)]
pub(crate) struct OpenSet {
    pub keys: Vec<(String, Arc<OpenKey>)>,
    /// The front's rendering of them, and its entity tag.
    pub document: OnceLock<(Bytes, String)>,
}

impl OpenKeys {
    /// One key of a tenant, or all.
    pub fn find(&self, tenant: &str, name: Option<&str>) -> Option<Arc<OpenSet>> {
        let tenants = self.0.read();
        let OfTenant { all, each } = tenants.get(tenant)?;
        name.map_or(Some(all), |name| each.get(name)).cloned()
    }

    /// Takes in changes. Returns the faults of the rows that cannot be believed.
    pub(super) fn apply(&self, news: &mut News) -> Vec<Error> {
        let (mut faults, mut changed) = (Vec::new(), BTreeSet::new());
        let mut tenants = self.0.write();
        if news.afresh {
            tenants.clear();
        }
        for ((tenant, name), key) in std::mem::take(&mut news.open_keys) {
            let each = &mut tenants.entry(tenant.clone()).or_default().each;
            match key.map_err(|fault| faults.push(fault)).unwrap_or_default() {
                Some(key) => each.insert(name.clone(), OpenSet::of(vec![(name, key.into())])),
                None => each.remove(&name),
            };
            changed.insert(tenant);
        }
        for tenant in changed {
            let Some(OfTenant { each, .. }) = tenants.remove(&tenant) else { continue };
            let all = OpenSet::of(each.values().flat_map(|set| set.keys.clone()).collect());
            tenants.extend((!each.is_empty()).then_some((tenant, OfTenant { all, each })));
        }
        faults
    }
}

impl OpenSet {
    fn of(keys: Vec<(String, Arc<OpenKey>)>) -> Arc<Self> {
        Arc::new(Self { keys, document: OnceLock::new() })
    }
}
