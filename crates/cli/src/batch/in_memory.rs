//! `batch` on the caller's thread, for the fuzz targets.

use std::fs::File;

use anyhow::Result;
use clap::Parser;

use super::Batch;
use super::chunks::{Chunk, Chunks};
use super::compute::{self, Scratch};
use super::source::Source;
use super::task::Task;
use crate::runner::Runner;

/// One `batch` command, to be run on many inputs.
pub struct InMemory {
    task: Task,
    runner: Runner,
}

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    batch: Batch,
}

impl InMemory {
    /// Takes the arguments that follow `warpseal batch`.
    pub fn new<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let Arguments { batch } =
            Arguments::try_parse_from(["batch"].into_iter().chain(arguments))?;
        let (runner, task) = batch.open()?;
        Ok(Self { task, runner })
    }

    /// The output for this input.
    pub fn run(&self, input: File) -> Result<Vec<u8>> {
        let (task, has_key) = (&self.task, self.runner.key().is_some() || self.task.has_versions);
        let (layout, mut chunks) = Chunks::open(Source::new(input)?, task, has_key)?;
        let (mut output, mut part) = (layout.heading().to_vec(), Vec::new());
        let (mut chunk, mut scratch) = (Chunk::default(), Scratch::default());
        while chunks.fill(&mut chunk)? {
            compute::process(task, &layout, &self.runner, &chunk, &mut scratch, &mut part)?;
            output.extend_from_slice(&part);
        }
        Ok(output)
    }
}
