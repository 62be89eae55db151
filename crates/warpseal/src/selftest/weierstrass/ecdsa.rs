//! The edge cases that only ECDSA has: a low s, and the recovery of keys.

use num_bigint::BigUint;
use warpseal_core::Status::{InvalidPublicKey, InvalidSignature, MalformedSignature};
use warpseal_core::{Batch, Column, Hash, Inputs, Keys, SignatureFormat};

use super::known::{Known, RECOVERY_ID};
use super::maker::Maker;
use crate::selftest::trial::{Case, Due, Trial, VALID, number, one};

impl Maker {
    pub fn unreduced_r(&self) -> Case {
        let high = self.point_from(&self.n + 1_u8);
        let case = self.finding(&high, &self.x(&high));
        let signature = self.join(&self.x(&high), &self.split(&case.signature).1);
        Case { signature, ..case }.named("r = x(R) >= n", InvalidSignature)
    }

    fn either_side_of_half(&self) -> [Case; 4] {
        let half = &self.n / 2_u8;
        [
            self.with_s(&(&half + 1_u8)).named("the lowest high s", InvalidSignature),
            self.with_s(&(&self.n - 1_u8)).named("the highest s", InvalidSignature),
            self.with_s(&half).named("the highest low s", VALID),
            self.with_s(&1_u8.into()).named("the lowest s", VALID),
        ]
    }

    pub fn strict_verification(&self) -> Trial {
        let trial = self.verification(&self.either_side_of_half(), SignatureFormat::Fixed, false);
        Trial { batch: trial.batch.low_s(true), ..trial }
    }

    pub fn known_recovery(&self) -> Trial {
        let known = Known::of(self.scheme);
        let signature = [self.join(&number(known.r), &number(known.s)), vec![RECOVERY_ID]].concat();
        let message = Inputs::messages(Hash::Sha256, vec![*b"sample"]);
        Trial {
            batch: Batch::recover(self.scheme, message, one(&signature)),
            due: vec![Due::value("the known key", self.point(&number(known.key)))],
        }
    }

    pub fn recoveries(&self) -> [Trial; 3] {
        let (n, width) = (&self.n, self.curve.width);
        let with_id = |mut case: Case, id: u8| {
            case.signature.push(id);
            case
        };
        let id_of = |point: &[u8]| point[2 * width] % 2 + 2 * u8::from(self.x(point) >= *n);
        let finding = |what, x: BigUint, odd: u8| {
            let x = self.x(&self.point_from(x));
            let point = self.curve.decompress(&[&[2 + odd], &self.bytes(&x)[..]].concat());
            let point = point.expect("it was found there");
            with_id(self.finding(&point, &x), id_of(&point)).named(what, VALID)
        };
        let (k, usual) = (self.arbitrary(2), self.usual());
        let (id, (r, s)) = (id_of(&self.point(&k)), self.split(&usual.signature));
        let wrong = |what, r: &BigUint, s: &BigUint, id| {
            let case = Case { signature: self.join(r, s), ..usual.clone() };
            with_id(case, id).named(what, InvalidSignature)
        };
        let (zero, no_y) = (&BigUint::ZERO, self.x(&self.compressed_without_y(1)));
        let low = self.x(&self.point_from(1_u8.into()));
        let to_infinity = Case { digest: self.bytes(&(&s * &k % n)), ..usual.clone() };
        let mut cases = vec![
            finding("recovery id 0", 1_u8.into(), 0),
            finding("recovery id 1", 1_u8.into(), 1),
            finding("recovery id 2", n + 1_u8, 0),
            finding("recovery id 3", n + 1_u8, 1),
            wrong("recovery id 4", &r, &s, id + 4),
            wrong("an x with no point", &no_y, &s, 0),
            wrong("r + n = x + p", &(&low + &self.p - n), &s, 2),
            wrong("r + n wraps", &(&low + &self.radix - n), &s, 2),
            wrong("r = 0 with id 2", zero, &s, 2),
            wrong("r = n", n, &s, 0),
            wrong("s = 0", &r, zero, id),
            wrong("s = n", &r, n, id),
            with_id(to_infinity, id).named("the key infinity", InvalidSignature),
            usual.clone().named("no recovery id", MalformedSignature),
            with_id(self.with_s(&(n - 1_u8)), id).named("a high s", VALID),
        ];
        cases.extend(self.edge_digests().map(|(what, digest, status)| {
            with_id(self.signed(&self.arbitrary(1), &k, digest), id).named(what, status)
        }));
        let strict = self.recovery(&self.either_side_of_half().map(|case| with_id(case, id)));
        [
            self.recovery(&cases),
            Trial { batch: strict.batch.low_s(true), ..strict },
            self.ids(&cases),
        ]
    }

    /// Verifies each valid case under every recovery id, of which one is right, and under an
    /// invalid key.
    fn ids(&self, cases: &[Case]) -> Trial {
        let mut all = Vec::new();
        for case in cases.iter().filter(|case| case.status == VALID) {
            let (right, pair) = case.signature.split_last().expect("it has an id");
            all.extend([0, 1, 2, 3, right + 4].map(|id| {
                let status = if id == *right { VALID } else { InvalidSignature };
                Case { signature: [pair, &[id]].concat(), status, ..case.clone() }
            }));
            let key = self.compressed_without_y(1);
            all.push(Case { key, status: InvalidPublicKey, ..case.clone() });
            all.push(Case { signature: pair.into(), status: MalformedSignature, ..case.clone() });
        }
        let column = |field: fn(&Case) -> &[u8]| all.iter().map(field).collect::<Column>();
        let (keys, inputs) = (Keys::per_item(column(|it| &it.key)), column(|it| &it.digest));
        let batch =
            Batch::verify(self.scheme, keys, self.inputs(inputs), column(|it| &it.signature));
        Trial {
            batch: batch.signature_format(SignatureFormat::Recoverable),
            due: all
                .iter()
                .map(|it| Due::new(format!("{}, verified", it.what), it.status))
                .collect(),
        }
    }

    fn recovery(&self, cases: &[Case]) -> Trial {
        let inputs = self.inputs(cases.iter().map(|case| &case.digest).collect());
        let signatures: Column = cases.iter().map(|case| &case.signature).collect();
        let due = |case: &Case| match case.status {
            VALID => Due::value(case.what, case.key.clone()),
            status => Due::new(case.what, status),
        };
        let batch = Batch::recover(self.scheme, inputs, signatures);
        Trial { batch, due: cases.iter().map(due).collect() }
    }
}
