//! Signing, verifying and recovering, by the libraries of each scheme.

use warpseal_core::{Algorithm, MAX_WIDTH, Scheme, Status};

use crate::eckcdsa::Eckcdsa;
use crate::portable::{self, Portable};
use crate::sm2_signatures::Sm2;
use crate::{Item, Library, aws, bip340, ed25519, libsecp, low_s};

/// One scheme. An input is a digest as an integer of the curve's width, or else a whole message.
/// Signatures are never in DER.
pub(crate) trait Signatures: Sync {
    fn sign(&self, item: Item<'_>, input: &[u8], signature: &mut [u8]) -> Result<(), Status>;
    fn verify(&self, item: Item<'_>, input: &[u8], signature: &[u8]) -> Result<(), Status>;

    /// Fails if the nonce is unusable, and where the implementation gives no say in it.
    fn sign_with_nonce(
        &self,
        _item: Item<'_>,
        _nonce: &[u8],
        _input: &[u8],
        _signature: &mut [u8],
    ) -> Result<(), Status> {
        Err(Status::Failed)
    }
}

/// The fastest implementation of a scheme, and the portable one.
fn libraries(scheme: Scheme) -> (&'static dyn Signatures, &'static dyn Signatures) {
    let only = |portable: &'static dyn Signatures| (portable, portable);
    match scheme {
        Scheme::EcdsaP224 => only(&Portable::<p224::NistP224>::NEW),
        Scheme::EcdsaP256 => (&aws::P256, &Portable::<p256::NistP256>::NEW),
        Scheme::EcdsaP384 => (&aws::P384, &Portable::<p384::NistP384>::NEW),
        Scheme::EcdsaSecp256k1 => (&libsecp::Ecdsa, &Portable::<k256::Secp256k1>::NEW),
        Scheme::EcdsaBrainpoolP256r1 => only(&Portable::<bp256::BrainpoolP256r1>::NEW),
        Scheme::Sm2 => only(&Sm2),
        Scheme::EckcdsaP224 => only(&Eckcdsa::<p224::NistP224>::NEW),
        Scheme::EckcdsaP256 => only(&Eckcdsa::<p256::NistP256>::NEW),
        Scheme::Bip340 => (&bip340::Libsecp, &bip340::RustCrypto),
        Scheme::Ed25519 | Scheme::Ed25519ph | Scheme::Ed25519ctx => {
            (&ed25519::Aws, &ed25519::Dalek)
        }
        _ => unreachable!("every scheme that signs has a row here"),
    }
}

fn implementation(library: Library, scheme: Scheme) -> &'static dyn Signatures {
    match library {
        Library::Fastest => libraries(scheme).0,
        Library::Portable => libraries(scheme).1,
    }
}

fn with_input(
    Item { work, index }: Item<'_>,
    take: impl FnOnce(&[u8]) -> Result<(), Status>,
) -> Result<(), Status> {
    if work.scheme().signs_whole_messages() {
        let message = work.input(index)?;
        return match work.kind().hash {
            Some(hash) => take(&hash.digest(message).map_err(|_| Status::InvalidDigest)?),
            // Signing reads it twice, and a change in between would reveal the key. A caller's
            // buffer can change, if it maps a file.
            None if work.has_private_keys() => take(&std::hint::black_box(message.to_vec())),
            None => take(message),
        };
    }
    let digest = &mut [0; MAX_WIDTH][..work.curve().width];
    work.digest(index, digest)?;
    take(digest)
}

pub(crate) fn sign(library: Library, item: Item<'_>, signature: &mut [u8]) -> Result<(), Status> {
    let scheme = item.work.scheme();
    let by_rfc6979 = item.work.options().deterministic && scheme.algorithm() == Algorithm::Ecdsa;
    let library = if by_rfc6979 { Library::Portable } else { library };
    with_input(item, |input| implementation(library, scheme).sign(item, input, signature))?;
    low_s::apply(item.work, signature);
    Ok(())
}

#[cfg(feature = "testing")]
pub(crate) fn sign_with_nonce(item: Item<'_>, nonce: &[u8], out: &mut [u8]) -> Result<(), Status> {
    with_input(item, |input| {
        libraries(item.work.scheme()).1.sign_with_nonce(item, nonce, input, out)
    })
}

pub(crate) fn verify(library: Library, item: Item<'_>, signature: &[u8]) -> Result<(), Status> {
    if !item.work.kind().recoverable {
        return verify_pair(library, item, signature);
    }
    let (found, curve) = (&mut [0; 65], item.work.curve());
    let recovered = recover(library, item, signature, found).and_then(|()| {
        item.with_public_key(|key| match curve.encodes(key, found) {
            true => Ok(()),
            false => Err(Status::InvalidSignature),
        })
    });
    // A fault of the key comes first, and only a verification finds that.
    recovered.or_else(|failure| verify_pair(library, item, &signature[..64]).and(Err(failure)))
}

fn verify_pair(library: Library, item: Item<'_>, signature: &[u8]) -> Result<(), Status> {
    let scheme = item.work.scheme();
    with_input(item, |input| implementation(library, scheme).verify(item, input, signature))?;
    low_s::check(item.work, signature)
}

/// Only secp256k1 recovers.
pub(crate) fn recover(
    library: Library,
    item: Item<'_>,
    signature: &[u8],
    point: &mut [u8],
) -> Result<(), Status> {
    let (pair, id) = (&signature[..64], signature[64]);
    low_s::check(item.work, pair)?;
    with_input(item, |digest| {
        let found = match library {
            Library::Fastest => libsecp::recover(digest, pair, id),
            Library::Portable => portable::recover(digest, pair, id),
        };
        point.copy_from_slice(&found.ok_or(Status::InvalidSignature)?);
        Ok(())
    })
}
