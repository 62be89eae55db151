//! Merges the small batches that a network thread reads in one turn of its event loop.
//!
//! Each would otherwise take the scheduler's lock, be read by a worker on another core, and be woken
//! from there, which together costs more than parsing and answering it. On the CPU, items that are
//! computed together also share their inversions and fill its vectors.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use warpseal::{Batch, Engine, Error, Pending, Results};
use warpseal_core::Merged;

/// The most groups of one turn, full ones too. Each batch looks through them, and each is promised
/// queue space. Further batches go alone.
const MOST_OPEN: usize = 16;

thread_local! {
    /// Their tasks own them, and have not run yet.
    static OPEN: RefCell<Vec<Weak<Mutex<Option<Group>>>>> = const { RefCell::new(Vec::new()) };

    /// The turn of the last small batch, and whether that turn had an earlier one.
    static LAST_TURN: Cell<Option<((runtime::Id, u64), bool)>> = const { Cell::new(None) };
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
    /// The most items that it takes.
    limit: usize,
    members: Vec<Member>,
}

struct Member {
    items: usize,
    is_alone: bool,
    reply: oneshot::Sender<Result<Results, Error>>,
}

/// Adds a batch to a group of this thread's, if it should go that way. The engine then has room for it.
/// `is_alone` says that its client has nothing else under way.
pub(super) fn gather(
    engine: &Arc<Engine>,
    batch: &Batch,
    is_alone: bool,
) -> Result<Option<Awaited>, Error> {
    let runtime = Merged::suits(batch).then(Handle::try_current).and_then(Result::ok);
    let Some(runtime) = runtime.filter(|it| engine.is_flooded() || expects_company(it)) else {
        return Ok(None);
    };
    let is_ours = |group: &Group| {
        group.engine.as_ptr() == Arc::as_ptr(engine) && group.runtime == runtime.id()
    };
    OPEN.with_borrow_mut(|open| {
        open.retain(|group| group.strong_count() > 0);
        for group in open.iter().rev().filter_map(Weak::upgrade) {
            let group = &mut *group.lock();
            let group = group.as_mut().filter(|group| is_ours(group));
            if let Some(awaited) =
                group.map(|group| group.join(batch, is_alone)).transpose()?.flatten()
            {
                return Ok(Some(awaited));
            }
        }
        let Some(limit) = (open.len() < MOST_OPEN).then(|| engine.merge_limit(batch)).flatten()
        else {
            return Ok(None);
        };
        let (engine, merged) = (Arc::downgrade(engine), Merged::like(batch));
        let mut group = Group { engine, runtime: runtime.id(), merged, limit, members: Vec::new() };
        let awaited = group.join(batch, is_alone)?;
        let group = Arc::new(Mutex::new(Some(group)));
        open.push(Arc::downgrade(&group));
        // The task runs after those that are ready now, which is what ends the turn.
        runtime.spawn(async move {
            let closed = group.lock().take();
            drop(group);
            let is_last = OPEN.with_borrow(|open| open.iter().all(|it| it.strong_count() == 0));
            closed?.run(is_last).await
        });
        Ok(awaited)
    })
}

/// Notes a small batch, and tells whether the last one came in the same turn, or had company in its
/// own. So a client that sends one at a time pays nothing for merging. A turn ends when the thread
/// runs out of work.
fn expects_company(runtime: &Handle) -> bool {
    let turn = (runtime.id(), runtime.metrics().worker_park_count(0));
    let (is_same_turn, had_company) =
        LAST_TURN.get().map_or((false, false), |(last, had_company)| (last == turn, had_company));
    LAST_TURN.set(Some((turn, is_same_turn)));
    is_same_turn || had_company
}

impl Group {
    fn join(&mut self, batch: &Batch, is_alone: bool) -> Result<Option<Awaited>, Error> {
        if self.merged.items() + batch.len() > self.limit || !self.merged.add(batch)? {
            return Ok(None);
        }
        let (reply, results) = oneshot::channel();
        self.members.push(Member { items: batch.len(), is_alone, reply });
        Ok(Some(Awaited::Gathered(results)))
    }

    /// It is cancelled once no member waits. This thread may compute it only if no more work is
    /// behind it, in this turn or in a member's pipeline. That work would wait beside idle cores.
    async fn run(self, is_last: bool) -> Option<()> {
        let Self { engine, merged, mut members, .. } = self;
        let eagerly = is_last && members.iter().all(|member| member.is_alone);
        let pending = engine.upgrade()?.submit_merged(merged, eagerly);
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
        for Member { items, reply, .. } in members {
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
