//! Where a value that was computed from secrets becomes public.
//!
//! Tests run under valgrind's memcheck with the secrets marked undefined, so that it reports every
//! branch and address that depends on one. Outside those tests nothing here has an effect.

use elliptic_curve::subtle::{Choice, ConditionallySelectable, CtOption};

/// Lets `value` steer branches from here on. Each use says why that gives no secret away.
#[inline]
pub fn declassify<T: ?Sized>(value: &mut T) -> &mut T {
    #[cfg(feature = "testing")]
    memcheck::mark_public(std::ptr::from_mut(value), size_of_val(value));
    value
}

/// Declassifies a test result that decides an item's status, or whether a random value is drawn
/// again. The caller learns the status anyway, and a rejected draw says nothing of the value that
/// is used.
pub fn verdict(mut passes: Choice) -> bool {
    (*declassify(&mut passes)).into()
}

/// Converts a `CtOption` to an `Option`, treating its validity as a [`verdict`]. `stand_in` is any
/// dummy value.
pub fn if_valid<T: ConditionallySelectable>(value: CtOption<T>, stand_in: T) -> Option<T> {
    verdict(value.is_some()).then(|| value.unwrap_or(stand_in))
}

/// Makes one call to AWS-LC or libsecp256k1 with memcheck's reports off. Both have constant-time
/// tests of their own, but the builds that we link lack their declassification marks.
#[inline]
pub fn unwatched<T>(call: impl FnOnce() -> T) -> T {
    #[cfg(feature = "testing")]
    let _until_it_returns = memcheck::Silence::new();
    call()
}

/// Valgrind's client requests, on x86-64. Without valgrind they do nothing, and return zero.
#[cfg(feature = "testing")]
#[allow(unsafe_code)]
pub mod memcheck {
    use std::sync::atomic::{AtomicBool, Ordering};

    const IS_RUNNING: usize = 0x1001;
    const COUNT_ERRORS: usize = 0x1201;
    const CHANGE_SILENCE: usize = 0x1801;
    const MAKE_UNDEFINED: usize = 0x4d43_0001;
    const MAKE_DEFINED: usize = 0x4d43_0002;
    const GET_VALIDITY: usize = 0x4d43_0008;

    static RANDOMNESS_IS_SECRET: AtomicBool = AtomicBool::new(false);

    /// Whether this process runs under valgrind.
    pub fn is_running() -> bool {
        // SAFETY: it touches no memory.
        unsafe { request(IS_RUNNING, 0, 0, 0) != 0 }
    }

    /// The number of unsuppressed errors that memcheck has found.
    pub fn findings() -> usize {
        // SAFETY: it touches no memory.
        unsafe { request(COUNT_ERRORS, 0, 0, 0) }
    }

    /// Marks these bytes as secret (undefined), so that memcheck tracks them.
    pub fn mark_secret(bytes: &[u8]) {
        // SAFETY: it changes only memcheck's own notes.
        unsafe { request(MAKE_UNDEFINED, bytes.as_ptr() as usize, bytes.len(), 0) };
    }

    /// Marks these bytes as public (defined).
    pub fn forget_secret(bytes: &[u8]) {
        mark_public(std::ptr::from_ref(bytes).cast_mut(), bytes.len());
    }

    /// The `*mut` makes the compiler assume that the value changed, so it reuses no copy in a
    /// register.
    pub(super) fn mark_public<T: ?Sized>(value: *mut T, len: usize) {
        // SAFETY: it changes only memcheck's own notes.
        unsafe { request(MAKE_DEFINED, value.cast::<u8>() as usize, len, 0) };
    }

    /// Whether any of these bytes depends on a secret.
    pub fn is_secret(bytes: &[u8]) -> bool {
        let mut undefined = vec![0_u8; bytes.len()];
        let (from, to) = (bytes.as_ptr() as usize, undefined.as_mut_ptr() as usize);
        // SAFETY: it writes a byte for each of `bytes`.
        unsafe { request(GET_VALIDITY, from, to, bytes.len()) };
        undefined.iter().any(|bits| *bits != 0)
    }

    /// Runs `work`, during which all that [`fill_random`](crate::fill_random) gives is secret.
    pub fn with_secret_randomness<T>(work: impl FnOnce() -> T) -> T {
        RANDOMNESS_IS_SECRET.store(true, Ordering::SeqCst);
        let result = work();
        RANDOMNESS_IS_SECRET.store(false, Ordering::SeqCst);
        result
    }

    pub(crate) fn mark_random(bytes: &[u8]) {
        if RANDOMNESS_IS_SECRET.load(Ordering::Relaxed) {
            mark_secret(bytes);
        }
    }

    /// While one lives, nothing is reported of its thread.
    pub(super) struct Silence;

    impl Silence {
        pub fn new() -> Self {
            // SAFETY: it changes only valgrind's own notes.
            unsafe { request(CHANGE_SILENCE, 1, 0, 0) };
            Self
        }
    }

    impl Drop for Silence {
        fn drop(&mut self) {
            // SAFETY: as in `new`. The argument is -1.
            unsafe { request(CHANGE_SILENCE, usize::MAX, 0, 0) };
        }
    }

    /// Makes any request.
    ///
    /// # Safety
    /// The arguments are those that valgrind documents for the code.
    pub unsafe extern "C" fn request(code: usize, a: usize, b: usize, c: usize) -> usize {
        let (arguments, mut result) = ([code, a, b, c, 0, 0], 0);
        // SAFETY: the rotations add up to two whole turns, so a processor changes only the flags.
        // Valgrind knows the sequence, and the caller's promise covers what it does.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!(
                "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
                in("rax") arguments.as_ptr(),
                inout("rdx") result,
                options(nostack),
            );
        }
        let _used_on_any_processor = (arguments, &mut result);
        result
    }
}
