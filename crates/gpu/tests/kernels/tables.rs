use std::sync::Arc;

use warpseal_core::{
    Batch, Column, Hash, Inputs, KeyType, Keys, Kind, PrivateKey, PublicKey, Scheme, Status, Work,
};
use warpseal_gpu::testing::Emulation;
use warpseal_gpu::{Lane, Settings};

use crate::{SETTINGS, emulated, lanes, run, run_as, run_together};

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

/// Such a launch has a thread for each item if every key has a table. Its kind may claim so wrongly.
#[test]
fn a_launch_of_more_than_a_wave_is_right_with_every_table_and_with_one_missing() {
    for lane in &mut lanes() {
        let items = lane.limits().wave() + 77;
        // The wide table of P-224 is built in several slices, of which the last is short.
        for scheme in
            [SCHEME, Scheme::EcdsaP224, Scheme::Bip340, Scheme::Ed25519, Scheme::Ed25519ph]
        {
            let keys = [(); 3].map(|()| PrivateKey::generate(scheme.key_type()).unwrap());
            for key in &keys[..2] {
                assert_eq!(lane.device().register(key.public_key()), Ok(true));
            }
            let hash = if scheme == Scheme::Ed25519 { Hash::None } else { scheme.default_hash() };
            let texts = |count: usize, is_changed: fn(usize) -> bool| {
                let text = |i: usize| [(i % 5 + usize::from(is_changed(i))) as u8; 32];
                let texts = Vec::from_iter((0..count).map(text));
                match scheme {
                    Scheme::Bip340 => Inputs::digests(hash, texts),
                    _ => Inputs::messages(hash, texts),
                }
            };
            let signed = keys.each_ref().map(|key| {
                warpseal_cpu::run_batch(Batch::sign(scheme, key, texts(5, |_| false))).unwrap()
            });
            for count in [2, 3] {
                let signer = |i: usize| if i + 1 == items { count - 1 } else { i % 2 };
                let signatures: Column =
                    (0..items).map(|i| signed[signer(i)].item(i % 5).unwrap()).collect();
                let indices = Vec::from_iter((0..items).map(|i| signer(i) as u32));
                let keys = Keys::indexed(keys[..count].to_vec(), indices);
                let batch = Batch::verify(scheme, keys, texts(items, |i| i % 7 == 3), signatures);
                let kind = Kind { known_keys: true, ..Work::new(batch.clone()).unwrap().kind() };
                let verdicts = run_as(lane, kind, vec![batch]).remove(0);
                let due = |i| if i % 7 == 3 { Status::InvalidSignature } else { Status::Ok };
                assert!(verdicts.statuses().eq((0..items).map(due)), "{scheme}, {count} keys");
            }
            assert!(!lane.device().knows([keys[2].public_key()]));
        }
    }
}

#[test]
fn only_a_large_launch_with_every_table_builds_a_wider_one_and_renewing_drops_it() {
    // In a 32nd of the emulated memory: 24 windows of 11 bits.
    const BYTES: usize = 24 * 1024 * 64;
    let emulation = Arc::new(Emulation::default());
    let (lane, keys) = (&mut Lane::new(&emulation.open(0, SETTINGS)).unwrap(), keys(2));
    let wide = || emulation.memory().iter().filter(|buffer| buffer.len() == BYTES).count();
    keys.iter().for_each(|key| assert_eq!(lane.device().register(key.public_key()), Ok(true)));
    let wave = lane.limits().wave() as u32;
    for (items, due) in [(wave, 0), (wave + 1, 1), (wave + 2, 1)] {
        let batch = signed(lane, &keys, items);
        let kind = Kind { known_keys: true, ..Work::new(batch.clone()).unwrap().kind() };
        let verdicts = run_as(lane, kind, vec![batch]).remove(0);
        assert!(verdicts.iter().map(|it| it.is_ok()).eq((0..items).map(|i| i % 3 != 2)));
        assert_eq!(wide(), due, "after {items} items");
    }
    lane.device().renew().unwrap();
    assert_eq!(wide(), 0);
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
