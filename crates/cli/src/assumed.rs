//! Tells which defaults a failed verification or decryption rested on.

use warpseal::{KeyType, Operation, Scheme};

use crate::note;

/// Prints an entry of [`warpseal_core::Assumed::explain`].
pub fn note_default((what, option): &(String, &str)) {
    note!("{what}; --{} names another", option.replace('_', "-"));
}

/// Names the key's other schemes, if it has any.
pub fn note_scheme(scheme: Scheme, key_type: KeyType) {
    let is_other = |other: &&Scheme| {
        **other != scheme && other.takes(key_type) && other.offers(Operation::Verify)
    };
    let others = Scheme::ALL.iter().filter(is_other).map(|other| format!("--scheme {other}"));
    let others: Vec<_> = others.collect();
    let what = if scheme.is_rsa() { "padding" } else { "scheme" };
    if !others.is_empty() {
        note!("the {what} was taken to be {scheme}; the key also has {}", others.join(" and "));
    }
}
