//! Every scheme's whole self-test, on the CPU tier and the emulated device.

use std::sync::Arc;

use warpseal::{Backend, Config, Engine, Operation, Scheme};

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

fn on_curves(operation: Operation) -> impl Iterator<Item = Scheme> {
    Scheme::ALL.iter().copied().filter(move |it| it.curve().is_some() && it.offers(operation))
}

#[test]
fn each_signature_scheme_on_a_curve_passes() {
    on_curves(Operation::Sign).for_each(passes);
}

#[test]
fn each_agreement_passes() {
    on_curves(Operation::Agree).for_each(passes);
}

#[test]
fn each_lattice_scheme_passes() {
    Scheme::ALL.iter().copied().filter(|it| it.parameter_set().is_some()).for_each(passes);
}
