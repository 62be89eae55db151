//! What an intersection shows the requester.

/// What a responder lets the requester learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reveal {
    /// The items that both have.
    Items,
    /// Only how many there are.
    Size,
}
