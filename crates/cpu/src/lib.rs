//! The CPU tier, on established libraries, and the host's handling of secret memory.
//!
//! This crate is internal.

pub mod arithmetic;
mod aws;
mod ecdh;
mod libsecp;
mod low_s;
mod os;
mod portable;
mod presigned;

pub use os::{ForkGuard, SecretPages, forbid_core_dumps};
pub use presigned::{entry_len, finish_presigned};
use warpseal_core::{MAX_WIDTH, Operation, Part, Scheme, Status, Work};

use crate::portable::Portable;

/// More stack than any of the libraries uses for one item.
pub const LIBRARY_STACK: usize = 32 << 10;

/// Signing and verifying on one curve. Digests are integers of the curve's width, and signatures
/// are in the fixed format.
trait Signatures: Sync {
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status>;
    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status>;
}

#[derive(Clone, Copy)]
struct Item<'a> {
    work: &'a Work,
    index: usize,
}

/// The implementations of a scheme.
struct Libraries {
    /// The fastest, which does the work.
    fastest: &'static dyn Signatures,
    /// RustCrypto's, for what the fastest lacks and for a second opinion.
    portable: &'static dyn portable::WithNonce,
}

/// Which of a scheme's implementations does the work.
#[derive(Clone, Copy)]
enum Library {
    Fastest,
    Portable,
}

fn libraries(scheme: Scheme) -> Libraries {
    const P224: &Portable<p224::NistP224> = &Portable::NEW;
    const BRAINPOOL: &Portable<bp256::BrainpoolP256r1> = &Portable::NEW;
    let (fastest, portable): (&dyn Signatures, &dyn portable::WithNonce) = match scheme {
        Scheme::EcdsaP224 => (P224, P224),
        Scheme::EcdsaP256 => (&aws::P256, &Portable::<p256::NistP256>::NEW),
        Scheme::EcdsaP384 => (&aws::P384, &Portable::<p384::NistP384>::NEW),
        Scheme::EcdsaSecp256k1 => (&libsecp::Ecdsa, &Portable::<k256::Secp256k1>::NEW),
        Scheme::EcdsaBrainpoolP256r1 => (BRAINPOOL, BRAINPOOL),
        _ => unreachable!("every scheme that signs has a row here"),
    };
    Libraries { fastest, portable }
}

impl Library {
    fn signatures(self, scheme: Scheme) -> &'static dyn Signatures {
        match self {
            Self::Fastest => libraries(scheme).fastest,
            Self::Portable => libraries(scheme).portable,
        }
    }
}

/// Computes every item of `part` on this thread.
pub fn run(part: &mut Part<'_>) {
    let work = part.work;
    leaving_no_trace::<LIBRARY_STACK, _>(|| {
        part.fill(|index, value| compute(Library::Fastest, Item { work, index }, value));
    });
}

/// Whether an item's status and value are right, by the fastest library.
pub fn confirm(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    let item = Item { work, index };
    leaving_no_trace::<LIBRARY_STACK, _>(|| confirm_by(Library::Fastest, item, status, value))
}

/// As [`confirm`], by RustCrypto. That shares no code with the GPU, nor with the CPU tier on P-256,
/// P-384 and secp256k1.
pub fn confirm_independently(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    confirm_by(Library::Portable, Item { work, index }, status, value)
}

/// Signs an item with the given nonce.
#[cfg(feature = "testing")]
pub fn danger_sign_with_nonce(work: &Work, index: usize, nonce: &[u8]) -> Result<Vec<u8>, Status> {
    let (mut digest, mut signature) = (vec![0; work.curve().width], vec![0; work.value_len()]);
    work.digest(index, &mut digest)?;
    let portable = libraries(work.scheme()).portable;
    portable.sign_with_nonce(work.raw_key(index), nonce, &digest, &mut signature)?;
    Ok(signature)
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
    let (scheme, width) = (work.scheme(), work.curve().width);
    let digest = &mut [0; MAX_WIDTH][..width];
    match work.operation() {
        Operation::Sign => {
            work.digest(index, digest)?;
            match work.kind().nonce_hash {
                Some(hash) => libraries(scheme).portable.sign_rfc6979(
                    hash,
                    work.raw_key(index),
                    digest,
                    value,
                ),
                None => library.signatures(scheme).sign(item, digest, value),
            }?;
            low_s::apply(work, value);
            Ok(())
        }
        Operation::Verify => {
            let signature = &mut [0; 2 * MAX_WIDTH][..2 * width];
            work.digest(index, digest)?;
            work.signature(index, signature)?;
            verify(library, item, digest, signature)
        }
        Operation::PublicKey => {
            let point = work.curve().multiply_base(work.raw_key(index));
            value.copy_from_slice(&point.ok_or(Status::InvalidPrivateKey)?);
            Ok(())
        }
        Operation::Agree => ecdh::agree(library, item, value),
        _ => Err(Status::Failed),
    }
}

fn verify(library: Library, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
    library.signatures(item.work.scheme()).verify(item, digest, signature)?;
    if low_s::is_too_high(item.work, signature) { Err(Status::InvalidSignature) } else { Ok(()) }
}

fn confirm_by(library: Library, item: Item<'_>, status: Status, value: &[u8]) -> bool {
    let Item { work, index } = item;
    let random = work.operation() == Operation::Sign && !work.options().deterministic;
    if random && status == Status::Ok {
        let digest = &mut [0; MAX_WIDTH][..work.curve().width];
        return work
            .digest(index, digest)
            .and_then(|()| verify(library, item, digest, value))
            .is_ok();
    }
    let mut expected = zeroize::Zeroizing::new(vec![0; work.value_len()]);
    match compute(library, item, &mut expected) {
        Ok(()) => {
            status == Status::Ok
                && aws_lc_rs::constant_time::verify_slices_are_equal(&expected, value).is_ok()
        }
        Err(failure) => status == failure && value.iter().all(|byte| *byte == 0),
    }
}

impl Item<'_> {
    /// Gives `take` the item's public key, in a valid encoding but perhaps off the curve. A signing
    /// item that brings its own key has it derived.
    fn with_public_key(self, take: impl FnOnce(&[u8]) -> Result<(), Status>) -> Result<(), Status> {
        let (curve, raw) = (self.work.curve(), self.work.raw_key(self.index));
        match self.work.shared_key(self.index) {
            Some(key) => take(key.public_key().as_bytes()),
            None if self.work.has_private_keys() => {
                take(&curve.multiply_base(raw).ok_or(Status::InvalidPrivateKey)?)
            }
            None if curve.is_point_encoding(raw) => take(raw),
            None => Err(Status::InvalidPublicKey),
        }
    }
}
