//! What a row of the library's benchmark computes.

use warpseal::{KeyType, Operation, Scheme};

pub struct LibraryRow {
    pub name: String,
    pub scheme: Scheme,
    pub key_type: KeyType,
    pub task: Task,
    /// If set, one batch of this many items runs at a time, for its latency.
    pub size: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Sign,
    SignDeterministic,
    Verify,
    VerifyKnownKey,
    Agree,
    SignMessage,
    Recover,
    Encrypt,
    Decrypt,
    Encapsulate,
    Decapsulate,
    PublicKey,
}

/// A row for each operation of `scheme`, and one for each of the `variants`.
pub(super) fn of_scheme(scheme: Scheme, variants: &[Task]) -> Vec<LibraryRow> {
    let tasks = [
        ("sign", Task::Sign, Some(Operation::Sign)),
        ("sign-deterministic", Task::SignDeterministic, None),
        ("verify", Task::Verify, Some(Operation::Verify)),
        ("verify-known-key", Task::VerifyKnownKey, None),
        ("agree", Task::Agree, Some(Operation::Agree)),
        ("sign-message", Task::SignMessage, None),
        ("recover", Task::Recover, Some(Operation::Recover)),
        ("encrypt", Task::Encrypt, Some(Operation::Encrypt)),
        ("decrypt", Task::Decrypt, Some(Operation::Decrypt)),
        ("encapsulate", Task::Encapsulate, Some(Operation::Encapsulate)),
        ("decapsulate", Task::Decapsulate, Some(Operation::Decapsulate)),
        ("pubkey", Task::PublicKey, None),
    ];
    let wanted = tasks.into_iter().filter(|(_, task, operation)| {
        variants.contains(task) || operation.is_some_and(|it| scheme.offers(it))
    });
    let key_type = scheme.key_type();
    let row = |(name, task, _)| LibraryRow {
        name: format!("{scheme}/{name}"),
        scheme,
        key_type,
        task,
        size: None,
    };
    wanted.map(row).collect()
}

impl LibraryRow {
    /// A row of the same work at one size, named as in `ecdsa-p256/sign-1024`.
    pub(super) fn at_size(&self, stem: &str, items: usize) -> Self {
        Self { name: format!("{stem}-{items}"), size: Some(items), ..*self }
    }
}
