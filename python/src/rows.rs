//! What the rows of a table may say about how they are verified.

use pyo3::prelude::*;
use warpseal::Operation;
use warpseal_core::{Named, Policy, Setting, Sources};

use crate::errors::Result;

fn policy(scheme: &str, caller: Named) -> Result<Policy> {
    let caller = Named { scheme: Some(scheme.parse()?), ..caller };
    Ok(Policy::new(Operation::Verify, None, Sources { caller, ..Sources::default() })?)
}

fn named(option: &str, value: Option<&str>) -> Result<Named> {
    let mut named = Named::default();
    match option {
        "hash" => named.hash = value.map(str::parse).transpose()?,
        "mgf1_hash" => named.mgf1_hash = value.map(str::parse).transpose()?,
        _ => named.salt_length = value.map(str::parse).transpose()?,
    }
    Ok(named)
}

/// The options of a scheme that a row may have as columns.
#[pyfunction]
pub fn row_options(scheme: &str) -> Result<Vec<&'static str>> {
    use Setting::{Context, Hash, Mgf1Hash, SaltLength, Sm2Id};
    let policy = policy(scheme, Named::default())?;
    let read =
        [Hash, Sm2Id, Context, Mgf1Hash, SaltLength].into_iter().filter(|it| policy.reads(*it));
    let recovers = policy.settings().scheme.offers(Operation::Recover);
    Ok(read.map(Setting::name).chain(recovers.then_some("recovery_id")).collect())
}

/// Whether a row may give `option` the value `claimed`, where the caller gave it `asked`. A
/// salt's length may depend on the `hash` in force.
#[pyfunction]
pub fn row_may_choose(
    scheme: &str,
    option: &str,
    claimed: &str,
    asked: Option<&str>,
    hash: Option<&str>,
) -> Result<bool> {
    let caller = Named { hash: hash.map(str::parse).transpose()?, ..named(option, asked)? };
    let policy = policy(scheme, caller)?;
    Ok(named(option, Some(claimed)).is_ok_and(|data| policy.for_data(&data).is_ok()))
}
