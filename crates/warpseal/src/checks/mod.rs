//! The checks that a GPU's results must pass before they are released, beside those of its kernels.

mod direct;
mod fingerprint;
mod sampler;
mod verification;

pub(crate) use direct::{
    has_known_keys, redo_rare_items, run_batch, run_in_both_forms, short_self_test,
};
pub(crate) use fingerprint::Fingerprints;
pub(crate) use sampler::Sampler;
pub(crate) use verification::verify_signatures;
