//! ECDH: by AWS-LC or libsecp256k1 where they have the curve, and else by RustCrypto.

use aws_lc_rs::agreement::{self, Algorithm, ParsedPublicKey, UnparsedPublicKey};
use warpseal_core::secrecy::unwatched;
use warpseal_core::{Key, Scheme, Status};
use zeroize::Zeroizing;

use super::{libraries, libsecp};
use crate::curves::Item;
use crate::family::Library;

pub(super) fn agree(library: Library, item: Item<'_>, secret: &mut [u8]) -> Result<(), Status> {
    let (curve, key, peer) = (item.work.curve, item.key(), item.work.peer(item.index)?);
    match (library, libraries::agreement(item.work.scheme())) {
        (Library::Fastest, Some(algorithm)) => by_aws(algorithm, item, peer, secret)?,
        (Library::Fastest, None) if item.work.scheme() == Scheme::EcdhSecp256k1 => {
            let peer =
                secp256k1::PublicKey::from_slice(peer).map_err(|_| Status::InvalidPublicKey)?;
            let key = libsecp::secret_key(key)?;
            let point = unwatched(|| secp256k1::ecdh::shared_secret_point(&peer, &key));
            secret.copy_from_slice(&point[..32]);
        }
        _ => {
            let peer = curve.decompress(peer).ok_or(Status::InvalidPublicKey)?;
            let point =
                Zeroizing::new(curve.multiply(key, &peer).ok_or(Status::InvalidPrivateKey)?);
            secret.copy_from_slice(&point[1..=curve.width]);
        }
    }
    Ok(())
}

fn by_aws(
    algorithm: &'static Algorithm,
    item: Item<'_>,
    peer: &[u8],
    secret: &mut [u8],
) -> Result<(), Status> {
    let peer = ParsedPublicKey::try_from(UnparsedPublicKey::new(algorithm, peer));
    let peer = peer.map_err(|_| Status::InvalidPublicKey)?;
    let make = || unwatched(|| agreement::PrivateKey::from_private_key(algorithm, item.key()).ok());
    let own;
    let key = match item
        .work
        .shared_key(item.index)
        .and_then(Key::private_key)
        .and_then(|key| key.prepared(make))
    {
        Some(prepared) => prepared,
        None => {
            own = make();
            &own
        }
    };
    let key = key.as_ref().ok_or(Status::InvalidPrivateKey)?;
    let keep = |shared: &[u8]| {
        secret.copy_from_slice(shared);
        Ok(())
    };
    unwatched(|| agreement::agree(key, peer, Status::Failed, keep))
}
