//! The cases of batch arithmetic, straight on a lane and on the CPU.

use anyhow::Result;
use warpseal_core::arithmetic::{Calculation, Element, Group};
use warpseal_core::weierstrass::hash_to_curve::Hashing;
use warpseal_core::{Column, Status};
use warpseal_cpu::{Batcher, arithmetic as library};
use warpseal_gpu::Lane;
use warpseal_gpu::arithmetic::{Method, Program, Vector};

use crate::output::Output;

const DOMAIN: &[u8] = b"WARPSEAL-TIMING";

/// Each column has the integers of an operand, or the scalars whose multiples of G it is.
pub(crate) fn calculate(
    lane: &mut Lane,
    (group, calculation, method): (Group, Calculation, Method),
    columns: &[Column],
) -> Result<Output> {
    let (items, device) = (columns[0].len(), lane.device().clone());
    let new_vector = |element| Vector::new(&device, group, element, items);
    let compute = |lane: &mut Lane, calculation: Calculation, operands: &[&Vector], method| {
        let result = new_vector(calculation.result())?;
        let program = Program::new(calculation, operands, &result, Some(method))?;
        program.run(lane, 0..items, 0, |_, _| ())?;
        drop(program);
        anyhow::Ok(result)
    };
    let mut operands = Vec::new();
    for (element, column) in calculation.operands().iter().zip(columns) {
        let loaded = new_vector(as_loaded(*element))?;
        loaded.load(lane, 0..items, (column, None), 0, |_| ())?;
        operands.push(match element {
            Element::Point => {
                compute(lane, Calculation::MultiplyBase, &[&loaded], Method::Jacobian)?
            }
            _ => loaded,
        });
    }
    let result = compute(lane, calculation, &operands.iter().collect::<Vec<_>>(), method)?;
    read(lane, &result, items, calculation.result().value_len(group))
}

pub(crate) fn calculate_on_cpu(
    group: Group,
    calculation: Calculation,
    columns: &[Column],
) -> Output {
    let operand = |element: Element, bytes: &[u8]| {
        let (mut loaded, mut point) = (vec![0; bytes.len()], vec![0; element.value_len(group)]);
        library::load(group, as_loaded(element), bytes, &mut loaded)?;
        if element != Element::Point {
            return Ok(loaded);
        }
        library::calculate(group, Calculation::MultiplyBase, &[Ok(&loaded)], &mut point)?;
        Ok(point)
    };
    each(columns[0].len(), calculation.result().value_len(group), |index, value| {
        let operands = calculation.operands().iter().zip(columns);
        let operands = operands.map(|(it, column)| operand(*it, column.get(index).unwrap_or(&[])));
        let operands = operands.collect::<Result<Vec<_>, Status>>()?;
        let operands: Vec<_> = operands.iter().map(|operand| Ok(&operand[..])).collect();
        library::calculate(group, calculation, &operands, value)
    })
}

/// Multiplies the generator by the last column's scalars, and that by those of any column before.
pub(crate) fn multiply_together(batcher: &Batcher, group: Group, columns: &[Column]) -> Output {
    let (items, len) = (columns[0].len(), Element::Point.value_len(group));
    columns.iter().rev().fold(Output::default(), |points, scalars| {
        let (mut statuses, mut values) = (vec![0; items], vec![0; items * len]);
        let calculation = if points.values.is_empty() {
            Calculation::MultiplyBase
        } else {
            Calculation::Multiply
        };
        let operands = |at| {
            [scalars.get(at), points.values.get(at * len..(at + 1) * len)]
                .map(|it| Ok(it.unwrap_or_default()))
        };
        batcher.multiply((group, calculation), operands, &mut values, &mut statuses);
        Output { statuses, values }
    })
}

pub(crate) fn hash(lane: &mut Lane, messages: &Column) -> Result<Output> {
    let (group, items) = (Group::P256, messages.len());
    let points = Vector::new(lane.device(), group, Element::Point, items)?;
    points.hash(lane, 0..items, (messages, &Hashing::new(group, DOMAIN, true)?), 0, |_| ())?;
    read(lane, &points, items, Element::Point.value_len(group))
}

pub(crate) fn hash_on_cpu(messages: &Column) -> Result<Output> {
    let hashing = Hashing::new(Group::P256, DOMAIN, true)?;
    Ok(each(messages.len(), Element::Point.value_len(Group::P256), |index, value| {
        library::hash_to_curve(&hashing, messages.get(index).unwrap_or_default(), value)
    }))
}

fn as_loaded(operand: Element) -> Element {
    if operand == Element::Point { Element::Scalar } else { operand }
}

fn read(lane: &mut Lane, vector: &Vector, items: usize, value_len: usize) -> Result<Output> {
    let (mut statuses, mut values) = (vec![0; items], vec![0; items * value_len]);
    vector.read(lane, 0, &mut values, &mut statuses)?;
    Ok(Output { statuses, values })
}

fn each(
    items: usize,
    value_len: usize,
    compute: impl Fn(usize, &mut [u8]) -> Result<(), Status>,
) -> Output {
    let mut values = vec![0; items * value_len];
    let code = |(index, value)| compute(index, value).err().map_or(0, Status::code);
    Output { statuses: values.chunks_mut(value_len).enumerate().map(code).collect(), values }
}
