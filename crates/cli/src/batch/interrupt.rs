//! Removes the unfinished output when a signal ends the run. It is hidden, and may be large.

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::files::Output;

pub fn discard_on_signal(output: &Output) -> Result<()> {
    let Some(draft) = output.draft() else { return Ok(()) };
    let (path, ignored) = (draft.to_owned(), ignored_signals().unwrap_or(u64::MAX));
    let fatal = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|it| ignored >> (it - 1) & 1 == 0);
    let mut signals = Signals::new(fatal)?;
    std::thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            let _ = std::fs::remove_file(&path);
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// The mask of ignored signals, with bit 0 for signal 1. Installing a handler for one would undo
/// `nohup`.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}
