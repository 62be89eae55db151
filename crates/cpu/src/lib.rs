//! The CPU tier, on established libraries, and the host's handling of secret memory.
//!
//! This crate is internal.

pub mod arithmetic;
mod aws;
mod aws25519;
mod bip340;
mod ecdh;
mod eckcdsa;
mod ed25519;
mod libsecp;
mod locking;
mod low_s;
mod montgomery;
mod os;
mod portable;
mod presigned;
mod rsa;
mod rsa_model;
mod scalars;
mod signatures;
mod sm2_encryption;
mod sm2_signatures;
mod wiping;

use bytes::Bytes;
pub use locking::{Locked, lock_process, may_swap};
pub use os::{ForkGuard, SecretPages, forbid_core_dumps};
pub use presigned::{entry_len, finish_presigned};
use warpseal_core::{Batch, Error, MAX_WIDTH, Operation, Part, Results, Status, Tier, Work};
pub use wiping::{Wiping, WipingAllocator, wipe};

use crate::arithmetic::are_equal;

/// More stack than any of the libraries uses for one item.
pub const LIBRARY_STACK: usize = 32 << 10;

#[derive(Clone, Copy)]
struct Item<'a> {
    work: &'a Work,
    index: usize,
}

/// Which of a scheme's implementations does the work.
#[derive(Clone, Copy)]
enum Library {
    Fastest,
    /// RustCrypto's or dalek's, for what the fastest lacks and for a second opinion.
    Portable,
}

/// Computes every item of `part` on this thread.
pub fn run(part: &mut Part<'_>) {
    let work = part.work;
    leaving_no_trace::<LIBRARY_STACK, _>(|| {
        part.fill(|index, value| compute(Library::Fastest, Item { work, index }, value));
    });
}

/// Computes a whole batch on this thread, for a caller that has no engine.
pub fn run_batch(batch: Batch) -> Result<Results, Error> {
    let work = &Work::new(batch)?;
    let (mut statuses, mut values) = work.room();
    run(&mut Part { work, start: 0, statuses: &mut statuses, values: &mut values });
    let values = Bytes::from_owner(zeroize::Zeroizing::new(values));
    Ok(work.results(statuses.into(), values, Tier::Cpu))
}

/// Whether an item's status and value are right, by the fastest library. Of a ciphertext for a key
/// whose private half is not at hand, only the point can be checked, or for RSA the range.
pub fn confirm(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    let item = Item { work, index };
    leaving_no_trace::<LIBRARY_STACK, _>(|| confirm_by(Library::Fastest, item, status, value))
}

/// As [`confirm`], by RustCrypto or dalek. That shares no code with the GPU. Nor does it sign, verify
/// or agree as the CPU tier does on P-256, P-384, secp256k1 and Curve25519. RSA's
/// signatures are checked in plain big integers.
pub fn confirm_independently(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    confirm_by(Library::Portable, Item { work, index }, status, value)
}

/// Signs or encrypts an item with the given nonce, which for BIP-340 is the auxiliary randomness.
/// Nothing comes of a nonce that the scheme must pass over.
#[cfg(feature = "testing")]
pub fn danger_with_nonce(work: &Work, index: usize, nonce: &[u8]) -> Option<Vec<u8>> {
    let (item, mut value) = (Item { work, index }, vec![0; work.values_len(index..index + 1)]);
    let done = match work.operation() {
        Operation::Encrypt => sm2_encryption::encrypt_with_nonce(item, nonce, &mut value),
        _ => signatures::sign_with_nonce(item, nonce, &mut value),
    };
    done.ok().map(|()| value)
}

/// Runs `work` in frames of its own, then wipes `STACK` bytes of them. The libraries leave copies of
/// keys and nonces there.
pub fn leaving_no_trace<const STACK: usize, T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = apart(work);
    zeroize::zeroize_stack::<STACK>();
    result
}

fn compute(library: Library, item: Item<'_>, value: &mut [u8]) -> Result<(), Status> {
    let Item { work, index } = item;
    match work.operation() {
        _ if work.scheme().is_rsa() => rsa::compute(library, item, value),
        Operation::Sign => signatures::sign(library, item, value),
        Operation::Verify | Operation::Recover => {
            let signature = &mut [0; 2 * MAX_WIDTH + 1][..work.kind().signature_len()];
            work.input(index)?;
            work.signature(index, signature)?;
            match work.operation() {
                Operation::Verify => signatures::verify(library, item, signature),
                _ => signatures::recover(library, item, signature, value),
            }
        }
        Operation::PublicKey => {
            // Where only x is wanted, it follows the tag.
            let point = work.public_key(index)?;
            value.copy_from_slice(&point[usize::from(value.len() < point.len())..][..value.len()]);
            Ok(())
        }
        Operation::Agree => ecdh::agree(library, item, value),
        Operation::Encrypt => sm2_encryption::encrypt(item, value),
        Operation::Decrypt => sm2_encryption::decrypt(item.key(), &work.ciphertext(index)?, value),
        _ => Err(Status::Failed),
    }
}

fn confirm_by(library: Library, item: Item<'_>, status: Status, value: &[u8]) -> bool {
    let Item { work, index } = item;
    let mut expected = zeroize::Zeroizing::new(vec![0; work.values_len(index..index + 1)]);
    match (work.operation(), status) {
        (_, Status::Ok) if value.len() != expected.len() => return false,
        (Operation::Sign | Operation::Encrypt, Status::Ok) if work.scheme().is_rsa() => {
            return rsa::is_plausible(library, item, value);
        }
        (Operation::Sign, Status::Ok) if work.kind().nonce_hash.is_none() => {
            return signatures::verify(library, item, value).is_ok();
        }
        (Operation::Encrypt, Status::Ok) => return sm2_encryption::is_plausible(item, value),
        _ => {}
    }
    match compute(library, item, &mut expected) {
        Ok(()) => status == Status::Ok && are_equal(&expected, value),
        Err(failure) => status == failure && value.iter().all(|byte| *byte == 0),
    }
}

impl<'a> Item<'a> {
    fn key(self) -> &'a [u8] {
        self.work.raw_key(self.index)
    }

    /// Gives `take` the item's public key, in a valid encoding but perhaps off the curve. A signing
    /// item that brings its own key has it derived.
    fn with_public_key(self, take: impl FnOnce(&[u8]) -> Result<(), Status>) -> Result<(), Status> {
        if self.work.has_private_keys() {
            return take(&self.work.public_key(self.index)?);
        }
        let slot = &mut [0; 1 + 2 * MAX_WIDTH];
        let len = self.work.write_point(self.key(), slot).ok_or(Status::InvalidPublicKey)?;
        take(&slot[..len])
    }
}
