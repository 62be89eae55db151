//! The module's state in this process. A forked child gets a copy, without the parent's connections.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cryptoki_sys::*;

use crate::config;
use crate::failure::{Failure, Result, fail};
use crate::state::State;

/// What it points to is never freed: a child must not close sockets whose numbers it may have
/// used again, nor touch a lock that a thread of its parent held.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

struct Process {
    id: u32,
    /// No call to the server is made under this lock.
    state: Mutex<Option<State>>,
}

fn lock() -> MutexGuard<'static, Option<State>> {
    loop {
        let seen = CURRENT.load(Ordering::Acquire);
        // SAFETY: it is null, or points to a process that is never freed.
        let known = unsafe { seen.as_ref() };
        if let Some(process) = known.filter(|process| process.id == std::process::id()) {
            return process.state.lock().unwrap_or_else(PoisonError::into_inner);
        }
        // A state that was locked at the fork may be half changed. The child then starts anew.
        let inherited =
            known.and_then(|parent| parent.state.try_lock().ok()?.as_ref().map(State::inherited));
        let own = Box::leak(Box::new(Process { id: std::process::id(), state: inherited.into() }));
        let _ = CURRENT.compare_exchange(seen, own, Ordering::AcqRel, Ordering::Acquire);
    }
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
