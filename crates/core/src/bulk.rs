//! Copies and wipes of megabytes.
//!
//! An ordinary store first reads its cache line from memory, and one core keeps few such reads in
//! flight. Non-temporal stores read nothing. The C library uses them only above a threshold based
//! on the whole L3 cache, which on a server is more than a launch moves.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256i, _mm256_loadu_si256, _mm256_stream_si256};
use std::marker::PhantomData;
use std::ops::Range;

/// Smaller buffers are likely still cached when they are next used, so they get ordinary stores.
pub const LARGE: usize = 1 << 20;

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
#[inline(always)]
pub fn copy_seeing(to: &mut [u8], from: &[u8], mut see: impl FnMut(usize, &[u8])) {
    if to.len() >= LARGE {
        return copy_large(to, from, see);
    }
    to.copy_from_slice(from);
    see(0, to);
}

/// As `copy`, for a large one, and shows `see` the range that it returns: in vectors, with their
/// offsets, in any order. The range starts where `to` is aligned.
///
/// # Safety
/// The processor has AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
pub fn copy_seeing_vectors(
    to: &mut [u8],
    from: &[u8],
    mut see: impl FnMut(usize, __m256i),
) -> Range<usize> {
    copy_by_lines(to, from, |offset, to, from| {
        for half in [0, LINE / 2] {
            // SAFETY: both have 32 bytes there, the target is aligned to that, and the fence follows.
            let vector = unsafe {
                let vector = _mm256_loadu_si256(from[half..].as_ptr().cast());
                _mm256_stream_si256(to.0[half..].as_mut_ptr().cast(), vector);
                vector
            };
            see(offset + half, vector);
        }
    })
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

/// Lets `work` copy many pieces, which together are large.
#[inline]
pub fn scattering<'a>(work: impl FnOnce(&mut Scatter<'a>)) {
    work(&mut Scatter(PhantomData));
}

/// Its pieces stay borrowed until [`scattering`] returns, and it stays on its thread.
pub struct Scatter<'a>(PhantomData<*mut &'a mut [u8]>);

impl<'a> Scatter<'a> {
    /// As `copy_from_slice`. Meanwhile it fetches as many bytes from `next` on, which need not exist.
    #[inline]
    pub fn copy(&mut self, to: &'a mut [u8], from: &[u8], next: *const u8) {
        assert_eq!(to.len(), from.len());
        // The pieces mostly follow each other, and the line that two share is read before it is written.
        prefetch(to.as_ptr().wrapping_add(2 * to.len()), LINE);
        // SAFETY: a line is any 64 bytes.
        let (head, lines, tail) = unsafe { to.align_to_mut::<Line>() };
        let (from_head, rest) = from.split_at(head.len());
        let (from_lines, from_tail) = rest.as_chunks();
        head.copy_from_slice(from_head);
        for (index, (to, from)) in lines.iter_mut().zip(from_lines).enumerate() {
            prefetch(next.wrapping_add(index * LINE), LINE);
            // SAFETY: the line is borrowed until the fence, on this thread.
            unsafe { stream(to, from) };
        }
        prefetch(next.wrapping_add(lines.len() * LINE), 2 * LINE);
        tail.copy_from_slice(from_tail);
    }
}

impl Drop for Scatter<'_> {
    fn drop(&mut self) {
        fence();
    }
}

/// Runs `work` with wider vectors, if the processor has them. Only what is inlined into it gains.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has it.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[repr(C, align(64))]
struct Line([u8; LINE]);

#[inline(always)]
fn copy_large(to: &mut [u8], from: &[u8], mut see: impl FnMut(usize, &[u8])) {
    let lines = copy_by_lines(
        to,
        from,
        #[inline(always)]
        |offset, to, from| {
            // A caller's buffer can change, so the line is read once.
            let bytes = *from;
            see(offset, &bytes);
            // SAFETY: each line is written once, and the fence follows.
            unsafe { stream(to, &bytes) };
        },
    );
    see(0, &to[..lines.start]);
    see(lines.end, &to[lines.end..]);
}

/// Copies both ends, has `copy` stream each line between them, and ends with a [`fence`]. Returns
/// the range of those lines.
#[inline(always)]
fn copy_by_lines(
    to: &mut [u8],
    from: &[u8],
    mut copy: impl FnMut(usize, &mut Line, &[u8; LINE]),
) -> Range<usize> {
    const PAGE_LINES: usize = PAGE / LINE;
    assert_eq!(to.len(), from.len());
    // SAFETY: a line is any 64 bytes.
    let (head, blocks, tail) = unsafe { to.align_to_mut::<[[Line; PAGE_LINES]; PAGES]>() };
    let (from_head, rest) = from.split_at(head.len());
    let (from_blocks, from_tail) = rest.split_at(rest.len() - tail.len());
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    let from_blocks = from_blocks.as_chunks::<{ PAGES * PAGE }>().0;
    for (block, (to, from)) in blocks.iter_mut().zip(from_blocks).enumerate() {
        for line in 0..PAGE_LINES {
            for (page, (to, from)) in to.iter_mut().zip(from.as_chunks::<PAGE>().0).enumerate() {
                let from: &[u8; LINE] = &from.as_chunks().0[line];
                prefetch(from.as_ptr().wrapping_add(PAGES * PAGE), LINE);
                copy(head.len() + (block * PAGES + page) * PAGE + line * LINE, &mut to[line], from);
            }
        }
    }
    fence();
    head.len()..from.len() - tail.len()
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
    fn scattered_pieces_of_any_length_and_alignment_arrive_whole() {
        let from: Vec<u8> = (0..20_000).map(|index| (index % 251) as u8 + 1).collect();
        for len in [1, 63, 64, 65, 256, 3309] {
            let mut bytes = vec![0; from.len() + 2];
            let pieces = bytes[1..=from.len()].chunks_mut(len).zip(from.chunks(len));
            scattering(|it| pieces.for_each(|(to, from)| it.copy(to, from, std::ptr::null())));
            assert!(bytes == [&[0][..], &from, &[0]].concat(), "pieces of {len}");
        }
    }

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
