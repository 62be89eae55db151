//! Runs a program that prints a secret, for a bounded time.

use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use zeroize::Zeroizing;

/// Room for a key with some hundred earlier ones.
const LONGEST_OUTPUT: usize = 256 << 10;

const POLLING: Duration = Duration::from_millis(5);

/// How it ended, and what it printed. Its standard error may hold secrets, so that goes to a
/// terminal and never to a log.
pub fn run(
    command: &mut Command,
    input: &[u8],
    time: Duration,
) -> Result<(ExitStatus, Zeroizing<Vec<u8>>)> {
    let errors = if std::io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::null() };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).process_group(0);
    let mut child = command.spawn().context("cannot start it")?;
    let ended = collect(&mut child, input, time);
    if ended.is_err() {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        // A process that is stuck in a driver outlives even that signal.
        let _ = std::thread::Builder::new().spawn(move || child.wait());
    }
    ended
}

/// It waits for the exit and not for the end of the output, which an agent that the program has
/// started may hold open.
fn collect(
    child: &mut Child,
    input: &[u8],
    time: Duration,
) -> Result<(ExitStatus, Zeroizing<Vec<u8>>)> {
    let began = Instant::now();
    let (mut stdin, mut stdout) = child.stdin.take().zip(child.stdout.take()).expect("piped");
    rustix::io::ioctl_fionbio(&stdin, true)?;
    rustix::io::ioctl_fionbio(&stdout, true)?;
    // If it takes no input, its exit status says why.
    let _ = stdin.write_all(input);
    drop(stdin);
    let mut output = Zeroizing::new(Vec::with_capacity(LONGEST_OUTPUT + 1));
    loop {
        let (status, room) = (child.try_wait()?, LONGEST_OUTPUT + 1 - output.len());
        match (&mut stdout).take(room as u64).read_to_end(&mut output) {
            Err(why) if why.kind() != ErrorKind::WouldBlock => return Err(why.into()),
            _ => ensure!(output.len() <= LONGEST_OUTPUT, "it printed far more than a key"),
        }
        if let Some(status) = status {
            return Ok((status, output));
        }
        ensure!(
            began.elapsed() < time,
            "it gave no answer within {}, which is store.master_key_time",
            humantime::format_duration(time)
        );
        std::thread::sleep(POLLING);
    }
}
