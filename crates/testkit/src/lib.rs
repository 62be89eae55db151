//! What the tests share: the conformance vectors, and a model that shares no code with the product.

pub mod edwards;
pub mod model;
pub mod vectors;

use std::io::Write;

/// Says that a test, or part of one, did not run. The harness does not capture this.
pub fn skip(why: impl std::fmt::Display) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "\nSKIPPED in {test}: {why}");
}

/// As [`skip`], for want of a GPU. Panics instead if `WARPSEAL_REQUIRE_GPU` is set.
pub fn skip_gpu(why: impl std::fmt::Display) {
    assert!(std::env::var_os("WARPSEAL_REQUIRE_GPU").is_none(), "a GPU is required: {why}");
    skip(format_args!("the run on a real GPU: {why}"));
}
