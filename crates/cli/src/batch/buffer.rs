//! Bytes that may be secret, in memory that serves one row or chunk after another.

use std::ops::Deref;

/// Unlike a `Zeroizing<Vec<u8>>`, it leaves no copy behind when it grows, and it exposes its spare
/// capacity without zeroing it first.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<u8>,
    len: usize,
}

impl Buffer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { storage: vec![0; bytes], len: 0 }
    }

    /// The `len` bytes after the end, which [`advance`](Self::advance) then takes in.
    pub fn spare(&mut self, len: usize) -> &mut [u8] {
        let end = self.len + len;
        if end > self.storage.len() {
            let mut storage = vec![0; end.max(2 * self.storage.len())];
            storage[..self.len].copy_from_slice(self);
            *self = Self { storage, len: self.len };
        }
        &mut self.storage[self.len..end]
    }

    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.advance(bytes.len());
    }

    pub fn set(&mut self, bytes: &[u8]) {
        self.clear();
        self.extend(bytes);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Empties it, and overwrites all that it ever held.
    pub fn wipe(&mut self) {
        self.clear();
        self.storage.fill(0);
        zeroize::optimization_barrier(&self.storage[..]);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.wipe();
    }
}
