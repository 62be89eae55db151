//! ECDSA's known answers, and edge cases whose verdicts follow from how they are built.

use num_bigint::BigUint;
use warpseal_core::Status::{
    InvalidDigest, InvalidPublicKey, InvalidSignature, MalformedSignature,
};
use warpseal_core::{
    Batch, Column, Hash, Inputs, Keys, PublicKey, Scheme, SignatureFormat, Status,
};

use super::known::{Known, number};
use super::maker::Maker;
use super::{Due, Trial};

const VALID: Status = Status::Ok;

pub(super) fn known_answers(scheme: Scheme) -> Vec<Trial> {
    let maker = Maker::new(scheme);
    let known = Known::of(scheme.key_type());
    let [d, r, s] = [known.key, known.r, known.s].map(number);
    let signature = [maker.bytes(&r), maker.bytes(&s)].concat();
    let message = || Inputs::messages(Hash::Sha256, vec![*b"sample"]);
    let one = |bytes: &[u8]| [bytes].iter().collect::<Column>();
    let sign = Batch::sign(scheme, Keys::per_item(one(&maker.bytes(&d))), message());
    let verify =
        Batch::verify(scheme, Keys::per_item(one(&maker.point(&d))), message(), one(&signature));
    let example = || Due::new("the known answer of RFC 6979", VALID);
    vec![
        Trial {
            batch: sign.deterministic(true),
            due: vec![Due { value: Some(signature), ..example() }],
        },
        Trial { batch: verify, due: vec![example()] },
    ]
}

pub(super) fn edge_cases(scheme: Scheme) -> Vec<Trial> {
    let maker = Maker::new(scheme);
    let fixed = [maker.ranges(), maker.digests(), maker.points(), maker.keys()].concat();
    let mut trials = vec![
        maker.verification(&fixed, SignatureFormat::Fixed, false),
        maker.verification(&maker.encodings(), SignatureFormat::Der, false),
    ];
    // Few enough keys at a time for any cache of tables.
    let mut with_keys: Vec<_> =
        fixed.into_iter().filter(|case| maker.public_key(case).is_some()).collect();
    with_keys.sort_by(|a, b| a.key.cmp(&b.key));
    for cases in with_keys.chunk_by(|a, b| a.key == b.key) {
        trials.push(maker.verification(cases, SignatureFormat::Fixed, true));
    }
    trials.extend(maker.signing());
    trials.push(maker.strict_verification());
    trials
}

#[derive(Clone)]
struct Case {
    what: &'static str,
    key: Vec<u8>,
    digest: Vec<u8>,
    signature: Vec<u8>,
    status: Status,
}

impl Case {
    fn named(self, what: &'static str, status: Status) -> Self {
        Self { what, status, ..self }
    }
}

impl Maker {
    fn ranges(&self) -> Vec<Case> {
        let (n, good) = (&self.n, self.usual());
        let (r, s) = self.split(&good.signature);
        let with = |what, r: &BigUint, s: &BigUint, status| {
            Case { signature: self.join(r, s), ..good.clone() }.named(what, status)
        };
        let (zero, most) = (&BigUint::ZERO, &(&self.radix - 1_u8));
        // With s = 1 there is room for s + n, which a careless reduction would accept.
        let small_s = self.with_s(&self.arbitrary(1), &self.arbitrary(2), &1_u8.into());
        let raised = self.join(&self.split(&small_s.signature).0, &(n + 1_u8));
        vec![
            with("r = 0", zero, &s, InvalidSignature),
            with("s = 0", &r, zero, InvalidSignature),
            with("r = s = 0", zero, zero, InvalidSignature),
            with("r = n", n, &s, InvalidSignature),
            with("s = n", &r, n, InvalidSignature),
            with("r all ones", most, &s, InvalidSignature),
            with("s all ones", &r, most, InvalidSignature),
            with("the other s", &r, &(n - &s), VALID),
            Case { signature: raised, ..small_s.clone() }.named("s = n + 1", InvalidSignature),
            small_s.named("s = 1", VALID),
            self.with_s(&self.arbitrary(1), &self.arbitrary(2), &(n - 1_u8))
                .named("s = n - 1", VALID),
            Case { signature: good.signature[1..].into(), ..good.clone() }
                .named("a short signature", MalformedSignature),
            Case { signature: Vec::new(), ..good }.named("no signature", MalformedSignature),
        ]
    }

    fn edge_digests(&self) -> [(&'static str, Vec<u8>); 7] {
        [
            ("a digest of 0", self.bytes(&BigUint::ZERO)),
            ("a digest of n", self.bytes(&self.n)),
            ("a digest of n + 1", self.bytes(&(&self.n + 1_u8))),
            ("a digest of all ones", self.bytes(&(&self.radix - 1_u8))),
            ("a long digest", (1..=100).collect()),
            ("a short digest", vec![0xe7; 20]),
            ("a digest of one byte", vec![0x80]),
        ]
    }

    fn digests(&self) -> Vec<Case> {
        let signed = |(what, digest): (_, Vec<u8>)| {
            self.signed(&self.arbitrary(1), &self.arbitrary(3), digest).named(what, VALID)
        };
        let mut cases: Vec<_> = self.edge_digests().map(signed).into();
        cases.push(
            Case { digest: Vec::new(), ..cases[0].clone() }.named("no digest", InvalidDigest),
        );
        cases.push(
            Case { digest: vec![1], ..cases[0].clone() }.named("another digest", InvalidSignature),
        );
        cases
    }

    /// Cases in which u1 G + u2 Q is special.
    fn points(&self) -> Vec<Case> {
        let (n, d, k) = (&self.n, self.arbitrary(1), self.arbitrary(4));
        let r = self.x(&self.point(&k)) % n;
        let opposite = self.bytes(&(n - &r * &d % n));
        let (high, low) = (self.point_from(n + 1_u8), self.point_from(1_u8.into()));
        let x_high = self.with_r(&high, &(self.x(&high) - n));
        let unreduced = self.join(&self.x(&high), &self.split(&x_high.signature).1);
        vec![
            self.signed(&d, &k, self.bytes(&(&r * &d % n))).named("u1 G = u2 Q", VALID),
            Case { digest: opposite, signature: self.join(&r, &k), ..self.usual() }
                .named("u1 G = -u2 Q", InvalidSignature),
            Case { signature: unreduced, ..x_high.clone() }
                .named("r = x(R) >= n", InvalidSignature),
            x_high.named("x(R) >= n", VALID),
            self.with_r(&low, &self.x(&low)).named("a small r", VALID),
            self.with_r(&low, &(self.x(&low) + &self.p - n))
                .named("r + n = x(R) + p", InvalidSignature),
            self.with_r(&low, &(self.x(&low) + &self.radix - n))
                .named("r + n wraps", InvalidSignature),
        ]
    }

    fn keys(&self) -> Vec<Case> {
        let (width, one) = (self.curve.width, BigUint::from(1_u8));
        let by = |d: &BigUint| self.signed(d, &self.arbitrary(5), self.bytes(&self.arbitrary(6)));
        let good = self.for_key(self.point_from(one.clone()));
        let (x, y) = good.key[1..].split_at(width);
        let (odd, zeros) = (y[width - 1] % 2, vec![0; 2 * width]);
        let with = |what, parts: &[&[u8]], status| {
            Case { key: parts.concat(), ..good.clone() }.named(what, status)
        };
        let raised_x = self.bytes(&(self.x(&good.key) + &self.p));
        let next_y = self.bytes(&(BigUint::from_bytes_be(y) ^ &one));
        let no_x = self.compressed_without_y();
        vec![
            by(&one).named("the key G", VALID),
            by(&(&self.n - 1_u8)).named("the key -G", VALID),
            with("a key with a small x", &[&good.key], VALID),
            with("a compressed key", &[&[2 + odd], x], VALID),
            with("a compressed key of the other sign", &[&[3 - odd], x], InvalidSignature),
            with("the key infinity", &[&[0]], InvalidPublicKey),
            with("the key (0, 0)", &[&[4], &zeros], InvalidPublicKey),
            with("a key of zeros", &[&[0], &zeros], InvalidPublicKey),
            with("no key", &[], InvalidPublicKey),
            with("a key off the curve", &[&[4], x, &next_y], InvalidPublicKey),
            with("a key with x + p", &[&[4], &raised_x, y], InvalidPublicKey),
            with("a compressed key with x + p", &[&[2 + odd], &raised_x], InvalidPublicKey),
            with("a key with y = p", &[&[4], x, &self.bytes(&self.p)], InvalidPublicKey),
            with("a compressed key with no y", &[&no_x], InvalidPublicKey),
            with("a hybrid key", &[&[6 + odd], x, y], InvalidPublicKey),
            with("a compressed tag on a whole key", &[&[2 + odd], x, y], InvalidPublicKey),
            with("half a key", &[&[4], x], InvalidPublicKey),
            Case { key: vec![0], signature: zeros.clone(), ..good.clone() }
                .named("a bad key with a wrong signature", InvalidPublicKey),
            Case { key: vec![0], signature: vec![0], ..good.clone() }
                .named("a bad key with a malformed signature", MalformedSignature),
        ]
    }

    fn encodings(&self) -> Vec<Case> {
        let good = self.usual();
        let (r, s) = self.split(&good.signature);
        let field = |tag: u8, body: &[u8]| [&[tag, body.len() as u8], body].concat();
        let integer = |value: &BigUint| {
            field(2, &num_bigint::BigInt::from(value.clone()).to_signed_bytes_be())
        };
        let pair = |r: &[u8]| [r, &integer(&s)].concat();
        let body = pair(&integer(&r));
        let with = |what, parts: &[&[u8]], status| {
            Case { signature: parts.concat(), ..good.clone() }.named(what, status)
        };
        let padded = field(2, &[&[0, 0], &r.to_bytes_be()[..]].concat());
        vec![
            with("DER", &[&field(0x30, &body)], VALID),
            with("a long length", &[&[0x30, 0x81, body.len() as u8], &body], MalformedSignature),
            with("an indefinite length", &[&[0x30, 0x80], &body, &[0, 0]], MalformedSignature),
            with("a padded r", &[&field(0x30, &pair(&padded))], MalformedSignature),
            with("a negative r", &[&field(0x30, &pair(&field(2, &[0x80, 1])))], MalformedSignature),
            with("a byte after the DER", &[&field(0x30, &body), &[0]], MalformedSignature),
            with("the fixed format for DER", &[&good.signature], MalformedSignature),
            with(
                "r + n in DER",
                &[&field(0x30, &pair(&integer(&(&r + &self.n))))],
                InvalidSignature,
            ),
            with(
                "r too wide",
                &[&field(0x30, &pair(&integer(&(&r + &self.radix))))],
                InvalidSignature,
            ),
        ]
    }

    /// Each case stands between two valid items, which it must not disturb.
    fn verification(&self, cases: &[Case], format: SignatureFormat, shared_keys: bool) -> Trial {
        let mut neighbour = self.usual();
        let encoded = format.encode([&neighbour.signature].iter().collect(), &[0]);
        neighbour.signature = encoded.as_bytes().into();
        let all: Vec<_> =
            cases.iter().flat_map(|case| [&neighbour, case]).chain([&neighbour]).collect();
        let column =
            |field: fn(&Case) -> &Vec<u8>| all.iter().map(|case| field(case)).collect::<Column>();
        let keys = match shared_keys {
            true => {
                let keys =
                    [&neighbour, &cases[0]].into_iter().filter_map(|case| self.public_key(case));
                Keys::indexed(
                    keys,
                    (0..all.len() as u32).map(|index| index % 2).collect::<Vec<_>>(),
                )
            }
            false => Keys::per_item(column(|case| &case.key)),
        };
        let inputs = Inputs::digests(Hash::None, column(|case| &case.digest));
        let batch = Batch::verify(self.scheme, keys, inputs, column(|case| &case.signature));
        let due = all.iter().map(|case| Due::new(case.what, case.status)).collect();
        Trial { batch: batch.signature_format(format), due }
    }

    fn strict_verification(&self) -> Trial {
        let with = |s: BigUint| self.with_s(&self.arbitrary(1), &self.arbitrary(2), &s);
        let (half, one) = (&self.n / 2_u8, BigUint::from(1_u8));
        let cases = [
            with(&half + 1_u8).named("the lowest high s", InvalidSignature),
            with(&self.n - 1_u8).named("the highest s", InvalidSignature),
            with(half).named("the highest low s", VALID),
            with(one).named("the lowest s", VALID),
        ];
        let trial = self.verification(&cases, SignatureFormat::Fixed, false);
        Trial { batch: trial.batch.low_s(true), ..trial }
    }

    fn signing(&self) -> Vec<Trial> {
        let (key, digest) = (self.bytes(&self.arbitrary(1)), vec![0x42; 32]);
        let keys = self.private_keys();
        let derive = Trial {
            batch: Batch::public_keys(
                self.scheme,
                keys.iter().map(|(_, key, _)| key).collect::<Column>(),
            ),
            due: keys.iter().map(|(what, _, status)| Due::new(*what, *status)).collect(),
        };

        let mut items: Vec<_> =
            keys.map(|(what, key, status)| (what, key, digest.clone(), status)).into();
        items.push(("no digest", key.clone(), Vec::new(), InvalidDigest));
        items.extend(self.edge_digests().map(|(what, digest)| (what, key.clone(), digest, VALID)));
        let keys = Keys::per_item(items.iter().map(|item| &item.1).collect::<Column>());
        let digests: Column = items.iter().map(|item| &item.2).collect();
        let sign = |hash: Hash, deterministic| {
            let inputs = match hash {
                Hash::None => Inputs::digests(hash, digests.clone()),
                _ => Inputs::messages(hash, digests.clone()),
            };
            // An empty message is a fine one.
            let status =
                |status| if status == InvalidDigest && hash != Hash::None { VALID } else { status };
            Trial {
                batch: Batch::sign(self.scheme, keys.clone(), inputs).deterministic(deterministic),
                due: items
                    .iter()
                    .map(|item| Due::new(format!("{} ({hash})", item.0), status(item.3)))
                    .collect(),
            }
        };
        let hashes = [Hash::None, Hash::Sha224, Hash::Sha256, Hash::Sha384, Hash::Sha512];
        let lowered = [false, true].map(|deterministic| sign(Hash::None, deterministic));
        let lowered = lowered.map(|trial| Trial { batch: trial.batch.low_s(true), ..trial });
        [derive, sign(Hash::None, false)]
            .into_iter()
            .chain(lowered)
            .chain(hashes.map(|hash| sign(hash, true)))
            .collect()
    }

    fn usual(&self) -> Case {
        self.with_s(&self.arbitrary(1), &self.arbitrary(2), &(self.arbitrary(3) / 2_u8))
    }

    fn signed(&self, d: &BigUint, k: &BigUint, digest: Vec<u8>) -> Case {
        let z = BigUint::from_bytes_be(&digest[..digest.len().min(self.curve.width)]);
        let r = self.x(&self.point(k)) % &self.n;
        let signature = self.join(&r, &self.divide(&(z + &r * d), k));
        Case { what: "a neighbour", key: self.point(d), digest, signature, status: VALID }
    }

    /// A valid signature with this s, by the choice of its digest.
    fn with_s(&self, d: &BigUint, k: &BigUint, s: &BigUint) -> Case {
        let (n, r) = (&self.n, self.x(&self.point(k)));
        self.signed(d, k, self.bytes(&((s * k + n - r * d % n) % n)))
    }

    /// A signature with this r, for which the verifier finds `point`, by the choice of its key.
    fn with_r(&self, point: &[u8], r: &BigUint) -> Case {
        let (z, s) = (self.arbitrary(7), self.arbitrary(8));
        let key = self.combine(&self.divide(&(&self.n - &z), r), &self.divide(&s, r), point);
        Case { key, digest: self.bytes(&z), signature: self.join(r, &s), ..self.usual() }
    }

    /// A valid signature under a key whose secret nobody knows, by the choice of its digest.
    fn for_key(&self, key: Vec<u8>) -> Case {
        let (u1, u2) = (self.arbitrary(9), self.arbitrary(10));
        let r = self.x(&self.combine(&u1, &u2, &key)) % &self.n;
        let s = self.divide(&r, &u2);
        Case {
            key,
            digest: self.bytes(&(u1 * &s % &self.n)),
            signature: self.join(&r, &s),
            ..self.usual()
        }
    }

    fn public_key(&self, case: &Case) -> Option<PublicKey> {
        PublicKey::from_bytes(self.scheme.key_type(), &case.key).ok()
    }

    fn join(&self, r: &BigUint, s: &BigUint) -> Vec<u8> {
        [self.bytes(r), self.bytes(s)].concat()
    }

    fn split(&self, signature: &[u8]) -> (BigUint, BigUint) {
        let (r, s) = signature.split_at(self.curve.width);
        (BigUint::from_bytes_be(r), BigUint::from_bytes_be(s))
    }
}
