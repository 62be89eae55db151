//! Keeping keys out of swap: the whole process where that is allowed, and else their own pages.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Each locked page can split a mapping, and a process that has 65,530 of those gets no more memory.
const MOST_PAGES: usize = 8192;

/// How many values hold each locked page.
static HOLDERS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
static IS_ALL_LOCKED: AtomicBool = AtomicBool::new(false);

/// Keeps the pages of a value in memory, as far as the limit allows, until it is dropped.
#[derive(Default)]
pub struct Locked(std::ops::Range<usize>);

/// Locks all present and future pages of the process on first touch, and returns whether it could.
/// It locks nothing if `RLIMIT_MEMLOCK` limits the process, since allocations would fail at that
/// limit. The soft limit is then raised to the hard one, for [`Locked`].
pub fn lock_process() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: these calls read and write only `limit`, and locking changes no memory.
    let is_locked = unsafe {
        libc::getrlimit(libc::RLIMIT_MEMLOCK, &raw mut limit);
        // With a soft limit of zero, `mlockall` succeeds only if the process is exempt from the
        // limit.
        let trial = if limit.rlim_max == libc::RLIM_INFINITY { limit.rlim_max } else { 0 };
        libc::setrlimit(libc::RLIMIT_MEMLOCK, &libc::rlimit { rlim_cur: trial, ..limit });
        let locked = libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE | libc::MCL_ONFAULT);
        libc::setrlimit(libc::RLIMIT_MEMLOCK, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        locked == 0
    };
    IS_ALL_LOCKED.store(is_locked, Relaxed);
    is_locked
}

/// Whether the machine has swap, or does not say.
pub fn may_swap() -> bool {
    !std::fs::read_to_string("/proc/swaps").is_ok_and(|swaps| swaps.lines().count() <= 1)
}

impl Locked {
    /// The value must not move while this lives.
    pub fn new<T: ?Sized>(value: &T) -> Self {
        let (start, len) = (std::ptr::from_ref(value).addr(), size_of_val(value));
        if len == 0 || IS_ALL_LOCKED.load(Relaxed) {
            return Self::default();
        }
        let (size, mut holders) =
            (page_size(), HOLDERS.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: locking changes no memory, whatever the range is.
        let lock = |page: usize| unsafe { libc::mlock((page * size) as _, size) } == 0;
        let hold = |page: &usize| {
            let has_room = holders.len() < MOST_PAGES;
            match holders.entry(*page) {
                Entry::Occupied(mut held) => *held.get_mut() += 1,
                Entry::Vacant(free) if has_room && lock(*page) => _ = free.insert(1),
                Entry::Vacant(_) => return false,
            }
            true
        };
        let first = start / size;
        Self(first..first + (first..(start + len).div_ceil(size)).take_while(hold).count())
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        for page in self.0.clone() {
            let mut holders = HOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
            let Entry::Occupied(mut held) = holders.entry(page) else { continue };
            *held.get_mut() -= 1;
            if *held.get() == 0 {
                held.remove();
                if !IS_ALL_LOCKED.load(Relaxed) {
                    // SAFETY: unlocking changes no memory, whatever the range is.
                    unsafe { libc::munlock((page * page_size()) as _, page_size()) };
                }
            }
        }
    }
}

fn page_size() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
