use num_bigint::BigUint;
use warpseal_gpu::Lane;
use warpseal_gpu::testing::Columns;
use warpseal_testkit::model::{CURVES, Curve, below, bytes, carry_pattern, integer};

use crate::{family, lanes, probe};

/// Two residues' limbs, and an integer of twice their width.
pub type Operands = (BigUint, BigUint, BigUint);

pub fn check(lane: &mut Lane, curve: &Curve, step: &str, m: &BigUint, cases: &[Operands]) {
    let width = curve.limb_bytes();
    let radix = curve.radix(m);
    let radix_inverse = radix.modinv(m).unwrap();
    for cases in cases.chunks(512) {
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
    let (width, radix) = (curve.limb_bytes(), curve.radix(m));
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
        for curve in &CURVES.into_iter().chain(["curve25519"]).map(Curve::named).collect::<Vec<_>>()
        {
            check(lane, curve, "field", &curve.p, &operands(curve, &curve.p));
            check(lane, curve, "scalars", &curve.n, &operands(curve, &curve.n));
        }
    }
}

/// Limbs of 51 bits at the ends of their range, and on either side of where balancing carries.
fn limb_pattern(random: &mut fastrand::Rng) -> BigUint {
    const LIMBS: [u64; 7] =
        [0, 1, (1 << 50) - 1, 1 << 50, (1 << 50) + 1, (1 << 51) - 19, (1 << 51) - 1];
    let mut limb =
        || LIMBS.get(random.usize(..8)).copied().unwrap_or_else(|| random.u64(..1 << 51));
    (0..5).map(|i| BigUint::from(limb()) << (51 * i)).sum()
}

/// The emulated device also checks the bound of every limb, product and column.
#[test]
fn the_field_of_doubles_agrees_with_the_model() {
    let (curve, random) = (Curve::named("curve25519"), &mut fastrand::Rng::with_seed(8));
    let p = &curve.p;
    let mut pairs: Vec<_> = operands(&curve, p).into_iter().map(|(a, b, _)| (a, b)).collect();
    pairs.extend((0..20_000).map(|_| (limb_pattern(random), limb_pattern(random))));
    // The largest limbs of either sign, in every place at once.
    let extremes = [(1_u64 << 50) - 1, 1 << 50, (1 << 51) - 1]
        .map(|limb| (0..5).map(|i| BigUint::from(limb) << (51 * i)).sum::<BigUint>());
    pairs.extend(extremes.iter().flat_map(|a| extremes.iter().map(|b| (a.clone(), b.clone()))));

    for lane in &mut lanes() {
        for pairs in pairs.chunks(768) {
            let inputs: Vec<_> =
                pairs.iter().flat_map(|(a, b)| [bytes(a, 32), bytes(b, 32)].concat()).collect();
            let (columns, steps) =
                (Columns { inputs: &inputs, ..Columns::default() }, [probe(&curve, "doubles")]);
            let (values, _) =
                lane.run_bare(family(&curve), &steps, pairs.len(), columns, 9 * 32).unwrap();
            for ((a, b), found) in pairs.iter().zip(values.chunks(9 * 32)) {
                let minus_b = p * 2_u8 - b;
                let due = [
                    a * b,
                    a * b * 7_u8,
                    a * &minus_b * 3_u8,
                    a * a,
                    a * a,
                    (a + b) * (a + b),
                    a * 7_u8,
                    a + &minus_b,
                    (a + &minus_b) * 121_665_u32,
                ];
                let found: Vec<_> = found.chunks(32).map(integer).collect();
                assert_eq!(found, due.map(|value| value % p), "{a:x}, {b:x}");
            }
        }
    }
}
