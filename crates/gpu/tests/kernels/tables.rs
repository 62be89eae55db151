use std::sync::Arc;

use warpseal_core::{Batch, Hash, Inputs, KeyType, Keys, PrivateKey, PublicKey, Scheme, Status};
use warpseal_gpu::testing::Emulation;
use warpseal_gpu::{Lane, Settings};

use crate::{emulated, lanes, run, run_together};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn keys(count: usize) -> Vec<PrivateKey> {
    (0..count).map(|_| PrivateKey::generate(KeyType::P256).unwrap()).collect()
}

/// A batch in which item i is checked under key i, and every third was signed by the next key.
fn signed(lane: &mut Lane, keys: &[PrivateKey], items: u32) -> Batch {
    let inputs =
        Inputs::digests(Hash::Sha256, (0..items).map(|i| [i as u8; 32]).collect::<Vec<_>>());
    let indices = |shift: fn(u32) -> u32| {
        (0..items).map(|i| (i + shift(i)) % keys.len() as u32).collect::<Vec<_>>()
    };
    let signers = Keys::indexed(keys.to_vec(), indices(|i| u32::from(i % 3 == 2)));
    let signatures = run(lane, Batch::sign(SCHEME, signers, inputs.clone()));
    Batch::verify(
        SCHEME,
        Keys::indexed(keys.to_vec(), indices(|_| 0)),
        inputs,
        signatures.values().clone(),
    )
}

fn check(lane: &mut Lane, batches: Vec<Batch>) {
    for results in run_together(lane, batches) {
        for (i, status) in results.statuses().enumerate() {
            assert_eq!(
                status,
                if i % 3 == 2 { Status::InvalidSignature } else { Status::Ok },
                "item {i}"
            );
        }
    }
}

#[test]
fn keys_with_and_without_tables_share_a_launch() {
    let keys = keys(5);
    for lane in &mut lanes() {
        for key in [&keys[1], &keys[4]] {
            assert_eq!(lane.device().register(key.public_key()), Ok(true));
        }
        let batches = [(&keys[..3], 40), (&keys[..], 4), (&keys[3..], 33)];
        let batches = batches.map(|(keys, items)| signed(lane, keys, items));
        check(lane, batches.into());
    }
}

#[test]
fn a_key_earns_a_table_by_use() {
    let (lane, keys) = (&mut emulated(Emulation::default()), keys(2));
    let known = |lane: &Lane| lane.device().knows(keys.iter().map(PrivateKey::public_key));
    let (few, many) = (signed(lane, &keys, 10), signed(lane, &keys, 550));
    check(lane, vec![few.clone()]);
    assert!(!known(lane));
    check(lane, vec![many.clone()]);
    check(lane, vec![many]);
    assert!(known(lane));
    check(lane, vec![few]);
}

#[test]
fn the_cache_evicts_the_table_used_longest_ago() {
    let room_for_two = Settings { key_table_memory: 600 << 10, ..Settings::default() };
    let lane = &mut Lane::new(&Arc::new(Emulation::default()).open(0, room_for_two)).unwrap();
    let (device, keys) = (lane.device().clone(), keys(3));
    let public: Vec<&PublicKey> = keys.iter().map(PrivateKey::public_key).collect();
    for index in [0, 1, 0, 2] {
        assert_eq!(device.register(public[index]), Ok(true));
    }
    assert_eq!([0, 1, 2].map(|index| device.knows([public[index]])), [true, false, true]);
    let batch = signed(lane, &keys, 30);
    check(lane, vec![batch]);

    let no_room = Arc::new(Emulation::default()).open(0, Settings::default());
    assert_eq!(no_room.register(public[0]), Ok(false));
}
