//! What a run says on standard error: a bar while it lasts, and a summary.

use std::io::{IsTerminal, stderr, stdout};
use std::time::Instant;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use warpseal::Operation;

use super::output::Tally;
use super::source::Source;
use crate::files::Output;
use crate::flags::note_default;
use crate::{Outcome, note};

pub struct Progress {
    bar: Option<ProgressBar>,
    start: Instant,
    tally: Tally,
}

impl Progress {
    /// There is no bar among rows that are typed or shown on the terminal.
    pub fn new(source: &Source, output: &Output) -> Self {
        let shows_rows = output.draft().is_none() && stdout().is_terminal();
        let bar = (stderr().is_terminal() && !shows_rows && !source.is_terminal()).then(|| {
            let template = match source.size {
                Some(_) => "{wide_bar} {percent:>3}%  {msg}, {eta} left",
                None => "{spinner} {msg}",
            };
            ProgressBar::with_draw_target(source.size, ProgressDrawTarget::stderr_with_hz(10))
                .with_style(ProgressStyle::with_template(template).expect("both are valid"))
                .with_finish(ProgressFinish::AndClear)
        });
        Self { bar, start: Instant::now(), tally: Tally::default() }
    }

    pub fn advance(&mut self, position: u64, tally: &Tally) {
        self.tally.add(tally);
        if let Some(bar) = &self.bar {
            let (rows, rate) = (HumanCount(self.tally.rows()), self.rate());
            bar.set_message(format!("{rows} rows, {rate} a second"));
            bar.set_position(position);
        }
    }

    pub fn rows(&self) -> u64 {
        self.tally.rows()
    }

    pub fn finish(mut self, operation: Operation) -> Outcome {
        self.bar = None;
        if let Some(error) = &self.tally.first_error {
            note!("the first row that failed is on {error}");
        }
        self.tally.assumed.iter().for_each(note_default);
        let (summary, seconds) =
            (self.tally.summary(operation), self.start.elapsed().as_secs_f64());
        note!("{summary} in {seconds:.2} s, {} rows a second", self.rate());
        Outcome::of(self.tally.all_well())
    }

    fn rate(&self) -> HumanCount {
        HumanCount((self.tally.rows() as f64 / self.start.elapsed().as_secs_f64()) as u64)
    }
}
