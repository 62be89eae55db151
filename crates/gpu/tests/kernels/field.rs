use num_bigint::BigUint;
use warpseal_gpu::Lane;
use warpseal_gpu::testing::Columns;
use warpseal_testkit::model::{CURVES, Curve, below, bytes, carry_pattern, integer};

use crate::{family, lanes, probe};

/// Two residues' limbs, and an integer of twice their width.
pub type Operands = (BigUint, BigUint, BigUint);

pub fn check(lane: &mut Lane, curve: &Curve, step: &str, m: &BigUint, cases: &[Operands]) {
    let width = curve.width;
    let radix = curve.radix(m);
    let radix_inverse = radix.modinv(m).unwrap();
    for cases in cases.chunks(768) {
        let pairs = cases.iter().flat_map(|(a, b, _)| [bytes(a, width), bytes(b, width)].concat());
        let wide = cases.iter().flat_map(|(_, _, wide)| bytes(wide, 2 * width));
        let (inputs, signatures): (Vec<_>, Vec<_>) = (pairs.collect(), wide.collect());
        let columns = Columns { inputs: &inputs, signatures: &signatures, ..Columns::default() };
        let steps = [probe(curve, step)];
        let (values, _) =
            lane.run_bare(family(curve), &steps, cases.len(), columns, 9 * width).unwrap();

        for ((a, b, wide), found) in cases.iter().zip(values.chunks(9 * width)) {
            let found: Vec<_> = found.chunks(width).map(integer).collect();
            let expected = [
                ("product", a * b * &radix_inverse),
                ("square", a * a * &radix_inverse),
                ("sum", a + b),
                ("difference", a + m - b),
                ("half", a * ((m + 1_u8) / 2_u8)),
                ("inverse", a.modinv(m).unwrap_or_default() * &radix * &radix),
                ("to_integer", a * &radix_inverse),
                ("from_integer", a * &radix),
                ("reduce_wide", wide.clone()),
            ];
            for ((what, expected), found) in expected.into_iter().zip(found) {
                assert_eq!(found, expected % m, "{what} of {a:x}, {b:x}, {wide:x} modulo {m:x}");
            }
        }
    }
}

fn operands(curve: &Curve, m: &BigUint) -> Vec<Operands> {
    let random = &mut fastrand::Rng::with_seed(1);
    let one = BigUint::from(1_u8);
    let (width, radix) = (curve.width, curve.radix(m));
    let mut edges = vec![0_u8.into(), m / 2_u8, m / 2_u8 + 1_u8, &radix % m, &radix * &radix % m];
    for bit in (0..8 * width).filter(|bit| [0, 1, 31].contains(&(bit % 32))) {
        let power = (&one << bit) % m;
        edges.extend([&power - 1_u8, m - &power, power]);
    }

    let mut pairs = Vec::new();
    for a in &edges {
        pairs.extend(edges.iter().map(|b| (a.clone(), b.clone())));
        // Products that land on an edge, where the last correction decides.
        for _ in 0..16 {
            let b = carry_pattern(random, width) % m;
            pairs.extend(b.modinv(m).map(|inverse| (a * &radix * inverse % m, b)));
        }
    }
    for _ in 0..6000 {
        pairs.push((carry_pattern(random, width) % m, carry_pattern(random, width) % m));
    }
    for _ in 0..2000 {
        pairs.push((below(random, m), below(random, m)));
    }
    pairs.into_iter().map(|(a, b)| (a, b, carry_pattern(random, 2 * width))).collect()
}

#[test]
fn fields_agree_with_the_model() {
    for lane in &mut lanes() {
        for curve in &CURVES.map(Curve::named) {
            check(lane, curve, "field", &curve.p, &operands(curve, &curve.p));
            check(lane, curve, "scalars", &curve.n, &operands(curve, &curve.n));
        }
    }
}
