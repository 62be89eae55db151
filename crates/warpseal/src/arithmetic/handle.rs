//! The handle for one group's batch arithmetic, and its reference to the engine's shared state.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpseal_core::Error;
use warpseal_core::arithmetic::Group;
use warpseal_cpu::ForkGuard;
use warpseal_gpu::arithmetic::Method;

use crate::shared::Shared;

/// Loads and combines the vectors of one group. It is cheap to clone, and may outlive its engine.
///
/// Each handle works on one GPU, and an engine gives out its GPUs in turn. A vector that lies
/// elsewhere is copied over for each call that uses it.
#[derive(Clone)]
pub struct Arithmetic {
    pub(super) context: Arc<Context>,
    pub(super) group: Group,
    /// The first GPU to try.
    pub(super) gpu: usize,
    pub(super) method: Option<Method>,
    /// If set, every calculation runs on this device.
    pub(super) pinned: Option<Place>,
    pub(super) abandoned: Option<Arc<AtomicBool>>,
}

pub(super) struct Context {
    pub(super) shared: Arc<Shared>,
    pub(super) fork_guard: ForkGuard,
}

impl Context {
    pub(super) fn shared(&self) -> Result<&Shared, Error> {
        if self.fork_guard.has_forked() { Err(Error::Forked) } else { Ok(&self.shared) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.fork_guard.has_forked() {
            // The devices are the parent's, and a child must not close them.
            std::mem::forget(self.shared.clone());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Cpu,
    /// An index among the engine's GPUs.
    Gpu(usize),
}
