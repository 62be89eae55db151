use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use warpseal::arithmetic::Group;
use warpseal::{
    Batch, Bytes, Column, Config, Engine, Error, Hash, Inputs, Keys, PrivateKey, Results, Scheme,
    SignatureFormat, Tier,
};
use warpseal_gpu::testing::{Emulation, Fault};

use crate::{SCHEME, assert_signed, digests, emulating, key, on_cpu, on_gpu, sign, wait_until};

/// Each fault, what is then said of the device, and whether it needs a restart.
pub const FAULTS: [(Fault, &str, bool); 6] = [
    (Fault::LaunchError, "launch error", false),
    (Fault::OutOfMemory, "out of memory", false),
    (Fault::WrongResults, "wrong result", false),
    (Fault::StickyError, "sticky error", true),
    (Fault::Hang, "hangs", true),
    (Fault::BlockedDriver, "hangs", true),
];

/// No full launch has been timed, so the engine takes a device for as fast as a card, and gives it
/// a batch of this many items.
const MANY: usize = 9000;

/// A caller's buffer that can change, as one that maps a file.
#[derive(Clone, Default)]
struct Changing(Arc<[AtomicU8; 32]>);

impl AsRef<[u8]> for Changing {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the layouts are the same. It changes only while its reader waits at a gate.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), 32) }
    }
}

fn auto() -> Config {
    Config::default().cpu_threads(1).queue_time(Duration::MAX)
}

#[track_caller]
fn assert_sample_signed(key: &PrivateKey, results: &Results) {
    assert!(results.all_ok());
    let sample = |all: &Column| all.iter().rev().step_by(50).collect::<Column>();
    let inputs = Inputs::digests(Hash::Sha256, sample(digests(results.len()).column()));
    let check = Batch::verify(SCHEME, key, inputs, sample(results.values()));
    assert!(on_cpu().run(check).unwrap().all_ok());
}

#[test]
fn a_failing_device_leaves_service_and_the_cpu_redoes_its_work() {
    for (fault, cause, needs_restart) in FAULTS {
        let ((engine, emulation), key) = (emulating(auto().lanes(2)), key());
        engine.prepare(SCHEME).unwrap();
        *emulation.fault.lock() = Some(fault);
        // The two lanes take a part of it, and the rest waits in the queue.
        for pending in [MANY, 5].map(|items| engine.submit(sign(&key, items)).unwrap()) {
            let results = pending.wait().unwrap();
            assert_eq!(results.tier(), Tier::Cpu);
            assert_sample_signed(&key, &results);
        }
        let device = engine.devices().remove(0);
        assert!(device.failure.as_ref().is_some_and(|why| why.contains(cause)), "{device:?}");
        assert_eq!((device.failures, device.needs_restart, device.items), (1, needs_restart, 0));
        assert_eq!(engine.why_no_gpu(), device.failure);
        // It must not wait for a thread that is still in the driver.
        drop(engine);
        *emulation.fault.lock() = None;
    }
}

#[test]
fn dropping_an_engine_whose_device_hangs_still_finishes_its_work() {
    let ((engine, emulation), key) = (emulating(auto()), key());
    engine.prepare(SCHEME).unwrap();
    *emulation.fault.lock() = Some(Fault::BlockedDriver);
    let pending = engine.submit(sign(&key, MANY)).unwrap();
    drop(engine);
    *emulation.fault.lock() = None;
    assert_sample_signed(&key, &pending.wait().unwrap());
}

#[test]
fn of_two_devices_only_the_one_that_fails_leaves() {
    let cases = FAULTS.iter().map(|(fault, ..)| (*fault, on_gpu(), 5));
    for (fault, config, items) in cases.chain([(Fault::WrongResults, auto(), MANY / 2)]) {
        let ([bad, good], key) = ([(); 2].map(|()| Arc::new(Emulation::default())), key());
        let engine =
            Engine::new(config.lanes(1).emulate(bad.clone()).emulate(good.clone())).unwrap();
        engine.prepare(SCHEME).unwrap();
        *bad.fault.lock() = Some(fault);

        // The good one can take only one launch before its gate opens.
        let (gate, mut all, mut last) = (good.gate.write(), Vec::new(), None::<Instant>);
        wait_until(|| {
            if last.is_none_or(|last| last.elapsed() > Duration::from_millis(300)) {
                all.push(engine.submit(sign(&key, items)).unwrap());
                last = Some(Instant::now());
            }
            engine.devices()[0].failure.is_some()
        });
        drop(gate);
        all.into_iter().for_each(|pending| assert_sample_signed(&key, &pending.wait().unwrap()));

        let curve = engine.arithmetic(Group::P256).unwrap();
        assert_eq!(curve.scalars(&vec![[1; 32]; 100].into()).unwrap().tier(), Tier::Gpu);
        let devices = engine.devices();
        assert!(devices[0].items == 0 && devices[1].failures == 0, "{fault:?}: {devices:?}");
        assert_eq!(engine.why_no_gpu(), None);
        *bad.fault.lock() = None;
    }
}

#[test]
fn arithmetic_moves_to_the_cpu_after_an_error_or_a_hang() {
    let scalars = Column::from(vec![[3; 32]; 64]);
    let multiply = |engine: &Engine| {
        let curve = engine.arithmetic(Group::P256)?;
        curve.multiply_base(&curve.scalars(&scalars)?)?.read()
    };
    let due = multiply(&on_cpu()).unwrap();
    for fault in [Fault::LaunchError, Fault::WrongResults, Fault::StickyError, Fault::Hang] {
        let (engine, emulation) = emulating(auto());
        engine.prepare(SCHEME).unwrap();
        *emulation.fault.lock() = Some(fault);
        assert!(multiply(&engine).unwrap().iter().eq(due.iter()), "{fault:?}");
        assert_eq!(engine.devices()[0].failures, 1);
    }
}

#[test]
fn an_input_that_changes_under_a_launch_is_not_blamed_on_the_device() {
    let key = PrivateKey::generate(Scheme::Ed25519.key_type()).unwrap();
    let (engine, emulation) = emulating(on_gpu());
    let (buffer, curve) = (Changing::default(), engine.arithmetic(Group::P256).unwrap());
    let column = Column::fixed(32, Bytes::from_owner(buffer.clone())).unwrap();
    let batch = Batch::sign(Scheme::Ed25519, &key, Inputs::messages(Hash::None, column.clone()));
    [SCHEME, Scheme::Ed25519].into_iter().for_each(|scheme| engine.prepare(scheme).unwrap());
    let while_it_changes = |work: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            let _gate = emulation.gate.write();
            scope.spawn(work);
            wait_until(|| emulation.is_held());
            buffer.0[31].fetch_add(1, Ordering::SeqCst);
        });
    };
    while_it_changes(&|| {
        let signed = engine.run(batch.clone()).unwrap();
        assert!(signed.iter().eq(on_cpu().run(batch.clone()).unwrap().iter()));
    });
    while_it_changes(&|| drop(curve.scalars(&column).unwrap()));
    while_it_changes(&|| drop(curve.hash_to_curve(b"domain", &column).unwrap()));
    assert_eq!(engine.devices()[0].failures, 0);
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
        matches!(engine.prepare(SCHEME), Err(Error::NoGpu(why)) if why.contains("wrong result"))
    );
    assert!(matches!(engine.self_test(SCHEME, |_| ()), Err(Error::SelfTest(_))));
    assert_eq!(engine.devices()[0].launches, 0);
}

/// A sample would all but surely miss one wrong signature in a thousand.
#[test]
fn one_wrong_signature_or_recovery_id_is_caught_by_default() {
    let key = key();
    let own_keys =
        Keys::per_item(vec![<[u8; 32]>::try_from(key.danger_secret_bytes()).unwrap(); 1000]);
    let other = |scheme: Scheme| {
        let inputs = Inputs::digests(scheme.default_hash(), digests(1000).column().clone());
        Batch::sign(scheme, &PrivateKey::generate(scheme.key_type()).unwrap(), inputs)
    };
    let recoverable = other(Scheme::EcdsaSecp256k1).signature_format(SignatureFormat::Recoverable);
    for (fault, batch) in [
        (Fault::OneWrongByte, sign(&key, 1000)),
        (Fault::OneWrongByte, sign(&key, 1000).deterministic(true)),
        (Fault::OneWrongByte, Batch::sign(SCHEME, own_keys, digests(1000))),
        (Fault::OneWrongByte, other(Scheme::Ed25519)),
        (Fault::OneWrongRecoveryId, recoverable),
    ] {
        let (engine, emulation) = emulating(on_gpu());
        assert!(engine.run(batch.clone()).unwrap().all_ok());
        *emulation.fault.lock() = Some(fault);
        let error = engine.run(batch).unwrap_err().to_string();
        assert!(error.contains("failed its check"), "{error}");
    }
}

#[test]
fn verifying_signatures_catches_what_a_broken_check_lets_through() {
    let scheme = Scheme::EcdsaSecp256k1;
    let batch =
        Batch::sign(scheme, &PrivateKey::generate(scheme.key_type()).unwrap(), digests(300));
    let batch = batch.signature_format(SignatureFormat::Recoverable);
    let attempt = |_| {
        let (engine, emulation) = emulating(on_gpu().verify_signatures(true));
        assert!(engine.run(batch.clone()).unwrap().all_ok());
        *emulation.fault.lock() = Some(Fault::UnnoticedRecoveryId);
        engine.run(batch.clone()).unwrap_err().to_string()
    };
    // Once in 300 times, the CPU's sample is the wrong item and finds it first.
    let error = (0..3).map(attempt).find(|error| !error.contains("the CPU found")).unwrap();
    assert!(error.contains("did not verify"), "{error}");
}

#[test]
fn a_flipped_bit_in_the_secret_table_fails_a_card_without_ecc() {
    let (emulation, key) = (Arc::new(Emulation::small_card()), key());
    let engine = Engine::new(on_gpu().emulate(emulation.clone())).unwrap();
    assert_signed(&key, 1, &engine.run(sign(&key, 1)).unwrap());
    // 43 windows of 6 bits.
    emulation.damage(43 * 32 * (64 + 8));
    assert!(matches!(engine.run(sign(&key, 1)), Err(Error::NoGpu(_))));
}
