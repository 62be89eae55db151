//! Messages, ids and texts of mixed lengths, in batches that are split and merged.

use warpseal::{
    Batch, CiphertextFormat, Column, Error, Hash, Inputs, KeyType, Keys, Operation, PrivateKey,
    Scheme, Status,
};

use crate::{emulating, on_cpu, on_gpu, tiers};

fn strings(seed: u64, count: usize, lengths: std::ops::Range<usize>) -> Column {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut string =
        |_| (0..random.usize(lengths.clone())).map(|_| random.u8(..)).collect::<Vec<_>>();
    (0..count).map(&mut string).collect()
}

/// On the emulated device these take several launches, and one byte often needs a second nonce.
#[test]
fn texts_come_back_in_every_layout() {
    let key = PrivateKey::generate(KeyType::Sm2).unwrap();
    let columns = [strings(1, 900, 1..2), strings(2, 300, 0..3000), strings(3, 9, 60_000..65_537)];
    for engine in tiers() {
        for (texts, format) in columns.iter().cycle().zip(CiphertextFormat::ALL) {
            let encrypt = Batch::encrypt(Scheme::Sm2, key.public_key(), texts.clone());
            let sealed = engine.run(encrypt.ciphertext_format(*format)).unwrap();
            let decrypt = Batch::decrypt(Scheme::Sm2, &key, sealed.values().clone());
            let opened = engine.run(decrypt.ciphertext_format(*format)).unwrap();
            assert!(opened.values().iter().eq(texts.iter()), "{format}");
            let due =
                |text: &[u8]| if text.is_empty() { Status::InvalidMessage } else { Status::Ok };
            assert!(sealed.statuses().eq(texts.iter().map(due)));
        }
    }
}

#[test]
fn what_is_too_long_for_a_gpu_is_left_to_the_cpu() {
    let (key, text) = (PrivateKey::generate(KeyType::Sm2).unwrap(), strings(4, 1, 65_537..65_538));
    let batch = Batch::encrypt(Scheme::Sm2, &key, text);
    assert!(matches!(emulating(on_gpu()).0.run(batch.clone()), Err(Error::Unsupported(_))));
    assert!(emulating(Default::default()).0.run(batch).unwrap().all_ok());
}

#[test]
fn batches_with_their_own_keys_and_ids_share_launches() {
    let (engine, emulation) = emulating(on_gpu().lanes(1));
    for scheme in crate::schemes_that(Operation::Sign).filter(|it| it.hashes_public_key()) {
        engine.prepare(scheme).unwrap();
        let case = |(seed, lengths): (u64, _)| {
            let keys = [(); 2].map(|()| PrivateKey::generate(scheme.key_type()).unwrap());
            let keys = Keys::indexed(keys, (0..20).map(|i| i % 2).collect::<Vec<_>>());
            let inputs = Inputs::messages(scheme.default_hash(), strings(seed, 20, lengths));
            let ids = strings(seed, [1, 20][seed as usize % 2], 1..60);
            let with_ids = move |batch: Batch| {
                if scheme.has_context(warpseal::Operation::Sign) {
                    batch.contexts(ids.clone())
                } else {
                    batch
                }
            };
            (keys, inputs, with_ids)
        };
        let cases: Vec<_> =
            (0..).zip([9..10, 9..10, 9..10, 0..64, 900..1200, 2000..2001]).map(case).collect();

        let (launches, gate) = (engine.devices()[0].launches, emulation.gate.write());
        let pending: Vec<_> = cases
            .iter()
            .map(|(keys, inputs, with_ids)| {
                engine.submit(with_ids(Batch::sign(scheme, keys.clone(), inputs.clone()))).unwrap()
            })
            .collect();
        drop(gate);
        for ((keys, inputs, with_ids), signed) in cases.into_iter().zip(pending) {
            let verify =
                Batch::verify(scheme, keys, inputs, signed.wait().unwrap().values().clone());
            assert!(on_cpu().run(with_ids(verify)).unwrap().all_ok(), "{scheme}");
        }
        assert!(engine.devices()[0].launches - launches <= 5);
    }
}

#[test]
fn eckcdsa_has_a_short_r_with_a_short_hash() {
    let (scheme, key) = (Scheme::EckcdsaP256, PrivateKey::generate(KeyType::EckcdsaP256).unwrap());
    let messages = Inputs::messages(Hash::Sha224, strings(5, 33, 0..50));
    for engine in tiers() {
        for format in [warpseal::SignatureFormat::Der, warpseal::SignatureFormat::Fixed] {
            let run = |batch: Batch| engine.run(batch.signature_format(format)).unwrap();
            let signed = run(Batch::sign(scheme, &key, messages.clone())).values().clone();
            assert_eq!(signed.width() == Some(60), format == warpseal::SignatureFormat::Fixed);
            assert!(run(Batch::verify(scheme, &key, messages.clone(), signed)).all_ok());
        }
    }
}

#[test]
fn long_items_are_set_apart_but_a_batch_does_not_crumble() {
    let key = PrivateKey::generate(KeyType::Ed25519).unwrap();
    let runs = |lengths: &[usize]| {
        let messages = Column::variable(lengths.iter().copied(), vec![0; lengths.iter().sum()]);
        let inputs = Inputs::messages(Hash::None, messages.unwrap());
        warpseal_core::Work::new(Batch::sign(Scheme::Ed25519, &key, inputs)).unwrap().runs()
    };
    assert_eq!(runs(&[1000, 1100].repeat(500)), None);
    let mixed = [&[9; 300][..], &[2000, 9, 5000], &[70_000], &[9; 5]].concat();
    let rooms = runs(&mixed).unwrap().into_iter().map(|(items, kind)| (items, kind.max_len));
    assert_eq!(Vec::from_iter(rooms), [(300, 1024), (3, 16_384), (1, 262_144), (5, 1024)]);
}
