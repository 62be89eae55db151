//! The path of a batch. With its keys loaded it takes no lock for long, and nothing for each item.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use warpseal::{Batch, Column, Operation};
use warpseal_core::{KeySet, Settings};
use warpseal_wire::{Code, KeyName, Refusal, Reply};

use super::authorize;
use super::evidence::Evidence;
use super::gathering::{Awaited, gather};
use super::nonces::Spent;
use super::steps::KeyPlan;
use super::warrant::{Numbers, Warrant};
use super::{LOADS, Service, keeps_changing};
use crate::audit::Use;
use crate::clock::{self, Now};
use crate::control::{Caller, Miss, units};

/// What became of a batch without waiting.
pub enum Submitted<'a> {
    /// It was answered.
    Done(Reply),
    /// The engine has it.
    Accepted(Accepted<'a>),
    /// Nothing: it needs [`Service::run`], which reads keys from the store, tries older versions,
    /// splits a batch whose keys have different options, and waits for evidence to be written.
    Cold(Box<Batch<KeyName>>),
}

/// A batch that the engine has taken. Dropping it cancels the items that have not started, unless
/// they were merged with those of a batch that is still awaited. Each poll checks that its token and keys are
/// still in use, and gives a refusal in place of the results if not.
pub struct Accepted<'a> {
    service: &'a Service,
    caller: &'a Caller,
    pending: Awaited,
    warrant: Warrant<'a>,
    key_versions: Vec<u32>,
    operation: Operation,
    arrival: Duration,
}

/// The evidence of a batch, and the identity of each key's version that it uses.
struct Kept {
    evidence: Evidence,
    keys: Vec<(KeyName, u64)>,
}

impl Service {
    /// Runs a batch to its end.
    pub async fn run(&self, caller: &Caller, batch: Batch<KeyName>) -> Result<Reply, Refusal> {
        match self.start(caller, batch).await? {
            Ok(reply) => Ok(reply),
            Err((batch, plans)) => self.run_in_steps(caller, &batch, &plans).await,
        }
    }

    /// Runs a batch that names its versions, and whose keys were found to have like options.
    pub(super) async fn run_at_once(
        &self,
        caller: &Caller,
        batch: Batch<KeyName>,
    ) -> Result<Reply, Refusal> {
        let operation = batch.parts().0.operation;
        let outcome = self.start(caller, batch).await?.map_err(|_| keeps_changing());
        outcome.inspect_err(|refusal| self.refused_to(caller, operation.name(), refusal))
    }

    /// Loads a batch's keys and runs it, or gives it back with the plans for running it in steps.
    async fn start(
        &self,
        caller: &Caller,
        mut batch: Batch<KeyName>,
    ) -> Result<Result<Reply, (Batch<KeyName>, Vec<KeyPlan>)>, Refusal> {
        let (operation, arrival) = (batch.parts().0.operation, clock::elapsed());
        let refused = |refusal: &Refusal| self.refused_to(caller, operation.name(), refusal);
        for _ in 0..LOADS {
            let mut kept = None;
            let submitted = self.try_submit(caller, batch, false, Some(&mut kept));
            batch = match submitted.inspect_err(refused)? {
                Submitted::Done(reply) => return self.release(caller, reply, kept).await.map(Ok),
                Submitted::Accepted(it) => {
                    let reply = Accepted { arrival, ..it }.await?;
                    return self.release(caller, reply, kept).await.map(Ok);
                }
                Submitted::Cold(batch) => *batch,
            };
            match plan(caller, &batch) {
                Ok(Some(plans)) => return Ok(Err((batch, plans))),
                Ok(None) => {}
                Err(Miss::Refused(refusal)) => return Err(refusal).inspect_err(refused),
                Err(Miss::Cold) => {
                    let names = batch.parts().1.shared().into();
                    self.load(caller, names, (operation, batch.len()))
                        .await
                        .inspect_err(refused)?;
                }
            }
        }
        Err(keeps_changing()).inspect_err(refused)
    }

    /// Gives a reply back once its evidence is on disk, unless its token or a key was withdrawn meanwhile.
    async fn release(
        &self,
        caller: &Caller,
        reply: Reply,
        kept: Option<Kept>,
    ) -> Result<Reply, Refusal> {
        let Some(Kept { evidence, keys }) = kept else { return Ok(reply) };
        let written = async {
            self.keep_evidence(caller, evidence, &reply.results).await?;
            self.confirm(caller, keys, Operation::Sign).await
        };
        written.await.inspect_err(|it| self.refused_to(caller, Operation::Sign.name(), it))?;
        Ok(reply)
    }

    /// Hands a batch to the engine, and never waits. `alone` says that the calling thread has nothing
    /// else of this caller's to do, and may compute a short batch itself.
    pub fn submit<'a>(
        &'a self,
        caller: &'a Caller,
        batch: Batch<KeyName>,
        alone: bool,
    ) -> Result<Submitted<'a>, Refusal> {
        let operation = batch.parts().0.operation;
        self.try_submit(caller, batch, alone, None)
            .inspect_err(|refusal| self.refused_to(caller, operation.name(), refusal))
    }

    /// A batch that needs evidence is only taken if there is a `keeper` for that.
    fn try_submit<'a>(
        &'a self,
        caller: &'a Caller,
        batch: Batch<KeyName>,
        alone: bool,
        keeper: Option<&mut Option<Kept>>,
    ) -> Result<Submitted<'a>, Refusal> {
        let (now, tenant, items) = (self.admit(caller)?, &caller.token.tenant, batch.len());
        let (request, names) = batch.parts();
        let (operation, scheme) = (request.operation, request.scheme);
        authorize(caller, operation, names)?;

        let (mut key_versions, mut numbers) =
            (Vec::with_capacity(names.shared().len()), Numbers::default());
        let (mut settled, mut needs_steps, mut cost) = (None, false, 0);
        let strings = request.inputs.as_ref().filter(|inputs| !inputs.is_hashed());
        let strings = strings.map(|inputs| inputs.column()).or(request.texts.as_ref());
        let bytes =
            strings.map(Column::as_bytes).map_or(0, <[u8]>::len) + request.bound_bytes(0..items);
        let (mut allowances, mut witnessed) = (Vec::new(), Vec::new());
        let (mut identities, losses) = (Numbers::default(), tenant.keys.losses());
        let keys = names.try_map(|name| {
            let found = tenant.keys.find(name, operation, now)?;
            if found.is_in_doubt {
                let why = format!(
                    "the key {name:?} has been rotated, and each version gives another secret: name the \
                     one that encapsulated"
                );
                return Err(Refusal::new(Code::InvalidRequest, why).into());
            }
            allowances.extend(found.allowance.map(|allowance| (key_versions.len(), allowance)));
            witnessed.extend(found.needs_evidence.then_some(key_versions.len()));
            identities.push(found.identity);
            key_versions.push(found.version);
            numbers.push(found.number);
            let own = Settings::of_request(request, (&found.options).into());
            needs_steps |= *settled.get_or_insert(own) != own || found.oldest < found.version;
            cost = cost.max(units(found.key.key_type(), operation, items, bytes));
            Ok(found.key)
        });
        let keys = match keys {
            Ok(keys) if !needs_steps || items == 0 => keys.for_scheme(scheme)?,
            Ok(_) | Err(Miss::Cold) => return Ok(Submitted::Cold(batch.into())),
            Err(Miss::Refused(refusal)) => return Err(refusal),
        };
        if !witnessed.is_empty() {
            self.check_evidence()?;
            if keeper.is_none() {
                return Ok(Submitted::Cold(batch.into()));
            }
        }
        if key_versions.is_empty() {
            cost = units(scheme.key_type(), operation, items, bytes);
        }
        let Some(nonces) = Spent::take(allowances, (names, items)) else {
            return Ok(Submitted::Cold(batch.into()));
        };
        let (mut request, names) = batch.into_parts();
        if let Some(settled) = settled {
            settled.settle(&mut request);
        }

        if let Some(keeper) = keeper.filter(|_| !witnessed.is_empty()) {
            let mut versions = vec![None; key_versions.len()];
            witnessed.into_iter().for_each(|key| versions[key] = Some(key_versions[key]));
            let keys = names.shared().iter().enumerate().map(|(key, name)| {
                (name.clone().with_version(key_versions[key]), identities.get(key))
            });
            let evidence = Evidence::new(&request, &names, versions);
            *keeper = evidence.map(|evidence| Kept { evidence, keys: keys.collect() });
        }

        let audit = self.state().audit.as_ref();
        audit.map_or(Ok(()), |audit| audit.check_room(caller))?;
        let taken = tenant.quota.take(cost, now)?;
        let batch = Batch::from_parts(request, keys).tenant(caller.share());
        let pending =
            gather(&self.engine, &batch, alone).transpose().unwrap_or_else(|| match alone {
                true => self.engine.submit_eagerly(batch).map(Awaited::Alone),
                false => self.engine.submit(batch).map(Awaited::Alone),
            });
        let pending = pending.inspect_err(|_| tenant.quota.refund(taken))?;
        tenant.quota.count(cost);
        nonces.keep();
        if let Some(audit) = audit {
            let used = |index: Option<usize>, items| Use {
                operation: caller.name_of(operation),
                key: index.map(|i| (names.shared()[i].name(), key_versions[i], numbers.get(i))),
                items,
            };
            match &names {
                KeySet::Indexed(keys, indices) => {
                    // The engine has checked the indices.
                    let mut counts = vec![0; keys.len()];
                    indices.iter().for_each(|index| counts[*index as usize] += 1);
                    let counts = counts.into_iter().enumerate().filter(|(_, items)| *items > 0);
                    audit.used(caller, now, counts.map(|(index, items)| used(Some(index), items)));
                }
                _ => {
                    let index = (!key_versions.is_empty()).then_some(0);
                    audit.used(caller, now, [used(index, items)].into_iter());
                }
            }
        }

        let arrival = now.elapsed;
        Ok(match pending.now() {
            Ok(results) => {
                self.metrics.answered(operation, &results, arrival);
                Submitted::Done(Reply::new(results, key_versions))
            }
            Err(pending) => Submitted::Accepted(Accepted {
                service: self,
                caller,
                pending,
                warrant: Warrant::new(names, identities, losses),
                key_versions,
                operation,
                arrival,
            }),
        })
    }
}

/// How each named key of a batch is run, unless the engine can take the batch as it is.
fn plan(caller: &Caller, batch: &Batch<KeyName>) -> Result<Option<Vec<KeyPlan>>, Miss> {
    let ((request, names), now, mut plans) = (batch.parts(), Now::read(), Vec::new());
    let keys = names.try_map(|name| {
        let found = caller.token.tenant.keys.find(name, request.operation, now)?;
        if found.allowance.is_some_and(|allowance| !allowance.covers(batch.len() as u64)) {
            return Err(Miss::Cold);
        }
        let settled = Settings::of_request(request, (&found.options).into());
        plans.push(KeyPlan {
            settled,
            newest: found.version,
            oldest: found.oldest,
            identity: found.identity,
        });
        Ok::<_, Miss>(found.key)
    })?;
    let is_plain = |plan: &KeyPlan| plan.settled == plans[0].settled && plan.oldest == plan.newest;
    if batch.is_empty() || plans.iter().all(is_plain) {
        return Ok(None);
    }
    let mut request = request.clone();
    plans[0].settled.settle(&mut request);
    let keys = keys.for_scheme(request.scheme).map_err(Refusal::from)?;
    Batch::from_parts(request, keys).check().map_err(Refusal::from)?;
    Ok(Some(plans))
}

impl Future for Accepted<'_> {
    type Output = Result<Reply, Refusal>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { service, caller, operation, arrival, .. } = *self;
        let Self { warrant, pending, key_versions, .. } = &mut *self;
        let outcome =
            match ready!(warrant.poll_check(context, (service, caller), (operation, key_versions)))
            {
                Ok(()) => ready!(Pin::new(pending).poll(context)).map_err(Refusal::from),
                Err(refusal) => Err(refusal),
            };
        match &outcome {
            Ok(results) => service.metrics.answered(operation, results, arrival),
            Err(refusal) => service.refused_to(caller, operation.name(), refusal),
        }
        let key_versions = std::mem::take(&mut self.key_versions);
        Poll::Ready(outcome.map(|results| Reply::new(results, key_versions)))
    }
}
