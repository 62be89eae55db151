//! Signing, verifying and recovering, by the libraries of each scheme.

use warpseal_core::{Algorithm, Status};

use super::libraries::implementation;
use super::{libsecp, low_s, portable};
use crate::curves::Item;
use crate::family::Library;

pub(super) fn sign(library: Library, item: Item<'_>, signature: &mut [u8]) -> Result<(), Status> {
    let scheme = item.work.scheme();
    let by_rfc6979 = item.work.options().deterministic && scheme.algorithm() == Algorithm::Ecdsa;
    let library = if by_rfc6979 { Library::Portable } else { library };
    item.with_input(|input| implementation(library, scheme)?.sign(item, input, signature))?;
    low_s::apply(item.work, signature);
    Ok(())
}

#[cfg(feature = "testing")]
pub(super) fn sign_with_nonce(item: Item<'_>, nonce: &[u8], out: &mut [u8]) -> Result<(), Status> {
    item.with_input(|input| {
        implementation(Library::Portable, item.work.scheme())?
            .sign_with_nonce(item, nonce, input, out)
    })
}

pub(super) fn verify(library: Library, item: Item<'_>, signature: &[u8]) -> Result<(), Status> {
    if !item.work.kind().recoverable {
        return verify_pair(library, item, signature);
    }
    let (found, scheme) = (&mut [0; 65], item.work.scheme());
    let recovered = recover(library, item, signature, found).and_then(|()| {
        item.with_public_key(|key| match scheme.is_same_key(key, found) {
            true => Ok(()),
            false => Err(Status::InvalidSignature),
        })
    });
    // A fault of the key comes first, and only a verification finds that.
    recovered.or_else(|failure| verify_pair(library, item, &signature[..64]).and(Err(failure)))
}

fn verify_pair(library: Library, item: Item<'_>, signature: &[u8]) -> Result<(), Status> {
    let scheme = item.work.scheme();
    item.with_input(|input| implementation(library, scheme)?.verify(item, input, signature))?;
    low_s::check(item.work, signature)
}

/// Only secp256k1 recovers.
pub(super) fn recover(
    library: Library,
    item: Item<'_>,
    signature: &[u8],
    point: &mut [u8],
) -> Result<(), Status> {
    let (pair, id) = (&signature[..64], signature[64]);
    low_s::check(item.work, pair)?;
    item.with_input(|digest| {
        let found = match library {
            Library::Fastest => libsecp::recover(digest, pair, id),
            Library::Portable => portable::recover(digest, pair, id),
        };
        point.copy_from_slice(&found.ok_or(Status::InvalidSignature)?);
        Ok(())
    })
}
