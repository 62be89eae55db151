//! A value for each thread, so that counting a request touches no memory that another core holds.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Threads beyond this many share.
const SHARDS: usize = 64;

pub(crate) struct Shards<T>(Box<[Apart<T>]>);

#[repr(align(128))]
struct Apart<T>(T);

impl<T: Default> Default for Shards<T> {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| Apart(T::default())).collect())
    }
}

impl<T> Shards<T> {
    pub fn own(&self) -> &T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static OWN: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS;
        }
        &self.0[OWN.with(|own| *own)].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|apart| &apart.0)
    }
}
