//! The choice between s and n - s, which are equally valid. A signature is public.

use crypto_bigint::U576;
use warpseal_core::secrecy::declassify;
use warpseal_core::{CurveWork, Status};

/// Refuses a high s, if the work wants a low one.
pub(super) fn check(work: CurveWork<'_>, signature: &[u8]) -> Result<(), Status> {
    let too_high = work.kind().low_s && s_of(work, signature) > order(work).shr_vartime(1);
    if too_high { Err(Status::InvalidSignature) } else { Ok(()) }
}

/// Lowers the s of a signature, if the work wants that. Its point then has the other y.
pub(super) fn apply(work: CurveWork<'_>, signature: &mut [u8]) {
    // It is released, or equals one that is, and either s gives the other.
    if work.kind().low_s && check(work, declassify(signature)).is_err() {
        let (low, width) = (order(work).wrapping_sub(&s_of(work, signature)), work.curve.width);
        signature[width..2 * width].copy_from_slice(&low.to_be_bytes()[U576::BYTES - width..]);
        signature[2 * width..].iter_mut().for_each(|recovery_id| *recovery_id ^= 1);
    }
}

fn s_of(work: CurveWork<'_>, signature: &[u8]) -> U576 {
    let width = work.curve.width;
    widened(&signature[width..2 * width])
}

fn order(work: CurveWork<'_>) -> U576 {
    widened(work.curve.order)
}

fn widened(bytes: &[u8]) -> U576 {
    let mut wide = [0; U576::BYTES];
    wide[U576::BYTES - bytes.len()..].copy_from_slice(bytes);
    U576::from_be_slice(&wide)
}
