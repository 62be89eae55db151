//! Raw Ethereum transactions. The signing hash of one is that of its fields when they are split by
//! the RLP library and written anew, and those give the input back byte for byte.

use alloy_rlp::{Header, PayloadView, decode_exact, encode};
use warpseal::{EthereumTransaction, Hash};

pub fn check(input: &[u8]) -> bool {
    let Ok(transaction) = EthereumTransaction::parse(input) else { return false };
    let (prefix, body) = input.split_at(usize::from(input[0] < 0x80));
    let mut fields = items(body).unwrap();
    assert_eq!(list(&fields), body);
    if let Some(inner) = items(&fields[0]) {
        assert_eq!(prefix, [3]);
        fields = inner;
    }
    let [v, r, s] = fields.split_off(fields.len() - 3).try_into().unwrap();
    for (half, field) in transaction.signature.chunks(32).zip([r, s]) {
        assert_eq!(encode(&half[half.iter().take_while(|byte| **byte == 0).count()..]), field);
    }
    let (v, id) = (decode_exact::<u128>(v).unwrap(), u128::from(transaction.signature[64]));
    if v >= 35 {
        fields.extend([encode((v - 35 - id) / 2), encode(0_u8), encode(0_u8)]);
    }
    assert_eq!(id, if prefix.is_empty() { 1 - v % 2 } else { v });
    let due = Hash::Keccak256.digest(&[prefix, &list(&fields)].concat()).unwrap();
    assert_eq!(transaction.signing_hash[..], due);
    true
}

fn items(mut rlp: &[u8]) -> Option<Vec<Vec<u8>>> {
    let PayloadView::List(items) = Header::decode_raw(&mut rlp).unwrap() else { return None };
    Some(items.into_iter().map(<[u8]>::to_vec).collect())
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    let (payload, mut rlp) = (items.concat(), Vec::new());
    Header { list: true, payload_length: payload.len() }.encode(&mut rlp);
    [rlp, payload].concat()
}

/// One of each type, with `numbers` integers before its recipient. The signatures are made up.
pub fn seeds() -> Vec<Vec<u8>> {
    let (number, address, hash) = (encode(300_u16), encode([7_u8; 20]), encode([9_u8; 32]));
    let fields = |numbers: usize, later: &[Vec<u8>], v: u16| {
        let middle = [address.clone(), number.clone(), encode([1_u8; 70])];
        let signature = [encode(v), hash.clone(), encode([5_u8; 31])];
        list(&[&vec![number.clone(); numbers][..], &middle, later, &signature].concat())
    };
    let hashes = list(std::slice::from_ref(&hash));
    let accesses = list(&[list(&[address.clone(), hashes.clone()])]);
    let delegation = [&number, &address, &number, &number, &hash, &hash].map(Vec::clone);
    let with_blobs = fields(5, &[accesses.clone(), number.clone(), hashes], 0);
    let points = list(&[encode([2_u8; 48])]);
    let typed = [
        (1, fields(4, std::slice::from_ref(&accesses), 1)),
        (2, fields(5, std::slice::from_ref(&accesses), 0)),
        (3, with_blobs.clone()),
        (3, list(&[with_blobs, encode(1_u8), points.clone(), points.clone(), points])),
        (4, fields(5, &[accesses, list(&[list(&delegation)])], 1)),
    ];
    let typed = typed.map(|(kind, body)| [vec![kind], body].concat());
    [28, 37, 310].map(|v| fields(3, &[], v)).into_iter().chain(typed).collect()
}
