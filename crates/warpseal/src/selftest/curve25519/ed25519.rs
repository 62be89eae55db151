//! Ed25519's known answers, and edge cases whose verdicts follow from how they are built.

use hex_literal::hex;
use num_bigint::BigUint;
use warpseal_core::Status::{
    InvalidPrivateKey, InvalidPublicKey, InvalidSignature, MalformedSignature,
};
use warpseal_core::{
    Batch, Column, Curve, Ed25519Rule, Hash, Inputs, KeyType, Keys, PublicKey, Scheme,
};

use crate::failure::Failure;
use crate::selftest::trial::{Case, Due, Trial, VALID, on_cpu, one};

const CURVE: &Curve = &warpseal_core::curve25519::EDWARDS;
const CONTEXT: &[u8] = b"foo";

/// A point of order 8.
pub(crate) const ORDER_8: [u8; 32] =
    hex!("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a");

/// From RFC 8032, section 7.
pub(super) fn known_answers(scheme: Scheme) -> Vec<Trial> {
    let (message, seed, public, signature) = match scheme {
        Scheme::Ed25519ph => (
            &hex!("616263")[..],
            hex!("833fe62409237b9d62ec77587520911e9a759cec1d19755b7da901b96dca3d42"),
            hex!("ec172b93ad5e563bf4932c70e1245034c35467ef2efd4d64ebf819683467e2bf"),
            hex!(
                "98a70222f0b8121aa9d30f813d683f809e462b469c7ff87639499bb94e6dae41"
                "31f85042463c2a355a2003d062adf5aaa10b8c61e636062aaad11c2a26083406"
            ),
        ),
        Scheme::Ed25519ctx => (
            &hex!("f726936d19c800494e3fdaff20b276a8")[..],
            hex!("0305334e381af78f141cb666f6199f57bc3495335a256a95bd2a55bf546663f6"),
            hex!("dfc9425e4f968f7f0c29f0259cf5f9aed6851c2bb4ad8bfb860cfee0ab248292"),
            hex!(
                "55a4cc2f70a54e04288c5f4cd1e45a7bb520b36292911876cada7323198dd87a"
                "8b36950b95130022907a7fb7c4e9b2d5f6cca685a587b4b21f4b888e4e7edb0d"
            ),
        ),
        _ => (
            &hex!("af82")[..],
            hex!("c5aa8df43f9f837bedb7442f31dcb7b166d38535076f094b85ce3a2e0b4458f7"),
            hex!("fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025"),
            hex!(
                "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac"
                "18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a"
            ),
        ),
    };
    let (inputs, what) =
        (Inputs::messages(scheme.default_hash(), one(message)), "the known signature");
    let sign = Batch::sign(scheme, Keys::per_item(one(&seed)), inputs.clone());
    let verify = Batch::verify(scheme, Keys::per_item(one(&public)), inputs, one(&signature));
    let in_context =
        |batch: Batch| if scheme == Scheme::Ed25519ctx { batch.context(CONTEXT) } else { batch };
    vec![
        Trial { batch: in_context(sign), due: vec![Due::value(what, signature.into())] },
        Trial { batch: in_context(verify), due: vec![Due::new(what, VALID)] },
    ]
}

pub(super) fn edge_cases(scheme: Scheme) -> Result<Vec<Trial>, Failure> {
    let signer = Signer { scheme, order: BigUint::from_bytes_be(CURVE.order) };
    let mut cases = [signer.encodings(), signer.small_orders()].concat();
    let keys: Column = cases.iter().map(|case| &case.key).collect();
    let mut trials = Vec::from(signer.verifications(&cases, Keys::per_item(keys)));
    // The variants differ only in what they hash, so one of them will do for keys with tables.
    cases.sort_by(|a, b| a.key.cmp(&b.key));
    for cases in cases.chunk_by(|a, b| a.key == b.key).filter(|_| scheme == Scheme::Ed25519) {
        let key = PublicKey::from_bytes(KeyType::Ed25519, &cases[0].key);
        trials.extend(key.into_iter().flat_map(|key| signer.verifications(cases, Keys::one(key))));
    }
    trials.extend(lengths(scheme)?);
    trials.extend(signer.seeds());
    Ok(trials)
}

/// Every length up to two blocks, so each hash meets each boundary; with contexts of all sizes.
fn lengths(scheme: Scheme) -> Result<[Trial; 2], Failure> {
    let text = |len: usize| (0..len).map(|i| (i * i + len) as u8).collect::<Vec<_>>();
    let all = || (0..=257).chain([1023, 1024, 1025, 5000]);
    let inputs = Inputs::messages(scheme.default_hash(), all().map(text).collect::<Column>());
    let least = usize::from(scheme == Scheme::Ed25519ctx);
    let contexts: Column = all().map(|len| text((2 * len % 257).clamp(least, 255))).collect();
    let in_context = |batch: Batch| {
        if scheme.has_context(warpseal_core::Operation::Sign) {
            batch.contexts(contexts.clone())
        } else {
            batch
        }
    };

    let seeds = Column::from(all().map(|len| [len as u8; 32]).collect::<Vec<_>>());
    let keys = on_cpu(&Batch::public_keys(scheme, seeds.clone()))?.values().clone();
    let sign = in_context(Batch::sign(scheme, Keys::per_item(seeds), inputs.clone()));
    let verify =
        Batch::verify(scheme, Keys::per_item(keys), inputs, on_cpu(&sign)?.values().clone());
    let due = || all().map(|len| Due::new(format!("a message of {len} bytes"), VALID)).collect();
    Ok([sign, in_context(verify)].map(|batch| Trial { batch, due: due() }))
}

fn bytes(value: &BigUint) -> Vec<u8> {
    let mut bytes = value.to_bytes_le();
    bytes.resize(32, 0);
    bytes
}

/// k B + j T, where T has the order 8.
fn point(k: &BigUint, j: u8) -> Vec<u8> {
    let (base, small) =
        (CURVE.multiply_base(&bytes(k)), CURVE.multiply(&bytes(&j.into()), &ORDER_8));
    base.zip(small).and_then(|(base, small)| CURVE.add(&base, &small)).expect("k is in range")
}

struct Signer {
    scheme: Scheme,
    order: BigUint,
}

impl Signer {
    fn in_context(&self, batch: Batch) -> Batch {
        if self.scheme.has_context(warpseal_core::Operation::Sign) {
            batch.context(CONTEXT)
        } else {
            batch
        }
    }

    fn challenge(&self, point: &[u8], key: &[u8], message: &[u8]) -> BigUint {
        let sha512 = |bytes: &[u8]| Hash::Sha512.digest(bytes).expect("it is a hash");
        let prehashed = self.scheme == Scheme::Ed25519ph;
        let header = [u8::from(prehashed), CONTEXT.len() as u8];
        let domain = [b"SigEd25519 no Ed25519 collisions", &header[..], CONTEXT].concat();
        let domain =
            if self.scheme.has_context(warpseal_core::Operation::Sign) { &domain[..] } else { &[] };
        let message = if prehashed { &sha512(message) } else { message };
        BigUint::from_bytes_le(&sha512(&[domain, point, key, message].concat())) % &self.order
    }

    /// S = r + k a, for whatever encodings stand for a B and r B.
    fn signed(
        &self,
        (a, key): (&BigUint, &[u8]),
        (r, point): (&BigUint, &[u8]),
        message: &[u8],
    ) -> Case {
        let s = (r + self.challenge(point, key, message) * a) % &self.order;
        Case::valid(key.into(), message.into(), [point, &bytes(&s)].concat())
    }

    /// With A = a B + i T and R = r B + j T, the verifier finds r B - k i T.
    fn small_orders(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for [a, r] in
            [[0_u32, 0], [0, 77], [12_345, 0], [12_345, 77]].map(|pair| pair.map(BigUint::from))
        {
            for (i, j) in (0..8).flat_map(|i| (0..8).map(move |j| (i, j))) {
                let (key, point) = (point(&a, i), point(&r, j));
                let k = self.challenge(&point, &key, &[]);
                let status =
                    if (k * i + j) % 8_u8 == BigUint::ZERO { VALID } else { InvalidSignature };
                let case = self.signed((&a, &key), (&r, &point), &[]);
                cases.push(case.named("points of small or mixed order", status));
            }
        }
        cases
    }

    fn encodings(&self) -> Vec<Case> {
        let (zero, l, p) = (&BigUint::ZERO, &self.order, BigUint::from_bytes_be(CURVE.prime));
        let (identity, sign) = (point(zero, 0), BigUint::from(1_u8) << 255);
        // Under the identity, S is r, and any encoding of the identity would pass for R.
        let under_identity =
            |r: &BigUint, point: &[u8]| self.signed((zero, &identity), (r, point), b"m");
        let (a, r) = (&BigUint::from(5_u8), &BigUint::from(7_u8));
        let good = self.signed((a, &point(a, 0)), (r, &point(r, 0)), b"m");
        let raised = |case: &Case, by: &BigUint| {
            let s = BigUint::from_bytes_le(&case.signature[32..]) + by;
            Case { signature: [&case.signature[..32], &bytes(&s)].concat(), ..case.clone() }
        };
        let keyed = |what, key: Vec<u8>| {
            self.signed((zero, &key), (r, &point(r, 0)), b"m").named(what, InvalidPublicKey)
        };
        vec![
            under_identity(&(l - 1_u8), &point(&(l - 1_u8), 0)).named("S = L - 1", VALID),
            under_identity(zero, &identity).named("S = 0", VALID),
            raised(&under_identity(zero, &identity), l).named("S = L", InvalidSignature),
            raised(&good, l).named("S + L", InvalidSignature),
            raised(&good, &(l * 8_u8)).named("S + 8 L", InvalidSignature),
            raised(&good, &sign).named("S with its top bit", InvalidSignature),
            under_identity(zero, &bytes(&(&p + 1_u8))).named("R with y + p", InvalidSignature),
            under_identity(zero, &bytes(&(&sign + 1_u8))).named("R with x = -0", InvalidSignature),
            under_identity(zero, &bytes(&2_u8.into()))
                .named("an R with no point", InvalidSignature),
            keyed("a key with y = p", bytes(&p)),
            keyed("a key with y = p + 1", bytes(&(&p + 1_u8))),
            keyed("a key with y = p + 3", bytes(&(&p + 3_u8))),
            keyed("the identity with x = -0", bytes(&(&sign + 1_u8))),
            keyed("the key (-0, -1)", bytes(&(&sign + &p - 1_u8))),
            keyed("a key with no point", bytes(&2_u8.into())),
            keyed("a short key", vec![0; 31]),
            keyed("no key", Vec::new()),
            Case { key: Vec::new(), signature: vec![0; 63], ..good.clone() }
                .named("no key, and a short signature", MalformedSignature),
            Case { digest: b"n".into(), ..good.clone() }.named("another message", InvalidSignature),
            good,
        ]
    }

    /// The cases hold the verdicts of the cofactorless rule, and the strict ones follow from them.
    fn verifications(&self, cases: &[Case], keys: Keys) -> [Trial; 2] {
        let small: Vec<_> = (0..8).map(|j| point(&BigUint::ZERO, j)).collect();
        let strict = |case: &Case| match case.status {
            VALID | InvalidSignature if small.contains(&case.key) => InvalidPublicKey,
            VALID if small.iter().any(|r| case.signature.starts_with(r)) => InvalidSignature,
            status => status,
        };
        let messages: Column = cases.iter().map(|case| &case.digest).collect();
        let signatures: Column = cases.iter().map(|case| &case.signature).collect();
        let inputs = Inputs::messages(self.scheme.default_hash(), messages);
        let batch = self.in_context(Batch::verify(self.scheme, keys, inputs, signatures));
        [
            Trial {
                batch: batch.clone().ed25519_rule(Ed25519Rule::Cofactorless),
                due: cases.iter().map(|case| Due::new(case.what, case.status)).collect(),
            },
            Trial { batch, due: cases.iter().map(|it| Due::new(it.what, strict(it))).collect() },
        ]
    }

    fn seeds(&self) -> [Trial; 2] {
        let seeds = [
            ("a seed of zeros", vec![0; 32], VALID),
            ("a short seed", vec![1; 31], InvalidPrivateKey),
            ("a seed of all ones", vec![0xff; 32], VALID),
            ("a seed with a public key after it", vec![1; 64], InvalidPrivateKey),
        ];
        let column: Column = seeds.iter().map(|seed| &seed.1).collect();
        let inputs = Inputs::digests(self.scheme.default_hash(), vec![[3; 64]; seeds.len()]);
        let sign = Batch::sign(self.scheme, Keys::per_item(column.clone()), inputs);
        let due = || seeds.iter().map(|(what, _, status)| Due::new(*what, *status)).collect();
        [self.in_context(sign), Batch::public_keys(self.scheme, column)]
            .map(|batch| Trial { batch, due: due() })
    }
}
