//! The threads for what blocks: the database, the audit log's disk, and making keys.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use warpseal_wire::{Code, Refusal};

use crate::Error;
use crate::control::{Caller, Lane};

/// The most threads of each [`Lane`], and then of unknown tokens. Each may hold a connection to the
/// database.
const THREADS: [usize; 5] = [6, 4, 4, 2, 1];

/// How long a server that is stopping waits for acts that are under way.
const PATIENCE: Duration = Duration::from_secs(30);

/// Only the runtimes' pools of blocking threads are used. Their queues are short, since a tenant has
/// few turns in each.
pub(super) struct Workers(Vec<Runtime>);

impl Workers {
    pub fn new() -> Result<Self, Error> {
        let pool = |threads| {
            let mut builder = Builder::new_current_thread();
            builder.max_blocking_threads(threads).thread_name("warpseal-store").build()
        };
        let pools = THREADS.into_iter().map(pool).collect::<Result<_, _>>();
        pools.map(Self).map_err(|why| Error(format!("cannot start a runtime: {why}")))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        lane: Lane,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = caller.token.tenant.turns[lane as usize].clone().acquire_owned().await;
        self.run_in(lane as usize, move || {
            let _turn = turn;
            work()
        })
        .await
    }

    pub async fn run_for_stranger(
        &self,
        work: impl FnOnce() -> Result<(), Refusal> + Send + 'static,
    ) -> Result<(), Refusal> {
        self.run_in(THREADS.len() - 1, work).await
    }

    async fn run_in<T: Send + 'static>(
        &self,
        pool: usize,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let lost = |_| Err(Refusal::new(Code::InDoubt, "a worker of the server failed"));
        self.0[pool].spawn_blocking(work).await.unwrap_or_else(lost)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|pool| pool.shutdown_timeout(PATIENCE));
    }
}
