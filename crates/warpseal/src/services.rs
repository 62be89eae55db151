//! The parts of an engine that every GPU works with.

use std::sync::Arc;

use crate::checks::Sampler;
use crate::presigning::Pool;
use crate::recycle::Recycler;
use crate::scheduler::Scheduler;

pub(crate) struct Services {
    pub scheduler: Scheduler,
    pub pools: Vec<Pool>,
    pub sampler: Sampler,
    pub recycler: Arc<Recycler>,
    /// As [`Config::verify_signatures`](crate::Config::verify_signatures).
    pub verifies_signatures: bool,
}
