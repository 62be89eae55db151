//! Ed25519 and X25519: their vectors in both fields, and messages that are long or that change.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpseal::{
    Batch, Bytes, Column, Config, Engine, Error, Field25519, Hash, Inputs, KeyType, Keys,
    PrivateKey, Scheme, Tier,
};
use warpseal_core::{Part, Work};
use warpseal_gpu::testing::Emulation;
use warpseal_gpu::{Lane, Settings};
use warpseal_testkit::vectors::{Case, load};

use crate::{emulating, on_cpu, on_gpu};

/// The emulated device and the real GPUs, in one field.
fn gpus(field: Field25519) -> Vec<Engine> {
    let config = on_gpu().field_25519(Some(field));
    let real = Engine::new(config.clone()).map_err(warpseal_testkit::skip_gpu);
    [emulating(config).0].into_iter().chain(real).collect()
}

fn engines() -> impl Iterator<Item = Engine> {
    [Field25519::Integer, Field25519::Double].into_iter().flat_map(gpus).chain([on_cpu()])
}

fn column<'a>(cases: impl IntoIterator<Item = &'a Case>, field: &str) -> Column {
    let bytes = |case: &Case| if case.has(field) { case.bytes(field) } else { Vec::new() };
    cases.into_iter().map(bytes).collect()
}

#[test]
fn ed25519_vectors() {
    let files = ["ed25519_sign", "ed25519ph_ctx_sign", "ed25519_verify"].map(load);
    let variant = |case: &Case| {
        if case.has("variant") { case.text("variant").parse().unwrap() } else { Scheme::Ed25519 }
    };
    let groups: Vec<_> =
        files.iter().flat_map(|file| file.chunk_by(|a, b| variant(a) == variant(b))).collect();
    for engine in engines() {
        for cases in &groups {
            let (scheme, of) = (variant(&cases[0]), |field| column(*cases, field));
            let run = |batch: Batch| {
                let batch = if scheme.has_context(warpseal::Operation::Sign) {
                    batch.contexts(of("context"))
                } else {
                    batch
                };
                engine.run(batch).unwrap()
            };
            let digests =
                cases[0].has("digest").then(|| Inputs::digests(Hash::Sha512, of("digest")));
            for inputs in
                digests.into_iter().chain([Inputs::messages(scheme.default_hash(), of("message"))])
            {
                let keys = Keys::per_item(of("public_key"));
                let verdicts = run(Batch::verify(scheme, keys, inputs.clone(), of("signature")));
                for (case, verdict) in cases.iter().zip(verdicts.iter()) {
                    assert_eq!(verdict.is_ok(), !case.has("valid") || case.valid(), "{case}");
                }
                if cases[0].has("private_key") {
                    let signed =
                        run(Batch::sign(scheme, Keys::per_item(of("private_key")), inputs));
                    assert!(signed.values().iter().eq(of("signature").iter()), "{}", cases[0]);
                    let keys = engine.run(Batch::public_keys(scheme, of("private_key"))).unwrap();
                    assert!(keys.values().iter().eq(of("public_key").iter()));
                }
            }
        }
    }
}

#[test]
fn x25519_vectors() {
    let cases = load("x25519");
    let of = |field| column(&cases, field);
    for engine in engines() {
        let agree =
            Batch::agree(Scheme::X25519, Keys::per_item(of("private_key")), of("peer_public_key"));
        let derive = Batch::public_keys(Scheme::X25519, of("private_key"));
        for (batch, field) in [(agree, "shared_secret"), (derive, "public_key")] {
            assert!(engine.run(batch).unwrap().values().iter().eq(of(field).iter()), "{field}");
        }
    }
}

/// RFC 7748, section 5.2.
#[test]
fn x25519_after_a_thousand_iterations() {
    for engine in engines() {
        let nine: Column = [[&[9][..], &[0; 31]].concat()].iter().collect();
        let (k, _) = (0..1000).fold((nine.clone(), nine), |(k, u), _| {
            let agreed = engine.run(Batch::agree(Scheme::X25519, Keys::per_item(k.clone()), u));
            (agreed.unwrap().values().clone(), k)
        });
        let due = "684cf59ba83309552800ef566f2f4d3c1c3887c49360e3875f2eb94d99532c51";
        assert_eq!(hex::encode(k.as_bytes()), due);
    }
}

#[test]
fn a_self_test_of_ed25519_passes_on_every_tier() {
    crate::self_test(&[Scheme::Ed25519]);
}

#[test]
fn a_self_test_passes_in_the_field_of_doubles_and_on_a_small_card() {
    let small = Engine::new(on_gpu().emulate(Arc::new(Emulation::small_card()))).unwrap();
    for engine in gpus(Field25519::Double).into_iter().chain([small]) {
        for scheme in [Scheme::Ed25519, Scheme::X25519] {
            let mut stages = 0;
            engine.self_test(scheme, |_| stages += 1).unwrap();
            assert_eq!(stages, 4 + 3 * engine.devices().len());
        }
    }
}

#[test]
fn a_message_of_100_mb_goes_to_the_cpu_and_its_neighbours_to_the_gpu() {
    let key = PrivateKey::generate(KeyType::Ed25519).unwrap();
    let lengths = || (0..2001).map(|item| if item == 1000 { 100_000_000 } else { item % 90 });
    let messages = Column::variable(lengths(), vec![7; lengths().sum()]).unwrap();
    let batch = Batch::sign(Scheme::Ed25519, &key, Inputs::messages(Hash::None, messages));
    assert!(matches!(emulating(on_gpu()).0.run(batch.clone()), Err(Error::Unsupported(_))));

    // The emulated device is slower than any CPU, and is chosen only while the CPU has a backlog.
    let (engine, _) = emulating(Config::default().cpu_threads(1));
    let ballast =
        Inputs::messages(Hash::None, Column::fixed(50_000_000, vec![0; 200_000_000]).unwrap());
    let ballast = engine.submit(Batch::sign(Scheme::Ed25519, &key, ballast)).unwrap();
    let signed = engine.run(batch.clone()).unwrap();
    drop(ballast);
    assert_eq!((signed.tier(), engine.devices()[0].items), (Tier::Cpu, 2000));
    assert!(signed.values().iter().eq(on_cpu().run(batch).unwrap().values().iter()));
}

/// Memory that changes under its reader, as a mapped file does.
struct Mapping(usize, usize);

#[allow(unsafe_code)]
impl Mapping {
    /// The memory, and the file through which it is changed.
    fn new(len: usize) -> (Self, std::fs::File) {
        use std::os::fd::{AsRawFd, FromRawFd};
        // SAFETY: the descriptor is new, and the file has the length of the mapping.
        unsafe {
            let file = std::fs::File::from_raw_fd(libc::memfd_create(c"message".as_ptr(), 0));
            file.set_len(len as u64).unwrap();
            let start = libc::mmap(
                std::ptr::null_mut(),
                len,
                libc::PROT_READ,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            (Self(start as usize, len), file)
        }
    }
}

#[allow(unsafe_code)]
impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: it is never unmapped. That its bytes change is the mistake under test.
        unsafe { std::slice::from_raw_parts(self.0 as *const u8, self.1) }
    }
}

#[test]
fn a_message_that_changes_never_gives_two_signatures_with_one_r() {
    use std::os::unix::fs::FileExt;
    const LEN: usize = 60_000;
    let ((mapping, file), done) = (Mapping::new(LEN), AtomicBool::new(false));
    let message = Column::fixed(LEN, Bytes::from_owner(mapping)).unwrap();
    let lane =
        &mut Lane::new(&Arc::new(Emulation::default()).open(0, Settings::default())).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let start = std::time::Instant::now();
            while !done.load(Ordering::Relaxed) && start.elapsed().as_secs() < 300 {
                file.write_all_at(&[fastrand::u8(..2)], LEN as u64 / 2).unwrap();
            }
        });
        for (scheme, on_lane) in
            [Scheme::Ed25519, Scheme::Bip340].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let (key, inputs) = (
                PrivateKey::generate(scheme.key_type()).unwrap(),
                Inputs::messages(Hash::None, message.clone()),
            );
            let work = &Work::new(Batch::sign(scheme, &key, inputs).deterministic(true)).unwrap();
            let (mut seen, mut changes, mut last) = (HashMap::new(), 0, Vec::new());
            let start = std::time::Instant::now();
            while changes < 40 {
                let (mut statuses, mut values) = work.buffers();
                let mut part =
                    Part { work, start: 0, statuses: &mut statuses, values: &mut values };
                match on_lane {
                    true => _ = lane.run(work.kind(), &mut [part]).unwrap(),
                    false => warpseal_cpu::run(&mut part),
                }
                assert_eq!(*seen.entry(values[..32].to_vec()).or_insert(values.clone()), values);
                changes += usize::from(values != last);
                last = values;
                assert!(start.elapsed().as_secs() < 120, "the message does not change");
            }
        }
        done.store(true, Ordering::Relaxed);
    });
}
