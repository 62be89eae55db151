//! A pool of large result buffers. A fresh buffer takes a page fault for every page, and at a GPU's
//! rate those faults cost more than the copy that fills it.

use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use warpseal_core::bulk::wipe;

use crate::sync::Mutex;

/// Below this the allocator reuses memory by itself.
const LARGE: usize = 128 << 10;
const MOST_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Recycler(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    buffers: Vec<BytesMut>,
    bytes: usize,
}

struct Lent {
    buffer: BytesMut,
    home: Weak<Recycler>,
    is_secret: bool,
}

impl Recycler {
    /// `len` bytes that may hold earlier results, so the caller overwrites them all.
    pub fn take(&self, len: usize) -> BytesMut {
        if len >= LARGE {
            let mut kept = self.0.lock();
            let fits = |buffer: &BytesMut| (len..2 * len).contains(&buffer.capacity());
            if let Some(index) = kept.buffers.iter().rposition(fits) {
                let mut buffer = kept.buffers.remove(index);
                kept.bytes -= buffer.capacity();
                drop(kept);
                buffer.resize(len, 0);
                return buffer;
            }
        }
        BytesMut::zeroed(len)
    }

    /// Freezes a buffer that holds no secret. It comes back here when its last user drops it.
    pub fn lend(self: &Arc<Self>, buffer: BytesMut) -> Bytes {
        match buffer.len() {
            LARGE..=MOST_BYTES => {
                Bytes::from_owner(Lent { buffer, home: Arc::downgrade(self), is_secret: false })
            }
            _ => buffer.freeze(),
        }
    }

    /// As `lend`, for secrets: the buffer is wiped before it comes back.
    pub fn lend_secret(self: &Arc<Self>, buffer: BytesMut) -> Bytes {
        match buffer.len() {
            LARGE..=MOST_BYTES => {
                Bytes::from_owner(Lent { buffer, home: Arc::downgrade(self), is_secret: true })
            }
            _ => secret(buffer),
        }
    }
}

/// Freezes a buffer of secrets, to be wiped when its last user drops it.
pub(crate) fn secret(buffer: BytesMut) -> Bytes {
    struct Secret(BytesMut);

    impl AsRef<[u8]> for Secret {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    impl Drop for Secret {
        fn drop(&mut self) {
            wipe(&mut self.0);
        }
    }
    Bytes::from_owner(Secret(buffer))
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.is_secret {
            wipe(&mut self.buffer);
        }
        let Some(home) = self.home.upgrade() else { return };
        // In a forked child, the lock may be held for ever.
        let Some(mut kept) = home.0.try_lock() else { return };
        let kept = &mut *kept;
        kept.bytes += self.buffer.capacity();
        kept.buffers.push(std::mem::take(&mut self.buffer));
        while kept.bytes > MOST_BYTES {
            kept.bytes -= kept.buffers.remove(0).capacity();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_returns_only_after_its_last_user() {
        let recycler = Arc::new(Recycler::default());
        let mut buffer = recycler.take(LARGE);
        buffer.fill(7);
        let slice = recycler.lend(buffer).slice(5..6);
        assert_eq!(recycler.take(LARGE)[0], 0);
        drop(slice);
        assert_eq!(recycler.take(LARGE)[0], 7);
    }

    #[test]
    fn a_buffer_of_secrets_returns_wiped() {
        let recycler = Arc::new(Recycler::default());
        let mut buffer = recycler.take(LARGE);
        buffer.fill(7);
        drop(recycler.lend_secret(buffer));
        assert_eq!(recycler.0.lock().buffers, [vec![0; LARGE]]);
    }
}
