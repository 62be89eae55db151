//! `completions`: a script for a shell.

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::Outcome;
use crate::files::{Holds, Output};

#[derive(Args)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<Outcome> {
        // The generator would panic at a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "warpseal", &mut script);
        Output::create(None, Holds::Public)?.put(&script)?;
        Ok(Outcome::Done)
    }
}
