//! Computes items, and confirms those of another tier, by their family.

use bytes::Bytes;
use warpseal_core::{Batch, Error, Part, Results, Scheme, Status, Tier, Work};

use crate::family::{Family, Library, are_equal};
use crate::secret_memory::{LIBRARY_STACK, SHALLOW_STACK, leaving_no_trace};
use crate::{curve25519, lattice, rsa, symmetric, weierstrass};

pub(crate) fn family_of(scheme: Scheme) -> &'static dyn Family {
    match scheme.family() {
        warpseal_core::Family::Weierstrass => &weierstrass::Weierstrass,
        warpseal_core::Family::Curve25519 => &curve25519::Curve25519,
        warpseal_core::Family::Rsa => &rsa::Rsa,
        warpseal_core::Family::Lattice => &lattice::Lattice,
        warpseal_core::Family::Symmetric => &symmetric::Symmetric,
    }
}

/// Computes every item of `part` on this thread, by the fastest library.
pub fn run(part: &mut Part<'_>) {
    let (family, kind) = (family_of(part.work.scheme()), part.work.kind());
    match family.uses_deep_stack(kind) {
        true => leaving_no_trace::<LIBRARY_STACK, _>(|| family.compute_all(part)),
        false => leaving_no_trace::<SHALLOW_STACK, _>(|| family.compute_all(part)),
    }
}

/// Writes the value of a randomized item that has this `place` in a GPU's launch with this `seed`, so
/// that it can be rechecked while the kernels still run. It is only compared, and never released.
/// Returns `None` if the family cannot do that, or if the item fails.
pub fn compute_as_gpu(
    item: (&Work, usize),
    (seed, place): (&[u8], u32),
    value: &mut [u8],
) -> Option<()> {
    let family = Some(family_of(item.0.scheme())).filter(|_| !seed.is_empty())?;
    leaving_no_trace::<LIBRARY_STACK, _>(|| family.compute_as_gpu(item, (seed, place), value))
}

/// Computes a whole batch on this thread, for a caller that has no engine.
pub fn run_batch(batch: Batch) -> Result<Results, Error> {
    let work = &Work::new(batch)?;
    let (mut statuses, mut values) = work.buffers();
    run(&mut Part { work, start: 0, statuses: &mut statuses, values: &mut values });
    let values = Bytes::from_owner(zeroize::Zeroizing::new(values));
    Ok(work.results(statuses.into(), values, Tier::Cpu))
}

/// Whether an item's status and value are right, by the fastest library. Of a ciphertext for a key
/// whose private half is not at hand, only the point can be checked, or for RSA the range.
pub fn confirm(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    let item = (work, index);
    leaving_no_trace::<LIBRARY_STACK, _>(|| confirm_by(Library::Fastest, item, status, value))
}

/// As [`confirm`], by RustCrypto or dalek. That shares no code with the GPU. Nor does it sign, verify
/// or agree as the CPU tier does on P-256, P-384, P-521, secp256k1 and Curve25519. RSA's
/// signatures are checked in plain big integers. ML-DSA and ML-KEM have only AWS-LC.
pub fn confirm_independently(work: &Work, index: usize, status: Status, value: &[u8]) -> bool {
    confirm_by(Library::Portable, (work, index), status, value)
}

fn confirm_by(library: Library, item: (&Work, usize), status: Status, value: &[u8]) -> bool {
    let ((work, index), family) = (item, family_of(item.0.scheme()));
    let mut expected = zeroize::Zeroizing::new(vec![0; work.values_len(index..index + 1)]);
    if status == Status::Ok {
        if value.len() != expected.len() {
            return false;
        }
        if let Some(is_right) = family.judge(library, item, value) {
            return is_right;
        }
    }
    match family.compute(library, item, &mut expected) {
        Ok(()) => status == Status::Ok && are_equal(&expected, value),
        Err(failure) => status == failure && value.iter().all(|byte| *byte == 0),
    }
}
