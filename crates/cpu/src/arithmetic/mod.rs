//! Batch arithmetic on the CPU, an item at a time, by RustCrypto or dalek. Values are bytes as they
//! are read back. Callers wipe the stack with [`leaving_no_trace`](crate::leaving_no_trace).

pub(crate) mod library;

use std::marker::PhantomData;

use warpseal_core::Status;
use warpseal_core::arithmetic::{Calculation, Element, Group, Item};

use self::library::Library;
use crate::curve25519::arithmetic::Dalek;
pub use crate::family::are_equal;
use crate::weierstrass::arithmetic::RustCrypto;
pub use crate::weierstrass::arithmetic::{hash_to_curve, is_sm2_key, sm2_multiply_add};

/// Validates `bytes`, and writes them to `value` in the form that is read back. On failure, `value`
/// is unchanged.
pub fn load(group: Group, element: Element, bytes: &[u8], value: &mut [u8]) -> Result<(), Status> {
    // A whole value may be a secret result, so the library judges its form with no branch.
    let has_form = bytes.len() == element.value_len(group) || element.has_form(group, bytes);
    let is_valid = has_form && library(group).load(element, bytes, value);
    if is_valid { Ok(()) } else { Err(element.invalid()) }
}

/// Writes the result to `value`, which is unchanged on failure. If operands have failed, the first
/// one's status is returned.
pub fn calculate(
    group: Group,
    calculation: Calculation,
    operands: &[Item<'_>],
    value: &mut [u8],
) -> Result<(), Status> {
    let (first, last) = (operands[0]?, operands[operands.len() - 1]?);
    library(group).calculate(calculation, first, last, value)
}

fn library(group: Group) -> &'static dyn Library {
    match group {
        Group::P224 => &RustCrypto::<p224::NistP224>(PhantomData),
        Group::P256 => &RustCrypto::<p256::NistP256>(PhantomData),
        Group::P384 => &RustCrypto::<p384::NistP384>(PhantomData),
        Group::Secp256k1 => &RustCrypto::<k256::Secp256k1>(PhantomData),
        Group::BrainpoolP256r1 => &RustCrypto::<bp256::BrainpoolP256r1>(PhantomData),
        Group::Sm2 => &RustCrypto::<sm2::Sm2>(PhantomData),
        Group::Edwards25519 => &Dalek,
        _ => unreachable!("every group has a row here"),
    }
}
