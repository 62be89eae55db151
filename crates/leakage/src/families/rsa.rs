//! RSA's cases.

use warpseal_core::rsa::USUAL_BITS;
use warpseal_core::{Hash, Operation, Scheme};
use warpseal_gpu::{RsaMultiplier, Settings};

use crate::cases::{Case, SHA2, SHA3, Task};

/// The paddings share the private operation. One takes each of its forms at every size, and the
/// others at the smallest.
pub fn cases(scheme: Scheme) -> Vec<Case> {
    let forms = [
        ("latency", None),
        ("integer", Some(RsaMultiplier::Integer)),
        ("signed-double", Some(RsaMultiplier::SignedDouble)),
        ("wide-double", Some(RsaMultiplier::WideDouble)),
        ("tensor", Some(RsaMultiplier::Tensor)),
    ];
    let case = |operation, bits, (form, rsa_multiplier)| Case {
        bits,
        settings: Settings { rsa_multiplier, ..Settings::default() },
        ..Case::new(scheme, format!("{operation}/{bits}/{form}"), Task::Batch(operation))
    };
    let sized = |operation, bits| forms.map(|form| case(operation, bits, form));
    match scheme {
        Scheme::RsaPkcs1 => USUAL_BITS.iter().flat_map(|n| sized(Operation::Sign, *n)).collect(),
        Scheme::RsaPss => vec![case(Operation::Sign, 2048, forms[0])],
        _ => {
            let encrypt = |bits, hash| {
                let task = Task::Batch(Operation::Encrypt);
                Case { bits, ..Case::new(scheme, format!("encrypt/{bits}"), task) }.with_hash(hash)
            };
            let hashes = SHA2.into_iter().chain(SHA3).map(|hash| encrypt(2048, hash));
            let others = [encrypt(3072, Hash::Sha1), encrypt(4096, Hash::Sha256)];
            sized(Operation::Decrypt, 2048).into_iter().chain(hashes).chain(others).collect()
        }
    }
}
