use std::sync::Arc;
use std::time::{Duration, Instant};

use warpseal::{Backend, Config, Engine, Error, Pending, Status, Tier};
use warpseal_gpu::testing::Emulation;

use crate::{SCHEME, assert_signed, emulating, key, on_cpu, on_gpu, sign, tiers};

/// An engine with one lane, ready for work.
fn one_lane(config: Config) -> (Engine, Arc<Emulation>) {
    let (engine, emulation) = emulating(config.lanes(1));
    engine.prepare(SCHEME).unwrap();
    (engine, emulation)
}

#[test]
fn small_batches_of_many_tenants_and_keys_share_launches() {
    let (engine, emulation) = one_lane(on_gpu());
    let keys: Vec<_> = (0..50).map(|_| key()).collect();
    let gate = emulation.gate.write();
    let submit = |(i, key)| engine.submit(sign(key, 1 + i % 3).tenant(i as u64 % 7)).unwrap();
    let pending: Vec<Pending> = keys.iter().enumerate().map(submit).collect();
    drop(gate);
    for (i, pending) in pending.into_iter().enumerate() {
        assert_signed(&keys[i], 1 + i % 3, &pending.wait().unwrap());
    }
    assert!((1..=2).contains(&engine.devices()[0].launches));
}

#[test]
fn a_lone_request_stays_on_the_cpu() {
    let ((engine, _), key) = (one_lane(Config::default()), key());
    assert_eq!(engine.run(sign(&key, 1)).unwrap().tier(), Tier::Cpu);
    assert_eq!(engine.submit(sign(&key, 1)).unwrap().wait().unwrap().tier(), Tier::Cpu);
    assert_eq!(engine.devices()[0].launches, 0);
}

#[test]
fn every_device_takes_part_of_a_large_batch() {
    let emulations = [(); 2].map(|()| Arc::new(Emulation::default()));
    let config =
        emulations.iter().fold(on_gpu().lanes(1), |config, each| config.emulate(each.clone()));
    let (engine, key) = (Engine::new(config).unwrap(), key());
    engine.prepare(SCHEME).unwrap();
    // Whichever device takes the first launch is held there until the other has taken the second.
    let gates = emulations.each_ref().map(|emulation| emulation.gate.write());
    let pending = engine.submit(sign(&key, 3080)).unwrap();
    crate::wait_until(|| emulations.iter().all(|emulation| emulation.is_held()));
    drop(gates);
    assert_signed(&key, 3080, &pending.wait().unwrap());
    let items: Vec<_> = engine.devices().iter().map(|device| device.items).collect();
    assert!(items[0] + items[1] == 3080 && items.iter().all(|share| *share >= 256), "{items:?}");
}

#[test]
fn a_full_queue_is_busy_for_that_tenant_alone() {
    let ((engine, emulation), key) =
        (one_lane(on_gpu().queue_time(Duration::from_micros(100))), key());
    let gate = emulation.gate.write();
    let mut accepted = vec![engine.submit(sign(&key, 100)).unwrap()];
    crate::wait_until(|| emulation.is_held());
    let refusal = loop {
        match engine.submit(sign(&key, 100)) {
            Ok(pending) => accepted.push(pending),
            Err(error) => break error,
        }
        assert!(accepted.len() < 1000, "the queue grows without bound");
    };
    assert_eq!(refusal, Error::Busy);
    accepted.push(engine.submit(sign(&key, 100).tenant(2)).unwrap());

    // A blocking call waits for room instead.
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| engine.run(sign(&key, 100)));
        drop(gate);
        assert_signed(&key, 100, &blocked.join().unwrap().unwrap());
    });
    assert!(accepted.into_iter().all(|pending| pending.wait().unwrap().all_ok()));
}

#[test]
fn a_deadline_that_has_passed_is_reported_at_once() {
    for engine in tiers() {
        let results = engine.run(sign(&key(), 5000).deadline(Instant::now())).unwrap();
        assert!(results.statuses().eq([Status::Expired; 5000]));
        assert!(results.values().as_bytes().iter().all(|byte| *byte == 0));
    }
}

#[test]
fn what_expires_or_is_dropped_while_it_waits_is_not_computed() {
    let ((engine, emulation), key) = (one_lane(on_gpu()), key());
    let gate = emulation.gate.write();
    let first = engine.submit(sign(&key, 1)).unwrap();
    crate::wait_until(|| emulation.is_held());
    let deadline = Instant::now() + Duration::from_millis(50);
    let late = engine.submit(sign(&key, 10).deadline(deadline)).unwrap();
    drop(engine.submit(sign(&key, 100)).unwrap());
    let patient =
        engine.submit(sign(&key, 1000).deadline(deadline + Duration::from_secs(600))).unwrap();
    crate::wait_until(|| Instant::now() > deadline);
    drop(gate);

    assert!(late.wait().unwrap().statuses().eq([Status::Expired; 10]));
    assert!(first.wait().unwrap().all_ok() && patient.wait().unwrap().all_ok());
    assert_eq!(engine.devices()[0].items, 1001);
}

#[test]
fn results_can_be_awaited() {
    let (key, runtime) = (key(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    for engine in tiers() {
        let (first, second) = runtime.block_on(async {
            tokio::join!(
                engine.submit(sign(&key, 300)).unwrap(),
                engine.submit_eagerly(sign(&key, 1)).unwrap()
            )
        });
        assert_signed(&key, 300, &first.unwrap());
        assert_signed(&key, 1, &second.unwrap());
    }
}

#[test]
fn dropping_an_engine_finishes_what_it_accepted() {
    let key = key();
    for engine in [on_cpu(), emulating(Config::default().backend(Backend::Gpu)).0] {
        let pending = engine.submit(sign(&key, 700)).unwrap();
        drop(engine);
        assert_signed(&key, 700, &pending.wait().unwrap());
    }
}
