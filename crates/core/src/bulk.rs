//! Copies and wipes of megabytes.
//!
//! An ordinary store first reads its cache line from memory, and one core keeps few such reads in
//! flight. Non-temporal stores read nothing. The C library uses them only above a threshold based
//! on the whole L3 cache, which on a server is more than a launch moves.
#![allow(unsafe_code)]

/// Smaller buffers are likely still cached when they are next used, so they get ordinary stores.
const LARGE: usize = 1 << 20;

const LINE: usize = 64;
const PAGE: usize = 4096;

/// The processor's prefetcher follows one page at a time, so a copy reads this many side by side.
const PAGES: usize = 4;

/// As `copy_from_slice`.
#[inline]
pub fn copy(to: &mut [u8], from: &[u8]) {
    copy_seeing(to, from, |_, _| ());
}

/// As `copy`, and shows `see` each byte that it writes once: in pieces, with their offsets, in any
/// order. That spares a second pass over memory.
#[inline]
pub fn copy_seeing(to: &mut [u8], from: &[u8], mut see: impl FnMut(usize, &[u8])) {
    if to.len() >= LARGE {
        return copy_large(to, from, see);
    }
    to.copy_from_slice(from);
    see(0, to);
}

/// Writes zeros that the compiler cannot drop. `zeroize` would write a byte at a time.
#[inline]
pub fn wipe(bytes: &mut [u8]) {
    if bytes.len() < LARGE {
        bytes.fill(0)
    } else {
        wipe_large(bytes)
    }
    zeroize::optimization_barrier(bytes);
}

#[repr(C, align(64))]
struct Line([u8; LINE]);

fn copy_large(to: &mut [u8], from: &[u8], mut see: impl FnMut(usize, &[u8])) {
    const PAGE_LINES: usize = PAGE / LINE;
    assert_eq!(to.len(), from.len());
    // SAFETY: a line is any 64 bytes.
    let (head, blocks, tail) = unsafe { to.align_to_mut::<[[Line; PAGE_LINES]; PAGES]>() };
    let (from_head, rest) = from.split_at(head.len());
    let (from_blocks, from_tail) = rest.split_at(rest.len() - tail.len());
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    see(0, head);
    see(from.len() - tail.len(), tail);
    let from_blocks = from_blocks.as_chunks::<{ PAGES * PAGE }>().0;
    for (block, (to, from)) in blocks.iter_mut().zip(from_blocks).enumerate() {
        for line in 0..PAGE_LINES {
            for (page, (to, from)) in to.iter_mut().zip(from.as_chunks::<PAGE>().0).enumerate() {
                let from: &[u8; LINE] = &from.as_chunks().0[line];
                prefetch(from.as_ptr().wrapping_add(PAGES * PAGE), LINE);
                // A caller's buffer can change, so the line is read once.
                let bytes = *from;
                see(head.len() + (block * PAGES + page) * PAGE + line * LINE, &bytes);
                // SAFETY: each line is written once, and the fence follows.
                unsafe { stream(&mut to[line], &bytes) };
            }
        }
    }
    fence();
}

fn wipe_large(bytes: &mut [u8]) {
    // SAFETY: a line is any 64 bytes.
    let (head, lines, tail) = unsafe { bytes.align_to_mut::<Line>() };
    head.fill(0);
    tail.fill(0);
    for line in lines {
        // SAFETY: each line is written once, and the fence follows.
        unsafe { stream(line, &[0; LINE]) };
    }
    fence();
}

/// Starts to fetch `len` bytes, which need not exist.
#[inline]
pub fn prefetch(start: *const u8, len: usize) {
    for _line in (0..len).step_by(LINE).map(|offset| start.wrapping_add(offset)) {
        // SAFETY: a prefetch reads nothing that the program can see, and never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_line.cast());
        }
    }
}

/// Writes a line past the cache, where the processor can.
///
/// # Safety
/// Nothing touches the line again until this thread has called [`fence`].
#[inline]
unsafe fn stream(to: &mut Line, from: &[u8; LINE]) {
    #[cfg(target_arch = "x86_64")]
    for (to, from) in to.0.as_chunks_mut::<16>().0.iter_mut().zip(from.as_chunks::<16>().0) {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
        // SAFETY: both are 16 bytes, the target is aligned to that, and the caller's promise.
        unsafe { _mm_stream_si128(to.as_mut_ptr().cast(), _mm_loadu_si128(from.as_ptr().cast())) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.0.copy_from_slice(from);
}

fn fence() {
    // SAFETY: every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_range_is_written_at_any_alignment() {
        let from: Vec<u8> = (0..2 * LARGE).map(|index| (index % 251) as u8 + 1).collect();
        for start in [0, 1, 15, 16, 63, 64, 4097] {
            for len in [0, LARGE - 1, LARGE, LARGE + 1, LARGE + PAGES * PAGE - 1, LARGE + 70_001] {
                let (mut bytes, range) = (vec![255; 2 * LARGE], start..start + len);
                let mut due = bytes.clone();
                let mut seen = vec![0; len];
                copy_seeing(&mut bytes[range.clone()], &from[3..][..len], |offset, piece| {
                    seen[offset..].iter_mut().zip(piece).for_each(|(sum, byte)| *sum += byte);
                });
                assert!(seen == from[3..][..len], "what a copy to {range:?} shows");
                due[range.clone()].copy_from_slice(&from[3..][..len]);
                assert!(bytes == due, "a copy to {range:?}");
                wipe(&mut bytes[range.clone()]);
                due[range.clone()].fill(0);
                assert!(bytes == due, "a wipe of {range:?}");
            }
        }
    }
}
