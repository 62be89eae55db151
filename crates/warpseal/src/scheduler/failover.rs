//! Tracks how many GPUs are in service, and moves a failed GPU's work to the CPU or to another GPU.

use std::sync::MutexGuard;

use warpseal_core::{Error, Kind, Tier};

use super::{Scheduler, State};
use crate::config::Backend;
use crate::job::Piece;

impl Scheduler {
    /// Records that a GPU has left service. If it was the last, the GPU queue's work moves to the
    /// CPU, or fails if the backend forbids that.
    pub fn remove_gpu(&self, why: &str) {
        let mut state = self.state.lock();
        state.gpus -= 1;
        state.no_gpu = why.into();
        self.show_flood(&state);
        let mut waiting = Vec::new();
        while state.gpus == 0 && !state.gpu.queue.is_empty() {
            waiting.extend(state.gpu.queue.take(usize::MAX));
        }
        // Requeue under the same lock, or CPU threads could see empty queues and exit.
        self.redo_locked(state, None, waiting, why);
    }

    /// Records that a GPU has entered service.
    pub fn add_gpu(&self) {
        let mut state = self.state.lock();
        state.gpus += 1;
        self.show_flood(&state);
        drop(state);
        self.space.notify_all();
    }

    /// Retries a failed GPU's pieces on the CPU. If the backend forbids that, they go to another
    /// GPU, or fail if there is none.
    pub fn redo(&self, kind: Kind, pieces: Vec<Piece>, why: &str) {
        self.redo_locked(self.state.lock(), Some(kind), pieces, why);
    }

    /// As `redo`, for pieces that replace those of a shift that is still running. That shift's
    /// worker must [discard](Shift::discard) it.
    pub fn relieve(&self, kind: Kind, pieces: Vec<Piece>, why: &str) {
        let mut state = self.state.lock();
        state.gpu.relieved += 1;
        self.redo_locked(state, Some(kind), pieces, why);
    }

    fn redo_locked(
        &self,
        mut state: MutexGuard<'_, State>,
        gpu_kind: Option<Kind>,
        mut pieces: Vec<Piece>,
        why: &str,
    ) {
        // Once the queue is closed, the other GPUs' worker threads may have exited.
        let gpu_kind =
            gpu_kind.filter(|_| self.backend == Backend::Gpu && state.gpus > 0 && !state.closed);
        let tier = if gpu_kind.is_some() { Tier::Gpu } else { Tier::Cpu };
        if gpu_kind.is_some() || self.backend != Backend::Gpu {
            for mut piece in pieces.drain(..) {
                let kind = gpu_kind.unwrap_or(piece.work().kind());
                state.price(&mut piece, kind, tier);
                state.side(tier).queue.push(kind, piece);
            }
        }
        drop(state);
        pieces.into_iter().for_each(|piece| piece.fail(Error::NoGpu(why.into())));
        self.wake_all();
    }

    /// Why no GPU is in service, if none is.
    pub fn no_gpu(&self) -> Option<String> {
        let state = self.state.lock();
        (state.gpus == 0).then(|| state.no_gpu.clone())
    }
}
