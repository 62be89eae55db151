//! Tells the format of a signature from its bytes. Only the command line guesses.

use warpseal::{Hash, Operation, Scheme, SignatureFormat};

pub fn guess_format(scheme: Scheme, hash: Hash, signature: &[u8]) -> SignatureFormat {
    let Some(fixed_len) = scheme.fixed_signature_len(hash).filter(|_| scheme.row().has_der) else {
        return SignatureFormat::Fixed;
    };
    let is_der = || SignatureFormat::Der.decode(signature, &mut [0; 2], 1).is_ok();
    match signature.len().checked_sub(fixed_len) {
        Some(0) => SignatureFormat::Fixed,
        Some(1) if scheme.offers(Operation::Recover) && !is_der() => SignatureFormat::Recoverable,
        _ => SignatureFormat::Der,
    }
}
