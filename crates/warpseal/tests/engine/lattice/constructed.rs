//! Signatures at the edges of validity, made by a plain model.
//!
//! Under a public key whose t1 is zero, w is A z whatever the challenge is. So any z and any hints
//! make a signature, once the commitment's hash is that of the w1 which they give.

use shake::digest::{ExtendableOutput, Update};
use shake::{Shake128, Shake256};
use warpseal::{Batch, Hash, Inputs, Keys, Scheme, Status};

use super::column;
use crate::tiers;

const Q: i64 = 8_380_417;
const MU: [u8; 64] = [7; 64];

/// The names are those of FIPS 204.
struct Model {
    scheme: Scheme,
    k: usize,
    l: usize,
    gamma_1: i64,
    gamma_2: i64,
    beta: i64,
    omega: usize,
    lambda: usize,
}

const MODELS: [Model; 3] = [
    Model {
        scheme: Scheme::MlDsa44,
        k: 4,
        l: 4,
        gamma_1: 1 << 17,
        gamma_2: (Q - 1) / 88,
        beta: 78,
        omega: 80,
        lambda: 128,
    },
    Model {
        scheme: Scheme::MlDsa65,
        k: 6,
        l: 5,
        gamma_1: 1 << 19,
        gamma_2: (Q - 1) / 32,
        beta: 196,
        omega: 55,
        lambda: 192,
    },
    Model {
        scheme: Scheme::MlDsa87,
        k: 8,
        l: 7,
        gamma_1: 1 << 19,
        gamma_2: (Q - 1) / 32,
        beta: 120,
        omega: 75,
        lambda: 256,
    },
];

fn power(base: i64, exponent: i64) -> i64 {
    (0..24).rev().fold(1, |result, bit| {
        result * result % Q * if exponent >> bit & 1 == 1 { base } else { 1 } % Q
    })
}

fn packed(fields: impl IntoIterator<Item = i64>, width: u32) -> Vec<u8> {
    let bits = Vec::from_iter(
        fields.into_iter().flat_map(|it| (0..width).map(move |bit| (it >> bit & 1) as u8)),
    );
    bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, bit| all << 1 | bit)).collect()
}

/// The coefficients of an entry of the matrix of a rho of zeros, by interpolation.
fn entry(row: usize, column: usize) -> Vec<i64> {
    let mut stream = [0; 1200];
    Shake128::default()
        .chain([0; 32])
        .chain([column as u8, row as u8])
        .finalize_xof_into(&mut stream);
    let candidates =
        stream.chunks(3).map(|it| i64::from(u32::from_le_bytes([it[0], it[1], it[2] & 127, 0])));
    let mut coefficients = vec![0; 256];
    for (value, index) in candidates.filter(|it| *it < Q).zip(0..=u8::MAX) {
        let inverse_point = power(1753, 512 - (2 * i64::from(index.reverse_bits()) + 1));
        let mut term = value * power(256, Q - 2) % Q;
        for coefficient in &mut coefficients {
            (*coefficient, term) = ((*coefficient + term) % Q, term * inverse_point % Q);
        }
    }
    coefficients
}

impl Model {
    /// A signature whose z is `constant` in its last polynomial, with hints at these places of each
    /// row, listed as they are given. `spoil` may then change the hints' bytes.
    fn signature(&self, constant: i64, hints: &[&[u8]], spoil: impl Fn(&mut [u8])) -> Vec<u8> {
        let parts = (Q - 1) / (2 * self.gamma_2);
        let high_bits = |(row, place, a): (usize, usize, i64)| {
            let w = (a * constant).rem_euclid(Q);
            let low = (w + self.gamma_2 - 1) % (2 * self.gamma_2) - (self.gamma_2 - 1);
            let (high, low) =
                if w - low == Q - 1 { (0, low - 1) } else { ((w - low) / (2 * self.gamma_2), low) };
            let is_hinted = hints.get(row).is_some_and(|places| places.contains(&(place as u8)));
            (high + i64::from(is_hinted) * if low > 0 { 1 } else { -1 }).rem_euclid(parts)
        };
        let w = (0..self.k).flat_map(|row| {
            entry(row, self.l - 1).into_iter().enumerate().map(move |(at, a)| (row, at, a))
        });
        let mut signature = vec![0; self.lambda / 4];
        let w1 = packed(w.map(high_bits), (parts - 1).ilog2() + 1);
        Shake256::default().chain(MU).chain(w1).finalize_xof_into(&mut signature);

        let z = (0..256 * self.l).map(|at| if at == 256 * (self.l - 1) { constant } else { 0 });
        signature.extend(packed(z.map(|it| self.gamma_1 - it), self.gamma_1.ilog2() + 1));
        let mut bytes = hints.concat();
        bytes.resize(self.omega, 0);
        bytes.extend(
            (0..self.k).map(|row| hints.iter().take(row + 1).map(|it| it.len() as u8).sum::<u8>()),
        );
        spoil(&mut bytes);
        [signature, bytes].concat()
    }

    fn cases(&self) -> Vec<(&'static str, Vec<u8>, bool)> {
        let (bound, omega, k) = (self.gamma_1 - self.beta, self.omega, self.k);
        let plain = |constant, hints: &[&[u8]]| self.signature(constant, hints, |_| ());
        let most = Vec::from_iter((0..omega as u8).map(|at| 3 * at));
        vec![
            ("the largest z", plain(bound - 1, &[]), true),
            ("the least z", plain(1 - bound, &[]), true),
            ("z at its bound", plain(bound, &[]), false),
            ("z at its negative bound", plain(-bound, &[]), false),
            ("z at gamma 1", plain(self.gamma_1, &[]), false),
            ("hints on a w of zero", plain(0, &[&[0, 255], &[], &[0], &[31, 32]]), true),
            ("the most hints", plain(12_345, &[&[], &most]), true),
            ("hints that descend", plain(5, &[&[9, 8]]), false),
            ("a hint twice", plain(5, &[&[], &[8, 8]]), false),
            ("a hint of zero twice", plain(5, &[&[0, 0]]), false),
            ("padding after the hints", self.signature(5, &[&[1]], |it| it[1] = 2), false),
            (
                "padding in the last place",
                self.signature(5, &[&[1]], |it| it[omega - 1] = 1),
                false,
            ),
            ("a count that falls", self.signature(5, &[&[1]], |it| it[omega + 1] = 0), false),
            (
                "a last count that falls",
                self.signature(5, &[&[1]], |it| it[omega + k - 1] = 0),
                false,
            ),
            (
                "a count beyond omega",
                self.signature(5, &[&most], |it| it[omega + k - 1] += 1),
                false,
            ),
            ("counts of 255", self.signature(5, &[&most], |it| it[omega..].fill(255)), false),
        ]
    }
}

#[test]
fn each_bound_and_each_rule_for_hints_decides_alone() {
    let engines = tiers();
    for model in &MODELS {
        let (cases, scheme) = (model.cases(), model.scheme);
        let keys = Keys::per_item(column(vec![vec![0; 32 + 320 * model.k]; cases.len()]));
        let inputs = Inputs::digests(Hash::None, vec![MU; cases.len()]);
        let batch = Batch::verify(scheme, keys, inputs, column(cases.iter().map(|case| &case.1)));
        for engine in &engines {
            for ((what, _, is_valid), status) in
                cases.iter().zip(engine.run(batch.clone()).unwrap().statuses())
            {
                assert_eq!(
                    status,
                    if *is_valid { Status::Ok } else { Status::InvalidSignature },
                    "{scheme}: {what}"
                );
            }
        }
    }
}

#[test]
fn a_public_value_of_exactly_the_modulus_is_refused_in_any_place() {
    let engines = tiers();
    for (scheme, k) in super::KEM.into_iter().zip(2..) {
        let key = |(place, value): (usize, i64)| {
            [packed((0..256 * k).map(|at| if at == place { value } else { 0 }), 12), vec![9; 32]]
                .concat()
        };
        let places = [0, 1, 131, 256 * k - 1];
        let keys = column(places.iter().flat_map(|at| [(*at, 3328), (*at, 3329)]).map(key));
        for engine in &engines {
            let results =
                engine.run(Batch::encapsulate(scheme, Keys::per_item(keys.clone()))).unwrap();
            assert!(
                results.statuses().eq([Status::Ok, Status::InvalidPublicKey].repeat(4)),
                "{scheme}"
            );
            assert!(results.values().get(1).unwrap().iter().all(|byte| *byte == 0));
        }
    }
}
