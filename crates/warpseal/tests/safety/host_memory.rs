//! What stays anywhere in the process: its heap, its stacks and its other mappings.
//!
//! The memory is copied first, and the secrets are worked out only then, so the test leaves no
//! copies of its own.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;

use num_bigint::BigUint;
use warpseal::arithmetic::Group;
use warpseal::{
    Batch, Column, Derivation, Engine, Hash, Inputs, KeyType, Operation, PrivateKey, Results,
    Scheme, SecretKey, Tier,
};
use warpseal_cpu::leaving_no_trace;
use warpseal_testkit::model::{self, Curve};

use crate::{SCHEME, emulating, in_own_process, on_cpu, on_gpu, real, sign, wait_until};

pub const PAGE: usize = 4096;

/// Named secrets, each big-endian.
pub type Secrets = Vec<(String, Vec<u8>)>;

/// The process's writable pages that are not all zero. Each byte is inverted, so that a later image
/// does not find its secrets in this one.
pub struct Image(pub Vec<u8>);

impl Image {
    pub fn take() -> Self {
        let (maps, mut image) = (std::fs::read_to_string("/proc/self/maps").unwrap(), Vec::new());
        let (memory, page) = (std::fs::File::open("/proc/self/mem").unwrap(), &mut [0; PAGE]);
        for line in maps.lines().filter(|it| it.contains(" rw-") && !it.contains("/dev/nvidia")) {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            for address in (start..end).step_by(PAGE) {
                if memory.read_exact_at(page, address).is_ok() && *page != [0; PAGE] {
                    image.extend(page.iter().map(|byte| !byte));
                }
            }
        }
        zeroize::Zeroize::zeroize(page);
        Self(image)
    }

    /// The secrets of which it has any 16 bytes in a row that start at a word, in either order.
    pub fn find<'a>(&self, secrets: &'a Secrets) -> Vec<&'a str> {
        let (mut pieces, mut starts) = (HashMap::new(), vec![false; 1 << 16]);
        let start = |piece: &[u8]| usize::from(piece[0]) << 8 | usize::from(piece[1]);
        for (name, secret) in secrets {
            let forwards = Vec::from_iter(secret.iter().map(|byte| !byte));
            for form in [forwards.iter().rev().copied().collect(), forwards] {
                for piece in form.windows(16).step_by(4) {
                    starts[start(piece)] = true;
                    pieces.insert(piece.to_vec(), &name[..]);
                }
            }
        }
        let candidates = self.0.windows(16).filter(|piece| starts[start(piece)]);
        let mut found: Vec<_> = candidates.filter_map(|piece| pieces.get(piece).copied()).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Bytes that can be made again. They are valid as a key of any curve, and as a scalar.
fn secret(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes[0] >>= if len == 66 { 7 } else { 1 };
    bytes
}

pub fn secret_of(scheme: Scheme) -> Vec<u8> {
    secret(
        scheme.code().into(),
        scheme.curve().map_or_else(|| scheme.parameter_set().unwrap().seed_len, |it| it.width),
    )
}

pub fn key_of(scheme: Scheme) -> PrivateKey {
    PrivateKey::from_bytes(scheme.key_type(), &zeroize::Zeroizing::new(secret_of(scheme))).unwrap()
}

/// The nonce of a signature of [`sign`] with [`key_of`] P-256, and the pool's entry for it.
pub fn nonce_and_entry(signed: &Results) -> Secrets {
    let (curve, d) = (Curve::named("p256"), model::integer(&secret_of(SCHEME)));
    let k = curve.nonce(&d, &model::integer(&[7; 32]), signed.item(0).unwrap());
    let entry: BigUint = (k.modinv(&curve.n).unwrap() << 256) % &curve.n;
    vec![("nonce".into(), model::bytes(&k, 32)), ("entry".into(), model::bytes(&entry, 32))]
}

fn inverted(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}

/// As [`use_everything`], with a symmetric key. Workers compute, since their stacks are not wiped
/// by the test.
fn use_symmetric(engine: &Engine, scheme: Scheme) -> Secrets {
    let (run, seed) = (|batch| engine.submit(batch).unwrap().wait().unwrap(), scheme.code().into());
    let len = scheme.key_type().row().bits.unwrap_or(256) / 8;
    let key = SecretKey::from_bytes(scheme.key_type(), &zeroize::Zeroizing::new(secret(seed, len)));
    let (key, text) = (key.unwrap(), Column::secret(48, secret(1000 + seed, 48)).unwrap());
    let mut secrets = vec![(format!("key of {scheme}"), inverted(key.danger_secret_bytes()))];
    if scheme.offers(Operation::Mac) {
        assert!(run(Batch::mac(scheme, &key, Inputs::messages(Hash::Sha256, text))).all_ok());
        return secrets;
    }
    for (derivation, context) in [(Derivation::None, ""), (Derivation::Convergent, "context")] {
        let key = key.clone().with_derivation(derivation).unwrap();
        let sealed = run(Batch::encrypt(scheme, &key, text.clone()).context(context));
        let opened = run(Batch::decrypt(scheme, &key, sealed.values().clone()).context(context));
        secrets.push((format!("plaintext of {scheme}"), inverted(opened.item(0).unwrap())));
    }
    secrets
}

/// Uses every private operation, and returns the secrets that came of it, inverted.
fn use_everything(engine: &Engine) -> Secrets {
    let mut secrets = Secrets::new();
    for &scheme in Scheme::ALL {
        if scheme.is_symmetric() {
            secrets.extend(use_symmetric(engine, scheme));
            continue;
        }
        let key = if scheme.key_type().is_rsa() { crate::key(scheme) } else { key_of(scheme) };
        let mut note =
            |what, secret: &[u8]| secrets.push((format!("{what} of {scheme}"), inverted(secret)));
        match key.rsa() {
            Some(key) => key.halves().unwrap().chunks(128).for_each(|half| note("key", half)),
            None => note("key", key.danger_secret_bytes()),
        }
        if let Some(set) = scheme.parameter_set() {
            // ML-DSA's K and s1, and the start of ML-KEM's s.
            note("expanded key", &key.danger_expanded()[32..64]);
            note("expanded key", &key.danger_expanded()[128..192]);
            if !set.signs() {
                let made = engine.run(Batch::encapsulate(scheme, &key)).unwrap();
                let (ciphertext, secret) = warpseal::split_encapsulation(made.item(0).unwrap());
                let ciphertexts: Column = [ciphertext].iter().collect();
                let opened = engine.run(Batch::decapsulate(scheme, &key, ciphertexts)).unwrap();
                assert!(opened.item(0) == Ok(secret));
                note("shared secret", secret);
            }
        }
        if scheme.offers(Operation::Sign) {
            // The caller's thread computes the first, and workers the others: by a library, and
            // then together.
            assert!(engine.run(sign(scheme, &key, 1)).unwrap().all_ok());
            assert!(engine.submit(sign(scheme, &key, 2)).unwrap().wait().unwrap().all_ok());
            if scheme.curve().is_some() {
                assert!(engine.submit(sign(scheme, &key, 16)).unwrap().wait().unwrap().all_ok());
            }
        }
        if scheme.offers(Operation::Agree) {
            let peer: Column = [crate::key(scheme).public_key().as_bytes(); 16].iter().collect();
            let agreed = engine.run(Batch::agree(scheme, &key, peer)).unwrap();
            note("shared secret", agreed.item(0).unwrap());
        }
        if scheme.offers(Operation::Decrypt) {
            let text = Column::secret(48, secret(1000 + u64::from(scheme.code()), 48)).unwrap();
            let sealed = engine.run(Batch::encrypt(scheme, &key, text)).unwrap();
            let opened = engine.run(Batch::decrypt(scheme, &key, sealed.values().clone())).unwrap();
            note("plaintext", opened.item(0).unwrap());
        }
    }
    let (curve, scalar) = (engine.arithmetic(Group::P256).unwrap(), secret(2000, 32));
    secrets.push(("scalar".into(), inverted(&scalar)));
    let scalars = curve.scalars(&Column::secret(32, scalar).unwrap()).unwrap();
    let products = curve.multiply(&scalars, &curve.multiply_base(&scalars).unwrap()).unwrap();
    secrets.push(("product".into(), inverted(&products.read().unwrap().item(0).unwrap()[1..])));
    secrets
}

/// Making a key leaves copies on its maker's stack, so that one is wiped. Those of the engine's
/// threads are not.
fn leaves_nothing(engine: &Engine) {
    let (inverted_secrets, signed, kept) = leaving_no_trace::<{ 256 << 10 }, _>(|| {
        let secrets = use_everything(engine);
        let signed = engine.submit(sign(SCHEME, &key_of(SCHEME), 1)).unwrap().wait().unwrap();
        (secrets, signed, PrivateKey::generate(KeyType::P256).unwrap())
    });
    // A worker lets go of its batch a moment after it has answered.
    std::thread::sleep(std::time::Duration::from_millis(200));
    let image = Image::take();
    let mut secrets = nonce_and_entry(&signed);
    secrets.extend(inverted_secrets.into_iter().map(|(name, secret)| (name, inverted(&secret))));
    secrets.push(("a key that is still held".into(), kept.danger_secret_bytes().into()));
    assert_eq!(image.find(&secrets), ["a key that is still held"]);
}

#[test]
fn the_cpu_tier_leaves_no_secret_in_the_process() {
    in_own_process(|| leaves_nothing(&on_cpu()));
}

/// The emulated device would not do: its threads' registers are the host's stacks.
#[test]
fn a_real_card_leaves_no_secret_in_the_process() {
    in_own_process(|| real(on_gpu()).iter().for_each(leaves_nothing));
}

#[test]
fn a_pool_entry_is_wiped_once_it_is_used() {
    in_own_process(|| {
        let config = || on_gpu().danger_presign(SCHEME, 1024);
        for engine in [emulating(config())].into_iter().chain(real(config())) {
            wait_until(|| engine.presigned(SCHEME) > 0);
            let (key, before) = (key_of(SCHEME), Image::take());
            let signed = engine.run(sign(SCHEME, &key, 1)).unwrap();
            let after = Image::take();
            assert_eq!(signed.tier(), Tier::Presigned);
            let entry = nonce_and_entry(&signed).split_off(1);
            assert_eq!([before.find(&entry), after.find(&entry)], [vec!["entry"], vec![]]);
        }
    });
}
