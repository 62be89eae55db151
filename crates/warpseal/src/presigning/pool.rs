//! The presigning pool. GPUs fill pages of entries; a caller's thread signs with them.
//!
//! An entry is used once and wiped. Pages are kept out of swap and core dumps. A forked child sees
//! them as zeros, and a zero entry is never used.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex};
use warpseal_core::{Error, KeySet, Operation, Part, Results, Scheme, Tier, Work};
use warpseal_cpu::{Instructions, SecretPages, entry_len, finish_presigned};

pub(super) const PAGE_ENTRIES: usize = 1024;

/// The limits on a batch that is signed from the pool: its items, and its message bytes. They keep
/// the work on the caller's thread to some tens of microseconds.
const MOST_ITEMS: usize = 256;
const MOST_MESSAGE_BYTES: usize = 32 << 10;

/// The number of shards, called desks. Each thread signs from one shard's page, and rarely contends
/// for it.
const DESKS: usize = 64;

pub(crate) struct Pool {
    scheme: Scheme,
    instructions: Instructions,
    /// Pages are filled again once this many are empty.
    refill_at: usize,
    pub(super) shelf: Mutex<Shelf>,
    pub(super) emptied: Condvar,
    desks: [Desk; DESKS],
}

/// The shared free lists: pages that no thread is using.
#[derive(Default)]
pub(super) struct Shelf {
    pub(super) full: Vec<SecretPages>,
    pub(super) empty: Vec<SecretPages>,
    pub(super) closed: bool,
}

/// One shard: its current page, and the offset of the first unused entry.
#[derive(Default)]
#[repr(align(128))]
struct Desk(Mutex<Option<(SecretPages, usize)>>);

impl Pool {
    pub fn new(scheme: Scheme, entries: usize, instructions: Instructions) -> Result<Self, Error> {
        let pages = entries.div_ceil(PAGE_ENTRIES);
        let empty =
            (0..pages).map(|_| SecretPages::new(PAGE_ENTRIES * entry_len(scheme))?.locked());
        Ok(Self {
            scheme,
            instructions,
            refill_at: pages.div_ceil(8),
            shelf: Mutex::new(Shelf {
                empty: empty.collect::<Result<_, _>>()?,
                ..Shelf::default()
            }),
            emptied: Condvar::new(),
            desks: std::array::from_fn(|_| Desk::default()),
        })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The number of entries in full pages. Partly used pages in the shards are not counted.
    pub fn ready(&self) -> usize {
        self.shelf.lock().full.len() * PAGE_ENTRIES
    }

    /// Signs `work`, if it is small, of the pool's kind, and entries are ready.
    pub fn sign(&self, work: &Work) -> Option<Results> {
        let suits = (work.scheme(), work.operation()) == (self.scheme, Operation::Sign)
            && !work.options().deterministic
            && !work.kind().recoverable
            && work.len() <= MOST_ITEMS
            && work.message_bytes(0..work.len()) <= MOST_MESSAGE_BYTES
            && !matches!(work.keys(), KeySet::PerItem(_));
        if !suits {
            return None;
        }
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static DESK: usize = THREADS.fetch_add(1, Ordering::Relaxed) % DESKS);
        let desk = &mut *self.desks[DESK.with(|desk| *desk)].0.lock();

        let len = work.len() * entry_len(self.scheme);
        if desk.as_ref().is_none_or(|(page, spent)| spent + len > page.len()) {
            *desk = self.exchange(desk.take()).map(|page| (page, 0));
        }
        let (page, spent) = desk.as_mut()?;
        *spent += len;
        Some(self.spend(work, &mut page[*spent - len..*spent]))
    }

    /// Takes a used page back, and gives a full one if there is any.
    fn exchange(&self, used: Option<(SecretPages, usize)>) -> Option<SecretPages> {
        let wiped = used.map(|(mut page, spent)| {
            page[spent..].fill(0);
            page
        });
        let mut shelf = self.shelf.lock();
        shelf.empty.extend(wiped);
        let (full, due) = (shelf.full.pop(), self.is_due(&shelf));
        drop(shelf);
        if due {
            self.emptied.notify_one();
        }
        full
    }

    pub(super) fn is_due(&self, shelf: &Shelf) -> bool {
        shelf.empty.len() >= if shelf.full.is_empty() { 1 } else { self.refill_at }
    }

    /// Wipes every entry, since a GPU or the system's randomness has failed.
    pub fn discard(&self) {
        let mut pages = std::mem::take(&mut self.shelf.lock().full);
        pages.extend(self.desks.iter().filter_map(|desk| Some(desk.0.lock().take()?.0)));
        pages.iter_mut().for_each(|page| page.fill(0));
        self.shelf.lock().empty.append(&mut pages);
        self.emptied.notify_all();
    }

    pub fn close(&self) {
        self.shelf.lock().closed = true;
        self.emptied.notify_all();
    }

    /// Signs `work` with `entries`, and wipes them.
    pub(super) fn spend(&self, work: &Work, entries: &mut [u8]) -> Results {
        let (mut statuses, mut values) = work.buffers();
        let part = &mut Part { work, start: 0, statuses: &mut statuses, values: &mut values };
        finish_presigned(part, entries, self.instructions);
        entries.fill(0);
        work.results(statuses.into(), values.into(), Tier::Presigned)
    }
}
