//! RSA's rows: PKCS#1 v1.5 at each usual size, and the other paddings at the smallest.

use warpseal::{KeyType, Scheme};

use super::row::{LibraryRow, Task};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    let sizes = [KeyType::Rsa2048, KeyType::Rsa3072, KeyType::Rsa4096];
    let (sizes, tasks): (&[KeyType], &[(&str, Task)]) = match scheme {
        Scheme::RsaPkcs1 => (&sizes, &[("sign", Task::Sign), ("verify", Task::VerifyKnownKey)]),
        Scheme::RsaPss => {
            (&sizes[..1], &[("pss-sign", Task::Sign), ("pss-verify", Task::VerifyKnownKey)])
        }
        _ => (&sizes[..1], &[("oaep-encrypt", Task::Encrypt), ("oaep-decrypt", Task::Decrypt)]),
    };
    let of_size = |&key_type: &KeyType| {
        let row = |&(name, task)| LibraryRow {
            name: format!("{key_type}/{name}"),
            scheme,
            key_type,
            task,
            size: None,
        };
        let mut rows: Vec<_> = tasks.iter().map(row).collect();
        if scheme == Scheme::RsaPkcs1 {
            rows.push(rows[0].at_size(&format!("{key_type}/latency"), 256));
        }
        rows
    };
    sizes.iter().flat_map(of_size).collect()
}
