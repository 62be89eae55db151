//! What clients, metrics and the log show of a GPU that fails. The log is the process's, so this is
//! a binary with one test.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpseal::{Backend, Engine, KeyType, PrivateKey};
use warpseal_client::{Batch, Client, Code, Column, Config, Hash, Inputs, Keys, Scheme};
use warpseal_gpu::testing::{Emulation, Fault};
use warpseal_server::{Keyring, Purpose, Server, Service, Settings};

const SCHEME: Scheme = Scheme::EcdsaP256;
const TOKEN: &str = "a token for tests";

struct Node {
    server: Server,
    emulation: Arc<Emulation>,
    key: PrivateKey,
}

impl Node {
    fn start(backend: Backend) -> Self {
        Self::on(Arc::default(), backend)
    }

    fn on(emulation: Arc<Emulation>, backend: Backend) -> Self {
        let config = warpseal::Config::default().backend(backend).cpu_threads(1).lanes(2);
        let config = config.retest_after(Duration::from_millis(10)).emulate(emulation.clone());
        let (engine, mut keyring) = (Engine::new(config).unwrap(), Keyring::default());
        engine.prepare(SCHEME).unwrap();
        let key = PrivateKey::generate(KeyType::P256).unwrap();
        keyring.add("key", key.clone().into(), Purpose::Sign).unwrap();
        let service = Service::new(engine, keyring.into_control(&[TOKEN], false).unwrap()).unwrap();
        let settings = Settings {
            listen: vec!["127.0.0.1:0".parse().unwrap()],
            monitor: Some("127.0.0.1:0".into()),
            needs_gpu: backend == Backend::Gpu,
            threads: 1,
            ..Settings::default()
        };
        Self { server: Server::start(service, settings).unwrap(), emulation, key }
    }

    fn client(&self) -> Client {
        let config = Config::new(self.server.addresses()[0].clone()).token(TOKEN);
        Client::connect(&config.retry_for(Duration::ZERO)).unwrap()
    }

    fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.server.monitor_address().unwrap()).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    /// Whether it is up, its failures, and whether it needs a restart.
    fn device(&self) -> [u8; 3] {
        let all = self.get("/metrics");
        ["up", "failures_total", "needs_restart"].map(|name| {
            let start = format!("warpseal_device_{name}{{device=\"0\"}} ");
            all.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
        })
    }

    /// The first batch is so large that the GPU gets it. Each is answered rightly, or told "busy".
    fn serves_all(&self) {
        let (client, sizes) = (&mut self.client(), [9000, 1, 300, 1]);
        sizes.iter().for_each(|items| _ = client.send(&sign(*items)).unwrap());
        let checker = Engine::new(warpseal::Config::default().backend(Backend::Cpu)).unwrap();
        for _ in sizes {
            let results = match client.receive().unwrap().1 {
                Err(error) if error.is_busy() => continue,
                reply => reply.unwrap().results,
            };
            let sample: Column = results.values().iter().step_by(50).collect();
            let check = warpseal::Batch::verify(SCHEME, &self.key, digests(sample.len()), sample);
            assert!(results.all_ok() && checker.run(check).unwrap().all_ok());
        }
    }
}

fn digests(items: usize) -> Inputs {
    Inputs::digests(Hash::Sha256, vec![[7; 32]; items])
}

fn sign(items: usize) -> Batch {
    Batch::sign(SCHEME, Keys::one("key"), digests(items))
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn every_request_is_answered_and_metrics_and_the_log_tell() {
    let file = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).with_target(false).init();
    let log = || std::fs::read_to_string(file.path()).unwrap();

    for (fault, cause, needs_restart) in [
        (Fault::LaunchError, "an injected launch error", false),
        (Fault::OutOfMemory, "the GPU is out of memory", false),
        (Fault::WrongResults, "a wrong result failed its check", false),
        (Fault::StickyError, "an injected sticky error", true),
        (Fault::Hang, "a launch hangs", true),
    ] {
        let (node, earlier) = (Node::start(Backend::Auto), log().len());
        let says = |words: &str| log()[earlier..].contains(words);
        assert_eq!(node.device(), [1, 0, 0]);
        *node.emulation.fault.lock() = Some(fault);
        node.serves_all();
        assert_eq!(node.device(), [0, 1, needs_restart.into()], "{fault:?}");
        assert!(says(&format!("ERROR GPU 0 failed: {cause}")), "{}", log());
        assert!(node.get("/readyz").starts_with("HTTP/1.1 200"));
        if needs_restart {
            wait_until(|| says("ERROR GPU 0 is lost until the process restarts"));
            continue;
        }
        wait_until(|| says("GPU 0 failed its self-test") && says("tested in 20ms"));
        *node.emulation.fault.lock() = None;
        wait_until(|| node.device() == [1, 1, 0]);
        assert!(says("GPU 0 passed its self-test, and is back in service"));
    }

    let (emulation, earlier) = (Arc::new(Emulation::default()), log().len());
    let says = |words: &str| log()[earlier..].contains(words);
    *emulation.fault.lock() = Some(Fault::OutOfMemory);
    let node = Node::on(emulation, Backend::Auto);
    node.serves_all();
    assert!(node.device() == [0, 1, 0] && says("ERROR GPU 0 failed to open"));
    wait_until(|| says("GPU 0 failed to open, and stays out of service"));
    *node.emulation.fault.lock() = None;
    wait_until(|| node.device() == [1, 1, 0]);
    node.serves_all();
    assert!(node.server.service().engine().devices()[0].items > 0);

    // A node that demands a GPU is not ready without one, so that a balancer passes it over.
    let node = Node::start(Backend::Gpu);
    *node.emulation.fault.lock() = Some(Fault::LaunchError);
    assert_eq!(node.client().run(&sign(1)).unwrap_err().code(), Some(Code::Unavailable));
    assert!(node.get("/readyz").starts_with("HTTP/1.1 503"));
    *node.emulation.fault.lock() = None;
    wait_until(|| node.get("/readyz").starts_with("HTTP/1.1 200"));
    assert!(node.client().run(&sign(1)).unwrap().results.all_ok());
}
