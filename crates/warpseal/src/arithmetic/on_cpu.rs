//! Batch arithmetic on the CPU tier, which stores a vector in the encoding that `read` returns.

use std::sync::atomic::Ordering;

use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::weierstrass::hash_to_curve::Hashing;
use warpseal_core::{Column, Error, Status, Tier};
use warpseal_cpu::arithmetic as library;

use super::vector::{Storage, Vector, check_memory};
use super::{Arithmetic, Output};

/// Items per piece: enough work to be worth starting a thread for.
const MULTIPLICATIONS: usize = 4;
const OTHER_ITEMS: usize = 256;

pub(super) fn load(
    handle: &Arithmetic,
    element: Element,
    column: &Column,
    failures: Option<&[u8]>,
) -> Result<Vector, Error> {
    make(handle, element, column.len(), OTHER_ITEMS, |index, value| {
        load_item(handle, element, (column, failures), index, value)
    })
}

/// An item keeps the status that it has in `failures`, if those are given.
pub(super) fn load_item(
    handle: &Arithmetic,
    element: Element,
    (column, failures): (&Column, Option<&[u8]>),
    index: usize,
    value: &mut [u8],
) -> Result<(), Status> {
    match failures.map_or(Status::Ok, |failures| Status::from_code(failures[index])) {
        Status::Ok => {
            library::load(handle.group, element, column.get(index).unwrap_or_default(), value)
        }
        failure => Err(failure),
    }
}

pub(super) fn hash(
    handle: &Arithmetic,
    hashing: &Hashing<'_>,
    messages: &Column,
) -> Result<Vector, Error> {
    make(handle, Element::Point, messages.len(), MULTIPLICATIONS, |index, value| {
        library::hash_to_curve(hashing, messages.get(index).unwrap_or_default(), value)
    })
}

pub(super) fn calculate(
    handle: &Arithmetic,
    calculation: Calculation,
    operands: &[Vector],
    len: usize,
) -> Result<Vector, Error> {
    let (first, last) = (operands[0].read()?, operands[operands.len() - 1].read()?);
    let piece = if calculation.is_scalar_multiplication() { MULTIPLICATIONS } else { OTHER_ITEMS };
    make(handle, calculation.result(), len, piece, |index, value| {
        let items = [&first, &last].map(|operand| operand.item(index.min(operand.len() - 1)));
        library::calculate(handle.group, calculation, &items[..operands.len()], value)
    })
}

fn make(
    handle: &Arithmetic,
    element: Element,
    len: usize,
    piece: usize,
    compute: impl Fn(usize, &mut [u8]) -> Result<(), Status> + Sync,
) -> Result<Vector, Error> {
    check_memory(len, element.value_len(handle.group))?;
    let output = Output::new(handle.shared()?, len, element.value_len(handle.group));
    let items = output.compute(piece, Tier::Cpu, |index, value| match &handle.abandoned {
        Some(abandoned) if abandoned.load(Ordering::Relaxed) => Err(Status::Expired),
        _ => compute(index, value),
    });
    Ok(Vector::new(handle, element, len, Storage::Host(items?)))
}
