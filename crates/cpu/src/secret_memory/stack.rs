//! Wipes the stack after a library has used a secret.

/// More stack than any of the libraries uses for one item. k256 uses most: it copies its table of the
/// generator, 30 KiB, into a frame, and a release build may inline a second copy.
pub const LIBRARY_STACK: usize = 96 << 10;

/// The same without k256, for a path on which a lone item would feel the larger wipe.
pub(crate) const SHALLOW_STACK: usize = 32 << 10;

/// Runs `work` in frames of its own, then wipes `STACK` bytes of them. The libraries leave copies of
/// keys and nonces there.
pub fn leaving_no_trace<const STACK: usize, T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = apart(work);
    zeroize::zeroize_stack::<STACK>();
    result
}
