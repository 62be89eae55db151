//! The family's schemes on the batched arithmetic.

mod bip340;
mod keys;
mod secrets;
mod signing;
mod verifying;

use warpseal_core::{Algorithm, Operation};

use crate::together::{Slot, Together};

pub(super) fn compute(together: Together<'_>, slots: &mut [Slot<'_>]) {
    let Together { curve, least, .. } = together;
    let work = slots[0].item.work;
    let is_schnorr = work.scheme().algorithm() == Algorithm::Bip340;
    match work.operation() {
        Operation::Verify if is_schnorr => bip340::verify(together, slots),
        Operation::Verify => verifying::verify(together, slots),
        Operation::Recover => verifying::recover(together, slots),
        operation if slots.len() < least.of(operation) => {}
        Operation::Sign if is_schnorr => bip340::sign(curve, slots),
        Operation::Sign => signing::sign(curve, slots),
        Operation::PublicKey => keys::derive(curve, slots),
        Operation::Agree => keys::agree(curve, slots),
        Operation::Encrypt => keys::encrypt(curve, slots),
        Operation::Decrypt => keys::decrypt(curve, slots),
        _ => {}
    }
}
