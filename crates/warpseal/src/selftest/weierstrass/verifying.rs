//! Signatures to verify, whose verdicts follow from how they are built.

use num_bigint::BigUint;
use warpseal_core::Status::{
    InvalidDigest, InvalidPublicKey, InvalidSignature, MalformedSignature,
};
use warpseal_core::{Algorithm, Batch, Column, Keys, PublicKey, SignatureFormat, Status};

use super::maker::Maker;
use crate::selftest::trial::{Case, Due, Trial, VALID};

impl Maker {
    pub fn verifications(&self) -> Vec<Trial> {
        let (mut fixed, mut trials) =
            ([self.ranges(), self.digests(), self.keys()].concat(), vec![]);
        if self.is(Algorithm::Bip340) {
            fixed.extend(self.bip340_cases());
        } else {
            fixed.extend([self.extreme_s(), self.sums()].concat());
            trials.push(self.verification(&self.encodings(), SignatureFormat::Der, false));
        }
        if self.is(Algorithm::Ecdsa) {
            fixed.push(self.unreduced_r());
            trials.push(self.strict_verification());
        }
        trials.push(self.verification(&fixed, SignatureFormat::Fixed, false));

        // Few enough keys at a time for any cache of tables.
        fixed.retain(|case| self.shared_key(case).is_some());
        fixed.sort_by(|a, b| a.key.cmp(&b.key));
        for cases in fixed.chunk_by(|a, b| a.key == b.key) {
            trials.push(self.verification(cases, SignatureFormat::Fixed, true));
        }
        trials
    }

    fn ranges(&self) -> Vec<Case> {
        let (n, good) = (&self.n, self.usual());
        let (r, s) = self.split(&good.signature);
        let with = |what, r: &BigUint, s: &BigUint, status| {
            Case { signature: self.join(r, s), ..good.clone() }.named(what, status)
        };
        let (zero, most) = (&BigUint::ZERO, &(&self.radix - 1_u8));
        let malleable = if self.is(Algorithm::Ecdsa) { VALID } else { InvalidSignature };
        vec![
            with("r = 0", zero, &s, InvalidSignature),
            with("s = 0", &r, zero, InvalidSignature),
            with("r = s = 0", zero, zero, InvalidSignature),
            with("r = n", n, &s, InvalidSignature),
            with("r = p", &self.p, &s, InvalidSignature),
            with("s = n", &r, n, InvalidSignature),
            with("r all ones", most, &s, InvalidSignature),
            with("s all ones", &r, most, InvalidSignature),
            with("the other s", &r, &(n - &s), malleable),
            Case { signature: good.signature[1..].into(), ..good.clone() }
                .named("a short signature", MalformedSignature),
            Case { signature: Vec::new(), ..good }.named("no signature", MalformedSignature),
        ]
    }

    fn extreme_s(&self) -> Vec<Case> {
        // With s = 1 there is room for s + n, which a careless reduction would accept.
        let small = self.with_s(&1_u8.into());
        let raised = self.join(&self.split(&small.signature).0, &(&self.n + 1_u8));
        vec![
            Case { signature: raised, ..small.clone() }.named("s = n + 1", InvalidSignature),
            small.named("s = 1", VALID),
            self.with_s(&(&self.n - 1_u8)).named("s = n - 1", VALID),
        ]
    }

    /// Each with its name and status.
    pub fn edge_digests(&self) -> [(&'static str, Vec<u8>, Status); 8] {
        let other_length = if self.digest_len().is_none() { VALID } else { InvalidDigest };
        let empty = if self.is(Algorithm::Bip340) { VALID } else { InvalidDigest };
        [
            ("a digest of 0", self.bytes(&BigUint::ZERO), VALID),
            ("a digest of n", self.digest(&self.n), VALID),
            ("a digest of n + 1", self.digest(&(&self.n + 1_u8)), VALID),
            ("a digest of all ones", self.bytes(&(&self.radix - 1_u8)), VALID),
            ("a long digest", (1..=100).collect(), other_length),
            ("a short digest", vec![0xe7; 20], other_length),
            ("a digest of one byte", vec![0x80], other_length),
            ("no digest", Vec::new(), empty),
        ]
    }

    fn digests(&self) -> Vec<Case> {
        let signed = |(what, digest, status)| {
            self.signed(&self.arbitrary(1), &self.arbitrary(3), digest).named(what, status)
        };
        let other = Case { digest: self.bytes(&1_u8.into()), ..self.usual() };
        let cases = self.edge_digests().map(signed).into_iter();
        cases.chain([other.named("another digest", InvalidSignature)]).collect()
    }

    /// Cases in which the verifier's u1 G + u2 Q is special.
    fn sums(&self) -> Vec<Case> {
        let (n, d, u, zero) = (&self.n, self.arbitrary(1), self.arbitrary(4), &BigUint::ZERO);
        let ud = &u * &d % n;
        let under_d = |u1: &BigUint, u2: &BigUint| {
            self.forge(self.point(&d), &self.x(&self.point(&((u1 + u2 * &d) % n))), u1, u2)
        };
        let sm2 = self.is(Algorithm::Sm2);
        let x_at_infinity = if self.is(Algorithm::Ecdsa) { &u } else { zero };
        let (high, low) = (self.point_from(n + 1_u8), self.point_from(1_u8.into()));
        let mut cases = vec![
            under_d(&ud, &u).named("u1 G = u2 Q", VALID),
            self.forge(self.point(&d), x_at_infinity, &(n - &ud), &u)
                .named("u1 G = -u2 Q", InvalidSignature),
            under_d(zero, &u).named("u1 = 0", if sm2 { InvalidSignature } else { VALID }),
            under_d(&u, &u).named("u1 = u2", if sm2 { InvalidSignature } else { VALID }),
            self.finding(&high, &self.x(&high)).named("x(R) >= n", VALID),
            self.finding(&low, &self.x(&low)).named("a small x(R)", VALID),
            self.finding(&low, &(self.x(&low) + &self.p - n))
                .named("x + n = x(R) + p", InvalidSignature),
            self.finding(&low, &(self.x(&low) + &self.radix - n))
                .named("x + n wraps", InvalidSignature),
        ];
        cases.extend(sm2.then(|| under_d(&u, zero).named("r + s = n", InvalidSignature)));
        cases
    }

    fn keys(&self) -> Vec<Case> {
        let (width, one) = (self.curve.width, BigUint::from(1_u8));
        let (small, x_only) = (self.point_from(one.clone()), self.is(Algorithm::Bip340));
        // BIP-340 can sign only under a key whose secret is known.
        let by = |d: &BigUint| match x_only {
            true => self.signed(d, &self.arbitrary(5), vec![5]),
            false => self.for_key(self.point(d)),
        };
        let good = if x_only { self.usual() } else { self.for_key(small.clone()) };
        let other_sign = if x_only { VALID } else { InvalidSignature };
        let (x, y) = good.key[1..].split_at(width);
        let (odd, zeros) = (y[width - 1] % 2, vec![0; 2 * width]);
        let with = |what, parts: &[&[u8]], status| {
            Case { key: parts.concat(), ..good.clone() }.named(what, status)
        };
        let raised_x = self.bytes(&(self.x(&small) + &self.p));
        let next_y = self.bytes(&(BigUint::from_bytes_be(y) ^ &one));
        let no_x = self.compressed_without_y(0);
        vec![
            by(&one).named("the key G", VALID),
            by(&(&self.n - 1_u8)).named("the key -G", VALID),
            with("a key with a small x", &[&good.key], VALID),
            with("a compressed key", &[&[2 + odd], x], VALID),
            with("a compressed key of the other sign", &[&[3 - odd], x], other_sign),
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
        // A length above 127 takes a byte more.
        let field = |tag: u8, body: &[u8]| match body.len() as u8 {
            len @ ..128 => [&[tag, len], body].concat(),
            len => [&[tag, 0x81, len], body].concat(),
        };
        let integer = |value: &BigUint| {
            field(2, &num_bigint::BigInt::from(value.clone()).to_signed_bytes_be())
        };
        let pair = |r: &[u8]| [r, &integer(&s)].concat();
        let body = pair(&integer(&r));
        let with = |what, parts: &[&[u8]], status| {
            Case { signature: parts.concat(), ..good.clone() }.named(what, status)
        };
        let long_length = match body.len() as u8 {
            len @ ..128 => vec![0x30, 0x81, len],
            len => vec![0x30, 0x82, 0, len],
        };
        let padded = field(2, &[&[0, 0], &r.to_bytes_be()[..]].concat());
        vec![
            with("DER", &[&field(0x30, &body)], VALID),
            with("a long length", &[&long_length, &body], MalformedSignature),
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
    pub fn verification(
        &self,
        cases: &[Case],
        format: SignatureFormat,
        shared_keys: bool,
    ) -> Trial {
        let mut neighbour = self.usual();
        let encoded =
            format.encode([&neighbour.signature].iter().collect(), &[0], self.curve.width);
        neighbour.signature = encoded.as_bytes().into();
        let all: Vec<_> =
            cases.iter().flat_map(|case| [&neighbour, case]).chain([&neighbour]).collect();
        let column =
            |field: fn(&Case) -> &Vec<u8>| all.iter().map(|case| field(case)).collect::<Column>();
        let keys = match shared_keys {
            true => {
                let keys =
                    [&neighbour, &cases[0]].into_iter().filter_map(|case| self.shared_key(case));
                Keys::indexed(
                    keys,
                    (0..all.len() as u32).map(|index| index % 2).collect::<Vec<_>>(),
                )
            }
            false => Keys::per_item(column(|case| &case.key)),
        };
        let inputs = self.inputs(column(|case| &case.digest));
        let batch = Batch::verify(self.scheme, keys, inputs, column(|case| &case.signature));
        let due = all.iter().map(|case| Due::new(case.what, case.status)).collect();
        Trial { batch: batch.signature_format(format), due }
    }

    fn shared_key(&self, case: &Case) -> Option<PublicKey> {
        PublicKey::from_bytes(self.scheme.key_type(), &case.key).ok()
    }
}
