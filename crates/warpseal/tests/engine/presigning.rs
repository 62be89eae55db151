use std::collections::HashSet;

use warpseal::{Batch, Column, Config, Engine, Error, Hash, Inputs, Keys, Scheme, Status, Tier};
use warpseal_gpu::testing::Fault;

use crate::{SCHEME, assert_signed, emulating, key, on_gpu, sign, wait_until};

const ENTRIES: usize = 4096;

fn presigning() -> Config {
    on_gpu().danger_presign(SCHEME, ENTRIES)
}

fn filled(engine: Engine) -> Engine {
    wait_until(|| engine.presigned(SCHEME) == ENTRIES);
    engine
}

fn engines() -> impl Iterator<Item = Engine> {
    let real = Engine::new(presigning()).map_err(warpseal_testkit::skip_gpu);
    [emulating(presigning()).0].into_iter().chain(real).map(filled)
}

#[test]
fn it_is_off_until_configured() {
    let (engine, _) = emulating(on_gpu());
    assert_eq!(engine.run(sign(&key(), 1)).unwrap().tier(), Tier::Gpu);
    assert_eq!(engine.presigned(SCHEME), 0);
}

#[test]
fn each_entry_signs_once_and_the_pool_refills() {
    let key = key();
    for engine in engines() {
        let signer = || {
            let mut all = Vec::new();
            while all.len() < 40 {
                wait_until(|| engine.presigned(SCHEME) > 0);
                all.extend(
                    engine
                        .run(sign(&key, 99))
                        .ok()
                        .filter(|results| results.tier() == Tier::Presigned),
                );
            }
            all
        };
        let all = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(signer)).map(|thread| thread.join().unwrap())
        });
        let mut seen = HashSet::new();
        for results in all.iter().flatten() {
            assert_signed(&key, 99, results);
            assert!(results.values().iter().all(|signature| seen.insert(signature[..32].to_vec())));
        }
        assert!(seen.len() > 2 * ENTRIES);
    }
}

#[test]
fn it_takes_any_digest_and_several_keys_but_no_large_or_deterministic_batch() {
    // Signatures are finished in groups of eight, and each group has an item that fails.
    let digests = [&[0; 32][..], &[0xff; 32], &[], &[0xff; 64], &[1]].repeat(4);
    let due =
        digests.iter().map(|it| if it.is_empty() { Status::InvalidDigest } else { Status::Ok });
    let inputs = Inputs::digests(Hash::None, digests.iter().collect::<Column>());
    let keys = Keys::indexed([key(), key()], [0, 1, 0, 1, 1].repeat(4));
    for engine in engines() {
        let signed = engine.run(Batch::sign(SCHEME, keys.clone(), inputs.clone())).unwrap();
        assert_eq!(signed.tier(), Tier::Presigned);
        let verify = Batch::verify(SCHEME, keys.clone(), inputs.clone(), signed.values().clone());
        assert!(signed.statuses().eq(due.clone()));
        assert!(engine.run(verify).unwrap().statuses().eq(due.clone()));
        let all_r: HashSet<_> = signed.iter().flatten().map(|signature| &signature[..32]).collect();
        assert_eq!(all_r.len(), 16);

        for batch in [sign(&key(), 257), sign(&key(), 1).deterministic(true)] {
            assert_eq!(engine.run(batch).unwrap().tier(), Tier::Gpu);
        }
    }
}

#[test]
fn ecdsa_presigns_on_every_curve_and_so_does_sm2() {
    let schemes = || Scheme::ALL.iter().copied().filter(|scheme| scheme.can_presign());
    let config = schemes().fold(on_gpu(), |config, scheme| config.danger_presign(scheme, 1024));
    let real = Engine::new(config.clone()).map_err(warpseal_testkit::skip_gpu);
    for engine in [emulating(config).0].into_iter().chain(real) {
        for scheme in schemes() {
            wait_until(|| engine.presigned(scheme) > 0);
            let key = warpseal::PrivateKey::generate(scheme.key_type()).unwrap();
            let inputs =
                Inputs::messages(scheme.default_hash(), crate::digests(50).column().clone());
            let low_s = scheme != Scheme::Sm2;
            let signed =
                engine.run(Batch::sign(scheme, &key, inputs.clone()).low_s(low_s)).unwrap();
            let strict = Batch::verify(scheme, &key, inputs, signed.values().clone()).low_s(low_s);
            assert!(
                signed.tier() == Tier::Presigned && crate::on_cpu().run(strict).unwrap().all_ok(),
                "{scheme}"
            );
        }
    }
}

#[test]
fn a_failing_device_takes_its_entries_with_it() {
    let (engine, emulation) = emulating(presigning());
    let (engine, key) = (filled(engine), key());
    *emulation.fault.lock() = Some(Fault::WrongResults);
    // Spending a page has the device fill it again.
    wait_until(|| {
        engine.run(sign(&key, 256)).inspect(|results| assert_signed(&key, 256, results)).is_err()
    });
    assert_eq!(engine.presigned(SCHEME), 0);
    assert!(matches!(engine.run(sign(&key, 1)), Err(Error::NoGpu(_))));
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_cannot_use_the_engine() {
    let (engine, batch) = (filled(emulating(presigning()).0), sign(&key(), 1));
    let mut status = -1;
    // SAFETY: the child takes no lock but the allocator's, which the C library keeps usable.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let refused = matches!(engine.run(batch), Err(Error::Forked));
            drop(engine);
            libc::_exit(i32::from(!refused));
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    assert_eq!(engine.run(batch).unwrap().tier(), Tier::Presigned);
}
