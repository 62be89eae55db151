//! Where a connection stands in the frame that it is reading.

use warpseal_wire::Header;

use crate::budget::Grant;
use crate::inflow::Inflow;

pub(super) enum Reading {
    Header,
    /// The header is still in the input.
    Small(Header),
    Large(Header, Inflow, Grant),
    /// The rest of a refused frame.
    Skipping(usize),
    /// Nothing more is read. The connection closes once all that was accepted is answered.
    Finished,
}
