//! The CPU tier beside its library called directly, on the same cores:
//! `cargo bench -p warpseal --bench cpu_overhead`.

use std::hint::black_box;
use std::time::Instant;

use aws_lc_rs::digest::{Digest, SHA256};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, ParsedPublicKey,
};
use warpseal::{
    Backend, Batch, Column, Config, Engine, Hash, Inputs, KeyType, Keys, PrivateKey, Scheme,
};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cores = std::thread::available_parallelism()?.get();
    let engine = Engine::new(Config::default().backend(Backend::Cpu))?;
    let (key, items) = (PrivateKey::generate(KeyType::P256)?, 3000 * cores);
    let digests: Column =
        (0..items).flat_map(|item| Hash::Sha256.digest(&item.to_le_bytes())).collect();
    let inputs = Inputs::digests(Hash::Sha256, digests.clone());
    let sign = Batch::sign(SCHEME, &key, inputs.clone());
    let (signatures, point) =
        (engine.run(sign.clone())?.values().clone(), key.public_key().as_bytes());
    let points = Keys::per_item(std::iter::repeat_n(point, items).collect::<Column>());

    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.to_pkcs8_der())?;
    let digest = |item| Digest::import_less_safe(digests.get(item).unwrap(), &SHA256).unwrap();
    let sign_directly = |item| _ = black_box(pair.sign_digest(&digest(item)).unwrap());
    let verify_directly = |item| {
        let key = ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).unwrap();
        key.verify_digest_sig(&digest(item), signatures.get(item).unwrap()).unwrap();
    };
    let rows: [(_, _, &(dyn Fn(usize) + Sync)); 2] = [
        ("sign", sign, &sign_directly),
        ("verify", Batch::verify(SCHEME, points, inputs, signatures.clone()), &verify_directly),
    ];

    for (name, batch, directly) in rows {
        // The best of several rounds, taken in turn, leaves out what else the machine was doing.
        let (mut direct, mut tier) = (0.0_f64, 0.0_f64);
        for _ in 0..5 {
            let start = Instant::now();
            std::thread::scope(|scope| {
                for core in 0..cores {
                    scope.spawn(move || (core..items).step_by(cores).for_each(directly));
                }
            });
            direct = direct.max(items as f64 / start.elapsed().as_secs_f64());
            let start = Instant::now();
            assert!(engine.run(batch.clone())?.all_ok());
            tier = tier.max(items as f64 / start.elapsed().as_secs_f64());
        }
        println!(
            "{name}: AWS-LC {direct:.0}/s, CPU tier {tier:.0}/s, {:.1}% on {cores} cores",
            100.0 * tier / direct
        );
    }
    Ok(())
}
