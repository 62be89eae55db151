//! Messages of every length, bad items among good ones, the cache of keys, and sharing a card.

use std::collections::HashSet;

use warpseal::{
    Batch, Hash, Inputs, KeyType, Keys, PrivateKey, Scheme, Status, split_encapsulation,
};

use super::{column, messages};
use crate::{emulating, on_cpu, on_gpu, tiers, wait_until};

const SCHEME: Scheme = Scheme::MlDsa44;

fn key() -> PrivateKey {
    PrivateKey::generate(SCHEME.key_type()).unwrap()
}

#[test]
fn a_message_of_any_length_gives_the_mu_of_the_hasher() {
    let (key, engines) = (key(), tiers());
    for lengths in
        [&[0, 1, 59, 60, 61, 62][..], &[66, 67, 68, 203, 204, 250], &[1020, 1026, 1027, 70_000]]
    {
        let all = Vec::from_iter(lengths.iter().map(|len| vec![*len as u8; *len]));
        let mu = |message: &Vec<u8>| {
            let mut hasher = SCHEME.hasher(Hash::None, key.public_key(), Some(b"ab")).unwrap();
            hasher.update(message);
            hasher.finish()
        };
        let of_mu =
            Batch::sign(SCHEME, &key, Inputs::digests(Hash::None, column(all.iter().map(mu))));
        let signatures = on_cpu().run(of_mu).unwrap().values().clone();
        for engine in &engines {
            let verify = Batch::verify(SCHEME, &key, messages(&all), signatures.clone());
            assert!(engine.run(verify.clone().context("ab")).unwrap().all_ok(), "{lengths:?}");
            assert!(
                engine.run(verify).unwrap().statuses().all(|it| it == Status::InvalidSignature)
            );
        }
    }
}

#[test]
fn a_bad_item_fails_alone_with_its_cause() {
    use Status::{
        ContextTooLong, InvalidDigest, InvalidPrivateKey, InvalidPublicKey, MalformedSignature, Ok,
    };
    let (key, other) = (key(), PrivateKey::generate(KeyType::MlDsa65).unwrap());
    let (seed, der, other_der) =
        (key.danger_secret_bytes(), key.to_pkcs8_der(), other.to_pkcs8_der());
    let mut inconsistent = key.danger_expanded().to_vec();
    inconsistent[2000] ^= 1;
    let private = [seed, &der, key.danger_expanded(), seed, &seed[1..], &other_der, &inconsistent];
    let contexts = column([255, 0, 0, 256, 0, 0, 0].map(|len| vec![1; len]));
    for engine in tiers() {
        let sign = Batch::sign(SCHEME, Keys::per_item(column(private)), messages(["m"; 7]));
        let signed = engine.run(sign.contexts(contexts.clone())).unwrap();
        let due =
            [Ok, Ok, Ok, ContextTooLong, InvalidPrivateKey, InvalidPrivateKey, InvalidPrivateKey];
        assert!(signed.statuses().eq(due), "{signed:?}");

        let (raw, good) = (key.public_key().as_bytes(), |item| signed.item(item).unwrap());
        let public = [
            raw,
            &key.public_key().to_der(),
            raw,
            raw,
            &raw[1..],
            &other.public_key().to_der(),
            raw,
        ];
        let signatures =
            column([good(0), good(1), good(2), good(1), good(1), good(1), &good(1)[1..]]);
        let verify =
            Batch::verify(SCHEME, Keys::per_item(column(public)), messages(["m"; 7]), signatures);
        let due =
            [Ok, Ok, Ok, ContextTooLong, InvalidPublicKey, InvalidPublicKey, MalformedSignature];
        assert!(engine.run(verify.contexts(contexts.clone())).unwrap().statuses().eq(due));

        let alone = Batch::sign(SCHEME, &key, messages(["m"])).context([1; 256]);
        assert!(engine.run(alone).unwrap().statuses().eq([ContextTooLong]));

        let of_mu = Batch::sign(SCHEME, &key, Inputs::digests(Hash::None, column([&[1; 32][..]])));
        assert!(engine.run(of_mu.clone()).unwrap().statuses().eq([InvalidDigest]));
        assert!(
            engine.run(of_mu.context("c")).unwrap_err().to_string().contains("covers it already")
        );
    }
}

#[test]
fn equal_items_get_randomness_of_their_own() {
    let (key, kem) = (key(), PrivateKey::generate(KeyType::MlKem512).unwrap());
    for engine in tiers() {
        let sign = Batch::sign(SCHEME, &key, messages(["m"; 3]));
        let encapsulate = Batch::encapsulate(Scheme::MlKem512, Keys::repeated(kem.clone(), 3));
        let all = [sign.clone(), sign, encapsulate.clone(), encapsulate]
            .map(|it| engine.run(it).unwrap());
        assert_eq!(
            HashSet::<&[u8]>::from_iter(all.iter().flat_map(|it| it.iter().flatten())).len(),
            12
        );
    }
}

#[test]
fn more_keys_than_a_launch_or_the_cache_holds_give_the_right_secrets() {
    let (scheme, (engine, emulation)) = (Scheme::MlKem1024, emulating(on_gpu().lanes(1)));
    let keys = Vec::from_iter((0..50).map(|_| PrivateKey::generate(scheme.key_type()).unwrap()));
    let mut held = Vec::new();
    for (first, count) in [(0, 50), (0, 4), (0, 4), (20, 12), (30, 12), (0, 4)] {
        let keys = Keys::indexed(keys.clone(), Vec::from_iter(first..first + count));
        let made = on_cpu().run(Batch::encapsulate(scheme, keys.clone())).unwrap();
        let (ciphertexts, secrets): (Vec<_>, Vec<_>) =
            made.values().iter().map(split_encapsulation).unzip();
        let found = engine.run(Batch::decapsulate(scheme, keys, column(ciphertexts))).unwrap();
        assert!(found.iter().eq(secrets.into_iter().map(Ok)), "{count} keys from {first}");
        held.push(emulation.memory().iter().map(Vec::len).sum::<usize>());
    }
    assert!(held.iter().all(|bytes| *bytes == held[0]), "the card's memory grew: {held:?}");
    assert_eq!(engine.devices()[0].failures, 0);
}

#[test]
fn a_key_is_kept_on_the_card_from_its_second_launch_and_only_its_public_part() {
    let (key, (engine, emulation)) = (key(), emulating(on_gpu().lanes(1)));
    let (hash, other) = (&key.danger_expanded()[64..128], self::key());
    // Another key's launch takes the same scratch memory, so what is left of the hash is cached.
    for (signer, is_kept) in
        [(&key, None), (&other, Some(false)), (&key, None), (&self::key(), Some(true))]
    {
        assert!(engine.run(Batch::sign(SCHEME, signer, messages(["m"]))).unwrap().all_ok());
        assert!(is_kept.is_none_or(|due| emulation.holds(hash) == due), "kept: {is_kept:?}");
    }
    assert!(!emulation.holds(&key.danger_expanded()[32..64]));
}

#[test]
fn a_large_batch_leaves_a_lane_to_other_schemes() {
    let (engine, emulation) = emulating(on_gpu().lanes(2));
    let (scheme, p256) = (Scheme::MlKem512, crate::key());
    let key = PrivateKey::generate(scheme.key_type()).unwrap();
    [scheme, crate::SCHEME].into_iter().for_each(|scheme| engine.prepare(scheme).unwrap());
    let gate = emulation.gate.write();
    let large = engine.submit(Batch::encapsulate(scheme, Keys::repeated(key, 700))).unwrap();
    wait_until(|| emulation.held() == 1);
    let small = engine.submit(crate::sign(&p256, 1)).unwrap();
    wait_until(|| emulation.held() == 2);
    let before = engine.devices()[0].items;
    drop(gate);
    crate::assert_signed(&p256, 1, &small.wait().unwrap());
    assert!(engine.devices()[0].items < before + 700, "the small batch waited for the large one");
    assert!(large.wait().unwrap().all_ok());
}
