//! The refusal of an act whose arguments are wrong.

use warpseal_wire::{Code, Refusal};

pub(super) fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::new(Code::InvalidRequest, why)
}
