//! Waits for work without the GIL, and answers Ctrl-C meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use warpseal::Error;

use crate::errors::Result;

/// How often a wait looks whether it should end.
pub const GLANCE: Duration = Duration::from_millis(50);

/// Set once nobody waits for the work any more.
pub type Abandoned = Arc<AtomicBool>;

/// Only the main thread can handle a signal, so `work` gets a thread of its own. After a signal's
/// handler has raised, it is left to end by itself.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Abandoned) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (abandoned, (sender, receiver)) = (Abandoned::default(), sync_channel(1));
    let flag = abandoned.clone();
    let worker = std::thread::Builder::new().spawn(move || _ = sender.send(work(flag)));
    worker.map_err(|why| Error::System(format!("cannot start a thread: {why}")))?;
    let receiver = Mutex::new(receiver);
    loop {
        match py.detach(|| lock(&receiver).recv_timeout(GLANCE)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| abandoned.store(true, Ordering::Relaxed))?;
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::System("a thread of Warpseal panicked".into()).into());
            }
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
