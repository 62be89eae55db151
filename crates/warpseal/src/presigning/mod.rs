//! Nonces that a GPU computes ahead of time, so that small batches are signed at once.

mod pool;
mod refill;

pub(crate) use pool::Pool;
