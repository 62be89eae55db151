//! Claims: results that an input row already states, and that are checked instead of written.

use warpseal::Operation;

use super::fields::Field;
use super::task::Task;

/// An entry for each of the task's [claims](Task::claims).
#[derive(Clone, Copy, Default)]
pub struct Claims(pub [Claim; 2]);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Claim {
    #[default]
    Absent,
    Given,
    /// An empty CSV cell, this many bytes into the row of the output. The result goes there.
    EmptyCell(u32),
}

impl Claims {
    /// What the row has of this field.
    pub fn of(&self, task: &Task, field: Field) -> Claim {
        let ordinal = task.claims().iter().position(|claim| *claim == field);
        ordinal.map_or(Claim::Absent, |ordinal| self.0[ordinal])
    }

    /// Whether `recover` gives the row a verdict.
    pub fn are_judged(&self, task: &Task) -> bool {
        task.operation == Operation::Recover && self.0.contains(&Claim::Given)
    }
}
