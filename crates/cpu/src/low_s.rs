//! The choice between s and n - s, which are equally valid. A signature is public.

use crypto_bigint::U384;
use warpseal_core::{MAX_WIDTH, Work};

/// Whether the work wants a low s, and this signature's is not.
pub(crate) fn is_too_high(work: &Work, signature: &[u8]) -> bool {
    work.kind().low_s && s_of(signature) > order(work).shr_vartime(1)
}

/// Lowers the s of a signature, if the work wants that.
pub(crate) fn apply(work: &Work, signature: &mut [u8]) {
    if is_too_high(work, signature) {
        let (low, width) = (order(work).wrapping_sub(&s_of(signature)), signature.len() / 2);
        signature[width..].copy_from_slice(&low.to_be_bytes()[MAX_WIDTH - width..]);
    }
}

fn s_of(signature: &[u8]) -> U384 {
    widened(&signature[signature.len() / 2..])
}

fn order(work: &Work) -> U384 {
    widened(work.curve().order)
}

fn widened(bytes: &[u8]) -> U384 {
    let mut wide = [0; MAX_WIDTH];
    wide[MAX_WIDTH - bytes.len()..].copy_from_slice(bytes);
    U384::from_be_slice(&wide)
}
