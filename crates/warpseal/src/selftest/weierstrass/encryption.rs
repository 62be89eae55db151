//! SM2 encryption's known answer, and its edge cases.

use num_bigint::BigUint;
use warpseal_core::Status::{InvalidCiphertext, InvalidMessage, InvalidPublicKey};
use warpseal_core::weierstrass::sm2;
use warpseal_core::{Batch, Column, Keys, PrivateKey, Status};

use super::known::{Known, SM2_CIPHERTEXT};
use super::maker::Maker;
use crate::selftest::trial::{Due, Trial, number, one};

/// Around the ends of the key stream's blocks, and of those of the hash.
const LENGTHS: [usize; 11] = [1, 2, 31, 32, 33, 55, 56, 63, 64, 65, 1000];

fn text(len: usize) -> Vec<u8> {
    (0..len).map(|i| (3 * i + len) as u8).collect()
}

impl Maker {
    pub fn known_decryption(&self) -> Trial {
        let key = one(&self.bytes(&number(Known::of(self.scheme).key)));
        let ciphertext = one(&number(SM2_CIPHERTEXT).to_bytes_be());
        Trial {
            batch: Batch::decrypt(self.scheme, Keys::per_item(key), ciphertext),
            due: vec![Due::value("the known plaintext", b"sample".into())],
        }
    }

    pub fn encryptions(&self) -> [Trial; 3] {
        let d = self.arbitrary(1);
        let key = PrivateKey::from_bytes(self.scheme.key_type(), &self.bytes(&d));
        let lengths = LENGTHS.into_iter().chain([0, 7]);
        let due = |len| {
            Due::new(format!("{len} bytes"), if len == 0 { InvalidMessage } else { Status::Ok })
        };
        // With the private key at hand, the CPU confirms a ciphertext by decrypting it.
        let texts: Column = lengths.clone().map(text).collect();
        let batch = Batch::encrypt(self.scheme, &key.expect("it is in range"), texts);
        let by_length = Trial { batch, due: lengths.map(due).collect() };

        let (point, no_y) = (self.point(&d), self.compressed_without_y(0));
        let keys = [
            (
                "a recipient off the curve",
                [&point[..64], &[point[64] ^ 1]].concat(),
                InvalidPublicKey,
            ),
            ("a compressed recipient", [&[2], &point[1..33]].concat(), Status::Ok),
            ("a recipient on the twist", no_y, InvalidPublicKey),
            ("the recipient infinity", vec![0], InvalidPublicKey),
        ];
        let column = Keys::per_item(keys.iter().map(|key| &key.1).collect::<Column>());
        let by_key = Trial {
            batch: Batch::encrypt(self.scheme, column, vec![[9; 5]; keys.len()]),
            due: keys.map(|(what, _, status)| Due::new(what, status)).into(),
        };
        [by_length, by_key, self.decryptions(&d)]
    }

    fn decryptions(&self, d: &BigUint) -> Trial {
        let (key, k) = (self.bytes(d), self.arbitrary(2));
        let good = self.ciphertext(d, &k, &text(40));
        let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
        let with_point = |point: &[u8]| [point, &good[65..]].concat();
        let mut one_byte = (1_u32..).map(|k| self.ciphertext(d, &k.into(), &[0]));
        let unmasked = one_byte.find(|ciphertext| ciphertext[97] == 0).expect("one in 256 is");
        let damaged = [
            ("a wrong tag", flipped(0)),
            ("a damaged x", flipped(9)),
            ("a damaged y", flipped(64)),
            ("a damaged hash", flipped(65)),
            ("a hash damaged at its end", flipped(96)),
            ("a damaged text", flipped(good.len() - 1)),
            ("a text cut short", good[..good.len() - 1].into()),
            ("a longer text", [&good[..], &[0]].concat()),
            ("an empty text", self.ciphertext(d, &k, &[])),
            ("no ciphertext", Vec::new()),
            ("the point (0, 0)", with_point(&[&[4][..], &[0; 64]].concat())),
            ("a point on the twist", with_point(&self.compressed_without_y(0))),
            ("a key stream of zeros", unmasked),
            // A kernel lets G stand in for a bad point.
            (
                "a bad point for G",
                [&[4; 65][..], &self.ciphertext(d, &1_u8.into(), &[1])[65..]].concat(),
            ),
        ];

        let mut cases = Vec::new();
        for ((what, ciphertext), len) in damaged.into_iter().zip(LENGTHS.into_iter().cycle()) {
            cases.push((key.clone(), ciphertext, Due::new(what, InvalidCiphertext)));
            let neighbour = Due::value(format!("{len} bytes"), text(len));
            cases.push((key.clone(), self.ciphertext(d, &k, &text(len)), neighbour));
        }
        let compressed = with_point(&[&[2 + good[64] % 2], &good[1..33]].concat());
        cases.push((key, compressed, Due::value("a compressed point", text(40))));
        cases.extend(self.private_keys().map(|(what, key, status)| {
            let status = if status == Status::Ok { InvalidCiphertext } else { status };
            (key, good.clone(), Due::new(what, status))
        }));
        cases.push((vec![0; 32], flipped(64), Due::new("a bad key and point", InvalidCiphertext)));

        let keys = Keys::per_item(cases.iter().map(|case| &case.0).collect::<Column>());
        let ciphertexts: Column = cases.iter().map(|case| &case.1).collect();
        let due = cases.into_iter().map(|case| case.2).collect();
        Trial { batch: Batch::decrypt(self.scheme, keys, ciphertexts), due }
    }

    fn ciphertext(&self, d: &BigUint, k: &BigUint, plaintext: &[u8]) -> Vec<u8> {
        let (shared, mut masked) = (self.point(&(d * k % &self.n)), vec![0; plaintext.len()]);
        sm2::derive_key(&[&shared[1..]], &mut masked);
        masked.iter_mut().zip(plaintext).for_each(|(byte, plain)| *byte ^= plain);
        let hash = sm2::hash(&[&shared[1..33], plaintext, &shared[33..]]);
        [&self.point(k)[..], &hash, &masked].concat()
    }
}
