use num_bigint::BigUint;
use warpseal_gpu::Lane;
use warpseal_gpu::testing::{Columns, Emulation};
use warpseal_testkit::model::{CURVES, Curve, Point, below, bytes, carry_pattern, integer};

use crate::{emulated, family, lanes, probe};

const NEEDS_Y: u32 = 1;

/// Checks every formula on P, with the limbs of a z to scale it by, and Q.
pub fn check_formulas(lane: &mut Lane, curve: &Curve, cases: &[(Point, BigUint, Point)]) {
    let (p, width) = (&curve.p, curve.limb_bytes());
    let radix = curve.radix(p);
    let radix_inverse = radix.modinv(p).unwrap();
    for cases in cases.chunks(400) {
        let mut inputs = Vec::new();
        for (first, z, second) in cases {
            let z = z * &radix_inverse;
            let jacobian = match first {
                Some((x, y)) => [x * z.pow(2), y * z.pow(3), z],
                None => [z.clone(), z, 0_u8.into()],
            };
            let (x, y) = second.clone().unwrap();
            for coordinate in jacobian.into_iter().chain([x, y]) {
                inputs.extend(bytes(&(coordinate * &radix % p), width));
            }
        }
        let columns = Columns { inputs: &inputs, ..Columns::default() };
        let steps = [probe(curve, "points")];
        let (values, _) =
            lane.run_bare(family(curve), &steps, cases.len(), columns, 14 * width).unwrap();

        for ((first, _, second), found) in cases.iter().zip(values.chunks(14 * width)) {
            let v: Vec<_> =
                found.chunks(width).map(|limbs| integer(limbs) * &radix_inverse).collect();
            let affine = |at: usize, zz: &BigUint, zzz: &BigUint| {
                Some((&v[at] * zz.modinv(p)? % p, &v[at + 1] * zzz.modinv(p)? % p))
            };
            let jacobian = |at: usize| affine(at, &v[at + 2].pow(2), &v[at + 2].pow(3));
            let xyzz = |at: usize| affine(at, &v[at + 2], &v[at + 3]);
            assert_eq!(jacobian(0), curve.add(first, first), "twice {first:x?}");
            let sum = curve.add(first, second);
            for found in [jacobian(3), xyzz(6), xyzz(10)] {
                assert_eq!(found, sum, "{first:x?} + {second:x?}");
            }
        }
    }
}

/// A launch of the emulated device holds this many on the widest curve.
const MOST_ITEMS: usize = 512;

/// The encoding of k G for each k.
pub fn multiply_base(lane: &mut Lane, curve: &Curve, scalars: &[BigUint]) -> Vec<Vec<u8>> {
    multiply_base_by(lane, (curve, "multiply_base"), scalars)
}

fn multiply_base_by(
    lane: &mut Lane,
    (curve, step): (&Curve, &'static str),
    scalars: &[BigUint],
) -> Vec<Vec<u8>> {
    if scalars.len() > MOST_ITEMS {
        return scalars
            .chunks(MOST_ITEMS)
            .flat_map(|it| multiply_base_by(lane, (curve, step), it))
            .collect();
    }
    let keys: Vec<_> = scalars.iter().flat_map(|k| bytes(k, curve.width)).collect();
    let columns = Columns { keys: &keys, flags: NEEDS_Y, ..Columns::default() };
    let steps = ["load_private_keys", step, "normalize", "encode_points", "check_public_keys"];
    let len = 1 + 2 * curve.width;
    let (values, statuses) =
        lane.run_bare(family(curve), &steps, scalars.len(), columns, len).unwrap();
    assert!(statuses.iter().all(|status| *status == 0));
    values.chunks(len).map(Vec::from).collect()
}

/// The encoding of u G + v Q for each (u, v, Q), where that is finite.
pub fn combine(
    lane: &mut Lane,
    curve: &Curve,
    cases: &[(BigUint, BigUint, Point)],
) -> Vec<Vec<u8>> {
    combine_by(lane, (curve, 1), cases)
}

fn combine_by(
    lane: &mut Lane,
    (curve, team): (&Curve, u32),
    cases: &[(BigUint, BigUint, Point)],
) -> Vec<Vec<u8>> {
    if cases.len() > MOST_ITEMS {
        return cases
            .chunks(MOST_ITEMS)
            .flat_map(|cases| combine_by(lane, (curve, team), cases))
            .collect();
    }
    let scalars = cases.iter().flat_map(|(u, v, _)| [u, v]);
    let inputs: Vec<_> = scalars.flat_map(|k| bytes(k, curve.limb_bytes())).collect();
    let keys: Vec<_> = cases.iter().flat_map(|(_, _, q)| curve.encode(q)).collect();
    let columns =
        Columns { inputs: &inputs, keys: &keys, flags: NEEDS_Y, team, ..Columns::default() };
    let multiply =
        if team > 1 { "multiply_twice_by_teams_vartime" } else { "multiply_twice_vartime" };
    let [load, check] = ["load_combination", "check_combination"].map(|step| probe(curve, step));
    let (steps, len) = ([load, multiply, "normalize", "encode_points", check], 1 + 2 * curve.width);
    let (values, _) = lane.run_bare(family(curve), &steps, cases.len(), columns, len).unwrap();
    values.chunks(len).map(Vec::from).collect()
}

/// The x of k P for each k and P, by the multiplication for secret scalars.
pub fn multiply_point(lane: &mut Lane, curve: &Curve, cases: &[(BigUint, Point)]) -> Vec<BigUint> {
    let keys: Vec<_> = cases.iter().flat_map(|(k, _)| bytes(k, curve.width)).collect();
    let inputs: Vec<_> = cases.iter().flat_map(|(_, point)| curve.encode(point)).collect();
    let columns = Columns { inputs: &inputs, keys: &keys, ..Columns::default() };
    let steps = ["ecdh_load", "multiply_point", "normalize", "ecdh_write", "ecdh_check"];
    let (values, _) =
        lane.run_bare(family(curve), &steps, cases.len(), columns, curve.width).unwrap();
    values.chunks(curve.width).map(integer).collect()
}

/// Scalars near both ends, and those whose last addition is a doubling at a window of 4 to 7 bits.
fn edge_scalars(curve: &Curve) -> Vec<BigUint> {
    let (n, random) = (&curve.n, &mut fastrand::Rng::with_seed(2));
    let mut scalars: Vec<BigUint> = [1_u8, 2, 3, 30, 34, 127, 128].map(Into::into).into();
    for window in 4..=7 {
        let top = (n.bits() - 1) / window * window;
        let digit = (n >> top) | BigUint::from(1_u8);
        scalars.push((digit << (top + 1)) % n);
    }
    scalars.extend((0..4).map(|_| carry_pattern(random, curve.limb_bytes()) % (n - 1_u8) + 1_u8));
    scalars.extend((0..4).map(|_| below(random, n)));
    scalars.iter().flat_map(|k| [k.clone(), n - k]).collect()
}

#[test]
fn formulas_agree_with_the_model() {
    let (mut lanes, random) = (lanes(), &mut fastrand::Rng::with_seed(3));
    for curve in CURVES.map(Curve::named) {
        let step = curve.multiply_base(&below(random, &curve.n));
        let (mut point, mut cases) = (step.clone(), Vec::new());
        for _ in 0..300 {
            let next = curve.add(&point, &step);
            for first in [point, next.clone(), curve.negate(&next), None] {
                let z = carry_pattern(random, curve.limb_bytes()) % (&curve.p - 1_u8) + 1_u8;
                cases.push((first, z, next.clone()));
            }
            point = next;
        }
        lanes.iter_mut().for_each(|lane| check_formulas(lane, &curve, &cases));
    }
}

#[test]
fn multiples_agree_with_the_model() {
    let mut lanes = lanes();
    lanes.push(emulated(Emulation::small_card()));
    for curve in CURVES.map(Curve::named) {
        let scalars = edge_scalars(&curve);
        let multiples: Vec<_> = scalars.iter().map(|k| curve.multiply_base(k)).collect();
        let encoded: Vec<_> = multiples.iter().map(|point| curve.encode(point)).collect();
        let of_generator: Vec<_> =
            scalars.iter().map(|k| (k.clone(), curve.generator.clone())).collect();
        for lane in &mut lanes {
            assert_eq!(multiply_base(lane, &curve, &scalars), encoded, "{}", curve.name);
            let found = multiply_point(lane, &curve, &of_generator);
            assert!(found.iter().eq(multiples.iter().flatten().map(|(x, _)| x)), "{}", curve.name);
        }

        // u G + v G for every pair.
        let all = || 0..scalars.len();
        let pairs: Vec<_> = all().flat_map(|i| all().map(move |j| (i, j))).collect();
        let cases: Vec<_> = pairs
            .iter()
            .map(|(i, j)| (scalars[*i].clone(), scalars[*j].clone(), curve.generator.clone()))
            .collect();
        for lane in &mut lanes {
            for ((i, j), found) in pairs.iter().zip(combine(lane, &curve, &cases)) {
                let sum = curve.add(&multiples[*i], &multiples[*j]);
                assert!(
                    sum.is_none() || found == curve.encode(&sum),
                    "{:x} + {:x}",
                    scalars[*i],
                    scalars[*j]
                );
            }
        }
    }
}

/// The last addition of `multiply_base_by_warps` joins the two halves of the windows.
#[test]
fn shared_multiplications_agree_with_the_model() {
    let mut lanes = lanes();
    lanes.push(emulated(Emulation::small_card()));
    for curve in CURVES.map(Curve::named).into_iter().filter(|curve| curve.width <= 32) {
        let (mut scalars, n) = (edge_scalars(&curve), &curve.n);
        for window in [6, 7] {
            // With k = n + 2 low, the halves are the same point. One of these has `low` as its own.
            let split = BigUint::from(1_u8) << (n.bits().div_ceil(window) / 2 * window);
            let low = n % (&split << 1_u8);
            let low = if low > split { low - &split } else { &split - low };
            scalars.extend([&low << 1_u8, n - (&low << 1_u8)]);
        }
        let multiples: Vec<_> = scalars.iter().map(|k| curve.multiply_base(k)).collect();
        let encoded: Vec<_> = multiples.iter().map(|point| curve.encode(point)).collect();
        for lane in &mut lanes {
            let found = multiply_base_by(lane, (&curve, "multiply_base_by_warps"), &scalars);
            assert_eq!(found, encoded, "{}", curve.name);
        }

        // Neighbours are k and n - k, so the sums include infinity and doublings.
        let pairs: Vec<_> =
            (0..scalars.len()).map(|i| (i, [i, i ^ 1, i * 7 % scalars.len()][i % 3])).collect();
        let case = |(i, j): &(usize, usize)| {
            (scalars[*i].clone(), scalars[*j].clone(), curve.generator.clone())
        };
        let cases: Vec<_> = pairs.iter().map(case).collect();
        for team in [4, 8, 16] {
            for ((i, j), found) in
                pairs.iter().zip(combine_by(&mut lanes[0], (&curve, team), &cases))
            {
                let sum = curve.add(&multiples[*i], &multiples[*j]);
                assert!(
                    sum.is_none() || found == curve.encode(&sum),
                    "{}, {team}: {i}, {j}",
                    curve.name
                );
            }
        }
    }
}

/// The emulated device also checks that both halves of each scalar are odd and short.
#[test]
fn the_endomorphism_splits_any_scalar() {
    let (curve, random) = (Curve::named("secp256k1"), &mut fastrand::Rng::with_seed(7));
    let lambda = b"5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72";
    let (n, lambda) = (&curve.n, BigUint::parse_bytes(lambda, 16).unwrap());
    let near = |(i, j): (u32, u32)| (i + j * &lambda + 3_u8 * (n - &lambda - 1_u8)) % n;
    let mut scalars: Vec<_> = (0..49).map(|at| near((at % 7, at / 7))).collect();
    scalars.extend((0..500).flat_map(|_| [below(random, n), carry_pattern(random, 32) % n]));
    scalars.retain(|k| k + 1_u8 != *n);
    let case = |k: &BigUint| (BigUint::from(1_u8), k.clone(), curve.generator.clone());
    let cases: Vec<_> = scalars.iter().map(case).collect();
    let sums: Vec<_> = scalars.iter().map(|k| k + 1_u8).collect();
    for lane in &mut lanes() {
        assert_eq!(combine(lane, &curve, &cases), multiply_base(lane, &curve, &sums));
    }
}
