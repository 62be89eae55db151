//! The flags that `sign`, `verify` and `batch` share, and the command line's names for settings.

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use warpseal::{Hash, KeyType, Operation, PublicKey, SaltLength, Scheme};
use warpseal_core::{Conflict, Named, Policy, Setting, Sources};

use crate::note;
use crate::runner::Runner;

#[derive(Args, Clone, Copy)]
pub struct Padding {
    /// The salt of rsa-pss: a number of bytes, digest or max [default: digest to sign, any to verify]
    #[arg(long, value_name = "LENGTH")]
    pub salt_length: Option<SaltLength>,
    /// The hash of the masks of rsa-pss or rsa-oaep [default: the same as --hash]
    #[arg(long, value_name = "HASH")]
    pub mgf1_hash: Option<Hash>,
}

/// What a command's flags, its key and its own defaults make of an operation. Under a set of keys it
/// is what they have in common, and each key's restrictions are left to its batches.
pub fn policy(
    (runner, operation): (&Runner, Operation),
    (caller, front): (Named, Named),
    contexts: &[(Setting, &Option<String>)],
) -> Result<Policy> {
    let mut all = policies((runner, operation), (caller, front), contexts)?;
    if all.len() == 1 {
        return Ok(all.remove(0));
    }
    let hash = all[0].settings().hash;
    ensure!(
        all.iter().all(|policy| policy.settings().hash == hash),
        "the keys of the set are for different hashes; choose with --hash or --key-id"
    );
    let front = Named { hash: Some(hash), ..front };
    resolve(operation, None, Sources { caller, front, ..Sources::default() }, contexts)
}

/// The policy under each of the command's keys, or the one policy of a command that has none.
pub fn policies(
    (runner, operation): (&Runner, Operation),
    (caller, front): (Named, Named),
    contexts: &[(Setting, &Option<String>)],
) -> Result<Vec<Policy>> {
    let key_version = runner.remote().and_then(|remote| remote.pinned_version());
    let (caller, key) = (Named { key_version, ..caller }, (&runner.defaults).into());
    let under =
        |own: Option<&PublicKey>| resolve(operation, own, Sources { caller, key, front }, contexts);
    match runner.choose_keys((operation, caller.scheme), |key| under(Some(key)).map(drop))? {
        [] => Ok(vec![under(None)?]),
        keys => keys.iter().map(|chosen| under(Some(chosen.key.public_key()))).collect(),
    }
}

fn resolve(
    operation: Operation,
    key: Option<&PublicKey>,
    sources: Sources,
    contexts: &[(Setting, &Option<String>)],
) -> Result<Policy> {
    let resolve = || {
        let mut policy = match key {
            Some(key) => Policy::for_key(operation, key, sources)?,
            None => Policy::new(operation, None, sources)?,
        };
        for (setting, text) in contexts {
            text.iter().try_for_each(|text| policy.name_context(*setting, text.as_bytes()))?;
        }
        Ok(policy)
    };
    resolve().map_err(|conflict| anyhow!(explain(conflict)))
}

pub fn explain(conflict: Conflict) -> String {
    conflict.explain(|setting| flag(setting.name()))
}

/// Prints an entry of [`warpseal_core::Assumed::explain`].
pub fn note_default((what, option): &(String, &str)) {
    note!("{what}; {} names another", flag(option));
}

/// Names the key's other schemes, if it has any.
pub fn note_scheme(scheme: Scheme, key_type: KeyType) {
    let all = || key_type.schemes_for(Operation::Verify);
    let others = all().filter(|other| *other != scheme).map(|other| format!("--scheme {other}"));
    let others: Vec<_> = others.collect();
    let what = if all().any(|it| it.row().has_masks) { "padding" } else { "scheme" };
    if !others.is_empty() {
        note!("the {what} was taken to be {scheme}; the key also has {}", others.join(" and "));
    }
}

fn flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}
