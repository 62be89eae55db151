//! What takes minutes: 200 kills, a million keys, and ten minutes of overload. Each prints its figures.

#[allow(dead_code)]
#[path = "operations/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::services::Postgres;
use support::{Node, Site, check_signs, kills};
use warpseal::{Key, KeyType, PrivateKey};
use warpseal_client::{NewKey, Purpose};
use warpseal_store::{KeyRecord, Location, MasterSource, Store, StoredVersion};

const KEYS: usize = 1_000_000;

/// A line of the node's `/proc/PID/status`, in MiB.
fn memory(node: &Node, line: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.child.id())).unwrap();
    let kib = status.lines().find_map(|it| it.strip_prefix(line)).unwrap();
    kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

#[test]
fn two_hundred_kills_lose_no_acknowledged_key() {
    let database = Postgres::new();
    for (name, flags) in
        [("SQLite", String::new()), ("PostgreSQL", format!("--store {}", database.url()))]
    {
        let (acknowledged, others) = kills::rounds(&Site::new(&flags), 200);
        println!(
            "{name}: {acknowledged} acknowledged versions sign, and {others} more were stored whole"
        );
    }
}

#[test]
fn a_million_keys_are_ready_within_ten_seconds_and_two_gibibytes() {
    let site = Site::new("");
    let source = MasterSource::File(site.path("data/master.key"));
    let store = Store::open(Location::Sqlite(site.path("data/store.db")), source).unwrap();
    let (name, mut sample) = (|index: usize| format!("key-{index:07}"), Vec::new());
    for first in (0..KEYS).step_by(10_000) {
        let keys = (first..first + 10_000).map(|index| {
            let key = Key::from(PrivateKey::generate(KeyType::P256).unwrap());
            sample.extend((index % 997 == 0).then(|| (name(index), key.public_key().clone())));
            let policy = KeyRecord::new(&key, Purpose::Sign).unwrap();
            let version = StoredVersion::new(&policy, &key, 0, true);
            (name(index), policy, version)
        });
        let keys: Vec<_> = keys.collect();
        store.write(|it| it.add_keys("default", &keys)).unwrap();
    }
    drop(store);

    let (start, node) = (Instant::now(), site.serve());
    let (client, (last, key)) = (&mut node.client(), sample.last().unwrap());
    check_signs(client, &last.as_str().into(), key);
    let (ready, at_first) = (start.elapsed(), memory(&node, "VmHWM:"));
    sample.iter().for_each(|(name, key)| check_signs(client, &name.as_str().into(), key));

    // Then half as many again as a node keeps loaded are each used.
    let start = Instant::now();
    for first in (0..300_000).step_by(1000) {
        let names = (first..first + 1000).map(|index| warpseal_client::KeyName::new(name(index)));
        let keys = warpseal_client::Keys::indexed(names, (0..1000).collect::<Vec<_>>());
        let digests = warpseal::Inputs::digests(warpseal::Hash::Sha256, vec![[1; 32]; 1000]);
        let reply = client.run(&warpseal::Batch::sign(warpseal::Scheme::EcdsaP256, keys, digests));
        assert!(reply.unwrap().results.all_ok());
    }
    let (each, peak) = (start.elapsed() / 300_000, memory(&node, "VmHWM:"));
    println!(
        "{KEYS} keys: the first signature after {ready:.2?}, in {at_first:.0} MiB; \
         300,000 of them used for the first time in {each:.0?} each, in {peak:.0} MiB"
    );
    assert!(ready < Duration::from_secs(10) && peak < 2048.0);
}

#[test]
fn memory_is_flat_over_ten_minutes_of_overload() {
    // A quick processor would do all that is in flight within the usual second.
    let mut site = Site::new("");
    site.environment.push(("WARPSEAL_ENGINE_QUEUE_TIME", "50ms".into()));
    let node = site.serve();
    node.client().admin().create_key(NewKey::generate("p256", KeyType::P256)).unwrap();
    // Each request in flight is at once replaced, and together they are far more than the queue takes.
    let in_flight = 32 * std::thread::available_parallelism().unwrap().get().min(8);
    let load = format!(
        "load sign --json --duration 600 --items 256 --connections 16 --in-flight {in_flight} --server {}",
        node.address
    );
    let (report, peaks) = std::thread::scope(|scope| {
        let load = scope.spawn(|| site.run(&load).json());
        let minute = |_| {
            let samples = (0..60).map(|_| {
                std::thread::sleep(Duration::from_secs(1));
                memory(&node, "VmRSS:")
            });
            samples.fold(0.0, f64::max)
        };
        let peaks: Vec<_> = (0..10).map(minute).collect();
        (load.join().unwrap(), peaks)
    });
    println!("the most MiB in each minute: {peaks:.0?}; {report}");
    assert!(report["busy"].as_u64().unwrap() > report["requests"].as_u64().unwrap(), "no overload");
    let most = |minutes: &[f64]| minutes.iter().copied().fold(0.0, f64::max);
    assert!(most(&peaks[3..]) < 1.1 * most(&peaks[..3]) + 8.0);
}
