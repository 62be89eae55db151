//! A pool of large result buffers. A fresh buffer takes a page fault for every page, and at a GPU's
//! rate those faults cost more than the copy that fills it.

use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use warpseal_core::bulk::wipe;
use warpseal_core::lattice::split_encapsulation;
use warpseal_core::{Kind, Operation};

use crate::sync::Mutex;

/// Below this the allocator reuses memory by itself.
const LARGE: usize = 128 << 10;
const MOST_BYTES: usize = 512 << 20;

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
    secrets: Secrets,
}

/// What must be wiped of a buffer.
#[derive(Clone, Copy)]
enum Secrets {
    None,
    All,
    /// The end of each encapsulation of this length.
    Shared(usize),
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
        self.lend_with(buffer, Secrets::None)
    }

    /// As `lend`, for secrets: the buffer is wiped before it comes back.
    pub fn lend_secret(self: &Arc<Self>, buffer: BytesMut) -> Bytes {
        self.lend_with(buffer, Secrets::All)
    }

    /// As one of those, for all the values of a batch.
    pub fn lend_values(self: &Arc<Self>, values: BytesMut, kind: Kind) -> Bytes {
        let secrets = match kind.operation {
            Operation::Encapsulate => Secrets::Shared(kind.longest_value()),
            _ if kind.has_secret_values() => Secrets::All,
            _ => Secrets::None,
        };
        self.lend_with(values, secrets)
    }

    fn lend_with(self: &Arc<Self>, buffer: BytesMut, secrets: Secrets) -> Bytes {
        match (buffer.len(), secrets) {
            (LARGE..=MOST_BYTES, _) => {
                Bytes::from_owner(Lent { buffer, home: Arc::downgrade(self), secrets })
            }
            (_, Secrets::None) => buffer.freeze(),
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
        match self.secrets {
            Secrets::None => {}
            Secrets::All => wipe(&mut self.buffer),
            Secrets::Shared(len) => self.buffer.chunks_mut(len).for_each(|value| {
                let start = split_encapsulation(value).0.len();
                wipe(&mut value[start..]);
            }),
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

    #[test]
    fn encapsulations_return_without_their_secrets() {
        let (recycler, len) = (Arc::new(Recycler::default()), 200 * (768 + 32));
        let mut buffer = recycler.take(len);
        buffer.fill(7);
        let kind = Kind::new(warpseal_core::Scheme::MlKem512, Operation::Encapsulate);
        drop(recycler.lend_values(buffer, kind));
        assert_eq!(recycler.take(len), [&[7; 768][..], &[0; 32]].concat().repeat(200));
    }
}
