//! Scalar multiplications together. Scalars and points may both be secret.

use warpseal_batched::{Arithmetic, Integer, Point, Wiped};
use warpseal_core::Status;
use warpseal_core::arithmetic::{Calculation, Group, Item};
use warpseal_core::secrecy::verdict;

use crate::arithmetic::calculate;
use crate::curve25519::together::encode;
use crate::together::{Encoded, column};

/// The library takes what is not ordinary, and everything if there is no `curve`.
pub(crate) fn multiply<'a>(
    curve: Option<&dyn Arithmetic>,
    (group, calculation): (Group, Calculation),
    operands: impl Fn(usize) -> [Item<'a>; 2],
    values: &mut [u8],
    statuses: &mut [u8],
) {
    let (is_weierstrass, count) = (group.curve().is_weierstrass(), calculation.operands().len());
    let (mut taken, mut factors) = (Vec::new(), Wiped::with_capacity(statuses.len()));
    let values = values.chunks_mut(group.curve().point_len());
    for (index, (value, code)) in values.zip(statuses).enumerate() {
        let items = operands(index);
        if let (Some(curve), [Ok(scalar), Ok(point)]) = (curve, items) {
            let scalar = if is_weierstrass { Integer::from_be } else { Integer::from_le }(scalar);
            if verdict(scalar.is_below(curve.order().value())) {
                factors.push((scalar, point));
                *code = Status::Ok.code();
                taken.push(value);
                continue;
            }
        }
        let done =
            calculate(group, calculation, &items[..count], value).inspect_err(|_| value.fill(0));
        *code = done.err().unwrap_or(Status::Ok).code();
    }
    let Some(curve) = curve else { return };
    let scalars = column(&factors, |it| it.0);
    let products = match calculation {
        Calculation::Multiply if is_weierstrass => {
            curve.multiply(&scalars, &column(&factors, |it| read(it.1)))
        }
        Calculation::Multiply => {
            let compressed = column(&factors, |it| Encoded::split_edwards(it.1));
            curve.multiply(&scalars, &curve.decompress(&compressed))
        }
        _ => curve.multiply_base(&scalars),
    };
    for (value, product) in taken.into_iter().zip(&*products) {
        if is_weierstrass { write(product, value) } else { value.copy_from_slice(&encode(product)) }
    }
}

/// A point on a Weierstrass curve is uncompressed, and infinity is all zeros.
fn read(value: &[u8]) -> Point {
    let (x, y) = value[1..].split_at(value.len() / 2);
    Point { x: Integer::from_be(x), y: Integer::from_be(y) }
}

fn write(point: &Point, value: &mut [u8]) {
    let width = value.len() / 2;
    value[0] = (!point.is_infinity()).unwrap_u8() << 2;
    point.x.write_be(&mut value[1..=width]);
    point.y.write_be(&mut value[1 + width..]);
}
