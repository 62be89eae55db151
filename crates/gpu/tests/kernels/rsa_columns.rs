//! RSA's signatures reach the card in bulk or one by one, with the CPU's verdicts either way.

use num_bigint::BigUint;
use warpseal_core::{
    Batch, Column, Hash, Inputs, KeyType, Keys, PrivateKey, SaltLength, Scheme, Status, Work,
};

use crate::{lanes, run_together};

const LEN: usize = 256;

/// A digest, its key's index, and a signature.
type Item = ([u8; 32], u32, Vec<u8>);

fn modulus(key: &PrivateKey) -> BigUint {
    BigUint::from_bytes_be(key.public_key().rsa().unwrap().modulus())
}

/// Two keys whose moduli leave room for many signatures to be added.
fn keys() -> Vec<PrivateKey> {
    let random = std::iter::repeat_with(|| PrivateKey::generate(KeyType::Rsa2048).unwrap());
    random.filter(|key| modulus(key).to_bytes_be()[0] < 0xf0).take(2).collect()
}

/// For each key a right signature s, and then s + n, n and all ones.
fn items(scheme: Scheme, keys: &[PrivateKey]) -> Vec<Item> {
    let of_key = |(key, index): (&PrivateKey, u32)| {
        let attempt = |number: u16| {
            let digest = std::array::from_fn(|i| number.to_le_bytes()[i % 2]);
            let sign = Batch::sign(scheme, key, Inputs::digests(Hash::Sha256, vec![digest]));
            let right = warpseal_cpu::run_batch(sign).unwrap().item(0).unwrap().to_vec();
            let above = (BigUint::from_bytes_be(&right) + modulus(key)).to_bytes_be();
            (above.len() == LEN).then_some((digest, right, above))
        };
        let (digest, right, above) = (0..u16::MAX).find_map(attempt).unwrap();
        [right, above, modulus(key).to_bytes_be(), vec![0xff; LEN]].map(|it| (digest, index, it))
    };
    keys.iter().zip(0..).flat_map(of_key).collect()
}

fn verification(scheme: Scheme, keys: impl FnOnce(Vec<u32>) -> Keys, items: &[Item]) -> Batch {
    let digests = Inputs::digests(Hash::Sha256, Vec::from_iter(items.iter().map(|it| it.0)));
    let signatures: Column = items.iter().map(|it| &it.2).collect();
    Batch::verify(scheme, keys(items.iter().map(|it| it.1).collect()), digests, signatures)
}

#[test]
fn a_signature_plus_its_modulus_fails_anywhere_in_a_full_launch() {
    let keys = keys();
    let indexed = |indices| Keys::indexed(keys.clone(), indices);
    for scheme in [Scheme::RsaPkcs1, Scheme::RsaPss] {
        let items = items(scheme, &keys);
        let kind = Work::new(verification(scheme, indexed, &items)).unwrap().kind();
        for lane in &mut lanes() {
            let random = &mut fastrand::Rng::with_seed(1);
            let picks = (0..lane.limits().capacity(kind)).map(|_| random.usize(..items.len()));
            let picks = Vec::from_iter(picks);
            let all = Vec::from_iter(picks.iter().map(|pick| items[*pick].clone()));
            let parts = [&all[..3], &all[3..]].map(|it| verification(scheme, indexed, it));
            let verdicts = run_together(lane, parts.into());
            let due = |pick| if pick % 4 == 0 { Status::Ok } else { Status::InvalidSignature };
            let found = verdicts.iter().flat_map(|it| it.statuses());
            assert!(found.eq(picks.into_iter().map(due)), "{scheme}");
        }
    }
}

#[test]
fn parts_of_one_launch_keep_their_own_keys_salts_and_failures() {
    let (scheme, keys) = (Scheme::RsaPss, keys());
    let items = items(scheme, &keys);
    let usual = |items| verification(scheme, |it| Keys::indexed(keys.clone(), it), items);
    let one_unreadable = |indices: Vec<u32>| {
        let der = |index: &u32| keys[*index as usize].public_key().as_bytes();
        let first: [&[u8]; 1] = [b"no key"];
        Keys::per_item(first.into_iter().chain(indices[1..].iter().map(der)).collect::<Column>())
    };
    let even = vec![
        usual(&items[4..]).salt_length(SaltLength::Bytes(31)),
        verification(scheme, one_unreadable, &items),
        usual(&items).salt_length(SaltLength::Digest),
    ];
    let short = [items[0].clone(), ([0; 32], 1, vec![1; LEN - 1])];
    let spoilers = [usual(&short), usual(&items).salt_length(SaltLength::Bytes(LEN as u16))];
    let uneven = spoilers.map(|last| [even.clone(), vec![last]].concat());
    for lane in &mut lanes() {
        for batches in [&even].into_iter().chain(&uneven) {
            let found = run_together(lane, batches.clone());
            for (part, (batch, found)) in batches.iter().zip(&found).enumerate() {
                let due = warpseal_cpu::run_batch(batch.clone()).unwrap();
                assert_eq!(found.status_codes(), due.status_codes(), "part {part}");
            }
            let passed = found[..3].iter().map(|it| it.iter().flatten().count());
            assert!(passed.eq([0, 1, 2]));
        }
    }
}
