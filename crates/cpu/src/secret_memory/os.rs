//! What Linux offers to keep secrets out of core dumps and forked children.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use warpseal_core::Error;

/// Zeroed memory that core dumps leave out, that a forked child sees as zeros, and that is wiped
/// on drop.
pub struct SecretPages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping is owned, and reached only through `self`, like a `Box<[u8]>`.
unsafe impl Send for SecretPages {}
// SAFETY: as above.
unsafe impl Sync for SecretPages {}

impl SecretPages {
    /// Maps `len` bytes, more than zero.
    pub fn new(len: usize) -> Result<Self, Error> {
        let failed = |what: &str| {
            Error::System(format!("cannot {what}: {}", std::io::Error::last_os_error()))
        };
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        let pages = Self { start: start.ok_or_else(|| failed("map memory"))?, len };
        for advice in [libc::MADV_DONTDUMP, libc::MADV_WIPEONFORK] {
            // SAFETY: the range is the mapping above, and neither advice changes it in this process.
            if unsafe { libc::madvise(pages.start.as_ptr().cast(), len, advice) } != 0 {
                return Err(failed("keep memory from core dumps and forks (Linux 4.14 or later)"));
            }
        }
        Ok(pages)
    }

    /// Keeps the pages out of swap. If `mlock` fails, that is an error only on a machine with swap.
    pub fn locked(self) -> Result<Self, Error> {
        // SAFETY: the range is our own mapping, and locking does not change it.
        if unsafe { libc::mlock(self.start.as_ptr().cast(), self.len) } == 0 {
            return Ok(self);
        }
        let why = std::io::Error::last_os_error();
        match super::locking::may_swap() {
            false => Ok(self),
            true => Err(Error::System(format!(
                "cannot keep nonces out of swap: {why}; raise `ulimit -l`"
            ))),
        }
    }
}

impl Deref for SecretPages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is `len` initialised bytes, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for SecretPages {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for SecretPages {
    fn drop(&mut self) {
        // The compiler cannot drop this store: `munmap` might read the memory, for all it knows.
        self.fill(0);
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// Tells whether this process is a forked copy of the one that made the guard.
pub struct ForkGuard(Marker);

enum Marker {
    Page(SecretPages),
    /// For sandboxes that refuse `madvise`. It costs a system call at each check.
    ProcessId(u32),
}

impl ForkGuard {
    /// A guard for this process.
    pub fn new() -> Self {
        Self(SecretPages::new(1).map_or(Marker::ProcessId(std::process::id()), |mut page| {
            page[0] = 1;
            Marker::Page(page)
        }))
    }

    /// Whether a fork lies between `new` and now.
    pub fn has_forked(&self) -> bool {
        match &self.0 {
            // SAFETY: the byte is mapped. The kernel changes it behind the compiler's back.
            Marker::Page(page) => unsafe { page.start.read_volatile() == 0 },
            Marker::ProcessId(id) => *id != std::process::id(),
        }
    }
}

impl Default for ForkGuard {
    fn default() -> Self {
        Self::new()
    }
}

/// Stops this process from dumping core, and others of the same user from attaching to it.
pub fn forbid_core_dumps() -> Result<(), Error> {
    // SAFETY: this option takes one integer and touches no memory.
    match unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) } {
        0 => Ok(()),
        _ => Err(Error::System(format!(
            "cannot switch core dumps off: {}",
            std::io::Error::last_os_error()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forked_child_sees_zeros_and_knows_it_is_one() {
        let (mut pages, guard) = (SecretPages::new(10_000).unwrap(), ForkGuard::new());
        pages.fill(7);
        let mut status = -1;
        // SAFETY: the child only reads memory and exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let wiped = std::hint::black_box(&pages).iter().all(|byte| *byte == 0);
                libc::_exit(i32::from(!(wiped && guard.has_forked())));
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
        assert!(pages[9_999] == 7 && !guard.has_forked());
    }
}
