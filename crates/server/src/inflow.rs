//! A body as it arrives. What was only announced takes no memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;

/// The room is at most this many times what has come, and is what counts as its memory.
const STEP: usize = 4;

/// A body up to this size has its room at once.
const SMALL: usize = 4096;

/// It is wiped when it is dropped.
pub(crate) struct Inflow {
    pub bytes: Vec<u8>,
    announced: usize,
    earned: usize,
    is_public: Option<Arc<AtomicBool>>,
}

impl Inflow {
    /// No more than `announced` will come. `earned` is the length of the connection's last body, which
    /// counts as having come, so that a stream of like bodies is not copied.
    pub fn new(announced: usize, earned: usize) -> Self {
        Self { bytes: Vec::new(), announced, earned, is_public: None }
    }

    pub fn missing(&self) -> usize {
        self.announced - self.bytes.len()
    }

    /// Makes room for at least `more` bytes, if `grow` allows the step from one size to the next.
    pub fn reserve<E>(
        &mut self,
        more: usize,
        grow: impl FnOnce(usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let needed = self.bytes.len() + more;
        if needed > self.bytes.capacity() {
            let mut allowance = self.announced;
            while allowance > SMALL && allowance / STEP >= needed.max(self.earned + 1) {
                allowance /= STEP;
            }
            grow(self.bytes.capacity(), allowance)?;
            let mut larger = Vec::with_capacity(allowance);
            larger.extend_from_slice(&self.bytes);
            warpseal_cpu::wipe(&mut std::mem::replace(&mut self.bytes, larger));
        }
        Ok(())
    }

    /// The bytes, and a flag that spares them the wiping once they are known to hold no secret.
    pub fn freeze(mut self) -> (Bytes, Arc<AtomicBool>) {
        let is_public = self.is_public.insert(Arc::default()).clone();
        (Bytes::from_owner(self), is_public)
    }
}

impl AsRef<[u8]> for Inflow {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        if !self.is_public.as_ref().is_some_and(|it| it.load(Relaxed)) {
            warpseal_cpu::wipe(&mut self.bytes);
        }
    }
}
