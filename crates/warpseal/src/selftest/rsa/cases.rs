//! Signatures and ciphertexts that are wrong in one way each, among right ones.

use warpseal_core::Status::{InvalidCiphertext, InvalidSignature, MalformedSignature};
use warpseal_core::rsa::padding;
use warpseal_core::{Batch, Column, Hash, Inputs, SaltLength, Scheme, Status};

use super::keys::Model;
use crate::selftest::trial::{Due, Trial};

const HASH: Hash = Hash::Sha256;
const DIGEST: [u8; 32] = [0x5d; 32];
const LABEL: &[u8] = b"label";
const HASHES: &str = "every hash here can be applied";

type Case = (&'static str, Vec<u8>, Status);

pub(super) fn all(scheme: Scheme, model: &Model) -> Vec<Trial> {
    match scheme {
        Scheme::RsaPkcs1 => verifications(scheme, model, pkcs1(model)).into(),
        Scheme::RsaPss => pss(model),
        _ => vec![decryption(model), encryption(model)],
    }
}

/// Numbers that no padding gives, and right ones of the wrong length or above the modulus.
fn out_of_form(model: &Model, right: &[u8], wrong: Status, malformed: Status) -> Vec<Case> {
    vec![
        ("the number 0", vec![0; model.len()], wrong),
        ("the number 1", model.bytes(&1_u8.into()), wrong),
        ("the number n - 1", model.bytes(&(&model.n - 1_u8)), wrong),
        ("the number n", model.bytes(&model.n), wrong),
        ("a number of all ones", vec![0xff; model.len()], wrong),
        ("a byte too few", right[1..].into(), malformed),
        ("a zero in front", [&[0], right].concat(), malformed),
        ("no bytes", Vec::new(), malformed),
    ]
}

/// All cases, and then those of the right length alone, which a GPU's host lays out in bulk.
fn verifications(scheme: Scheme, model: &Model, cases: Vec<Case>) -> [Trial; 2] {
    let even = cases.iter().filter(|case| case.1.len() == model.len()).cloned().collect();
    [cases, even].map(|cases| verification(scheme, model, cases))
}

fn verification(scheme: Scheme, model: &Model, cases: Vec<Case>) -> Trial {
    let signatures: Column = cases.iter().map(|case| &case.1).collect();
    let inputs = Inputs::digests(HASH, vec![DIGEST; cases.len()]);
    let due = cases.into_iter().map(|(what, _, status)| Due::new(what, status)).collect();
    Trial { batch: Batch::verify(scheme, model.key.public_key(), inputs, signatures), due }
}

/// The right signature of PKCS#1 v1.5.
pub(super) fn known_signature(model: &Model) -> Trial {
    let batch = Batch::sign(Scheme::RsaPkcs1, &model.key, Inputs::digests(HASH, vec![DIGEST]));
    let signature = model.sign(&padded(model, &[padding::digest_info(HASH), &DIGEST]));
    Trial { batch, due: vec![Due::value("a known signature", signature)] }
}

fn padded(model: &Model, pieces: &[&[u8]]) -> Vec<u8> {
    let end = pieces.concat();
    [&[0, 1][..], &vec![0xff; model.len() - 3 - end.len()], &[0], &end].concat()
}

fn changed(mut bytes: Vec<u8>, at: usize, by: u8) -> Vec<u8> {
    bytes[at] ^= by;
    bytes
}

fn pkcs1(model: &Model) -> Vec<Case> {
    let (info, len) = (padding::digest_info(HASH), model.len());
    let right = padded(model, &[info, &DIGEST]);
    let no_null = [&[0x30, 0x2f, 0x30, 0x0b], &info[4..15], &info[17..]].concat();
    let long_length = [&[0x30, 0x81], &info[1..]].concat();
    let mut short_padding = [&[0, 1][..], &[0xff; 7], &[0], info, &DIGEST].concat();
    short_padding.splice(..0, vec![0; len - short_padding.len()]);
    let wrong = [
        ("short padding after zeros", short_padding),
        (
            "eight bytes of padding, and filler after the digest",
            padded(model, &[info, &DIGEST, &vec![7; len - 62]]),
        ),
        ("a byte after the digest", padded(model, &[info, &DIGEST, &[0]])),
        ("another hash's DigestInfo", padded(model, &[&changed(info.into(), 14, 3), &DIGEST])),
        ("a DigestInfo without NULL", padded(model, &[&no_null, &DIGEST])),
        ("a DigestInfo with a long length", padded(model, &[&long_length, &DIGEST])),
        ("no DigestInfo", padded(model, &[&DIGEST])),
        ("a first byte of 1", changed(right.clone(), 0, 1)),
        ("block type 2", changed(right.clone(), 1, 3)),
        ("padding other than FF", changed(right.clone(), len / 2, 1)),
        ("no zero after the padding", changed(right.clone(), len - 52, 0xff)),
        ("another digest", changed(right.clone(), len - 1, 1)),
    ];
    let right = model.sign(&right);
    let mut cases = out_of_form(model, &right, InvalidSignature, MalformedSignature);
    cases.push(("a right signature", right, Status::Ok));
    cases.extend(wrong.map(|(what, encoded)| (what, model.sign(&encoded), InvalidSignature)));
    cases
}

/// PSS's encoding, with one byte changed before the mask.
fn pss_encoded(model: &Model, salt: &[u8], (at, by): (usize, u8)) -> Vec<u8> {
    let mut encoded = vec![0; model.len()];
    padding::lay_pss(HASH, &DIGEST, salt, &mut encoded).expect(HASHES);
    encoded[at] ^= by;
    let (block, rest) = encoded.split_at_mut(model.len() - 33);
    padding::mask(HASH, &rest[..32], block).expect(HASHES);
    block[0] &= 0x7f;
    encoded
}

fn pss(model: &Model) -> Vec<Trial> {
    let (len, longest) = (model.len(), model.len() - 34);
    let signed = |salt_len, change| model.sign(&pss_encoded(model, &vec![0; salt_len], change));
    let salted = [0, 1, 32, longest].map(|salt_len| (salt_len, signed(salt_len, (0, 0))));

    // The modulus begins with two ones, so these stay below it.
    let salts = || (0..=u16::MAX).map(|salt| pss_encoded(model, &salt.to_be_bytes(), (0, 0)));
    let top_bit =
        salts().find(|encoded| encoded[0] < 0x40).map(|it| model.sign(&changed(it, 0, 0x80)));
    let above =
        salts().map(|encoded| num_bigint::BigUint::from_bytes_be(&model.sign(&encoded)) + &model.n);
    let above = above.take(200).find(|number| number.bits() == model.n.bits());

    let mut cases = out_of_form(model, &salted[2].1, InvalidSignature, MalformedSignature);
    cases.extend(
        salted.iter().map(|(_, signature)| ("a right salt", signature.clone(), Status::Ok)),
    );
    let wrong = [
        ("the top bit set", top_bit.expect("half of all salts will do")),
        ("a right signature plus n", model.bytes(&above.expect("a fair share of salts will do"))),
        ("another trailer", signed(32, (len - 1, 0x70))),
        ("a one among the zeros", signed(32, (5, 1))),
        ("a two before the salt", signed(32, (len - 66, 3))),
        ("a block of zeros", signed(32, (len - 66, 1))),
        ("another salt", signed(32, (len - 34, 1))),
        ("another hash", signed(32, (len - 2, 1))),
    ];
    cases.extend(wrong.map(|(what, signature)| (what, signature, InvalidSignature)));

    let demands = [
        (SaltLength::Bytes(0), 0),
        (SaltLength::Digest, 32),
        (SaltLength::Longest, longest),
        (SaltLength::Bytes(longest as u16 + 1), usize::MAX),
    ];
    let demanding = demands.map(|(demand, right)| {
        let verdict = |len| if len == right { Status::Ok } else { InvalidSignature };
        let cases =
            salted.iter().map(|(len, it)| ("a salt of a given length", it.clone(), verdict(*len)));
        let trial = verification(Scheme::RsaPss, model, cases.collect());
        Trial { batch: trial.batch.salt_length(demand), ..trial }
    });
    let signing = demands.map(|(demand, len)| {
        let batch = Batch::sign(Scheme::RsaPss, &model.key, Inputs::digests(HASH, vec![DIGEST]));
        let status = if len > longest { Status::SaltTooLong } else { Status::Ok };
        Trial {
            batch: batch.salt_length(demand),
            due: vec![Due::new("signing with a given salt length", status)],
        }
    });
    verifications(Scheme::RsaPss, model, cases)
        .into_iter()
        .chain(demanding)
        .chain(signing)
        .collect()
}

/// OAEP's ciphertext, with one byte changed before the masks.
fn sealed(model: &Model, text: &[u8], (at, by): (usize, u8)) -> Vec<u8> {
    let mut encoded = vec![0; model.len()];
    padding::lay_oaep(&DIGEST, &HASH.digest(LABEL).expect(HASHES), text, &mut encoded);
    encoded[at] ^= by;
    let (seed, block) = encoded[1..].split_at_mut(32);
    padding::mask(HASH, seed, block).and_then(|()| padding::mask(HASH, block, seed)).expect(HASHES);
    model.encrypt(&encoded)
}

fn decryption(model: &Model) -> Trial {
    let len = model.len();
    let texts = [Vec::new(), vec![0], vec![1, 0, 1], vec![0xff; len - 66]];
    let mut cases =
        out_of_form(model, &sealed(model, &[], (0, 0)), InvalidCiphertext, InvalidCiphertext);
    let wrong = [
        ("a first byte of 1", (0, 1)),
        ("the label's hash wrong at its start", (33, 0x80)),
        ("the label's hash wrong at its end", (64, 1)),
        ("a two among the zeros", (65, 2)),
        ("a three before the plaintext", (len - 3, 2)),
        ("only zeros", (len - 3, 1)),
    ];
    cases.extend(
        wrong.map(|(what, change)| (what, sealed(model, &[0, 0], change), InvalidCiphertext)),
    );

    let right = texts.iter().map(|text| sealed(model, text, (0, 0)));
    let ciphertexts: Column = right.chain(cases.iter().map(|case| case.1.clone())).collect();
    let failures = cases
        .iter()
        .map(|(what, _, status)| Due { status: *status, ..Due::value(*what, Vec::new()) });
    let due = texts
        .into_iter()
        .map(|text| Due::value("a right ciphertext", text))
        .chain(failures)
        .collect();
    Trial { batch: Batch::decrypt(Scheme::RsaOaep, &model.key, ciphertexts).oaep_label(LABEL), due }
}

fn encryption(model: &Model) -> Trial {
    let longest = model.len() - 66;
    let lengths = [0, longest + 1, longest];
    let texts: Column = lengths.iter().map(|len| vec![1; *len]).collect();
    let status = |len| if len > longest { Status::InvalidMessage } else { Status::Ok };
    let due = lengths.map(|len| Due::new(format!("a plaintext of {len} bytes"), status(len)));
    Trial {
        batch: Batch::encrypt(Scheme::RsaOaep, &model.key, texts).oaep_label(LABEL),
        due: due.into(),
    }
}
