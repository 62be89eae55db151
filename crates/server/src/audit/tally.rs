//! Uses of keys and refusals, counted by each thread for itself until the writer collects them.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::json;
use warpseal_wire::Refusal;

use super::{Entry, discretion, request_ids};
use crate::clock::Now;
use crate::control::Caller;
use crate::origin::{Origin, RequestId};
use crate::shards::Shards;

/// The most uses, and the most refusals, that a thread keeps.
const MOST_ENTRIES: usize = 1 << 14;

/// The uses that a tenant may add even then, so that no other can crowd it out.
const RESERVED: usize = 1 << 10;

/// Beyond this many different refusals, a thread counts them without peer and reason, so that no
/// caller can fill the disk.
const DETAILED: usize = 64;

/// The ids that a thread keeps of one kind of refusal in a second, for the same reason.
const REFUSED_IDS: usize = 16;

/// The most ids of requests that a thread keeps.
const MOST_IDS: usize = 1 << 20;

/// The ids, or runs of them, in one record, so that it fits a message of syslog.
const LISTED: usize = 96;

/// What one request did with one key.
pub(crate) struct Use<'a> {
    pub operation: &'static str,
    /// The key's name, version and number in the cache; none if the items brought their own.
    pub key: Option<(&'a str, u32, u64)>,
    pub items: usize,
}

pub(super) struct Tallies {
    shards: Shards<Mutex<Tally>>,
    per_request: bool,
    pub lost: AtomicU64,
}

#[derive(Default)]
struct Tally {
    uses: HashMap<UseId, Count>,
    refusals: HashMap<RefusalId, Count>,
    requests: u64,
    /// How many ids of requests the uses hold.
    ids: usize,
    /// How many of the uses each share has added since the last collection.
    added: HashMap<u64, usize>,
}

/// Numbers alone, so that counting a use that is known allocates nothing.
#[derive(PartialEq, Eq, Hash)]
struct UseId {
    /// The second, or the number of the request.
    when: u64,
    token: u64,
    peer: Option<IpAddr>,
    key: Option<(u32, u64)>,
    operation: &'static str,
}

#[derive(PartialEq, Eq, Hash)]
struct RefusalId {
    second: u64,
    token: Option<u64>,
    request: &'static str,
    code: &'static str,
    details: Option<(Option<IpAddr>, String)>,
}

struct Count {
    entry: Entry,
    requests: u64,
    items: Option<u64>,
    ids: Vec<RequestId>,
}

impl Tally {
    fn has_room(&self, caller: &Caller) -> bool {
        let has_reserve = || self.added.get(&caller.share()).is_none_or(|added| *added < RESERVED);
        self.ids < MOST_IDS && (self.uses.len() < MOST_ENTRIES || has_reserve())
    }
}

impl Tallies {
    pub fn new(per_request: bool) -> Self {
        Self { shards: Shards::default(), per_request, lost: 0.into() }
    }

    pub fn has_room(&self, caller: &Caller) -> bool {
        self.shards.own().lock().has_room(caller)
    }

    pub fn used<'a>(
        &self,
        caller: &Caller,
        now: Now,
        uses: impl Iterator<Item = Use<'a>>,
        may_lose: bool,
    ) {
        let tally = &mut *self.shards.own().lock();
        if may_lose && !tally.has_room(caller) {
            self.lost.fetch_add(1, Relaxed);
            return;
        }
        tally.requests += 1;
        let when = if self.per_request { tally.requests } else { now.seconds() };
        for Use { operation, key, items } in uses {
            let (token, number) = (caller.token.number, key.map(|key| (key.1, key.2)));
            let id = UseId { when, token, peer: caller.origin.peer, key: number, operation };
            let count = tally.uses.entry(id).or_insert_with(|| {
                *tally.added.entry(caller.share()).or_default() += 1;
                let (name, version) = (key.map(|key| key.0), key.map(|key| key.1));
                let details = json!({"operation": operation, "key": name, "version": version});
                let mut entry = Entry::new("use", Some(caller), details);
                if !self.per_request {
                    (entry.microseconds, entry.request_id) = (now.seconds() * 1_000_000, None);
                }
                Count { entry, requests: 0, items: None, ids: Vec::new() }
            });
            if let Some(id) = caller.origin.request.filter(|_| !self.per_request) {
                count.ids.push(id);
                tally.ids += 1;
            }
            count.requests += 1;
            *count.items.get_or_insert(0) += items as u64;
        }
    }

    pub fn refused(
        &self,
        caller: Option<&Caller>,
        Origin { peer, request: request_id }: Origin,
        request: &'static str,
        Refusal { code, message, .. }: &Refusal,
    ) {
        let (second, token) = (Now::read().seconds(), caller.map(|caller| caller.token.number));
        let is_known = |name: &str| caller.is_some_and(|it| it.token.tenant.keys.has(name));
        let details = Some((peer, discretion::reason(message, is_known)));
        let mut id = RefusalId { second, token, request, code: code.name(), details };
        let refusals = &mut self.shards.own().lock().refusals;
        if refusals.len() >= DETAILED && !refusals.contains_key(&id) {
            id.details = None;
        }
        if refusals.len() >= MOST_ENTRIES {
            self.lost.fetch_add(1, Relaxed);
            return;
        }
        let count = refusals.entry(id).or_insert_with_key(|id| {
            let (peer, reason) = id.details.clone().unzip();
            let details = json!({"request": request, "code": id.code, "reason": reason});
            let entry = Entry::new("refusal", caller, details);
            let (microseconds, peer) = (second * 1_000_000, peer.flatten());
            let entry = Entry { microseconds, peer, request_id: None, ..entry };
            Count { entry, requests: 0, items: None, ids: Vec::new() }
        });
        count.ids.extend(request_id.filter(|_| count.ids.len() < REFUSED_IDS));
        count.requests += 1;
    }

    /// Takes the counts of the seconds that are over, or `all`, and adds up those of all threads.
    pub fn collect(&self, all: bool) -> Vec<Entry> {
        let (second, mut counts) = (Now::read().seconds(), Vec::new());
        for shard in self.shards.iter() {
            let tally = &mut *shard.lock();
            let is_filling = tally.uses.len() > MOST_ENTRIES / 2 || tally.ids > MOST_IDS / 2;
            let takes_all = all || self.per_request || is_filling;
            tally.added.clear();
            let uses = tally.uses.extract_if(|id, _| takes_all || id.when != second);
            counts.extend(uses.map(|(_, count)| count).inspect(|it| tally.ids -= it.ids.len()));
            let refusals = tally.refusals.extract_if(|id, _| all || id.second != second);
            counts.extend(refusals.map(|(_, count)| count));
        }
        let mut sums = BTreeMap::<_, Count>::new();
        for (index, mut count) in counts.into_iter().enumerate() {
            let what = match self.per_request && count.items.is_some() {
                true => index.to_string(),
                false => serde_json::to_string(&count.entry).unwrap_or_default(),
            };
            let (requests, items) = (count.requests, count.items);
            let sum = sums.entry((count.entry.microseconds, what)).and_modify(|sum| {
                sum.requests += requests;
                sum.ids.append(&mut count.ids);
                sum.items = sum.items.zip(items).map(|(some, more)| some + more);
            });
            sum.or_insert(count);
        }
        sums.into_values().flat_map(Count::into_entries).collect()
    }
}

impl Count {
    /// Its record, and as many more as the ids of its requests need.
    fn into_entries(self) -> Vec<Entry> {
        let (Self { entry, requests, items, ids }, mut entries) = (self, Vec::new());
        for ids in request_ids::list(ids).chunks(LISTED) {
            let event = if entries.is_empty() { entry.event } else { "continued" };
            let mut entry = Entry { event, ..entry.clone() };
            entry.details.insert("request_ids".into(), ids.into());
            entries.push(entry);
        }
        if entries.is_empty() {
            entries.push(entry);
        }
        entries[0].details.insert("requests".into(), requests.into());
        entries[0].details.extend(items.map(|items| ("items".into(), items.into())));
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Directory;

    #[test]
    fn a_tenant_that_fills_a_tally_waits_for_the_writer_and_another_does_not() {
        let (tallies, directory) = (Tallies::new(false), Directory::new(false));
        let [busy, quiet] = ["busy", "quiet"].map(|name| directory.local_caller(name).unwrap());
        let key = |number| Use { operation: "sign", key: Some(("key", 1, number)), items: 1 };
        tallies.used(&busy, Now::read(), (0..MOST_ENTRIES as u64).map(key), false);
        assert!(!tallies.has_room(&busy) && tallies.has_room(&quiet));
        let [sum] = &tallies.collect(false)[..] else { panic!("one name makes one record") };
        assert!(sum.details["items"] == MOST_ENTRIES && tallies.has_room(&busy));
    }
}
