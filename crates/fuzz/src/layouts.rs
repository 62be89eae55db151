//! The layouts of signatures and of SM2's ciphertexts. Each input is tried as all of them.
//!
//! A value has one encoding in a layout, so what is read is written back byte for byte. Two
//! encodings of one signature would let anyone alter it and keep it valid.

use warpseal::{CiphertextFormat, Column, SignatureFormat};

/// The widths of r and s. EC-KCDSA's r may be the shorter.
const WIDTHS: [(usize, usize); 5] = [(28, 28), (32, 32), (28, 32), (48, 48), (66, 66)];

pub fn check(input: &[u8]) -> bool {
    let signatures = WIDTHS.iter().filter(|widths| is_signature(input, **widths)).count();
    let formats = CiphertextFormat::ALL.iter();
    signatures + formats.filter(|format| is_ciphertext(input, **format)).count() > 0
}

fn is_signature(der: &[u8], (r_len, s_len): (usize, usize)) -> bool {
    let mut fixed = vec![0xee; r_len + s_len];
    if SignatureFormat::Der.decode(der, &mut fixed, s_len).is_err() {
        return false;
    }
    // An integer that is too wide is read as zero, which no valid signature has.
    let is_zero = |half: &[u8]| half.iter().all(|byte| *byte == 0);
    if !is_zero(&fixed[..r_len]) && !is_zero(&fixed[r_len..]) {
        assert_eq!(SignatureFormat::Der.encode(one(&fixed), &[0], s_len).as_bytes(), der);
    }
    true
}

fn is_ciphertext(bytes: &[u8], format: CiphertextFormat) -> bool {
    let Some(parts) = format.decode(bytes) else { return false };
    assert!(parts.hash.len() == 32 && !parts.masked.is_empty());
    let usual = [parts.point(), parts.hash, parts.masked].concat();
    // A compressed point is read, and never written.
    if parts.point().len() == 65 {
        assert_eq!(format.encode(one(&usual), &[0]).as_bytes(), bytes);
    } else {
        assert_eq!(usual.len(), bytes.len());
    }
    true
}

fn one(bytes: &[u8]) -> Column {
    [bytes].into_iter().collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for byte in [1, 0x80] {
        let pair = |(r, s)| SignatureFormat::Der.encode(one(&vec![byte; r + s]), &[0], s);
        seeds.extend(WIDTHS.map(pair));
        let ciphertext = one(&[&[4][..], &[byte; 64 + 32 + 3]].concat());
        seeds.extend(CiphertextFormat::ALL.iter().map(|it| it.encode(ciphertext.clone(), &[0])));
    }
    seeds.iter().map(|seed| seed.as_bytes().into()).collect()
}
