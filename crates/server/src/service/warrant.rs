//! Keeps a batch that was accepted from going on, or being answered, once its token or a key is gone.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use warpseal::Operation;
use warpseal_core::KeySet;
use warpseal_wire::admin::Right;
use warpseal_wire::{KeyName, Refusal};

use super::Service;
use crate::control::{Caller, unknown_key};

/// Nothing wakes a request that waits when a key changes, so a front polls it again this often.
pub(crate) const PATROL: Duration = Duration::from_millis(250);

type Confirming<'a> = Pin<Box<dyn Future<Output = Result<(), Refusal>> + Send + 'a>>;

/// The keys that a batch was allowed.
pub(super) struct Warrant<'a> {
    names: KeySet<KeyName>,
    /// What tells each from a later key of the same name.
    identities: Numbers,
    /// The count of the cache's losses before they were last found there.
    losses: u64,
    confirming: Option<Confirming<'a>>,
}

/// A number for each of a batch's keys. Most batches have one, which needs no allocation.
#[derive(Default)]
pub(super) struct Numbers(Option<u64>, Vec<u64>);

impl Numbers {
    pub fn push(&mut self, number: u64) {
        match self.0 {
            None => self.0 = Some(number),
            Some(_) => self.1.push(number),
        }
    }

    pub fn get(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.0.unwrap_or_default(), |index| self.1[index])
    }
}

impl<'a> Warrant<'a> {
    pub fn new(names: KeySet<KeyName>, identities: Numbers, losses: u64) -> Self {
        Self { names, identities, losses, confirming: None }
    }

    /// Whether it still holds. While no loaded key has changed, that takes three loads.
    pub fn poll_check(
        &mut self,
        cx: &mut Context<'_>,
        (service, caller): (&'a Service, &'a Caller),
        (operation, versions): (Operation, &[u32]),
    ) -> Poll<Result<(), Refusal>> {
        caller.check_standing()?;
        ready!(self.poll_confirming(cx))?;
        let losses = caller.token.tenant.keys.losses();
        if std::mem::replace(&mut self.losses, losses) == losses {
            return Poll::Ready(Ok(()));
        }
        let keys = self.names.shared().iter().zip(versions).enumerate();
        let keys: Vec<_> = keys
            .map(|(index, (name, version))| {
                (name.clone().with_version(*version), self.identities.get(index))
            })
            .collect();
        self.confirming = Some(Box::pin(service.confirm(caller, keys, operation)));
        self.poll_confirming(cx)
    }

    fn poll_confirming(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        let Some(confirming) = &mut self.confirming else { return Poll::Ready(Ok(())) };
        let confirmed = ready!(confirming.as_mut().poll(cx));
        self.confirming = None;
        Poll::Ready(confirmed)
    }
}

impl Service {
    /// Whether the caller may still use these keys so, and each has the identity that comes with it.
    pub(super) async fn confirm(
        &self,
        caller: &Caller,
        keys: Vec<(KeyName, u64)>,
        operation: Operation,
    ) -> Result<(), Refusal> {
        for (name, identity) in keys {
            Right::of(operation)
                .map_or(Ok(()), |right| caller.require(right, Some(name.name())))?;
            let (found, _) = self.find(caller, &name, operation).await?;
            if identity != found.identity {
                return Err(unknown_key(&name));
            }
        }
        Ok(())
    }
}
