//! The threads of a run.
//!
//! One thread cuts the input into chunks, any free worker takes the next, and the caller's thread
//! writes their rows in order. A job's buffers then go back to the reader, which waits for them
//! once enough is in flight. That bounds memory, and neither serial thread allocates.

use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::Builder;

use anyhow::{Context, Result};

use super::chunks::{CHUNK_BYTES, Chunk};
use super::compute::{self, Scratch};
use super::layout::Layout;
use super::output::Tally;
use super::task::Task;
use crate::runner::Runner;

/// The runner that the workers share. It is set to `None` when the run ends.
pub type SharedRunner = Arc<RwLock<Option<Runner>>>;

const MOST_WORKERS: usize = 32;

/// The chunks in flight beyond one for each worker: being read, or waiting to be written.
const SPARE_CHUNKS: usize = 6;

#[derive(Default)]
pub struct Job {
    pub chunk: Chunk,
    pub output: Vec<u8>,
    pub tally: Tally,
    /// How many chunks of the usual size it counts for.
    weight: usize,
}

/// A job for a worker, and the channel for its result.
type Order = (Job, SyncSender<Result<Job>>);

/// The channel of the next result in input order, or `None` at the end of the input.
type Turn = Result<Option<Receiver<Result<Job>>>>;

/// `fill` gives the chunks, as [`Chunks::fill`](super::chunks::Chunks::fill) does.
pub fn run(
    task: Task,
    layout: Layout,
    runner: &SharedRunner,
    fill: impl FnMut(&mut Chunk) -> Result<bool> + Send + 'static,
    mut write: impl FnMut(&Job) -> Result<()>,
) -> Result<()> {
    // A worker is idle while the engine has its batch, so there are more workers than cores.
    let workers = (crate::cores() * 3 / 2).clamp(2, MOST_WORKERS);
    let ((orders, inbox), (turns, queue), (written, returns)) = (channel(), channel(), channel());
    let shared = Arc::new((task, layout, Mutex::new(inbox)));

    // The threads are not joined: after an error, the reader may be blocked for ever.
    for _ in 0..workers {
        let (shared, runner) = (shared.clone(), runner.clone());
        let work = move || work(&shared.0, &shared.1, &runner, &shared.2);
        Builder::new().name("batch-work".into()).spawn(work)?;
    }
    let read = move || read(fill, workers + SPARE_CHUNKS, &orders, &turns, &returns);
    Builder::new().name("batch-read".into()).spawn(read)?;

    while let Some(turn) = queue.recv().context("the reader stopped")?? {
        let job = turn.recv().context("a worker stopped")??;
        write(&job)?;
        // The reader is gone once the input has ended.
        let _ = written.send(job);
    }
    Ok(())
}

/// The reader thread's loop. It stops early if the writer has stopped.
fn read(
    mut fill: impl FnMut(&mut Chunk) -> Result<bool>,
    most_in_flight: usize,
    orders: &Sender<Order>,
    turns: &Sender<Turn>,
    returns: &Receiver<Job>,
) -> Option<()> {
    let (mut in_flight, mut spare) = (0, Vec::new());
    loop {
        while let Some(job) = if in_flight < most_in_flight {
            returns.try_recv().ok()
        } else {
            Some(returns.recv().ok()?)
        } {
            in_flight -= job.weight;
            spare.extend((job.weight == 1).then_some(job));
        }
        let mut job = spare.pop().unwrap_or_default();
        match fill(&mut job.chunk) {
            Ok(true) => {}
            end => return turns.send(end.map(|_| None)).ok(),
        }
        job.weight = job.chunk.text.len().div_ceil(CHUNK_BYTES).max(1);
        in_flight += job.weight;
        let (done, turn) = sync_channel(1);
        orders.send((job, done)).ok()?;
        turns.send(Ok(Some(turn))).ok()?;
    }
}

fn work(task: &Task, layout: &Layout, runner: &SharedRunner, inbox: &Mutex<Receiver<Order>>) {
    let next = || inbox.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    let mut scratch = Scratch::default();
    while let Some((mut job, done)) = next() {
        let runner = runner.read().unwrap_or_else(PoisonError::into_inner);
        let tally = runner.as_ref().context("the run has ended").and_then(|runner| {
            compute::process(task, layout, runner, &job.chunk, &mut scratch, &mut job.output)
        });
        job.chunk.text.wipe();
        let _ = done.send(tally.map(|tally| Job { tally, ..job }));
    }
}
