//! The one place that decides how an operation is done: its scheme, hash, context and key version.
//!
//! A front translates what it was told into [`Named`] values, one for each source. The caller's
//! word counts first, then the stored key's options, then the front's own defaults, and last the
//! scheme's. That gives a [`Policy`]. Data, such as a row of a file, may then fill in what the caller
//! left open. It can never contradict the caller, nor choose a hash that lets signatures be forged.
//!
//! A key's own [`Limits`] come right after the caller, and nothing may contradict them.

mod assumed;
mod conflict;
mod limits;
mod named;
mod policy;
mod settings;

pub use assumed::Assumed;
pub use conflict::Conflict;
pub use limits::Limits;
pub(crate) use limits::Salt;
pub use named::Named;
pub use policy::Policy;
pub use settings::{Settings, Sources};
