//! A body as it arrives. What was only announced takes no memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;

/// The room is at most this many times what has come. Since all but the last step are so much smaller
/// than the whole, growing copies next to nothing.
const STEP: usize = 16;

/// A body up to this size has its room at once.
const SMALL: usize = 4096;

/// It is wiped when it is dropped.
pub(crate) struct Inflow {
    pub bytes: Vec<u8>,
    announced: usize,
    is_public: Option<Arc<AtomicBool>>,
}

impl Inflow {
    /// No more than `announced` will come.
    pub fn new(announced: usize) -> Self {
        Self { bytes: Vec::new(), announced, is_public: None }
    }

    pub fn missing(&self) -> usize {
        self.announced - self.bytes.len()
    }

    /// Makes room for at least `more` bytes.
    pub fn reserve(&mut self, more: usize) {
        let needed = self.bytes.len() + more;
        if needed > self.bytes.capacity() {
            let mut room = self.announced;
            while room > SMALL && room / STEP >= needed {
                room /= STEP;
            }
            let mut larger = Vec::with_capacity(room);
            larger.extend_from_slice(&self.bytes);
            warpseal_cpu::wipe(&mut std::mem::replace(&mut self.bytes, larger));
        }
    }

    pub fn extend(&mut self, piece: &[u8]) {
        self.reserve(piece.len());
        self.bytes.extend_from_slice(piece);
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
