//! AES-GCM, ChaCha20-Poly1305 and HMAC.

use warpseal::{Batch, Column, KeyType, Keys, PrivateKey, Scheme, SecretKey, Status, Tier};
use warpseal_core::symmetric::MOST_ENCRYPTIONS;

use crate::engines::{emulating, on_cpu, on_gpu};

const AES: Scheme = Scheme::Aes256Gcm96;

#[test]
fn every_scheme_passes_its_self_test_on_the_cpu_whatever_the_backend() {
    let engine = emulating(on_gpu()).0;
    for scheme in Scheme::ALL.iter().filter(|scheme| scheme.is_symmetric()) {
        engine.prepare(*scheme).and_then(|()| engine.self_test(*scheme, |_| ())).unwrap();
    }
    let key = SecretKey::generate(AES.key_type()).unwrap();
    let pending = engine.submit(Batch::encrypt(AES, &key, vec![[0; 1]; 5000])).unwrap();
    assert_eq!(pending.wait().unwrap().tier(), Tier::Cpu);
}

#[test]
fn a_key_stops_encrypting_at_its_bound_and_goes_on_decrypting() {
    let (engine, keys) = (on_cpu(), [(); 2].map(|()| SecretKey::generate(AES.key_type()).unwrap()));
    keys[0].count_encryptions(MOST_ENCRYPTIONS - 1).unwrap();
    let indexed = || Keys::indexed_secrets(keys.clone(), [0, 1, 0]);
    let sealed = engine.run(Batch::encrypt(AES, indexed(), vec![[5; 3]; 3])).unwrap();
    assert!(sealed.statuses().eq([Status::Ok, Status::Ok, Status::KeyExhausted]));
    let opened = engine.run(Batch::decrypt(AES, indexed(), sealed.values().clone())).unwrap();
    assert!(opened.iter().eq([Ok(&[5; 3][..]), Ok(&[5; 3]), Err(Status::InvalidCiphertext)]));
    let more = engine.run(Batch::encrypt(AES, &keys[0], vec![[5; 3]; 2])).unwrap();
    assert!(more.statuses().eq([Status::KeyExhausted; 2]));
}

#[test]
fn keys_of_the_wrong_kind_are_refused_by_name() {
    let (engine, text) = (on_cpu(), || Column::from(vec![[0; 3]]));
    let secret = SecretKey::generate(KeyType::ChaCha20Poly1305).unwrap();
    let pair = PrivateKey::generate(KeyType::Sm2).unwrap();
    for (batch, cause) in [
        (Batch::encrypt(AES, &secret, text()), "cannot use a chacha20-poly1305 key"),
        (Batch::encrypt(Scheme::Sm2, &secret, text()), "cannot use a chacha20-poly1305 key"),
        (Batch::encrypt(AES, &pair, text()), "cannot use a sm2 key"),
        (Batch::encrypt(AES, Keys::per_item(vec![[0; 32]]), text()), "no raw key"),
        (Batch::encrypt(AES, Keys::indexed_secrets([], [0]), text()), "key index 0"),
        (Batch::encrypt(Scheme::Sm2, &pair, text()).associated_data("a"), "no associated data"),
    ] {
        let message = engine.run(batch).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(
        PrivateKey::generate(KeyType::Hmac).is_err() && SecretKey::generate(KeyType::P256).is_err()
    );
    assert_eq!(format!("{secret:?}"), "SecretKey(chacha20-poly1305, derivation none)");
}
