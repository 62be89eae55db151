//! The module's state in this process. A forked child gets a copy, without the parent's connections.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use cryptoki_sys::*;

use crate::config;
use crate::failure::{Failure, Result, fail};
use crate::state::State;

type Guard = MutexGuard<'static, Option<State>>;

/// No call to the server is made under this lock.
static STATE: Mutex<Option<State>> = Mutex::new(None);

/// Whether the state is still that of the parent.
static HAS_FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The lock, while this thread forks. With no destructor, the module can be unloaded.
    static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

fn lock() -> Guard {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        // SAFETY: the handlers are ours, and the C library forgets them when we are unloaded.
        _ = unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release_in_child)) }
    });

    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    if HAS_FORKED.swap(false, Ordering::Relaxed) {
        // The parent's sockets stay open: the child may have used their numbers again.
        *state = ManuallyDrop::new(state.take()).as_ref().map(State::inherited);
    }
    state
}

/// A child must not find the state half changed by a thread that it does not have.
extern "C" fn hold() {
    HELD.set(Some(ManuallyDrop::new(STATE.lock().unwrap_or_else(PoisonError::into_inner))));
}

extern "C" fn release() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn release_in_child() {
    HAS_FORKED.store(true, Ordering::Relaxed);
    release();
}

/// A child keeps its parent's configuration, which it may no longer be able to find or read.
pub fn initialize() -> Result {
    match &mut *lock() {
        Some(state) if state.is_inherited => state.start_anew(),
        Some(_) => return fail(CKR_CRYPTOKI_ALREADY_INITIALIZED),
        empty => {
            *empty = Some(State::new(
                config::read().map_err(|why| Failure::new(CKR_GENERAL_ERROR, why))?,
            ))
        }
    }
    Ok(())
}

pub fn finalize() -> Result {
    lock().take().map(drop).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED.into())
}

pub fn with<T>(work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    work(lock().as_mut().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?)
}
