//! The choice between the two fields of Curve25519.

use crate::curves::shape::Shape;
use crate::driver::{DeviceInfo, Kernel};

/// How a GPU's heavy kernels compute modulo 2^255 - 19.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field25519 {
    /// In eight limbs of 32 bits.
    Integer,
    /// In five doubles, by fused multiply-adds. Consumer cards are very slow at that.
    Double,
}

/// The steps that `kernels/entry/curve25519.cuh` has for both fields.
const HEAVY: [&str; 4] =
    ["multiply_base", "multiply_point", "multiply_twice_vartime", "climb_ladder"];

/// The compute capabilities and steps at which doubles are the faster. docs/performance.md has the
/// measurements. Other cards have not been measured, and take integers. Before adding one, have
/// scripts/check-spills cover it: on sm_80 these kernels spill.
const DOUBLES_WIN: &[(u32, &str)] =
    &[(90, "multiply_base"), (90, "multiply_point"), (90, "climb_ladder")];

/// The kernel in the `forced` field, or else in the faster for this card, and its shape.
pub(crate) fn choose(
    (kernel, shape): (Kernel, Shape),
    forced: Option<Field25519>,
    info: &DeviceInfo,
) -> (Kernel, Shape) {
    let in_doubles = || match forced {
        Some(field) => field == Field25519::Double && HEAVY.contains(&kernel.step),
        None => DOUBLES_WIN.contains(&(info.architecture, kernel.step)),
    };
    if kernel.module != "curve25519" || !in_doubles() {
        return (kernel, shape);
    }
    let shape = if kernel.step == "multiply_point" { Shape::TwoBlocks } else { shape };
    (Kernel { module: "curve25519_double", ..kernel }, shape)
}
