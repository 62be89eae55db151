//! Importing a key whose file restricts it. The engine enforces the restrictions on every batch.
//! This only gives the key a purpose and defaults under which it can be used.

use warpseal::{Operation, PublicKey};
use warpseal_core::{Named, Policy, Sources};
use warpseal_store::KeyRecord;
use warpseal_wire::admin::{KeyOptions, Purpose};
use warpseal_wire::{Code, Refusal};

/// Fills in what the caller left open, and refuses what the key's file contradicts.
pub(super) fn settle(
    key: &PublicKey,
    purpose: Option<Purpose>,
    mut options: Option<KeyOptions>,
) -> Result<(Purpose, Option<KeyOptions>), Refusal> {
    let usual = Purpose::usual(key.key_type());
    let Some(limits) = key.limits() else { return Ok((purpose.unwrap_or(usual), options)) };
    let fits = |it: &Purpose| it.suits(key.key_type()) && check_purpose(key, *it).is_ok();
    let allowed = [usual, Purpose::Agree, Purpose::Decrypt].into_iter().find(fits);
    let purpose = purpose.or(allowed).unwrap_or(usual);
    check_purpose(key, purpose)?;
    if purpose.allows(Operation::Sign) {
        let (own, options) = (limits.defaults(Operation::Sign), options.get_or_insert_default());
        (options.scheme, options.hash) = (options.scheme.or(own.scheme), options.hash.or(own.hash));
    }
    Ok((purpose, options))
}

/// Refuses a new version that the key's purpose and options would leave unusable.
pub(super) fn check_version(key: &PublicKey, record: &KeyRecord) -> Result<(), Refusal> {
    check_purpose(key, record.purpose)?;
    let Some(_) = key.limits().filter(|_| record.purpose.allows(Operation::Sign)) else {
        return Ok(());
    };
    let caller =
        Named { scheme: record.options.scheme, hash: record.options.hash, ..Named::default() };
    let policy = Policy::for_key(Operation::Verify, key, Sources { caller, ..Sources::default() });
    policy.map(drop).map_err(|conflict| invalid(conflict.into()))
}

/// Each thing that the purpose covers must be allowed to one half of the key at least.
fn check_purpose(key: &PublicKey, purpose: Purpose) -> Result<(), Refusal> {
    let Some(limits) = key.limits() else { return Ok(()) };
    purpose.operations().iter().try_for_each(|private| {
        let public = match private {
            Operation::Sign => Operation::Verify,
            Operation::Decrypt => Operation::Encrypt,
            Operation::Decapsulate => Operation::Encapsulate,
            other => *other,
        };
        let allowed = limits.check_operation(public).or_else(|_| limits.check_operation(*private));
        allowed.map_err(|conflict| invalid(conflict.into()))
    })
}

fn invalid(why: warpseal::Error) -> Refusal {
    Refusal::new(Code::InvalidRequest, why.to_string())
}
