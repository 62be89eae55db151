//! RSA's whole self-test on the emulated device.

use std::sync::Arc;

use warpseal::{Backend, Config, Engine, Scheme};

fn passes(scheme: Scheme) {
    let engine =
        Engine::new(Config::default().backend(Backend::Gpu).emulate(Arc::default())).unwrap();
    let mut stages = 0;
    engine.self_test(scheme, |_| stages += 1).unwrap();
    assert_eq!(stages, 7);
}

#[test]
fn pkcs1_passes() {
    passes(Scheme::RsaPkcs1);
}

#[test]
fn pss_passes() {
    passes(Scheme::RsaPss);
}

#[test]
fn oaep_passes() {
    passes(Scheme::RsaOaep);
}
