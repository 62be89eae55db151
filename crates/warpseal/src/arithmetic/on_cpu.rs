//! Batch arithmetic on the CPU tier, which stores a vector in the encoding that `read` returns.

use std::sync::atomic::Ordering;

use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::weierstrass::hash_to_curve::Hashing;
use warpseal_core::{Column, Error, Status, Tier};
use warpseal_cpu::arithmetic as library;

use super::vector::{Storage, Vector, check_memory};
use super::{Arithmetic, Output};

/// Items per piece: enough work to be worth starting a thread for.
const HASHES: usize = 4;
const MULTIPLICATIONS: usize = 64;
const OTHER_ITEMS: usize = 256;
const UNCOMPRESSED_POINTS: usize = 2048;
const INTEGERS: usize = 16_384;

pub(super) fn load(
    handle: &Arithmetic,
    element: Element,
    column: &Column,
    failures: Option<&[u8]>,
) -> Result<Vector, Error> {
    let curve = handle.group.curve();
    let is_whole = curve.is_weierstrass() && column.width() == Some(curve.point_len());
    let piece = match element {
        Element::Point if is_whole => UNCOMPRESSED_POINTS,
        Element::Point => OTHER_ITEMS,
        _ => INTEGERS,
    };
    make(handle, element, column.len(), piece, |index, value| {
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
    make(handle, Element::Point, messages.len(), HASHES, |index, value| {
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
    let items =
        |index: usize| [&first, &last].map(|operand| operand.item(index.min(operand.len() - 1)));
    if !calculation.is_scalar_multiplication() {
        return make(handle, calculation.result(), len, OTHER_ITEMS, |index, value| {
            library::calculate(handle.group, calculation, &items(index)[..operands.len()], value)
        });
    }
    let batcher = &handle.shared()?.services.scheduler.batcher;
    let output = output(handle, Element::Point, len)?;
    let products = output.compute_pieces(MULTIPLICATIONS, Tier::Cpu, |start, values, statuses| {
        if is_abandoned(handle) {
            values.fill(0);
            return statuses.fill(Status::Expired.code());
        }
        batcher.multiply((handle.group, calculation), |at| items(start + at), values, statuses);
    });
    Ok(Vector::new(handle, Element::Point, len, Storage::Host(products?)))
}

fn make(
    handle: &Arithmetic,
    element: Element,
    len: usize,
    piece: usize,
    compute: impl Fn(usize, &mut [u8]) -> Result<(), Status> + Sync,
) -> Result<Vector, Error> {
    let items = output(handle, element, len)?.compute(piece, Tier::Cpu, |index, value| {
        if is_abandoned(handle) { Err(Status::Expired) } else { compute(index, value) }
    });
    Ok(Vector::new(handle, element, len, Storage::Host(items?)))
}

fn output(handle: &Arithmetic, element: Element, len: usize) -> Result<Output<'_>, Error> {
    check_memory(len, element.value_len(handle.group))?;
    Ok(Output::new(handle.shared()?, len, element.value_len(handle.group)))
}

fn is_abandoned(handle: &Arithmetic) -> bool {
    handle.abandoned.as_ref().is_some_and(|abandoned| abandoned.load(Ordering::Relaxed))
}
