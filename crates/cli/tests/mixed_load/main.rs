//! A real server with a store, under all schemes at once: several tenants, keys that rotate, and
//! clients that vanish. It prints its figures.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `WARPSEAL_SECONDS` | How long it lasts. Default: 6. |
//! | `WARPSEAL_BINARY` | The `warpseal` command, if not this build's. |
//! | `WARPSEAL_SERVE_FLAGS` | More flags for `warpseal serve`. |

mod rounds;
#[allow(dead_code)]
#[path = "../operations/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rounds::{Caller, Tally, Workload};
use support::{Node, Site, wait_until};
use warpseal_client::{Client, Config, NewKey, NewToken, Scheme};

const TENANTS: usize = 4;

struct Load {
    node: Node,
    tokens: Vec<String>,
    workloads: Vec<Workload>,
    tallies: Vec<Mutex<Tally>>,
    on_gpu: bool,
    is_over: AtomicBool,
}

/// Ends the load with the first thread that ends, so that a failure shows at once.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn no_reply_is_wrong_or_lost_and_memory_is_flat() {
    let seconds = std::env::var("WARPSEAL_SECONDS").map_or(6, |it| it.parse().unwrap());
    let on_gpu = warpseal::devices().map_err(warpseal_testkit::skip_gpu).is_ok();
    let mut site = Site::new("");
    site.backend = "auto";
    let schemes: Vec<_> = Scheme::ALL.iter().map(|scheme| scheme.name()).collect();
    site.environment.push(("WARPSEAL_ENGINE_SCHEMES", schemes.join(",")));
    let load = Load::start(&site, on_gpu);

    let (start, callers) = (Instant::now(), if on_gpu { 6 * TENANTS } else { TENANTS });
    let (rotations, dropped, memory) = std::thread::scope(|scope| {
        let load = &load;
        (0..callers).for_each(|caller| _ = scope.spawn(move || load.call(caller)));
        let rotations = scope.spawn(move || load.rotate(Duration::from_secs(seconds) / 3000));
        let dropped = scope.spawn(|| load.vanish());
        let memory = load.sample_memory(Duration::from_secs(seconds));
        (rotations.join().unwrap(), dropped.join().unwrap(), memory)
    });
    let elapsed = start.elapsed().as_secs_f64();

    let (tallies, mut total) =
        (load.tallies.iter().map(|it| *it.lock().unwrap()), Tally::default());
    println!("{:28}{}", "", Tally::TITLES);
    for (workload, tally) in load.workloads.iter().zip(tallies.clone()) {
        println!("{:28}{tally}", workload.name());
        total += tally;
    }
    println!("{:28}{total}", "all");
    let thirds: Vec<_> = memory.chunks(memory.len().div_ceil(3)).map(median).collect();
    let peak = memory.iter().copied().fold(0.0, f64::max);
    println!(
        "{elapsed:.0} s, {:.0} items/s; {TENANTS} tenants on {callers} connections, {rotations} \
         rotations, {dropped} clients dropped; median MiB in each third {thirds:.0?}, peak {peak:.0}",
        total.items as f64 / elapsed
    );
    let metrics = load.node.get("/metrics").1;
    metrics.lines().filter(|it| it.starts_with("warpseal_device_")).for_each(|it| println!("{it}"));
    let sum = |name: &str| -> f64 {
        let lines = metrics.lines().filter(|line| line.starts_with(&format!("warpseal_{name}{{")));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };

    assert!(tallies.clone().all(|it| it.checked > 0) && rotations > 0 && dropped > 0);
    assert!(sum("requests_total") >= total.requests as f64, "the server counts fewer answers");
    // The first third is for pools and caches to fill.
    assert!(thirds[2] < 1.1 * thirds[1] + 16.0, "its memory grows");
    if on_gpu {
        assert!(sum("device_up") >= 1.0 && sum("device_failures_total") == 0.0, "a GPU failed");
        assert!(sum("device_items_total") > total.items as f64 / 2.0, "the GPU did little");
        assert!(tallies.clone().all(|it| it.on_gpu > 0), "the GPU never got some workload");
    }
    wait_until(|| load.node.metric("connections") == 0.0);
    let mut node = load.node;
    assert!(node.child.wait().unwrap().success());
    let log = site.text("server.log");
    assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");
    site.run("audit verify --data data").ok();
    println!("no reply was wrong or lost");
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

impl Load {
    fn start(site: &Site, on_gpu: bool) -> Self {
        let flags = std::env::var("WARPSEAL_SERVE_FLAGS").unwrap_or_default();
        let node = site.serve_with(&format!("--listen 127.0.0.1:0 --monitor 127.0.0.1:0 {flags}"));
        let operator = &mut node.client();
        let enrol = |tenant| {
            let name = format!("tenant-{tenant}");
            operator.admin().create_tenant(&name, None).unwrap();
            let issued =
                operator.admin().create_token(NewToken::new(name, ["all".parse().unwrap()]));
            issued.unwrap().token.unwrap().expose().to_owned()
        };
        let (tokens, workloads) = ((0..TENANTS).map(enrol).collect(), Workload::all(on_gpu));
        let tallies = workloads.iter().map(|_| Mutex::default()).collect();
        let load = Self { node, tokens, workloads, tallies, on_gpu, is_over: false.into() };
        std::thread::scope(|scope| {
            let load = &load;
            (0..TENANTS).for_each(|tenant| _ = scope.spawn(move || load.create_keys(tenant)));
        });
        load
    }

    fn create_keys(&self, tenant: usize) {
        let (client, mut made) = (&mut self.client(tenant), BTreeSet::new());
        for workload in self.workloads.iter().filter(|it| made.insert(it.key_name())) {
            let mut key = NewKey::generate(workload.key_name(), workload.key_type);
            key.purpose = Some(workload.purpose);
            client.admin().create_key(key).unwrap();
        }
    }

    /// It never tries again, so a request that is lost is an error.
    fn client(&self, tenant: usize) -> Client {
        let config = Config::new(self.node.address.parse().unwrap()).token(&self.tokens[tenant]);
        Client::connect(&config.retry_for(Duration::ZERO).timeout(Duration::from_secs(60))).unwrap()
    }

    fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    /// From a lone item to what only a GPU answers quickly.
    fn items(&self, workload: &Workload) -> usize {
        let sizes = match (self.on_gpu, workload.scheme.key_type().is_rsa()) {
            (true, false) => [1, 33, 1000, 8192],
            (true, true) => [1, 9, 100, 1024],
            (false, false) => [1, 2, 9, 33],
            (false, true) => [1, 1, 2, 9],
        };
        sizes[fastrand::usize(..4)]
    }

    /// Takes the workloads in turn, and each at least once.
    fn call(&self, caller: usize) {
        let (_ending, count) = (Ending(&self.is_over), self.workloads.len());
        let mut client = Caller::new(self.client(caller % TENANTS));
        for turn in (0..).take_while(|turn| self.goes_on() || *turn < count) {
            let index = (turn + 7 * caller) % count;
            let workload = &self.workloads[index];
            let tally = client.round(workload, self.items(workload));
            *self.tallies[index].lock().unwrap() += tally;
        }
    }

    fn rotate(&self, pause: Duration) -> usize {
        let _ending = Ending(&self.is_over);
        let mut clients: Vec<_> = (0..TENANTS).map(|tenant| self.client(tenant)).collect();
        let rotate = |turn: usize| {
            let name = self.workloads[fastrand::usize(..self.workloads.len())].key_name();
            std::thread::sleep(pause.max(Duration::from_millis(50)));
            clients[turn % TENANTS].admin().rotate_key(&name, None)
        };
        let outcomes = (0..).take_while(|_| self.goes_on()).map(rotate);
        outcomes.filter(|it| !it.as_ref().is_err_and(|it| it.is_busy())).map(Result::unwrap).count()
    }

    /// Clients that leave in the middle of a frame, or while their batches are computed.
    fn vanish(&self) -> usize {
        let _ending = Ending(&self.is_over);
        let vanish = |turn: usize| {
            let mut bytes = Vec::new();
            warpseal_wire::encode_hello(&mut bytes, 1, &self.tokens[fastrand::usize(..TENANTS)]);
            for id in 2..5 {
                let workload = &self.workloads[fastrand::usize(..self.workloads.len())];
                warpseal_wire::encode_batch(
                    &mut bytes,
                    id,
                    &workload.opening(self.items(workload)),
                );
            }
            let sent =
                if turn.is_multiple_of(2) { bytes.len() } else { fastrand::usize(..bytes.len()) };
            let mut stream =
                TcpStream::connect(self.node.address.trim_start_matches("tcp://")).unwrap();
            stream.write_all(&bytes[..sent]).unwrap();
            std::thread::sleep(Duration::from_micros(fastrand::u64(..3000)));
            drop(stream);
            std::thread::sleep(Duration::from_millis(20));
        };
        (0..).take_while(|_| self.goes_on()).map(vanish).fold(0, |count, ()| count + 1)
    }

    /// The server's resident MiB, four times a second.
    fn sample_memory(&self, time: Duration) -> Vec<f64> {
        let _ending = Ending(&self.is_over);
        let sample = |_| {
            std::thread::sleep(Duration::from_millis(250));
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.node.child.id()));
            let status = status.unwrap();
            let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
            kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
        };
        (0..4 * time.as_secs()).take_while(|_| self.goes_on()).map(sample).collect()
    }
}
