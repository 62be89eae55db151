//! A kernel that really faults. That ends one process's use of the card, and does the card no harm.

use std::time::Duration;

use warpseal::{Batch, Config, Engine, Tier};

use crate::{SCHEME, emulating, in_own_process, key, on_cpu, on_gpu, sign, wait_until};

const ITEMS: usize = 9000;

fn config() -> Config {
    let config = Config::default().cpu_threads(1).queue_time(Duration::MAX);
    config.retest_after(Duration::from_millis(1)).danger_presign(SCHEME, 1024)
}

fn survives_a_trap(engine: &Engine, cause: &str) {
    let key = key(SCHEME);
    engine.prepare(SCHEME).unwrap();
    wait_until(|| engine.presigned(SCHEME) > 0);
    engine.danger_trap();
    let batches = [ITEMS, ITEMS].map(|items| sign(SCHEME, &key, items));
    let all = batches.clone().map(|batch| engine.submit(batch).unwrap());
    for (batch, pending) in batches.iter().zip(all) {
        let (signed, inputs) = (pending.wait().unwrap(), batch.parts().0.inputs.clone().unwrap());
        assert!(
            on_cpu()
                .run(Batch::verify(SCHEME, &key, inputs, signed.values().clone()))
                .unwrap()
                .all_ok()
        );
    }

    // With several cards, this is one that got a launch.
    std::thread::sleep(Duration::from_millis(300));
    let device = engine.devices().into_iter().find(|device| device.failures > 0).unwrap();
    let why = device.failure.unwrap();
    eprintln!("after the trap: {why}");
    assert!(why.contains(cause) && device.needs_restart && device.failures == 1);
    if engine.devices().len() == 1 {
        assert_eq!(engine.presigned(SCHEME), 0);
        let signed = engine.run(sign(SCHEME, &key, 1)).unwrap();
        assert!(signed.all_ok() && signed.tier() == Tier::Cpu);
    }
}

#[test]
fn a_trap_on_the_emulated_device_is_survived() {
    survives_a_trap(&emulating(config()), "the kernel gave up");
}

#[test]
fn a_trap_on_a_real_card_is_survived_and_a_new_process_can_use_the_card() {
    if let Err(why) = warpseal::devices() {
        return warpseal_testkit::skip_gpu(why);
    }
    let mut has_trapped = false;
    in_own_process(|| {
        let engine = Engine::new(config()).unwrap();
        let cards = engine.devices().len();
        survives_a_trap(&engine, "CUDA_ERROR_");
        drop(engine);
        let devices = Engine::new(config()).unwrap().devices();
        assert!(devices.len() == cards && devices.iter().any(|it| it.failure.is_some()));
        has_trapped = true;
    });
    if !has_trapped {
        let engine = Engine::new(on_gpu()).unwrap();
        assert!(engine.run(sign(SCHEME, &key(SCHEME), ITEMS)).unwrap().all_ok());
    }
}
