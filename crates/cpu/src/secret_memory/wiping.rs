//! An allocator that wipes what is freed. It reaches the buffers of other libraries, such as those of
//! TLS, HTTP and JSON, through which tokens, keys and plaintexts pass.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks up to this size cost little to wipe, since they are mostly still in the cache.
const SMALL: usize = 32 << 10;

/// The number of live guards for small blocks, and for large ones. They are on separate cache
/// lines, since one is read at every free and the other changes often.
static GUARDS: [Count; 2] = [const { Count(AtomicUsize::new(0)) }; 2];

#[repr(align(128))]
struct Count(AtomicUsize);

/// Another allocator, whose blocks are wiped when they are freed while a [`Wiping`] lives.
pub struct WipingAllocator<A>(pub A);

/// While it lives, a [`WipingAllocator`] wipes blocks, whichever thread frees them.
pub struct Wiping {
    is_for_large: bool,
}

impl Wiping {
    /// For blocks of up to 32 KiB.
    pub fn small_blocks() -> Self {
        Self::new(false)
    }

    /// For all larger ones.
    pub fn large_blocks() -> Self {
        Self::new(true)
    }

    fn new(is_for_large: bool) -> Self {
        GUARDS[usize::from(is_for_large)].0.fetch_add(1, Relaxed);
        Self { is_for_large }
    }
}

impl Drop for Wiping {
    fn drop(&mut self) {
        GUARDS[usize::from(self.is_for_large)].0.fetch_sub(1, Relaxed);
    }
}

/// Zeroes bytes at the speed of `memset`, in a way that the compiler cannot drop.
pub fn wipe(bytes: &mut [u8]) {
    // SAFETY: the range is borrowed exclusively.
    unsafe { libc::explicit_bzero(bytes.as_mut_ptr().cast(), bytes.len()) }
}

fn is_wiped(layout: Layout) -> bool {
    GUARDS[usize::from(layout.size() > SMALL)].0.load(Relaxed) > 0
}

// SAFETY: every block comes from the inner allocator and returns to it, with the same layout.
unsafe impl<A: GlobalAlloc> GlobalAlloc for WipingAllocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the inner allocator needs.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block has that size, and nothing uses it any more.
        unsafe {
            if is_wiped(layout) {
                libc::explicit_bzero(block.cast(), layout.size());
            }
            self.0.dealloc(block, layout);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout with this alignment. The two blocks
        // are distinct, and each has at least the bytes that are copied.
        unsafe {
            if !is_wiped(layout) {
                return self.0.realloc(block, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            new
        }
    }
}
