//! Which of its results a row states itself.

use warpseal::Operation;

use super::Task;
use super::fields::Field;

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
        let place = task.claims().iter().position(|claim| *claim == field);
        place.map_or(Claim::Absent, |place| self.0[place])
    }

    /// Whether `recover` gives the row a verdict.
    pub fn are_judged(&self, task: &Task) -> bool {
        task.operation == Operation::Recover && self.0.contains(&Claim::Given)
    }
}
