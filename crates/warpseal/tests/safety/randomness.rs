//! Once the system gives no randomness, nothing that needs any is computed.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use warpseal::{Batch, Engine, Error, KeyType, Operation, PrivateKey, Scheme, Tier};

use crate::{
    SCHEME, emulating, in_own_process, key, on_cpu, on_gpu, real, schemes_that, sign, wait_until,
};

/// Has `getrandom` fail on every thread of this process, for good. After ENOSYS or EPERM libraries
/// would read /dev/urandom instead, so the error is EIO. Says whether that worked.
fn break_randomness() -> bool {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_getrandom as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EIO as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel only reads the program, which changes no other call.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
        libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program);
    }
    let is_broken = warpseal_core::fill_random(&mut [0]).is_err();
    if !is_broken {
        warpseal_testkit::skip(
            "seccomp is missing, or the C library draws randomness without a call",
        );
    }
    is_broken
}

/// One of each operation that has a nonce, a random padding or blinding.
fn random_batches() -> Vec<Batch> {
    let is_random = |scheme: &Scheme| scheme.key_type() != KeyType::Ed25519;
    let signing = schemes_that(Operation::Sign).filter(is_random);
    let mut all: Vec<_> = signing.map(|scheme| sign(scheme, &key(scheme), 1)).collect();
    all.extend(schemes_that(Operation::Encapsulate).map(|it| Batch::encapsulate(it, &key(it))));
    for scheme in schemes_that(Operation::Encrypt) {
        let key = key(scheme);
        let encrypt = Batch::encrypt(scheme, &key, vec![[1; 9]]);
        let sealed = on_cpu().run(encrypt.clone()).unwrap().values().clone();
        all.extend(scheme.key_type().is_rsa().then(|| Batch::decrypt(scheme, &key, sealed)));
        all.push(encrypt);
    }
    all
}

#[track_caller]
fn assert_stopped(engine: &Engine, batch: &Batch) {
    let outcome = engine.run(batch.clone());
    let is_named = matches!(&outcome, Err(Error::System(why)) if why.contains("no randomness"));
    assert!(is_named, "{batch:?} on {engine:?}: {outcome:?}");
}

#[test]
fn both_tiers_stop_and_no_gpu_is_blamed() {
    in_own_process(|| {
        let engines = [on_cpu(), emulating(on_gpu())].into_iter().chain(real(on_gpu()));
        let (engines, batches): (Vec<_>, _) = (engines.collect(), random_batches());
        let deterministic = [
            sign(SCHEME, &key(SCHEME), 1).deterministic(true),
            sign(Scheme::Ed25519, &key(Scheme::Ed25519), 1),
        ];
        let untested = emulating(on_gpu());
        for engine in &engines {
            for batch in batches.iter().chain(&deterministic) {
                assert!(engine.run(batch.clone()).unwrap().all_ok());
            }
        }
        assert!(untested.run(deterministic[1].clone()).unwrap().all_ok());
        if !break_randomness() {
            return;
        }
        for engine in &engines {
            batches.iter().for_each(|batch| assert_stopped(engine, batch));
            assert!(deterministic.iter().all(|it| engine.run(it.clone()).unwrap().all_ok()));
        }
        // A scheme's first self-test needs randomness too.
        assert_stopped(&untested, &deterministic[0]);
        assert!(
            engines.iter().chain([&untested]).flat_map(Engine::devices).all(|it| it.failures == 0)
        );
        assert!(matches!(PrivateKey::generate(KeyType::P256), Err(Error::System(_))));
    });
}

#[test]
fn presigning_stops_and_its_entries_are_dropped() {
    in_own_process(|| {
        let config = || on_gpu().danger_presign(SCHEME, 2048);
        let engines: Vec<_> = [emulating(config())].into_iter().chain(real(config())).collect();
        let batch = sign(SCHEME, &key(SCHEME), 1);
        for engine in &engines {
            wait_until(|| engine.presigned(SCHEME) == 2048);
            assert_eq!(engine.run(batch.clone()).unwrap().tier(), Tier::Presigned);
        }
        if !break_randomness() {
            return;
        }
        for engine in &engines {
            wait_until(|| engine.presigned(SCHEME) == 0);
            // This thread's page had a thousand entries left, and goes a moment after the others.
            std::thread::sleep(std::time::Duration::from_millis(500));
            assert_stopped(engine, &batch);
            assert_eq!(engine.devices()[0].failures, 0);
        }
    });
}
