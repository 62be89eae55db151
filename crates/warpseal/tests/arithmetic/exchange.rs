//! SM2's key exchange.

use std::collections::HashSet;

use num_bigint::BigUint;
use warpseal::sm2_exchange::{Party, Peers};
use warpseal::{Column, Engine, KeyType, PrivateKey, Status};
use warpseal_testkit::model::{self, Curve};
use warpseal_testkit::vectors;

use crate::{assert_statuses, on_cpu, tiers};

/// A party, and how its peers know it.
fn side(engine: &Engine, id: &[u8], key: &[u8]) -> (Party, Peers) {
    let key = PrivateKey::from_bytes(KeyType::Sm2, key).unwrap();
    (Party::new(engine, &key, id).unwrap(), Peers::one(id, key.public_key()).unwrap())
}

fn public_key(key: &[u8]) -> Vec<u8> {
    PrivateKey::from_bytes(KeyType::Sm2, key).unwrap().public_key().as_bytes().to_vec()
}

fn altered(column: &Column, index: usize, alter: impl FnOnce(&mut Vec<u8>)) -> Column {
    let mut items: Vec<_> = column.iter().map(<[u8]>::to_vec).collect();
    alter(&mut items[index]);
    items.into_iter().collect()
}

#[test]
fn the_conformance_vectors_pass_on_every_tier() {
    let engines = tiers();
    for case in vectors::load("sm2_key_exchange") {
        for engine in &engines {
            let field = |role: &str, name: &str| case.bytes(&format!("{role}_{name}"));
            let [(a, peer_a), (b, peer_b)] = ["initiator", "responder"]
                .map(|role| side(engine, &field(role, "id"), &field(role, "private_key")));
            let ephemeral = |role| Column::from_iter([field(role, "ephemeral_private_key")]);
            let key = case.bytes("shared_key");

            let initiator = a.danger_initiate_with(ephemeral("initiator")).unwrap();
            let responder = b
                .danger_respond_with(ephemeral("responder"), &peer_a, initiator.points(), key.len())
                .unwrap();
            assert_eq!(initiator.points().as_bytes(), field("initiator", "ephemeral_public_key"));
            assert_eq!(responder.points().as_bytes(), field("responder", "ephemeral_public_key"));
            let confirmations = responder.confirmations().values();
            let agreed =
                initiator.finish(&peer_b, responder.points(), confirmations, key.len()).unwrap();
            if case.has("responder_confirmation") {
                assert_eq!(confirmations.as_bytes(), field("responder", "confirmation"));
                assert_eq!(
                    agreed.confirmations().values().as_bytes(),
                    field("initiator", "confirmation")
                );
            }
            assert_eq!(agreed.keys().item(0), Ok(&key[..]), "{case}");
            assert_eq!(
                responder.finish(agreed.confirmations().values()).unwrap().item(0),
                Ok(&key[..])
            );
        }
    }
}

#[test]
fn each_tier_agrees_with_the_cpu_on_fresh_keys_that_never_repeat() {
    let (b, peer_b) = side(&on_cpu(), b"Bob", &[2; 32]);
    let mut seen = HashSet::new();
    for engine in tiers() {
        let (a, peer_a) = side(&engine, b"Alice", &[1; 32]);
        for count in [0, 1, 70] {
            let initiator = a.initiate(count).unwrap();
            let responder = b.respond(&peer_a, initiator.points(), 33).unwrap();
            let points = initiator.points().iter().chain(responder.points().iter());
            assert!(points.map(<[u8]>::to_vec).all(|point| seen.insert(point)));
            let agreed = initiator
                .finish(&peer_b, responder.points(), responder.confirmations().values(), 33)
                .unwrap();
            let keys = responder.finish(agreed.confirmations().values()).unwrap();
            assert!(keys.all_ok() && keys.iter().eq(agreed.keys().iter()));
            assert_eq!(keys.values().as_bytes().len(), 33 * count);
        }
    }
}

#[test]
fn a_bad_message_or_peer_fails_its_own_exchange_alone() {
    use Status::{ConfirmationFailed as Unconfirmed, InvalidPoint, InvalidPublicKey, Ok};
    for engine in tiers() {
        let ((a, _), (b, peer_b)) =
            (side(&engine, b"Alice", &[1; 32]), side(&engine, b"Bob", &[2; 32]));
        let initiator = a.initiate(10).unwrap();
        let points = altered(initiator.points(), 0, |point| {
            *point = [&[2 + point[64] % 2], &point[1..33]].concat()
        });
        let points = altered(&points, 1, |point| point[64] ^= 1);
        let points = altered(&points, 2, |point| *point = vec![0]);
        let keys = altered(&vec![public_key(&[1; 32]); 10].iter().collect(), 3, |key| key[9] ^= 1);
        let keys = altered(&keys, 4, |key| *key = vec![0]);
        let ids = altered(&Column::from_iter(["Alice"; 10]), 5, |id| id.push(b'!'));

        let responder = b.respond(&Peers::new(ids, keys).unwrap(), &points, 16).unwrap();
        let mut due = [
            Ok,
            InvalidPoint,
            InvalidPoint,
            InvalidPublicKey,
            InvalidPublicKey,
            Ok,
            Ok,
            Ok,
            Ok,
            Ok,
        ];
        assert_statuses(responder.confirmations(), &due);

        let confirmations = altered(responder.confirmations().values(), 6, |hash| hash[31] ^= 1);
        let confirmations = altered(&confirmations, 7, Vec::clear);
        let agreed = initiator.finish(&peer_b, responder.points(), &confirmations, 16).unwrap();
        for results in [agreed.keys(), agreed.confirmations()] {
            assert_statuses(results, &[&[Ok][..], &[Unconfirmed; 7], &[Ok; 2]].concat());
            assert!(results.values().slice(1..8).as_bytes().iter().all(|byte| *byte == 0));
        }

        // The responder's own confirmation comes back in place of the initiator's.
        let reflected = responder.confirmations().item(8).unwrap().to_vec();
        let confirmations = altered(agreed.confirmations().values(), 8, |hash| *hash = reflected);
        let keys = responder.finish(&confirmations).unwrap();
        due[5..9].fill(Unconfirmed);
        assert_statuses(&keys, &due);
        assert!([0, 9].iter().all(|index| keys.item(*index) == agreed.keys().item(*index)));
    }
}

#[test]
fn a_peer_whose_keys_cancel_out_gets_no_answer() {
    let model = Curve::named("sm2");
    let point = model.multiply_base(&77_u8.into());
    let half = BigUint::from(1_u8) << 127;
    let weight = &point.as_ref().unwrap().0 % &half + &half;
    let key = model::bytes(&(&model.n - weight * 77_u8), 32);
    for engine in tiers() {
        let ((_, peer), (b, _)) = (side(&engine, b"", &key), side(&engine, b"", &[2; 32]));
        let responder = b.respond(&peer, &Column::from_iter([model.encode(&point)]), 16).unwrap();
        assert_statuses(responder.confirmations(), &[Status::InvalidPoint]);
    }
}

#[test]
fn arguments_that_do_not_fit_are_refused_by_name() {
    let engine = on_cpu();
    let ((party, peer), p256) =
        (side(&engine, &[7; 8191], &[1; 32]), PrivateKey::generate(KeyType::P256).unwrap());
    let (initiate, none) = (|| party.initiate(2).unwrap(), Column::default());
    let points = initiate().points().clone();
    let three = Peers::new(Column::from_iter([""; 3]), points.clone()).unwrap();
    for (error, cause) in [
        (Party::new(&engine, &p256, b"").err(), "not p256"),
        (Peers::one(b"", p256.public_key()).err(), "not p256"),
        (Peers::new(vec![[0; 8192]].into(), none.clone()).err(), "not 8192"),
        (party.initiate(usize::MAX).err(), "exchanges are more than"),
        (party.respond(&peer, &points, 0).err(), "not 0"),
        (party.respond(&peer, &points, usize::MAX).err(), "1 to 65536 bytes"),
        (party.respond(&three, &points, 16).err(), "3 ids for 2 exchanges"),
        (initiate().finish(&peer, &none, &points, 16).err(), "0 points for 2"),
        (initiate().finish(&peer, &points, &none, 16).err(), "0 confirmations for 2"),
        (party.respond(&peer, &points, 16).unwrap().finish(&none).err(), "0 confirmations for 2"),
    ] {
        let message = error.expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}
