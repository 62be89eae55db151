//! A batch on its way through the engine: the pieces that workers take, and the caller's handle.

use std::future::Future;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use warpseal_core::{Error, Part, Results, Status, Tier, Work, bulk};

use crate::recycle::Recycler;
use crate::sync::{Condvar, Mutex};

/// The results of a batch that an engine has accepted. Await it on any executor, or
/// [`wait`](Self::wait). Dropping it cancels the items that have not started.
#[must_use]
pub struct Pending(State);

enum State {
    Ready(Results),
    Waiting(Arc<Job>),
    Taken,
}

struct Job {
    work: Work,
    recycler: Arc<Recycler>,
    admitted: Instant,
    abandoned: AtomicBool,
    progress: Mutex<Progress>,
    done: Condvar,
}

#[derive(Default)]
struct Progress {
    finished: Vec<Output>,
    finished_items: usize,
    used_cpu: bool,
    outcome: Option<Result<Results, Error>>,
    waker: Option<Waker>,
}

/// A range of a job's two result buffers. Workers write their ranges independently, and the ranges
/// are rejoined without a copy.
struct Output {
    start: usize,
    statuses: BytesMut,
    values: BytesMut,
    /// Whether the buffers were allocated separately for a [`Claim`], instead of split from the
    /// job's.
    is_apart: bool,
}

/// Lets another worker redo a piece that a hung worker still holds. Only one of the two may finish.
pub(crate) struct Claim {
    job: Arc<Job>,
    items: Range<usize>,
}

/// Consecutive items of a job, at least one.
pub(crate) struct Piece {
    job: Arc<Job>,
    output: Output,
    /// The estimated cost of one item in nanoseconds, for the queue's accounting.
    pub cost_each: f64,
}

impl Pending {
    pub(crate) fn ready(results: Results) -> Self {
        Self(State::Ready(results))
    }

    /// Creates the job for `work`, which is not empty. Returns the caller's handle, and one piece
    /// with all items.
    pub(crate) fn start(work: Work, recycler: &Arc<Recycler>) -> (Self, Piece) {
        let output = Output {
            start: 0,
            statuses: BytesMut::zeroed(work.len()),
            values: recycler.take(work.values_len(0..work.len())),
            is_apart: false,
        };
        let job = Arc::new(Job {
            work,
            recycler: recycler.clone(),
            admitted: Instant::now(),
            abandoned: false.into(),
            progress: Mutex::default(),
            done: Condvar::default(),
        });
        (Self(State::Waiting(job.clone())), Piece { job, output, cost_each: 0.0 })
    }

    /// Makes [`now`](Self::now) succeed if the job has been computed already.
    pub(crate) fn settled(mut self) -> Result<Self, Error> {
        match self.poll_with(None) {
            Poll::Ready(outcome) => outcome.map(Self::ready),
            Poll::Pending => Ok(self),
        }
    }

    /// Blocks until the results are there.
    pub fn wait(mut self) -> Result<Results, Error> {
        loop {
            if let Poll::Ready(outcome) = self.poll_with(None) {
                return outcome;
            }
            if let State::Waiting(job) = &self.0 {
                let progress = job.progress.lock();
                if progress.outcome.is_none() {
                    drop(job.done.wait(progress));
                }
            }
        }
    }

    /// Waits up to `most` for the results without sleeping, which spares a short job a wake-up.
    pub(crate) fn spin(&self, most: Duration) {
        let State::Waiting(job) = &self.0 else { return };
        let progress = job.progress.lock();
        if progress.outcome.is_none() {
            drop(job.done.spin(&job.progress, progress, most));
        }
    }

    /// The results if the batch was answered when it was submitted, else the handle again.
    pub fn now(mut self) -> Result<Results, Self> {
        match std::mem::replace(&mut self.0, State::Taken) {
            State::Ready(results) => Ok(results),
            other => Err(Self(other)),
        }
    }

    fn poll_with(&mut self, waker: Option<&Waker>) -> Poll<Result<Results, Error>> {
        match std::mem::replace(&mut self.0, State::Taken) {
            State::Ready(results) => Poll::Ready(Ok(results)),
            State::Taken => panic!("polled after it was ready"),
            State::Waiting(job) => {
                let mut progress = job.progress.lock();
                if let Some(outcome) = progress.outcome.take() {
                    return Poll::Ready(outcome);
                }
                progress.waker = waker.cloned();
                drop(progress);
                self.0 = State::Waiting(job);
                Poll::Pending
            }
        }
    }
}

impl Future for Pending {
    type Output = Result<Results, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_with(Some(context.waker()))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let State::Waiting(job) = &self.0 {
            job.abandoned.store(true, Ordering::Relaxed);
        }
    }
}

impl std::fmt::Debug for Pending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

impl Piece {
    pub fn work(&self) -> &Work {
        &self.job.work
    }

    pub fn len(&self) -> usize {
        self.output.statuses.len()
    }

    /// About how many bytes remain to be hashed.
    pub fn message_bytes(&self) -> usize {
        self.work().message_bytes(self.output.start..self.output.start + self.len())
    }

    pub fn cost(&self) -> f64 {
        self.cost_each * self.len() as f64
    }

    /// Takes off the first `items`, which are fewer than all.
    pub fn split_front(&mut self, items: usize) -> Self {
        let rest = &mut self.output;
        let output = Output {
            start: rest.start,
            statuses: rest.statuses.split_to(items),
            values: rest.values.split_to(self.job.work.values_len(rest.start..rest.start + items)),
            is_apart: rest.is_apart,
        };
        rest.start += items;
        Self { job: self.job.clone(), output, cost_each: self.cost_each }
    }

    pub fn claim(&self) -> Claim {
        Claim { job: self.job.clone(), items: self.output.start..self.output.start + self.len() }
    }

    /// Wipes results that cannot be trusted: a faulty signature can reveal its key.
    pub fn wipe(&mut self) {
        self.output.wipe();
    }

    pub fn part(&mut self) -> Part<'_> {
        let Output { start, statuses, values, .. } = &mut self.output;
        Part { work: &self.job.work, start: *start, statuses, values }
    }

    /// The job's admission time. Only the piece with the job's first item returns it.
    pub fn admitted(&self) -> Option<Instant> {
        (self.output.start == 0).then_some(self.job.admitted)
    }

    /// Whether the job was cancelled, has failed, or is past its deadline.
    pub fn is_stale(&self, now: Instant) -> bool {
        self.job.abandoned.load(Ordering::Relaxed)
            || self.work().options().deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn expire(mut self, tier: Tier) {
        self.output.statuses.fill(Status::Expired.code());
        self.output.values.fill(0);
        self.finish(tier);
    }

    /// Releases its results. The last piece of a job completes it.
    pub fn finish(self, tier: Tier) {
        let Self { job, output, .. } = self;
        let mut progress = job.progress.lock();
        progress.used_cpu |= tier == Tier::Cpu;
        progress.finished_items += output.statuses.len();
        if progress.finished_items < job.work.len() {
            return progress.finished.push(output);
        }
        let tier = if progress.used_cpu { Tier::Cpu } else { tier };
        let earlier = std::mem::take(&mut progress.finished);
        drop(progress);
        let Output { statuses, values, .. } = join(earlier, output);
        let values = job.recycler.lend_values(values, job.work.kind());
        job.complete(Ok(job.work.results(statuses.freeze(), values, tier)));
    }

    /// Fails its whole job.
    pub fn fail(mut self, error: Error) {
        self.output.wipe();
        if !self.job.abandoned.swap(true, Ordering::Relaxed) {
            self.job.complete(Err(error));
        }
    }
}

impl From<Claim> for Piece {
    fn from(Claim { job, items }: Claim) -> Self {
        let output = Output {
            start: items.start,
            statuses: BytesMut::zeroed(items.len()),
            values: BytesMut::zeroed(job.work.values_len(items)),
            is_apart: true,
        };
        Self { job, output, cost_each: 0.0 }
    }
}

impl Job {
    fn complete(&self, outcome: Result<Results, Error>) {
        let mut progress = self.progress.lock();
        progress.outcome = Some(outcome);
        let waker = progress.waker.take();
        drop(progress);
        self.done.notify_all();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// Pieces are left only if the job failed, and their values may be secret.
impl Drop for Job {
    fn drop(&mut self) {
        self.progress.lock().finished.iter_mut().for_each(Output::wipe);
    }
}

impl Output {
    fn wipe(&mut self) {
        bulk::wipe(&mut self.values);
    }
}

fn join(mut earlier: Vec<Output>, last: Output) -> Output {
    if earlier.is_empty() {
        return last;
    }
    earlier.push(last);
    earlier.sort_unstable_by_key(|output| output.start);
    if earlier.iter().any(|output| output.is_apart) {
        return copy_together(earlier);
    }
    let joined = earlier.into_iter().reduce(|mut whole, next| {
        whole.statuses.unsplit(next.statuses);
        whole.values.unsplit(next.values);
        whole
    });
    joined.expect("one was just added")
}

/// Joins separately allocated outputs. `unsplit` would also copy them, but would leave secrets
/// behind whenever it reallocates.
fn copy_together(outputs: Vec<Output>) -> Output {
    let mut values = BytesMut::with_capacity(outputs.iter().map(|it| it.values.len()).sum());
    let mut statuses = BytesMut::new();
    for mut output in outputs {
        statuses.extend_from_slice(&output.statuses);
        values.extend_from_slice(&output.values);
        output.wipe();
    }
    Output { start: 0, statuses, values, is_apart: true }
}
