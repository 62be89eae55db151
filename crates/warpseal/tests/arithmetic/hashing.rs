//! Hashing to P-256.

use warpseal::arithmetic::{Arithmetic, Group};
use warpseal::{Column, Error};
use warpseal_testkit::vectors;

use crate::{assert_same, emulating, on_cpu, on_gpu, tiers};

#[test]
fn the_vectors_of_rfc_9380_pass() {
    let mut cases = vectors::load("hash_to_curve");
    let has_vectors = !cases.is_empty();
    cases.retain(|case| case.text("curve") == "p256");
    assert_eq!(!cases.is_empty(), has_vectors);
    for engine in tiers() {
        let curve = engine.arithmetic(Group::P256).unwrap();
        for case in &cases {
            let is_uniform = case.text("suite").ends_with("_RO_");
            let hash =
                if is_uniform { Arithmetic::hash_to_curve } else { Arithmetic::encode_to_curve };
            let points =
                hash(&curve, &case.bytes("dst"), &Column::from_iter([case.bytes("message")]));
            let due = [vec![4], case.integer("x", 32), case.integer("y", 32)].concat();
            assert_eq!(points.unwrap().read().unwrap().item(0), Ok(&due[..]), "{case}");
        }
    }
}

#[test]
fn the_tiers_agree_on_messages_and_tags_of_awkward_lengths() {
    let (random, cpu) = (&mut fastrand::Rng::with_seed(9380), on_cpu());
    let mut bytes = |len| (0..len).map(|_| random.u8(..)).collect::<Vec<_>>();
    let messages: Column = (0..200).chain([0, 192, 100_000]).map(&mut bytes).collect();
    let domains = [1, 21, 22, 255, 256].map(bytes);
    for engine in &tiers()[1..] {
        for domain in &domains {
            for hash in [Arithmetic::hash_to_curve, Arithmetic::encode_to_curve] {
                let [found, due] = [engine, &cpu].map(|engine| {
                    hash(&engine.arithmetic(Group::P256)?, domain, &messages)?.read()
                });
                assert_same(found, &due.unwrap());
            }
        }
    }
}

#[test]
fn full_pieces_of_the_longest_messages_fit_and_leave_no_trace() {
    let (engine, emulation) = emulating(on_gpu().lanes(1));
    let messages = Column::from(vec![[0x6b_u8; 192]; 4096]);
    let points = engine.arithmetic(Group::P256).unwrap().encode_to_curve(&[1; 255], &messages);
    let points = points.unwrap().read().unwrap();
    assert!(points.all_ok() && points.iter().all(|point| point == points.item(0)));
    assert!(!emulation.holds(&[0x6b; 16]));
}

#[test]
fn other_groups_and_an_empty_tag_are_refused() {
    let hash =
        |group, domain| on_cpu().arithmetic(group)?.hash_to_curve(domain, &Column::default());
    assert!(matches!(hash(Group::Sm2, b"tag"), Err(Error::Unsupported(_))));
    assert!(hash(Group::P256, b"").unwrap_err().to_string().contains("tag is empty"));
    assert!(hash(Group::P256, b"tag").unwrap().is_empty());
}
