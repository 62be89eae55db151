//! Runs a batch that the engine cannot take as one: its keys' options differ, or older versions of a
//! key must be tried. Each step is an ordinary batch, authorised, metered and recorded by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use warpseal::{Batch, Bytes, Column, Results, Status, Tier};
use warpseal_core::{KeySet, Settings};
use warpseal_wire::{Code, KeyName, Refusal, Reply};
use zeroize::Zeroizing;

use super::Service;
use crate::control::Caller;

/// How long the later steps of a batch wait, in all, for the quota or the queue. Refusing
/// them at once would waste the earlier steps, and a batch that needs more than a second of the quota
/// would never finish.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// How the items of one named key are run.
pub(super) struct KeyPlan {
    pub settled: Settings,
    /// The version that is tried first, and the one that is tried last.
    pub newest: u32,
    pub oldest: u32,
    pub identity: u64,
}

/// The latest outcome of each item.
struct Outcomes {
    statuses: Vec<u8>,
    values: Vec<Zeroizing<Vec<u8>>>,
    versions: Vec<u32>,
    /// Nothing until a step has run.
    tier: Option<Tier>,
}

impl Service {
    /// `plans` has an entry for each key that the batch names. The batch has been checked.
    pub(super) async fn run_in_steps(
        &self,
        caller: &Caller,
        batch: &Batch<KeyName>,
        plans: &[KeyPlan],
    ) -> Result<Reply, Refusal> {
        let (request, names) = batch.parts();
        let key_of = |item: usize| match names {
            KeySet::Indexed(_, indices) => indices[item] as usize,
            _ => 0,
        };
        // There are few different settings, so a search finds each key's quickly.
        let mut groups = Vec::<(Settings, Vec<usize>)>::new();
        for item in 0..batch.len() {
            let settled = plans[key_of(item)].settled;
            match groups.iter_mut().find(|(known, _)| *known == settled) {
                Some((_, items)) => items.push(item),
                None => groups.push((settled, vec![item])),
            }
        }

        let losses = caller.token.tenant.keys.losses();
        let (mut outcomes, mut patience) = (Outcomes::new(batch.len()), Duration::ZERO);
        for (settled, mut items) in groups {
            // How many versions lie between this step's and the newest.
            let mut age = 0;
            while !items.is_empty() {
                let version = |key: usize| plans[key].newest - age;
                let name = |key: usize| names.shared()[key].clone().with_version(version(key));
                let keys = only_used(plans.len(), items.iter().map(|item| key_of(*item)), name);
                let (mut step, keys) = batch.select(&items, keys).into_parts();
                settled.settle(&mut step);
                let results =
                    self.run_step(caller, Batch::from_parts(step, keys), &mut patience).await?;
                if outcomes.tier.is_none() {
                    patience = PATIENCE;
                }
                outcomes.record(&items, &results, |item| version(key_of(item)));
                items.retain(|item| {
                    let status = Status::from_code(outcomes.statuses[*item]);
                    let has_older = version(key_of(*item)) > plans[key_of(*item)].oldest;
                    has_older && may_fit_another_key(status, request.scheme.curve().is_none())
                });
                age += 1;
                // A step that the CPU answers at once would not let other connections run.
                tokio::task::yield_now().await;
            }
        }
        // The keys of the earlier steps may have been withdrawn during the later ones.
        if losses != caller.token.tenant.keys.losses() {
            let used = (0..batch.len()).map(|item| (key_of(item), outcomes.versions[item]));
            let used: BTreeSet<_> = used.filter(|(_, version)| *version > 0).collect();
            let key =
                |(key, version): (usize, u32)| names.shared()[key].clone().with_version(version);
            let keys = used.into_iter().map(|used| (key(used), plans[used.0].identity)).collect();
            let confirmed = self.confirm(caller, keys, request.operation).await;
            confirmed.inspect_err(|it| self.refused_to(caller, request.operation.name(), it))?;
        }
        let tries_versions = request.operation.tries_versions();
        outcomes.into_reply(plans.iter().map(|plan| plan.newest).collect(), tries_versions)
    }

    async fn run_step(
        &self,
        caller: &Caller,
        step: Batch<KeyName>,
        patience: &mut Duration,
    ) -> Result<Results, Refusal> {
        loop {
            let is_passing = |it: &Refusal| matches!(it.code, Code::Busy | Code::OverQuota);
            match self.run_at_once(caller, step.clone()).await {
                Err(refusal) if is_passing(&refusal) && *patience >= PAUSE => {
                    *patience -= PAUSE;
                    tokio::time::sleep(PAUSE).await;
                }
                outcome => return outcome.map(|reply| reply.results),
            }
        }
    }
}

/// The keys of a step, given each item's index into the batch's. Only those in use are named, since
/// the others may have no such version.
fn only_used(
    count: usize,
    keys: impl Iterator<Item = usize>,
    name: impl Fn(usize) -> KeyName,
) -> KeySet<KeyName> {
    let (mut ordinals, mut names) = (vec![None; count], Vec::new());
    let mut ordinal = |key: usize| {
        *ordinals[key].get_or_insert_with(|| {
            names.push(name(key));
            names.len() as u32 - 1
        })
    };
    let indices = keys.map(&mut ordinal).collect();
    KeySet::Indexed(names.into(), indices)
}

/// The versions of an RSA key of an unusual size may differ in the length of their signatures.
fn may_fit_another_key(status: Status, sizes_vary: bool) -> bool {
    match status {
        Status::InvalidSignature | Status::InvalidCiphertext | Status::InvalidPublicKey => true,
        Status::MalformedSignature => sizes_vary,
        _ => false,
    }
}

impl Outcomes {
    fn new(items: usize) -> Self {
        Self {
            statuses: vec![Status::Failed.code(); items],
            values: vec![Zeroizing::default(); items],
            versions: vec![0; items],
            tier: None,
        }
    }

    fn record(&mut self, items: &[usize], results: &Results, version: impl Fn(usize) -> u32) {
        for ((item, status), value) in
            items.iter().zip(results.statuses()).zip(results.values().iter())
        {
            self.statuses[*item] = status.code();
            self.values[*item] = value.to_vec().into();
            self.versions[*item] = if status == Status::Ok { version(*item) } else { 0 };
        }
        self.tier = self.tier.filter(|tier| *tier == Tier::Cpu).or(Some(results.tier()));
    }

    fn into_reply(self, key_versions: Vec<u32>, tries_versions: bool) -> Result<Reply, Refusal> {
        let lengths = self.values.iter().map(|value| value.len());
        let mut bytes = Zeroizing::new(Vec::with_capacity(lengths.clone().sum()));
        self.values.iter().for_each(|value| bytes.extend_from_slice(value));
        let values = Column::variable(lengths, Bytes::from_owner(bytes))?;
        let results = Results::new(self.statuses.into(), values, self.tier.unwrap_or(Tier::Cpu));
        let mut reply = Reply::new(results, key_versions);
        reply.item_versions = if tries_versions { self.versions } else { Vec::new() };
        Ok(reply)
    }
}
