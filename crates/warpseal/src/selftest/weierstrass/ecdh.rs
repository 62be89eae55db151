//! ECDH's known answer, and its edge cases.

use num_bigint::BigUint;
use warpseal_core::Status::InvalidPublicKey;
use warpseal_core::{Batch, Column, Keys, Scheme, Status};

use super::known::Known;
use super::maker::Maker;
use crate::selftest::trial::{Due, Trial, number};

/// A private key, a peer, and the expected result.
type Case = (Vec<u8>, Vec<u8>, Due);

pub(super) fn known_answers(scheme: Scheme) -> Vec<Trial> {
    let (maker, known) = (Maker::new(scheme), Known::of(scheme));
    let key = number(known.key);
    let due = Due::value("the known answer of ECDH", maker.bytes(&number(known.shared)));
    vec![trial(scheme, vec![(maker.bytes(&key), maker.point(&key), due)])]
}

pub(super) fn edge_cases(scheme: Scheme) -> Vec<Trial> {
    let maker = Maker::new(scheme);
    let (width, key, peer) =
        (maker.curve.width, maker.bytes(&maker.arbitrary(1)), maker.point_from(BigUint::ZERO));
    let (x, y) = peer[1..].split_at(width);
    let (odd, zeros) = (y[width - 1] % 2, vec![0; 2 * width]);
    let (raised_x, next_y) =
        (maker.x(&peer) + &maker.p, BigUint::from_bytes_be(y) ^ BigUint::from(1_u8));
    let peers: [(_, &[&[u8]], _); 11] = [
        ("the peer with the least x", &[&peer], Status::Ok),
        ("a compressed peer", &[&[2 + odd], x], Status::Ok),
        ("the peer G", &[&maker.point(&1_u8.into())], Status::Ok),
        ("the peer infinity", &[&[0]], InvalidPublicKey),
        ("the peer (0, 0)", &[&[4], &zeros], InvalidPublicKey),
        ("no peer", &[], InvalidPublicKey),
        ("a peer off the curve", &[&[4], x, &maker.bytes(&next_y)], InvalidPublicKey),
        ("a peer with x + p", &[&[4], &maker.bytes(&raised_x), y], InvalidPublicKey),
        ("a peer on the twist", &[&maker.compressed_without_y(0)], InvalidPublicKey),
        ("a hybrid peer", &[&[6 + odd], x, y], InvalidPublicKey),
        ("a compressed tag on a whole peer", &[&[2 + odd], x, y], InvalidPublicKey),
    ];
    let mut cases: Vec<Case> = peers
        .map(|(what, parts, status)| (key.clone(), parts.concat(), Due::new(what, status)))
        .into();
    cases.push((
        vec![0; width],
        vec![4; 1 + 2 * width],
        Due::new("a bad peer and a bad key", InvalidPublicKey),
    ));
    cases.extend(
        maker.private_keys().map(|(what, key, status)| (key, peer.clone(), Due::new(what, status))),
    );
    // For one of these the last addition is a doubling, whatever the window up to 5 bits.
    for small in 1..64_u8 {
        for key in [small.into(), &maker.n - small] {
            cases.push((
                maker.bytes(&key),
                peer.clone(),
                Due::new(format!("the private key +-{small}"), Status::Ok),
            ));
        }
    }
    vec![trial(scheme, cases)]
}

fn trial(scheme: Scheme, cases: Vec<Case>) -> Trial {
    let keys = Keys::per_item(cases.iter().map(|case| &case.0).collect::<Column>());
    let batch = Batch::agree(scheme, keys, cases.iter().map(|case| &case.1).collect::<Column>());
    Trial { batch, due: cases.into_iter().map(|case| case.2).collect() }
}
