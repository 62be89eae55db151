//! RSA's rows: PKCS#1 v1.5 at each usual size, and the other paddings at the smallest.

use warpseal::{KeyType, Scheme};

use super::row::{LibraryRow, Task};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    let sizes = [KeyType::Rsa2048, KeyType::Rsa3072, KeyType::Rsa4096];
    let (sizes, tasks): (&[KeyType], &[(&str, Task)]) = match scheme {
        Scheme::RsaPkcs1 => (
            &sizes,
            &[
                ("sign", Task::Sign),
                ("verify", Task::VerifyKnownKey),
                ("latency-256", Task::SignFew),
            ],
        ),
        Scheme::RsaPss => {
            (&sizes[..1], &[("pss-sign", Task::Sign), ("pss-verify", Task::VerifyKnownKey)])
        }
        _ => (&sizes[..1], &[("oaep-encrypt", Task::Encrypt), ("oaep-decrypt", Task::Decrypt)]),
    };
    let of_size = |&key_type: &KeyType| {
        tasks.iter().map(move |&(name, task)| LibraryRow {
            name: format!("{key_type}/{name}"),
            scheme,
            key_type,
            task,
        })
    };
    sizes.iter().flat_map(of_size).collect()
}
