//! X25519's known answers, and its edge cases.

use hex_literal::hex;
use warpseal_core::Status::{InvalidPrivateKey, InvalidPublicKey};
use warpseal_core::{Batch, Column, Keys, Scheme, Status};

use crate::selftest::trial::{Due, Trial, one};

/// From RFC 7748, section 6.1.
const KEY: [u8; 32] = hex!("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a");
const PUBLIC: [u8; 32] = hex!("8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
const PEER: [u8; 32] = hex!("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f");
const SHARED: [u8; 32] = hex!("4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742");

const OF_ORDER_8: [[u8; 32]; 2] = [
    hex!("e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800"),
    hex!("5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157"),
];

/// A private key, a peer, and the expected result.
type Case = (Vec<u8>, Vec<u8>, Due);

pub(super) fn known_answers() -> Vec<Trial> {
    let batch = Batch::public_keys(Scheme::X25519, one(&KEY));
    let derive = Trial { batch, due: vec![Due::value("the known public key", PUBLIC.into())] };
    vec![
        derive,
        trial(vec![(KEY.into(), PEER.into(), Due::value("the known secret", SHARED.into()))]),
    ]
}

pub(super) fn edge_cases() -> Vec<Trial> {
    let small = |u: u8| [&[u][..], &[0; 31]].concat();
    let near_p =
        |offset: i8| [&[0xed_u8.wrapping_add_signed(offset)][..], &[0xff; 30], &[0x7f]].concat();
    let with_top_bit = |peer: &[u8]| [&peer[..31], &[peer[31] | 0x80]].concat();
    let case = |peer: Vec<u8>, due| (KEY.to_vec(), peer, due);
    let mut cases = vec![
        case(small(9), Due::value("the generator", PUBLIC.into())),
        case(near_p(9), Due::value("u + p", PUBLIC.into())),
        case(with_top_bit(&PEER), Due::value("the top bit", SHARED.into())),
        case(vec![0xff; 32], Due::new("a peer of all ones", Status::Ok)),
        case(small(2), Due::new("a peer on the twist", Status::Ok)),
        case(near_p(-2), Due::new("the peer -2", Status::Ok)),
        case(PEER[1..].into(), Due::new("a short peer", InvalidPublicKey)),
        (Vec::new(), Vec::new(), Due::new("no peer and no key", InvalidPublicKey)),
        (Vec::new(), small(0), Due::new("a peer of small order and no key", InvalidPrivateKey)),
    ];
    let low_order = [small(0), small(1), near_p(-1), near_p(0), near_p(1)];
    for peer in low_order.into_iter().chain(OF_ORDER_8.map(Vec::from)) {
        for peer in [with_top_bit(&peer), peer] {
            cases.push(case(peer, Due::new("a peer of small order", InvalidPublicKey)));
            cases.push(case(PEER.into(), Due::value("a neighbour", SHARED.into())));
        }
    }

    let keys = [
        ("a private key of zeros", vec![0; 32], Status::Ok),
        ("a private key of all ones", vec![0xff; 32], Status::Ok),
        ("a short private key", vec![1; 31], InvalidPrivateKey),
        ("a long private key", vec![1; 33], InvalidPrivateKey),
    ];
    let derive = Trial {
        batch: Batch::public_keys(
            Scheme::X25519,
            keys.iter().map(|key| &key.1).collect::<Column>(),
        ),
        due: keys.iter().map(|(what, _, status)| Due::new(*what, *status)).collect(),
    };
    cases.extend(keys.map(|(what, key, status)| (key, PEER.into(), Due::new(what, status))));
    vec![derive, trial(cases)]
}

fn trial(cases: Vec<Case>) -> Trial {
    let keys = Keys::per_item(cases.iter().map(|case| &case.0).collect::<Column>());
    let peers: Column = cases.iter().map(|case| &case.1).collect();
    let due = cases.into_iter().map(|case| case.2).collect();
    Trial { batch: Batch::agree(Scheme::X25519, keys, peers), due }
}
