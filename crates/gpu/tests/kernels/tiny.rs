//! Every case on a curve of 211 points. The checks run too, and none may fail.

use num_bigint::BigUint;
use warpseal_core::Status;
use warpseal_gpu::Lane;
use warpseal_gpu::testing::Columns;
use warpseal_testkit::model::{Curve, Point};

use crate::{family, field, lanes, points};

const P: u32 = 239;
const N: u32 = 211;

/// The curve, and k G for every k.
struct Tiny(Curve, Vec<Point>);

impl Tiny {
    fn new() -> Self {
        let curve = Curve::named("tiny");
        let points = (0..N).map(|k| curve.multiply_base(&k.into())).collect();
        Self(curve, points)
    }

    fn point(&self, k: u32) -> &Point {
        &self.1[(k % N) as usize]
    }

    /// The x of k G, modulo the order.
    fn r(&self, k: u32) -> Option<u32> {
        self.point(k).as_ref().map(|(x, _)| u32::try_from(x).unwrap() % N)
    }

    fn verify(&self, lane: &mut Lane, keys: &[u8], z: &[u32], signatures: &[u32]) -> Vec<u8> {
        let (inputs, signatures) = (column(z), column(signatures));
        let columns =
            Columns { inputs: &inputs, signatures: &signatures, keys, ..Columns::default() };
        let steps = [
            "ecdsa_verify_scalars",
            "multiply_twice_vartime",
            "ecdsa_verify_point",
            "ecdsa_verify_check",
        ];
        lane.run_bare(family(&self.0), &steps, z.len(), columns, 0).unwrap().1
    }
}

fn column(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn inverse(x: u32) -> u32 {
    (1..N).find(|y| x * y % N == 1).unwrap()
}

fn pairs(first: u32, second: u32) -> Vec<(u32, u32)> {
    (0..first).flat_map(|a| (0..second).map(move |b| (a, b))).collect()
}

#[test]
fn every_pair_of_residues() {
    let (curve, random) = (Curve::named("tiny"), &mut fastrand::Rng::with_seed(4));
    for lane in &mut lanes() {
        for (step, m) in [("field", P), ("scalars", N)] {
            let operands = |(a, b): (u32, u32)| (a.into(), b.into(), random.u64(..).into());
            let cases: Vec<_> = pairs(m, m).into_iter().map(operands).collect();
            field::check(lane, &curve, step, &m.into(), &cases);
        }
    }
}

#[test]
fn every_sum_of_two_points() {
    let tiny = Tiny::new();
    let case = |(i, j): (u32, u32)| {
        (tiny.point(i).clone(), BigUint::from(1 + (i + j) % (P - 1)), tiny.point(j + 1).clone())
    };
    let cases: Vec<_> = pairs(N, N - 1).into_iter().map(case).collect();
    for lane in &mut lanes() {
        points::check_formulas(lane, &tiny.0, &cases);
    }
}

#[test]
fn every_multiple_of_every_point() {
    let tiny = Tiny::new();
    for lane in &mut lanes() {
        let scalars: Vec<BigUint> = (1..N).map(Into::into).collect();
        for (k, found) in (1..N).zip(points::multiply_base(lane, &tiny.0, &scalars)) {
            assert_eq!(found, tiny.0.encode(tiny.point(k)), "{k} G");
        }
        for d in 1..N {
            let cases: Vec<_> = (1..N).map(|k| (k.into(), tiny.point(d).clone())).collect();
            for (k, x) in (1..N).zip(points::multiply_point(lane, &tiny.0, &cases)) {
                assert_eq!(x, tiny.point(k * d).clone().unwrap().0, "{k} ({d} G)");
            }

            let u = |v| (7 * v + d) % N;
            let cases: Vec<_> =
                (0..N).map(|v| (u(v).into(), v.into(), tiny.point(d).clone())).collect();
            for (v, found) in (0..N).zip(points::combine(lane, &tiny.0, &cases)) {
                let sum = tiny.point(u(v) + v * d);
                assert!(sum.is_none() || found == tiny.0.encode(sum), "{} G + {v} ({d} G)", u(v));
            }
        }
    }
}

#[test]
fn every_key_signs_with_every_nonce() {
    let tiny = Tiny::new();
    let steps =
        ["testing/given_nonces", "multiply_base", "ecdsa_invert", "ecdsa_sign", "ecdsa_check"];
    for lane in &mut lanes() {
        for cases in pairs(N + 2, N).chunks(8192) {
            let z = |d: u32, k: u32| (d * 31 + k * 17) % 256;
            let of = |part: &dyn Fn(u32, u32) -> u32| {
                column(&cases.iter().map(|(d, k)| part(*d, *k)).collect::<Vec<_>>())
            };
            let (keys, seed, inputs) = (of(&|d, _| d), of(&|_, k| k), of(&z));
            let columns =
                Columns { inputs: &inputs, keys: &keys, seed: &seed, ..Columns::default() };
            let (values, statuses) =
                lane.run_bare(family(&tiny.0), &steps, cases.len(), columns, 8).unwrap();

            for ((&(d, k), signature), status) in cases.iter().zip(values.chunks(8)).zip(statuses) {
                let pair = tiny.r(k).map(|r| [r, (z(d, k) + r * d) * inverse(k) % N]);
                let expected = match pair.filter(|pair| !pair.contains(&0)) {
                    _ if d == 0 || d >= N => (Status::InvalidPrivateKey.code(), [0, 0]),
                    Some(pair) => (Status::Ok.code(), pair),
                    None => (Lane::REDO, [0, 0]),
                };
                assert_eq!(
                    (status, signature),
                    (expected.0, &column(&expected.1)[..]),
                    "d {d}, k {k}"
                );
            }
        }
    }
}

#[test]
fn every_signature_gets_the_models_verdict() {
    let tiny = Tiny::new();
    let inverses: Vec<_> = (0..N).map(|s| if s == 0 { 0 } else { inverse(s) }).collect();
    for lane in &mut lanes() {
        for (d, z) in [(1, 0), (N - 1, 5), (2, N), (100, 255)] {
            let mut valid = 0;
            for cases in pairs(P + 1, N + 2).chunks(8192) {
                let keys = tiny.0.encode(tiny.point(d)).repeat(cases.len());
                let signatures: Vec<_> = cases.iter().flat_map(|(r, s)| [*r, *s]).collect();
                let statuses = tiny.verify(lane, &keys, &vec![z; cases.len()], &signatures);
                for (&(r, s), status) in cases.iter().zip(statuses) {
                    let in_range = (1..N).contains(&r) && (1..N).contains(&s);
                    let due = in_range && tiny.r((z + r * d) * inverses[s as usize]) == Some(r);
                    assert_eq!(status, u8::from(!due), "d {d}, z {z}, r {r}, s {s}");
                    valid += u32::from(due);
                }
            }
            assert!(valid > 200);
        }
    }
}

#[test]
fn every_encoding_of_a_key_gets_the_models_verdict() {
    let tiny = Tiny::new();
    let on_curve = |x: u32, y: u32| tiny.0.contains(&x.into(), &y.into());
    let mut keys: Vec<_> = pairs(256, 256).into_iter().map(|(x, y)| (4, x, y)).collect();
    keys.extend(pairs(8, 256).into_iter().filter(|(tag, _)| *tag != 4).map(|(tag, x)| (tag, x, 0)));
    for lane in &mut lanes() {
        for keys in keys.chunks(8192) {
            let slot = |&(tag, x, y): &(u32, u32, u32)| [vec![tag as u8], column(&[x, y])].concat();
            let slots: Vec<_> = keys.iter().flat_map(slot).collect();
            // With z = 0 and s = r, the sum is the key itself: valid if r is its x.
            let signatures: Vec<_> = keys.iter().flat_map(|(_, x, _)| [x % N, x % N]).collect();
            let statuses = tiny.verify(lane, &slots, &vec![0; keys.len()], &signatures);
            for (&(tag, x, y), status) in keys.iter().zip(statuses) {
                let is_point = match tag {
                    2 | 3 => (0..P).any(|y| on_curve(x, y)),
                    _ => tag == 4 && on_curve(x, y),
                };
                let expected = match is_point {
                    false => Status::InvalidPublicKey,
                    true if x % N == 0 => Status::InvalidSignature,
                    true => Status::Ok,
                };
                assert_eq!(status, expected.code(), "tag {tag}, x {x}, y {y}");
            }
        }
    }
}

/// Several points here have an x above the order, so all four recovery ids occur.
#[test]
fn every_signature_leads_back_to_its_key() {
    let (tiny, z, mut ids) = (Tiny::new(), 77, [false; 4]);
    let signing = [
        "testing/given_nonces",
        "multiply_base",
        "ecdsa_invert",
        "ecdsa_sign_recoverable",
        "ecdsa_check_recoverable",
    ];
    let recovering = [
        "ecdsa_recover_scalars_vartime",
        "multiply_twice_vartime",
        "normalize",
        "ecdsa_recover_point",
        "encode_points",
        "ecdsa_recover_check_vartime",
    ];
    for lane in &mut lanes() {
        for (cases, flags) in pairs(N, N).chunks(8192).zip([1, 3].into_iter().cycle()) {
            let (keys, nonces): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
            let (keys, seed, inputs) =
                (column(&keys), column(&nonces), column(&vec![z; cases.len()]));
            let columns = Columns { inputs: &inputs, flags, ..Columns::default() };
            let mut run = |steps, columns| {
                lane.run_bare(family(&tiny.0), steps, cases.len(), columns, 9).unwrap()
            };
            let (signatures, signed) =
                run(&signing, Columns { keys: &keys, seed: &seed, ..columns });
            let (points, found) = run(&recovering, Columns { signatures: &signatures, ..columns });
            for (at, (d, k)) in cases.iter().enumerate() {
                assert_eq!(signed[at] == 0, found[at] == 0, "d {d}, k {k}");
                if signed[at] == 0 {
                    assert_eq!(
                        points[9 * at..][..9],
                        tiny.0.encode(tiny.point(*d)),
                        "d {d}, k {k}"
                    );
                    ids[usize::from(signatures[9 * at + 8])] = true;
                }
            }
        }
    }
    assert_eq!(ids, [true; 4]);
}
