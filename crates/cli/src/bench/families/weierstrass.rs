//! The rows of the Weierstrass curves. The most used schemes also have variants.

use warpseal::Scheme;

use super::row::{LibraryRow, Task, of_scheme};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    let variants: &[Task] = match scheme {
        Scheme::EcdsaP256 => &[Task::SignDeterministic, Task::SignMessage, Task::VerifyKnownKey],
        Scheme::EcdsaSecp256k1 => &[Task::SignDeterministic, Task::VerifyKnownKey],
        Scheme::Sm2 => &[Task::SignMessage, Task::VerifyKnownKey],
        _ => &[],
    };
    let mut rows = of_scheme(scheme, variants);
    if scheme == Scheme::EcdsaP256 {
        for (task, items) in [(Task::Sign, 1024), (Task::Verify, 1024), (Task::Sign, 65_536)] {
            let usual = rows.iter().find(|row| row.task == task);
            rows.extend(usual.map(|row| row.at_size(&row.name, items)));
        }
    }
    rows
}
