//! Merges the small batches that a network thread reads in one turn, while the GPU gets them anyway.
//!
//! Each would otherwise take the scheduler's lock, be read by a chore on another core, and be woken
//! from there, which together costs more than parsing and answering it.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use warpseal::{Batch, Engine, Error, Pending, Results};
use warpseal_core::Merged;

/// A group with this many items takes no more.
const FULL: usize = 1024;

/// The most groups that a thread keeps open. Each batch looks through them.
const MOST_OPEN: usize = 16;

thread_local! {
    /// Their tasks own them, and have not run yet.
    static OPEN: RefCell<Vec<Weak<Mutex<Option<Group>>>>> = const { RefCell::new(Vec::new()) };
}

/// The results of a batch that the engine has taken.
pub(super) enum Awaited {
    Alone(Pending),
    Gathered(oneshot::Receiver<Result<Results, Error>>),
}

struct Group {
    /// Weak, so that the service alone decides when the engine stops.
    engine: Weak<Engine>,
    runtime: runtime::Id,
    merged: Merged,
    members: Vec<Member>,
}

struct Member {
    items: usize,
    reply: oneshot::Sender<Result<Results, Error>>,
}

/// Adds a batch to a group of this thread's, if it should go that way. The engine then has room for it.
pub(super) fn gather(engine: &Arc<Engine>, batch: &Batch) -> Result<Option<Awaited>, Error> {
    if !engine.is_flooded() || !Merged::suits(batch) {
        return Ok(None);
    }
    let Ok(runtime) = Handle::try_current() else { return Ok(None) };
    let is_ours = |group: &Group| {
        group.engine.as_ptr() == Arc::as_ptr(engine) && group.runtime == runtime.id()
    };
    OPEN.with_borrow_mut(|open| {
        open.retain(|group| group.strong_count() > 0);
        for group in open.iter().rev().filter_map(Weak::upgrade) {
            let group = &mut *group.lock();
            let group = group.as_mut().filter(|group| is_ours(group));
            if let Some(awaited) = group.map(|group| group.join(batch)).transpose()?.flatten() {
                return Ok(Some(awaited));
            }
        }
        if open.len() >= MOST_OPEN || !engine.wants_merged(batch) {
            return Ok(None);
        }
        let (engine, merged) = (Arc::downgrade(engine), Merged::like(batch));
        let mut group = Group { engine, runtime: runtime.id(), merged, members: Vec::new() };
        let awaited = group.join(batch)?;
        let group = Arc::new(Mutex::new(Some(group)));
        open.push(Arc::downgrade(&group));
        // The task runs after those that are ready now, which is what ends the turn.
        runtime.spawn(async move {
            let closed = group.lock().take();
            drop(group);
            closed?.run().await
        });
        Ok(awaited)
    })
}

impl Group {
    fn join(&mut self, batch: &Batch) -> Result<Option<Awaited>, Error> {
        if self.merged.items() >= FULL || !self.merged.add(batch)? {
            return Ok(None);
        }
        let (reply, results) = oneshot::channel();
        self.members.push(Member { items: batch.len(), reply });
        Ok(Some(Awaited::Gathered(results)))
    }

    /// It is cancelled once no member waits.
    async fn run(self) -> Option<()> {
        let Self { engine, merged, mut members, .. } = self;
        let pending = engine.upgrade()?.submit_merged(merged);
        let all_left = async {
            for member in &mut members {
                member.reply.closed().await;
            }
        };
        let outcome = tokio::select! {
            outcome = async { pending?.await } => outcome,
            () = all_left => return None,
        };
        let mut start = 0;
        for Member { items, reply } in members {
            // A copy, so that a client which is slow to read holds only the memory it was granted.
            let own = outcome.as_ref().map(|all| all.copy_of(start..start + items));
            let _ = reply.send(own.map_err(Error::clone));
            start += items;
        }
        Some(())
    }
}

impl Awaited {
    /// As [`Pending::now`].
    pub fn now(self) -> Result<Results, Self> {
        match self {
            Self::Alone(pending) => pending.now().map_err(Self::Alone),
            gathered => Err(gathered),
        }
    }
}

impl Future for Awaited {
    type Output = Result<Results, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let stopped = |_| Err(Error::System("the batch's thread has stopped".into()));
        match &mut *self {
            Self::Alone(pending) => Pin::new(pending).poll(context),
            Self::Gathered(results) => {
                Pin::new(results).poll(context).map(|sent| sent.unwrap_or_else(stopped))
            }
        }
    }
}
