use std::sync::Arc;

use warpseal::{Batch, Config, Engine, Error, Keys, Tier};
use warpseal_gpu::testing::{Emulation, Fault};

use crate::{SCHEME, assert_signed, digests, emulating, key, on_gpu, sign};

#[test]
fn a_failing_device_leaves_service_and_the_cpu_redoes_its_work() {
    for fault in [Fault::LaunchError, Fault::WrongResults] {
        // No full launch has been timed, so the engine takes the device for as fast as a card.
        let config = Config::default().cpu_threads(1).queue_time(std::time::Duration::MAX);
        let ((engine, emulation), key) = (emulating(config), key());
        engine.prepare(SCHEME).unwrap();
        *emulation.fault.lock() = Some(fault);
        let batches = [(); 3].map(|()| engine.submit(sign(&key, 9000)).unwrap());
        for pending in batches {
            let results = pending.wait().unwrap();
            assert_eq!(results.tier(), Tier::Cpu);
            assert_signed(&key, 9000, &results);
        }
        assert!(
            engine.why_no_gpu().is_some() && engine.devices()[0].failure.is_some(),
            "{fault:?}"
        );
    }
}

#[test]
fn the_gpu_backend_fails_rather_than_fall_back() {
    let ((engine, emulation), key) = (emulating(on_gpu()), key());
    engine.prepare(SCHEME).unwrap();
    *emulation.fault.lock() = Some(Fault::WrongResults);
    for items in [9000, 1] {
        let error = engine.run(sign(&key, items)).unwrap_err();
        assert!(matches!(&error, Error::NoGpu(why) if why.contains("wrong result")), "{error}");
    }
}

#[test]
fn a_device_that_fails_its_self_test_never_serves() {
    let (engine, emulation) = emulating(on_gpu());
    *emulation.fault.lock() = Some(Fault::WrongResults);
    assert!(
        matches!(engine.prepare(SCHEME), Err(Error::NoGpu(why)) if why.contains("the known signature"))
    );
    assert!(matches!(engine.self_test(SCHEME, |_| ()), Err(Error::SelfTest(_))));
    assert_eq!(engine.devices()[0].launches, 0);
}

/// A sample would all but surely miss one wrong signature in a thousand.
#[test]
fn one_wrong_signature_is_caught_where_all_are_verified() {
    let key = key();
    let own_keys =
        Keys::per_item(vec![<[u8; 32]>::try_from(key.danger_secret_bytes()).unwrap(); 1000]);
    for (emulation, config, batch) in [
        (Emulation::small_card(), on_gpu(), sign(&key, 1000).deterministic(true)),
        (
            Emulation::default(),
            on_gpu().verify_signatures(true),
            Batch::sign(SCHEME, own_keys, digests(1000)),
        ),
    ] {
        let emulation = Arc::new(emulation);
        let engine = Engine::new(config.emulate(emulation.clone())).unwrap();
        assert_signed(&key, 1000, &engine.run(batch.clone()).unwrap());
        *emulation.fault.lock() = Some(Fault::OneWrongByte);
        let error = engine.run(batch).unwrap_err().to_string();
        assert!(error.contains("did not verify"), "{error}");
    }
}

#[test]
fn a_flipped_bit_in_the_secret_table_fails_a_card_without_ecc() {
    let (emulation, key) = (Arc::new(Emulation::small_card()), key());
    let engine = Engine::new(on_gpu().emulate(emulation.clone())).unwrap();
    assert_signed(&key, 1, &engine.run(sign(&key, 1)).unwrap());
    // 43 windows of 6 bits.
    emulation.damage(43 * 32 * 64);
    assert!(matches!(engine.run(sign(&key, 1)), Err(Error::NoGpu(_))));
}
