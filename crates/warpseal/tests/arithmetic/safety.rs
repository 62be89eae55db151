//! Secrets are wiped, and a forked child can use nothing of its parent's.
#![allow(unsafe_code)]

use warpseal::arithmetic::Group;
use warpseal::sm2_exchange::{Party, Peers};
use warpseal::{Error, KeyType, PrivateKey};
use warpseal_testkit::model::{self, Curve};

use crate::{by_each_method, emulating, integers, on_gpu};

/// Half of a big-endian integer: as it is staged, and as the card's words hold it.
fn traces(integer: &[u8]) -> [Vec<u8>; 2] {
    [integer[16..].to_vec(), integer[16..].iter().rev().copied().collect()]
}

/// On secp256k1 the card holds a coordinate as its plain integer.
#[test]
fn no_scalar_or_product_is_left_once_its_vector_is_dropped() {
    let (engine, emulation) = emulating(on_gpu().lanes(1));
    let (model, secret) = (Curve::named("secp256k1"), integers(1, 1));
    let k = model::integer(secret.as_bytes());
    // k G, k k G, and the next multiple or power that either method makes of k G.
    let multiples =
        [k.clone(), &k * &k, &k * 3_u8, &k << 256].map(|k| model.multiply_base(&k).unwrap());
    let coordinates =
        multiples.iter().flat_map(|(x, y)| [x, y]).map(|value| model::bytes(value, 32));
    let secrets: Vec<_> =
        coordinates.chain([secret.as_bytes().to_vec()]).flat_map(|value| traces(&value)).collect();
    let found = || secrets.iter().filter(|trace| emulation.holds(trace)).count();

    for curve in by_each_method(&engine.arithmetic(Group::Secp256k1).unwrap()) {
        let scalars = curve.scalars(&secret).unwrap();
        let points = curve.multiply_base(&scalars).unwrap();
        let products = curve.multiply(&scalars, &points).unwrap();
        assert!(products.read().unwrap().all_ok());
        assert_eq!(found(), 5, "the vectors themselves have a scalar and four coordinates");
        drop((scalars, points, products));
        assert_eq!(found(), 0);
    }
}

#[test]
fn a_forked_child_can_use_neither_vectors_nor_ephemeral_keys() {
    let ((engine, emulation), key) =
        (emulating(on_gpu()), PrivateKey::generate(KeyType::Sm2).unwrap());
    let (curve, secret) = (engine.arithmetic(Group::Sm2).unwrap(), integers(1, 1));
    let scalars = curve.scalars(&secret).unwrap();
    let (party, peers) =
        (Party::new(&engine, &key, b"").unwrap(), Peers::one(b"", key.public_key()).unwrap());
    let initiator = party.initiate(1).unwrap();
    let responder = party.respond(&peers, initiator.points(), 16).unwrap();
    let (points, confirmations) =
        (responder.points().clone(), responder.confirmations().values().clone());

    // SAFETY: no thread of this engine holds a lock, and the child ends without unwinding.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let errors = [
            scalars.read().err(),
            curve.multiply_base(&scalars).err(),
            party.initiate(1).err(),
            initiator.finish(&peers, &points, &confirmations, 16).err(),
            responder.finish(&confirmations).err(),
        ];
        drop(scalars);
        let left_the_card_alone = emulation.holds(&traces(secret.as_bytes())[1]);
        let all_well =
            errors.iter().all(|error| *error == Some(Error::Forked)) && left_the_card_alone;
        // SAFETY: it only ends the child.
        unsafe { libc::_exit(i32::from(!all_well)) };
    }
    let mut status = -1;
    // SAFETY: `status` is writable.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
    assert!(initiator.finish(&peers, &points, &confirmations, 16).unwrap().keys().all_ok());
}
