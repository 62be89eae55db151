//! The checks of AES-GCM, ChaCha20-Poly1305 and HMAC.

use warpseal_core::{
    Batch, Column, Derivation, Hash, Inputs, Kind, Operation, Scheme, SecretKey, Status,
};

use super::family::{Capacity, Register, Tests};
use super::trial::{Due, Run, Trial, bytes, kind, number, on_cpu, one};
use crate::failure::Failure;

/// Of "abc" under the key 0, 1, 2 and so on: the convergent ciphertext in the context "context", or
/// the MAC with SHA-256. OpenSSL computed them.
const KNOWN: [(Scheme, &str); 4] = [
    (Scheme::Aes128Gcm96, "821d1de23bcda64f759771843dcc203c1217db24b7b9ccefa9e9f24a03e5e6"),
    (Scheme::Aes256Gcm96, "bee7d14b1affeb05c7495c6365294a4911dd5ddc4866468f8be3c8e072903a"),
    (Scheme::ChaCha20Poly1305, "bee7d14b1affeb05c7495c635df6ef616cc700128697ea5c678583fa717c04"),
    (Scheme::Hmac, "f0133729c4163dede81e21cd47839256da58171238c8a0d874397c73b14e1e47"),
];

pub(super) struct Symmetric;

impl Tests for Symmetric {
    fn short(&self, scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
        known_answer(scheme, run).and_then(|()| round_trip(scheme, run, 3))
    }

    fn full(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        _: &mut Register<'_>,
        passed: &mut dyn FnMut(&str),
    ) -> Result<(), Failure> {
        known_answer(scheme, run)?;
        passed("a known answer");
        passed(&format!("{} constructed cases", spoilt(scheme)?.check(run)?));
        passed(&self.large(scheme, run, &|_| 0)?);
        Ok(())
    }

    fn large(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        _: &Capacity<'_>,
    ) -> Result<String, Failure> {
        round_trip(scheme, run, 600).map(|()| "a random batch of each length below 600".into())
    }

    fn lone_items(&self, scheme: Scheme) -> Result<Vec<(Kind, Batch)>, Failure> {
        let (key, text) = (SecretKey::generate(scheme.key_type())?, one(&[0; 32]));
        let first = making(scheme, &key, text.clone());
        let second = checking(scheme, &key, text, on_cpu(&first)?.values().clone());
        [first, second].into_iter().map(|batch| Ok((kind(&batch)?, batch))).collect()
    }
}

fn encrypts(scheme: Scheme) -> bool {
    scheme.offers(Operation::Encrypt)
}

/// Encrypts, or makes MACs.
fn making(scheme: Scheme, key: &SecretKey, texts: Column) -> Batch {
    match encrypts(scheme) {
        true => Batch::encrypt(scheme, key, texts),
        false => Batch::mac(scheme, key, Inputs::messages(Hash::Sha256, texts)),
    }
}

/// Decrypts, or checks MACs.
fn checking(scheme: Scheme, key: &SecretKey, texts: Column, made: Column) -> Batch {
    match encrypts(scheme) {
        true => Batch::decrypt(scheme, key, made),
        false => Batch::verify_mac(scheme, key, Inputs::messages(Hash::Sha256, texts), made),
    }
}

fn known_answer(scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
    let len = scheme.key_type().row().bits.unwrap_or(256) / 8;
    let key = SecretKey::from_bytes(scheme.key_type(), &Vec::from_iter(0..len as u8))?;
    let batch = match encrypts(scheme) {
        true => making(scheme, &key.with_derivation(Derivation::Convergent)?, one(b"abc"))
            .context("context"),
        false => making(scheme, &key, one(b"abc")),
    };
    let known = KNOWN.iter().filter(|(own, _)| *own == scheme);
    let due = known.map(|(_, hex)| Due::value("a known answer", number(hex).to_bytes_be()));
    Trial { batch, due: due.collect() }.check(run).map(drop)
}

/// A ciphertext or a MAC with a bit flipped in each of its bytes.
fn spoilt(scheme: Scheme) -> Result<Trial, Failure> {
    let key = SecretKey::generate(scheme.key_type())?;
    let made = on_cpu(&making(scheme, &key, one(b"abc")))?.values().as_bytes().to_vec();
    let mut all = vec![made.clone(); made.len()];
    all.iter_mut().enumerate().for_each(|(at, bytes)| bytes[at] ^= 1);
    let status =
        if encrypts(scheme) { Status::InvalidCiphertext } else { Status::InvalidSignature };
    let due = (0..all.len()).map(|at| Due::new(format!("a flip in byte {at}"), status)).collect();
    let texts = vec![*b"abc"; all.len()].into();
    Ok(Trial { batch: checking(scheme, &key, texts, all.iter().collect()), due })
}

fn round_trip(scheme: Scheme, run: &mut Run<'_>, items: usize) -> Result<(), Failure> {
    let (key, random) = (SecretKey::generate(scheme.key_type())?, bytes(items)?);
    let texts: Column = (0..items).map(|len| &random[..len]).collect();
    let made = run(making(scheme, &key, texts.clone()))?.values().clone();
    let value = |text: &[u8]| if encrypts(scheme) { text.to_vec() } else { Vec::new() };
    let due = texts.iter().map(|text| Due::value("a random item", value(text))).collect();
    Trial { batch: checking(scheme, &key, texts, made), due }.check(run).map(drop)
}
