//! What the rows of a table may say about how they are verified.

use pyo3::prelude::*;
use warpseal::{Hash, Operation, SaltLength, Scheme};
use warpseal_core::Algorithm;

use crate::errors::Result;

/// The options of a scheme that a row may have as columns.
#[pyfunction]
pub fn row_options(scheme: &str) -> Result<Vec<&'static str>> {
    let scheme: Scheme = scheme.parse()?;
    Ok(match scheme.algorithm() {
        Algorithm::Sm2 => vec!["hash", "sm2_id"],
        Algorithm::Ed25519 => vec!["hash", "context"],
        _ if scheme == Scheme::RsaPss => vec!["hash", "mgf1_hash", "salt_length"],
        _ if scheme.offers(Operation::Recover) => vec!["hash", "recovery_id"],
        _ => vec!["hash"],
    })
}

/// Whether a row may give `option` the value `claimed`, where the caller gave it `asked`.
#[pyfunction]
pub fn row_may_choose(
    scheme: &str,
    prehashed: bool,
    option: &str,
    claimed: &str,
    asked: Option<&str>,
) -> Result<bool> {
    let scheme: Scheme = scheme.parse()?;
    if option == "salt_length" {
        let asked = asked.map(str::parse::<SaltLength>).transpose()?;
        return Ok(claimed.parse().is_ok_and(|it: SaltLength| asked.is_none_or(|due| due == it)));
    }
    let asked = asked.map(str::parse::<Hash>).transpose()?;
    let Ok(claimed) = claimed.parse::<Hash>() else { return Ok(false) };
    let is_weak = option == "hash" && !scheme.data_may_choose(claimed);
    let is_offered = scheme.check_hash(claimed, prehashed).is_ok();
    Ok(asked.map_or(is_offered && !is_weak, |due| due == claimed))
}
