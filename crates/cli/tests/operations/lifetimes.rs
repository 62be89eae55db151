//! What expires, old versions of TLS, and a node that leaves its load balancer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use rustix::process::{Pid, Signal, kill_process};
use warpseal_client::Client;

use crate::support::services::{Haproxy, free_port};
use crate::support::{Node, Ran, Site, wait_until};

const TLS: &str =
    "--listen tls://127.0.0.1:0 --monitor 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key";

/// Writes `tls.crt` and `tls.key`, with an end in seconds since 1970.
fn certify(site: &Site, end: u64) -> String {
    let (mut facts, key) =
        (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
    facts.not_after = date_time_ymd(1970, 1, 1) + Duration::from_secs(end);
    let certificate = facts.self_signed(&key).unwrap().pem();
    site.write("tls.key", key.serialize_pem());
    site.write("tls.crt", &certificate);
    certificate
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn metrics_say_when_tokens_and_certificates_expire() {
    let site = Site::new("");
    site.write("ca.crt", certify(&site, 5_000_000_000) + &certify(&site, 4_500_000_000));
    certify(&site, 4_000_000_000);
    let issue = |ttl: &str| site.local(&format!("token create --allow use --json --ttl {ttl}"));
    let (lasting, _brief) = (issue("30d").json(), issue("1h").json());
    let node = site.serve_with(&format!("{TLS} --tls-client-ca ca.crt"));
    for (kind, end) in [("server", 4e9), ("client_ca", 4.5e9)] {
        let name = format!("tls_expiry_timestamp_seconds{{certificate=\"{kind}\"}}");
        assert_eq!(node.metric(&name), end);
    }
    let id = lasting["id"].as_str().unwrap();
    let [issued, end] = ["issue", "expiry"].map(|it| {
        node.metric(&format!("token_{it}_timestamp_seconds{{tenant=\"default\",token=\"{id}\"}}"))
    });
    assert!(end - issued == 30.0 * 86_400.0 && (now() as f64 - issued) < 600.0);
    let series = || node.get("/metrics").1.matches("\nwarpseal_token_expiry").count();
    assert_eq!(series(), 1);
    site.local(&format!("token revoke {id}")).ok();
    wait_until(|| series() == 0);

    let (metrics, rules) = (node.get("/metrics").1, include_str!("../../../../deploy/alerts.yml"));
    for rest in rules.split("warpseal_").skip(1) {
        let name = rest.split(|it: char| !it.is_ascii_lowercase() && it != '_').next().unwrap();
        assert!(metrics.contains(&format!("# TYPE warpseal_{name} ")), "{name}");
    }
}

#[test]
fn a_node_whose_certificate_has_expired_says_so_until_it_is_renewed() {
    let site = Site::new("");
    certify(&site, 1_700_000_000);
    let node = site.serve_with(TLS);
    let why = "the TLS certificate expired at 2023-11-14T22:13:20Z";
    assert_eq!(node.get("/readyz"), (503, format!("{why}\n")));
    wait_until(|| site.text("server.log").contains(why));

    let renewed = certify(&site, 4_000_000_000);
    wait_until(|| node.get("/readyz").0 == 200);
    certify(&site, 1_600_000_000);
    wait_until(|| site.text("server.log").contains("stay in use: the TLS certificate expired"));
    Client::connect(&node.config.clone().trust(renewed)).unwrap();
}

#[test]
fn tls_1_2_is_an_option() {
    let site = Site::new("");
    site.renew_certificate();
    let usual = site.text("data/warpseal.toml");
    for (setting, is_taken) in [("", false), ("min_version = 1.2", true)] {
        site.write("data/warpseal.toml", usual.replace("[tls]", &format!("[tls]\n{setting}")));
        let node = site.serve_with(TLS);
        let connects = |version: &str| {
            let address = &node.address["tls://".len()..];
            let words = ["s_client", "-verify_return_error", "-CAfile", "tls.crt", "-connect"];
            Ran::of(site.command("openssl", words.into_iter().chain([address, version]))).code == 0
        };
        assert_eq!(["-tls1_2", "-tls1_3"].map(connects), [is_taken, true]);
    }
    site.run("serve --data data --tls-min-version 1.1").refused("1.2 or 1.3");
}

/// One exchange on a connection that is kept while the server allows, with no second try.
fn sign(connection: &mut Option<BufReader<TcpStream>>, port: u16, token: &str) {
    let connect = || BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
    let (mut stream, body) = (connection.take().unwrap_or_else(connect), r#"{"input":"YQ=="}"#);
    let request = format!(
        "POST /v1/transit/sign/key HTTP/1.1\r\nHost: a\r\nX-Vault-Token: {token}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let lines = (&mut stream).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    assert_eq!(head.first().map(String::as_str), Some("HTTP/1.1 200 OK"));
    let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    stream.read_exact(&mut vec![0; len.parse().unwrap()]).unwrap();
    *connection = (!head.contains(&"connection: close".into())).then_some(stream);
}

#[test]
fn a_rolling_restart_behind_haproxy_loses_no_request() {
    let mut site = Site::new("");
    site.local("key create key").ok();
    let (token, ports) = (&site.token.clone(), [(); 2].map(|()| (free_port(), free_port())));
    let mut start = |index: usize| {
        let (http, monitor) = ports[index];
        site.environment.push(("WARPSEAL_SERVER_NODE", format!("node-{index}")));
        let flags = format!("--http 127.0.0.1:{http} --monitor 127.0.0.1:{monitor}");
        let mut node = site.serve_with(&format!("--listen 127.0.0.1:0 {flags}"));
        node.address = format!("http://127.0.0.1:{http}");
        node
    };
    let mut nodes = [start(0), start(1)];
    let proxy = Haproxy::start([&nodes[0], &nodes[1]]);
    let signed = |node: &Node| node.metric("requests_total{operation=\"sign\",tier=\"cpu\"}");
    let (answered, stop, port) = (&AtomicUsize::new(0), &AtomicBool::new(false), proxy.port);
    std::thread::scope(|scope| {
        let _stop = crate::cluster::Stop(stop);
        for keeps_alive in [true, true, true, false] {
            scope.spawn(move || {
                let mut connection = None;
                while !stop.load(Relaxed) {
                    sign(&mut connection, port, token);
                    connection.take_if(|_| !keeps_alive);
                    answered.fetch_add(1, Relaxed);
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            wait_until(|| signed(node) > 0.0);
            // Waiting would close its input, which stops it at once.
            let _input = node.child.stdin.take();
            kill_process(Pid::from_child(&node.child), Signal::TERM).unwrap();
            wait_until(|| node.get("/readyz") == (503, "the server is shutting down\n".into()));
            assert!(node.child.wait().unwrap().success());
            *node = start(index);
            wait_until(|| signed(node) > 0.0);
        }
    });
    println!("{} requests were answered", answered.load(Relaxed));
}
