//! The threads for what blocks: the database, the audit log's disk, and making keys.

use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;
use warpseal_wire::{Code, Refusal};

use crate::Error;
use crate::control::{Caller, Chore};

/// The most threads of each [`Chore`], and then of the three pools below. Each may hold a connection
/// to the database, except those that verify.
const THREADS: [usize; 7] = [6, 4, 4, 2, 1, 1, 2];
const STRANGERS: usize = 4;
const WRITING_LOGINS: usize = 5;
const VERIFYING_LOGINS: usize = 6;

/// How long a server that is stopping waits for acts that are under way.
const PATIENCE: Duration = Duration::from_secs(30);

/// What making, parsing or unsealing a key may use of its stack.
const STACK: usize = 128 << 10;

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

    /// Dropping the future withdraws work that has not had its turn.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        chore: Chore,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turns = caller.token.tenant.turns[chore as usize].clone();
        let pool = self.0[chore as usize].handle().clone();
        if let Ok(turn) = turns.clone().try_acquire_owned() {
            return run_in(&pool, turn, work).await;
        }
        // A turn goes to whoever is next in line, polled or not. A connection whose replies lie unread
        // does not poll, so a task waits in its place.
        let mut waiting = JoinSet::new();
        waiting.spawn(async move { run_in(&pool, turns.acquire_owned().await, work).await });
        waiting.join_next().await.and_then(Result::ok).unwrap_or_else(lost)
    }

    pub async fn run_for_stranger(
        &self,
        work: impl FnOnce() -> Result<(), Refusal> + Send + 'static,
    ) -> Result<(), Refusal> {
        run_in(self.0[STRANGERS].handle(), (), work).await
    }

    /// `turn` is held until the work is done.
    pub async fn write_login<T: Send + 'static>(
        &self,
        turn: impl Send + 'static,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        run_in(self.0[WRITING_LOGINS].handle(), turn, work).await
    }

    /// As [`write_login`](Self::write_login), for work that needs no database.
    pub async fn verify_login<T: Send + 'static>(
        &self,
        turn: impl Send + 'static,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        run_in(self.0[VERIFYING_LOGINS].handle(), turn, work).await
    }
}

async fn run_in<T: Send + 'static>(
    pool: &Handle,
    turn: impl Send + 'static,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let done = pool.spawn_blocking(move || {
        let _turn = turn;
        warpseal_cpu::leaving_no_trace::<STACK, _>(work)
    });
    done.await.unwrap_or_else(|_| lost())
}

fn lost<T>() -> Result<T, Refusal> {
    Err(Refusal::new(Code::InDoubt, "a worker of the server failed"))
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|pool| pool.shutdown_timeout(PATIENCE));
    }
}
