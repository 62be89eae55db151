//! The `warpseal` command.
//!
//! This library is internal; the command line is what is kept stable.

mod admin;
mod batch;
mod bench;
mod command;
mod completions;
mod config;
mod custody;
mod devices;
mod digests;
mod files;
mod flags;
mod formats;
mod key_file;
mod keys;
mod load;
mod log;
mod psi;
mod redact;
mod remote;
mod runner;
mod serve;
mod signatures;
mod vault;

pub use self::batch::InMemory;

/// How a command ended that could run at all.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Done,
    Failed,
}

impl Outcome {
    fn of(all_well: bool) -> Self {
        if all_well { Self::Done } else { Self::Failed }
    }
}

/// Prints a line of results. A closed pipe is an error, where `println!` would panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($argument)*)
    }};
}
pub(crate) use say;

/// Prints a line of progress or warning.
macro_rules! note {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}
pub use self::command::main;
pub(crate) use note;

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Raises the limit on open files as far as it may go, and returns it.
fn raise_file_limit() -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
