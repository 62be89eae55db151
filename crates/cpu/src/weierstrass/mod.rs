//! Curves of prime order on the CPU: ECDSA, ECDH, SM2, EC-KCDSA and BIP-340.

pub(crate) mod arithmetic;
mod aws;
mod bip340;
mod ecdh;
mod eckcdsa;
mod libraries;
mod libsecp;
mod low_s;
mod portable;
mod presigned;
mod scalars;
mod seeded;
mod signatures;
mod sm2_encryption;
mod sm2_signatures;
mod together;

pub use presigned::{entry_len, finish_presigned};
use warpseal_core::{KeyType, Kind, Operation, Status, Work};

use crate::curves::Item;
use crate::family::{Family, Library};
use crate::together::{Least, Slot, Together};

pub(crate) struct Weierstrass;

impl Family for Weierstrass {
    fn compute(
        &self,
        library: Library,
        item: (&Work, usize),
        value: &mut [u8],
    ) -> Result<(), Status> {
        let item = Item::new(item)?;
        match item.work.operation() {
            Operation::Sign => signatures::sign(library, item, value),
            Operation::Verify => item.with_signature(|it| signatures::verify(library, item, it)),
            Operation::Recover => {
                item.with_signature(|it| signatures::recover(library, item, it, value))
            }
            Operation::PublicKey => item.write_public_key(value),
            Operation::Agree => ecdh::agree(library, item, value),
            Operation::Encrypt => sm2_encryption::encrypt(item, value),
            Operation::Decrypt => {
                sm2_encryption::decrypt(item.key(), &item.work.ciphertext(item.index)?, value)
            }
            _ => Err(Status::Failed),
        }
    }

    fn uses_deep_stack(&self, kind: Kind) -> bool {
        kind.scheme.key_type() == KeyType::Secp256k1 && kind.operation.uses_private_keys()
    }

    fn compute_as_gpu(
        &self,
        item: (&Work, usize),
        seed: (&[u8], u32),
        value: &mut [u8],
    ) -> Option<()> {
        seeded::sign_as_gpu(item, seed, value)
    }

    fn compute_together(&self, means: Together<'_>, slots: &mut [Slot<'_>]) {
        together::compute(means, slots);
    }

    fn least(&self, kind: Kind, has_vectors: bool) -> Least {
        match (libraries::is_tuned(kind), has_vectors) {
            (false, _) => Least::ALWAYS,
            (true, true) => Least { generator: 3, point: 3 },
            (true, false) => Least { generator: 4, point: usize::MAX },
        }
    }

    fn judge(&self, library: Library, item: (&Work, usize), value: &[u8]) -> Option<bool> {
        let item = Item::new(item).ok()?;
        match item.work.operation() {
            Operation::Sign if item.work.kind().nonce_hash.is_none() => {
                Some(signatures::verify(library, item, value).is_ok())
            }
            Operation::Encrypt => Some(sm2_encryption::is_plausible(item, value)),
            _ => None,
        }
    }
}

/// Signs or encrypts an item with the given nonce, which for BIP-340 is the auxiliary randomness.
/// Returns `None` for a nonce that the scheme must reject.
#[cfg(feature = "testing")]
pub fn danger_with_nonce(work: &Work, index: usize, nonce: &[u8]) -> Option<Vec<u8>> {
    let item = Item::new((work, index)).ok()?;
    let mut value = vec![0; work.values_len(index..index + 1)];
    let done = match work.operation() {
        Operation::Encrypt => sm2_encryption::encrypt_with_nonce(item, nonce, &mut value),
        _ => signatures::sign_with_nonce(item, nonce, &mut value),
    };
    done.ok().map(|()| value)
}
