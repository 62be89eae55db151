//! Runs a request's batch for as long as its client waits.

use std::os::fd::RawFd;
use std::pin::pin;

use warpseal::Batch;
use warpseal_wire::{Code, KeyName, Refusal};

use crate::linger::has_left;
use crate::service::PATROL;
use crate::{Caller, Reply, Service, Submitted};

/// Every refusal that it returns has been recorded.
pub(crate) async fn run(
    service: &Service,
    (caller, socket): (&Caller, RawFd),
    batch: Batch<KeyName>,
) -> Result<Reply, Refusal> {
    let outcome = match service.submit(caller, batch, true)? {
        Submitted::Done(reply) => return Ok(reply),
        Submitted::Accepted(accepted) => while_wanted(socket, accepted).await,
        Submitted::Cold(batch) => while_wanted(socket, Box::pin(service.run(caller, *batch))).await,
    };
    outcome.unwrap_or_else(|| {
        let refusal = Refusal::new(Code::TimedOut, "the client has closed the connection");
        service.refused((Some(caller), caller.origin), "http", &refusal);
        Err(refusal)
    })
}

/// Polls `work` often enough to see a key withdrawn, and drops it once the client has left.
async fn while_wanted<T>(socket: RawFd, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut was_gone) = (pin!(work), false);
    loop {
        if let Ok(done) = tokio::time::timeout(PATROL, &mut work).await {
            return Some(done);
        } else if std::mem::replace(&mut was_gone, has_left(socket)) {
            return None;
        }
    }
}
