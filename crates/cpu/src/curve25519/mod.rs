//! Ed25519 and X25519 on the CPU: by AWS-LC, and for a second opinion by curve25519-dalek.

pub(crate) mod arithmetic;
mod aws;
mod ed25519;
pub(crate) mod together;

use curve25519_dalek::MontgomeryPoint;
use warpseal_core::{Algorithm, Kind, Operation, Status, Work};

use crate::curves::{Item, Signatures};
use crate::family::{Family, Library, are_equal};
use crate::together::{Least, Slot, Together};

pub(crate) struct Curve25519;

impl Family for Curve25519 {
    fn compute(
        &self,
        library: Library,
        item: (&Work, usize),
        value: &mut [u8],
    ) -> Result<(), Status> {
        let item = Item::new(item)?;
        let signatures: &dyn Signatures = match library {
            Library::Fastest => &ed25519::Aws,
            Library::Portable => &ed25519::Dalek,
        };
        match item.work.operation() {
            Operation::Sign => item.with_input(|input| signatures.sign(item, input, value)),
            Operation::Verify => item.with_signature(|signature| {
                item.with_input(|input| signatures.verify(item, input, signature))
            }),
            Operation::PublicKey => item.write_public_key(value),
            Operation::Agree => agree(library, item, value),
            _ => Err(Status::Failed),
        }
    }

    fn compute_together(&self, means: Together<'_>, slots: &mut [Slot<'_>]) {
        together::compute(means, slots);
    }

    fn least(&self, kind: Kind, has_vectors: bool) -> Least {
        match has_vectors && kind.scheme.algorithm() == Algorithm::Ed25519 {
            true => Least { generator: 3, point: 3 },
            false => Least::NEVER,
        }
    }
}

fn agree(library: Library, item: Item<'_>, secret: &mut [u8]) -> Result<(), Status> {
    let peer = item.work.peer(item.index)?.try_into().map_err(|_| Status::InvalidPublicKey)?;
    let key = item.key().try_into().map_err(|_| Status::InvalidPrivateKey)?;
    let shared = match library {
        Library::Fastest => aws::x25519(key, peer),
        Library::Portable => Some(MontgomeryPoint(*peer).mul_clamped(*key).0),
    };
    let shared = shared.filter(|shared| !are_equal(shared, &[0; 32]));
    secret.copy_from_slice(&shared.ok_or(Status::InvalidPublicKey)?);
    Ok(())
}
