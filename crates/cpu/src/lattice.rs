//! ML-DSA and ML-KEM, by AWS-LC. It is the only library here, so it is the second opinion too.

use warpseal_core::lattice::{self, ParameterSet, SECRET_LEN};
use warpseal_core::{Hash, Key, Operation, Status, Work, fill_random, split_encapsulation};
use zeroize::Zeroizing;

use crate::family::{Family, Library, are_equal};

pub(crate) struct Lattice;

type Randomness = Zeroizing<[u8; SECRET_LEN]>;

impl Family for Lattice {
    fn compute(&self, _: Library, item: (&Work, usize), value: &mut [u8]) -> Result<(), Status> {
        let mut seed = Randomness::default();
        if !item.0.kind().is_randomized() {
            return compute(item, value, |_| seed);
        }
        fill_random(&mut *seed).map_err(|_| Status::Failed)?;
        compute(item, value, |binding| lattice::randomness((&*seed, 0), item.0.scheme(), binding))
    }

    fn compute_as_gpu(
        &self,
        item: (&Work, usize),
        seed: (&[u8], u32),
        value: &mut [u8],
    ) -> Option<()> {
        compute(item, value, |binding| lattice::randomness(seed, item.0.scheme(), binding)).ok()
    }

    /// Without the private key, nothing of a ciphertext can be checked but that its key is valid.
    fn judge(&self, _: Library, (work, index): (&Work, usize), value: &[u8]) -> Option<bool> {
        let set = work.scheme().parameter_set().filter(|_| work.kind().is_randomized())?;
        let is_right = || {
            if work.operation() == Operation::Sign {
                let (message, key) = (set.message(work, index)?, set.private_key(work, index)?);
                let public = key.public_key().as_bytes();
                return Ok(set.verify(public, &message.mu(public, Some(key.public_key())), value));
            }
            let Some(Key::Private(key)) = work.shared_key(index) else {
                return Ok(set.is_public_key(set.public_key(work, index)?));
            };
            let ((ciphertext, secret), mut due) =
                (split_encapsulation(value), Randomness::default());
            set.decapsulate(key.danger_expanded(), ciphertext, &mut *due).ok_or(Status::Failed)?;
            Ok::<_, Status>(are_equal(&*due, secret))
        };
        Some(is_right().unwrap_or(false))
    }
}

/// Computes an item with the given rnd or m, as a published vector has them.
#[cfg(feature = "testing")]
pub fn danger_with_randomness(
    item: (&Work, usize),
    randomness: [u8; SECRET_LEN],
    value: &mut [u8],
) -> Result<(), Status> {
    compute(item, value, |_| randomness.into())
}

/// `draw` is shown what the randomness is to be bound to.
fn compute(
    (work, index): (&Work, usize),
    value: &mut [u8],
    draw: impl FnOnce(&[u8]) -> Randomness,
) -> Result<(), Status> {
    let set: &ParameterSet = work.scheme().parameter_set().ok_or(Status::Failed)?;
    match work.operation() {
        Operation::Sign => {
            let (message, key) = (set.message(work, index)?, set.private_key(work, index)?);
            let mu = message.mu(key.public_key().as_bytes(), Some(key.public_key()));
            set.sign(key.danger_expanded(), (&mu, &draw(&mu)), value).ok_or(Status::Failed)
        }
        Operation::Verify => {
            let (message, signature) = (set.message(work, index)?, set.operand(work, index)?);
            let key = set.public_key(work, index)?;
            let mu = message.mu(key, work.shared_key(index).map(Key::public_key));
            set.verify(key, &mu, signature).then_some(()).ok_or(Status::InvalidSignature)
        }
        Operation::Encapsulate => {
            let key = set.public_key(work, index)?;
            let hash = Hash::Sha3_256.digest(key).map_err(|_| Status::Failed)?;
            set.encapsulate(key, &draw(&hash), value).ok_or(Status::InvalidPublicKey)
        }
        Operation::Decapsulate => {
            let (ciphertext, key) = (set.operand(work, index)?, set.private_key(work, index)?);
            // AWS-LC reads it three times, and a caller's buffer could change between the decryption
            // and the comparison that guards the key.
            let ciphertext = std::hint::black_box(ciphertext.to_vec());
            set.decapsulate(key.danger_expanded(), &ciphertext, value)
                .ok_or(Status::InvalidPrivateKey)
        }
        _ => {
            value.copy_from_slice(set.private_key(work, index)?.public_key().as_bytes());
            Ok(())
        }
    }
}
