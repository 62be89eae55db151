//! When a device that has failed returns to service, and what is then still trusted.

use std::sync::Arc;
use std::time::Duration;

use warpseal::arithmetic::Group;
use warpseal::{Batch, Config, Engine, Error, Tier};
use warpseal_gpu::testing::{Emulation, Fault};

use crate::failures::FAULTS;
use crate::{SCHEME, assert_signed, digests, emulating, key, on_gpu, sign, wait_until};

const PAUSE: Duration = Duration::from_millis(10);

fn retesting() -> Config {
    on_gpu().lanes(2).retest_after(PAUSE)
}

/// The batch is too large for the presigning pool.
fn fail(engine: &Engine, emulation: &Emulation, fault: Fault) {
    fail_in_batch_of(300, engine, emulation, fault);
}

fn fail_in_batch_of(items: usize, engine: &Engine, emulation: &Emulation, fault: Fault) {
    engine.prepare(SCHEME).unwrap();
    *emulation.fault.lock() = Some(fault);
    assert!(matches!(engine.run(sign(&key(), items)), Err(Error::NoGpu(_))), "{fault:?}");
}

fn mend(engine: &Engine, emulation: &Emulation) {
    *emulation.fault.lock() = None;
    wait_until(|| engine.why_no_gpu().is_none() && engine.devices()[0].failure.is_none());
}

fn returned_from(fault: Fault, config: Config) -> (Engine, Arc<Emulation>) {
    let (engine, emulation) = emulating(config);
    fail(&engine, &emulation, fault);
    mend(&engine, &emulation);
    (engine, emulation)
}

#[test]
fn a_device_returns_only_once_it_passes_its_self_test() {
    for (fault, ..) in FAULTS.into_iter().filter(|(.., needs_restart)| !needs_restart) {
        let ((engine, emulation), key) = (emulating(retesting()), key());
        for failures in 1..=2 {
            fail(&engine, &emulation, fault);
            std::thread::sleep(20 * PAUSE);
            assert!(engine.why_no_gpu().is_some(), "{fault:?}");
            mend(&engine, &emulation);
            assert_signed(&key, 9, &engine.run(sign(&key, 9)).unwrap());
            assert_eq!(engine.devices()[0].failures, failures);
        }
    }
}

#[test]
fn after_a_sticky_error_or_a_hang_it_never_does() {
    for (fault, ..) in FAULTS.into_iter().filter(|(.., needs_restart)| *needs_restart) {
        let (engine, emulation) = emulating(retesting());
        // Few enough for one launch.
        fail_in_batch_of(150, &engine, &emulation, fault);
        *emulation.fault.lock() = None;
        let _gate = emulation.gate.try_write_for(Duration::from_secs(60)).unwrap();
        std::thread::sleep(20 * PAUSE);
        // Only the launch that was blocked goes on.
        assert!(emulation.held() <= usize::from(fault == Fault::BlockedDriver), "{fault:?}");
        assert!(engine.devices()[0].needs_restart);
        assert!(matches!(engine.run(sign(&key(), 1)), Err(Error::NoGpu(_))));
    }
}

#[test]
fn its_tables_are_made_anew() {
    let ((engine, emulation), key) = (emulating(retesting()), key());
    engine.prepare(SCHEME).unwrap();
    let buffers = emulation.memory().len();
    engine.register(key.public_key()).unwrap();
    assert_eq!(emulation.memory().len(), buffers + 1);

    // 37 windows of 7 bits.
    const LEN: usize = 37 * 64 * (64 + 8);
    let secret_table = || emulation.memory().into_iter().find(|it| it.len() == LEN).unwrap();
    let whole = secret_table();
    emulation.damage(LEN);
    assert!(secret_table() != whole);
    *emulation.fault.lock() = Some(Fault::LaunchError);
    assert!(engine.run(sign(&key, 1)).is_err());
    mend(&engine, &emulation);
    assert!(secret_table() == whole && emulation.memory().len() == buffers);

    let signatures = engine.run(sign(&key, 9)).unwrap().values().clone();
    assert!(engine.run(Batch::verify(SCHEME, &key, digests(9), signatures)).unwrap().all_ok());
}

#[test]
fn vectors_from_before_the_failure_stay_lost() {
    let (engine, emulation) = emulating(retesting());
    let curve = engine.arithmetic(Group::P256).unwrap();
    let load = || curve.field_elements(&vec![[1; 32]; 9].into()).unwrap();
    let earlier = load();
    fail(&engine, &emulation, Fault::LaunchError);
    mend(&engine, &emulation);
    assert!(matches!(earlier.read(), Err(Error::NoGpu(_))));
    assert!(matches!(curve.field_multiply(&load(), &earlier), Err(Error::NoGpu(_))));
    assert!(curve.field_invert(&load()).unwrap().read().unwrap().all_ok());
    assert_eq!(engine.devices()[0].failures, 1);
}

/// A sample would all but surely miss it.
#[test]
fn one_wrong_signature_is_caught_from_a_device_that_was_wrong_before() {
    let (engine, emulation) = returned_from(Fault::WrongResults, retesting());
    *emulation.fault.lock() = Some(Fault::OneWrongByte);
    let error = engine.run(sign(&key(), 500)).unwrap_err().to_string();
    assert!(error.contains("failed its check"), "{error}");
}

#[test]
fn it_presigns_again_only_if_it_merely_lacked_memory() {
    for (fault, tier) in [(Fault::OutOfMemory, Tier::Presigned), (Fault::LaunchError, Tier::Gpu)] {
        let (engine, emulation) = emulating(retesting().danger_presign(SCHEME, 1024));
        wait_until(|| engine.presigned(SCHEME) > 0);
        fail(&engine, &emulation, fault);
        assert_eq!(engine.presigned(SCHEME), 0);
        mend(&engine, &emulation);
        wait_until(|| tier == Tier::Gpu || engine.presigned(SCHEME) > 0);

        // A refill would come to the gate.
        let gate = emulation.gate.write();
        std::thread::sleep(20 * PAUSE);
        assert!(!emulation.is_held());
        drop(gate);
        let key = key();
        let results = engine.run(sign(&key, 9)).unwrap();
        assert_eq!(results.tier(), tier);
        assert_signed(&key, 9, &results);
    }
}
