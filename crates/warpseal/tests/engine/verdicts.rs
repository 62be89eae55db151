//! Verdicts at the edges, on every tier: zeros under Ed25519, recovery ids, and Ethereum's hashes.

use warpseal::{
    Batch, Column, Config, Ed25519Rule, Engine, Hash, Inputs, KeyType, Keys, PrivateKey, PublicKey,
    Scheme, SignatureFormat, Status,
};

use crate::{emulating, on_cpu, on_gpu};

fn engines() -> impl Iterator<Item = Engine> {
    let real = Engine::new(on_gpu()).map_err(warpseal_testkit::skip_gpu);
    [on_cpu(), emulating(on_gpu()).0].into_iter().chain(real)
}

#[test]
fn a_key_and_a_signature_of_zeros_verify_only_by_the_cofactorless_rule() {
    let messages: Column = (0..64).map(|number| format!("pay {number}")).collect();
    let shared = PublicKey::from_bytes(KeyType::Ed25519, &[0; 32]).unwrap();
    for engine in engines() {
        engine.register(&shared).unwrap();
        for keys in [Keys::per_item(vec![[0; 32]; 64]), Keys::one(shared.clone())] {
            let inputs = Inputs::messages(Hash::None, messages.clone());
            let batch = Batch::verify(Scheme::Ed25519, keys, inputs, vec![[0; 64]; 64]);
            let strict = engine.run(batch.clone()).unwrap();
            assert!(strict.statuses().all(|status| status == Status::InvalidPublicKey));
            let loose = engine.run(batch.ed25519_rule(Ed25519Rule::Cofactorless)).unwrap();
            assert!((4..32).contains(&loose.iter().flatten().count()));
        }
    }
}

#[test]
fn a_signature_verifies_only_with_its_own_recovery_id() {
    let (scheme, format) = (Scheme::EcdsaSecp256k1, SignatureFormat::Recoverable);
    let key = PrivateKey::generate(KeyType::Secp256k1).unwrap();
    let inputs = Inputs::messages(Hash::Keccak256, (0..40).map(|it| [it; 9]).collect::<Vec<_>>());
    for engine in engines() {
        let sign = Batch::sign(scheme, &key, inputs.clone()).signature_format(format);
        let signed = engine.run(sign).unwrap();
        let mut bytes = signed.values().as_bytes().to_vec();
        (0..40).for_each(|item| bytes[65 * item + 64] ^= item as u8 % 4);
        let verify = Batch::verify(scheme, &key, inputs.clone(), Column::fixed(65, bytes).unwrap());
        let verdicts = engine.run(verify.signature_format(format)).unwrap();
        assert!(verdicts.iter().map(|it| it.is_ok()).eq((0..40).map(|item| item % 4 == 0)));
    }
}

/// The digests are the published ones of the empty string, and of `personal_sign`'s "Hello World".
#[test]
fn ethereums_hashes_sign_what_their_digests_do() {
    let key = PrivateKey::generate(KeyType::Secp256k1).unwrap();
    let sign = |inputs| Batch::sign(Scheme::EcdsaSecp256k1, &key, inputs).deterministic(true);
    for (hash, message, digest) in [
        (Hash::Keccak256, "", "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"),
        (
            Hash::Eip191,
            "Hello World",
            "a1de988600a42c4b4ab089b619297c17d53cffae5d5120d82d8a92d0bb3b78f2",
        ),
    ] {
        let digest: Column = [hex::decode(digest).unwrap()].iter().collect();
        let due = on_cpu().run(sign(Inputs::digests(Hash::Sha256, digest))).unwrap();
        for engine in engines() {
            let message: Column = [message].iter().collect();
            let signed = engine.run(sign(Inputs::messages(hash, message))).unwrap();
            assert_eq!(signed.item(0), due.item(0), "{hash}");
        }
        for scheme in [Scheme::RsaPkcs1, Scheme::EckcdsaP256, Scheme::Sm2, Scheme::Ed25519] {
            assert!(scheme.check_hash(hash, true).is_err());
        }
    }
}

#[test]
fn bip340_with_a_hash_signs_the_digest() {
    let (key, (engine, _)) =
        (PrivateKey::generate(KeyType::Secp256k1).unwrap(), emulating(Config::default()));
    let digest: Column = [Hash::Sha384.digest(b"text").unwrap()].iter().collect();
    let [hashed, whole] =
        [Inputs::messages(Hash::Sha384, vec![*b"text"]), Inputs::messages(Hash::None, digest)].map(
            |inputs| {
                engine.run(Batch::sign(Scheme::Bip340, &key, inputs).deterministic(true)).unwrap()
            },
        );
    assert!(hashed.all_ok() && hashed.item(0) == whole.item(0));
}
