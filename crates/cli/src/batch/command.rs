//! The command: it opens the input and the output, and streams rows from one to the other.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal::Operation;

use super::chunks::Chunks;
use super::interrupt;
use super::pipeline::{self, SharedRunner};
use super::progress::Progress;
use super::source::Source;
use super::task::{Flags, Task};
use crate::files::{self, Holds, Output};
use crate::runner::{Runner, Target};
use crate::{Outcome, note};

#[derive(Args)]
pub struct Batch {
    #[command(flatten)]
    flags: Flags,
    /// CSV or JSON Lines, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Where to write the rows [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// One key for all rows, in place of their own: a key file, or with --server a key's name.
    /// For jws, a JWK set
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Batch {
    pub fn run(self) -> Result<Outcome> {
        // With huge pages, what the allocator sets aside for each thread triples the memory in use.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let (runner, task) = self.open()?;
        let runner = Arc::new(RwLock::new(Some(runner)));
        let outcome = self.stream(task, &runner);
        // A GPU's driver crashes if a worker still calls it while the process exits.
        runner.write().unwrap_or_else(PoisonError::into_inner).take();
        outcome
    }

    pub(super) fn open(&self) -> Result<(Runner, Task)> {
        Task::open(&self.flags, &self.target, self.key.as_deref())
    }

    fn stream(self, task: Task, runner: &SharedRunner) -> Result<Outcome> {
        let file = files::open(&self.input)?;
        let holds = if task.operation.has_secret_values() { Holds::Secret } else { Holds::Public };
        let mut output = Output::create(self.output.as_deref(), holds)?;
        interrupt::discard_on_signal(&output)?;
        let name = match files::is_standard(&self.input) {
            true => "cannot read standard input".into(),
            false => format!("cannot read {}", self.input.display()),
        };
        let source = Source::new(file).context(name.clone())?;
        let mut progress = Progress::new(&source, &output);
        let (layout, mut chunks) =
            Chunks::open(source, &task, self.key.is_some()).context(name.clone())?;
        // If an input without rows is an error, write the header only with the first row.
        let (operation, mut heading) = (task.operation, layout.heading().to_vec());
        let needs_rows =
            matches!(operation, Operation::Verify | Operation::VerifyMac | Operation::Recover);
        if !needs_rows {
            output.write(&std::mem::take(&mut heading))?;
        }
        let has_tokens = task.rules().is_none();
        let fill = move |chunk: &mut _| chunks.fill(chunk).with_context(|| name.clone());
        pipeline::run(task, layout, runner, fill, |job| {
            if job.tally.rows() > 0 {
                output.write(&std::mem::take(&mut heading))?;
                output.write(&job.output)?;
            }
            progress.advance(job.chunk.position, &job.tally);
            Ok(())
        })?;
        ensure!(progress.rows() > 0 || !needs_rows, "the input has no rows to {operation}");
        output.finish()?;
        if has_tokens {
            note!(
                "only the signatures were checked; the claims, such as exp, iss and aud, were not judged"
            );
        }
        Ok(progress.finish(operation))
    }
}
