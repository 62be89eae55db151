//! Secrets are wiped, no fork repeats a nonce, signing stops without randomness, and a real fault of
//! a kernel is survived. What would harm other tests runs in a process of its own.
#![allow(unsafe_code)]

mod device_memory;
mod forks;
mod host_memory;
mod randomness;
mod stacks;
mod trap;

use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpseal::{Backend, Batch, Config, Engine, Inputs, Keys, Operation, PrivateKey, Scheme};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn on_cpu() -> Engine {
    Engine::new(Config::default().backend(Backend::Cpu).cpu_threads(1)).unwrap()
}

fn on_gpu() -> Config {
    Config::default().backend(Backend::Gpu).cpu_threads(1).lanes(1)
}

fn emulating(config: Config) -> Engine {
    Engine::new(config.emulate(Arc::default())).unwrap()
}

fn real(config: Config) -> Option<Engine> {
    Engine::new(config).map_err(warpseal_testkit::skip_gpu).ok()
}

fn key(scheme: Scheme) -> PrivateKey {
    let key_type =
        if scheme.key_type().is_rsa() { warpseal::KeyType::Rsa2048 } else { scheme.key_type() };
    PrivateKey::generate(key_type).unwrap()
}

fn schemes_that(operation: Operation) -> impl Iterator<Item = Scheme> {
    Scheme::ALL
        .iter()
        .copied()
        .filter(move |scheme| scheme.offers(operation) && !scheme.is_symmetric())
}

/// Signs the same digest, or the same short message, in every item.
fn sign(scheme: Scheme, keys: impl Into<Keys>, items: usize) -> Batch {
    let hash = scheme.default_hash();
    let column = vec![vec![7; hash.digest_len().unwrap_or(32)]; items];
    let make = if scheme.has_own_digest() { Inputs::messages } else { Inputs::digests };
    let inputs = make(hash, column.iter().collect::<warpseal::Column>());
    let batch = Batch::sign(scheme, keys, inputs);
    if scheme == Scheme::Ed25519ctx { batch.context("context") } else { batch }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs the calling test again in a new process, and there runs `test`.
fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "WARPSEAL_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&name, "--exact", "--nocapture"]).env(MARK, "1");
    let output = command.stderr(std::process::Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{}: {report}", output.status);
}

/// What `work` returns in a forked child.
fn in_fork(work: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the child takes no lock of the parent's threads but the allocator's, which the C
    // library keeps usable, and it ends without returning.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let bytes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let is_sent = bytes.is_ok_and(|bytes| writer.write_all(&bytes).is_ok());
        // SAFETY: it only ends the child.
        unsafe { libc::_exit(i32::from(!is_sent)) };
    }
    drop(writer);
    let (mut bytes, mut status) = (Vec::new(), -1);
    reader.read_to_end(&mut bytes).unwrap();
    // SAFETY: `status` is writable.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0, "the child failed");
    bytes
}
