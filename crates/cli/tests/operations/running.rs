//! The configuration, the log, health, metrics and certificates.

use std::collections::BTreeSet;

use serde_json::Value;
use warpseal_client::{Client, KeyType, NewKey};

use crate::support::services::Postgres;
use crate::support::{Site, check_signs, wait_until};

#[test]
fn a_wrong_setting_is_named_with_its_place_and_no_value_is_quoted() {
    let mut site = Site::new("");
    let serve = |site: &Site| {
        site.run("serve --data data --config other.toml --listen 127.0.0.1:0 --stop-with-stdin")
    };
    for (text, cause) in [
        ("[server]\nlisen = 'a'", "unknown setting \"server.lisen\"; did you mean server.listen?"),
        ("backend = 'cpu'", "did you mean engine.backend?"),
        (
            "[server]\nthreads = 'hunter2'",
            "server.threads in other.toml takes a whole number above zero",
        ),
        ("[server]\nlisten = ['hunter2']", "server.listen in other.toml takes HOST:PORT"),
        ("[server]\nnode = ['a', 'hunter2']", "server.node in other.toml takes one value"),
        ("[engine]\nbackend = 'hunter2'", "takes auto, cpu or gpu"),
        ("[engine]\nschemes = 'ed25519, hunter2'", "takes the names of schemes"),
        ("[engine]\nqueue_time = '1 hunter2'", "takes a time with its unit"),
        ("[log]\nlevel = {a = 'hunter2'}", "log.level in other.toml takes error, warn"),
        ("[audit]\nkey_use = 'all'", "audit.key_use in other.toml takes summed or each"),
        ("[store]\nurl = 'postgres://a:hunter2@127.0.0.1/b", "line 2"),
        ("[store]\nurl = 'mysql://a:hunter2@127.0.0.1/b'", "sqlite:PATH or postgres://"),
        ("[store]\nmaster_key = 'hunter2'", "file:PATH"),
        ("[store]\nurl = 'sqlite:absent.db'", "there is no store"),
        ("[store]\nurl = 'sqlite:warpseal.toml'", "not a database"),
        ("[monitor]\nlisten = '0.0.0.0:0'", "monitor.allow_remote"),
        ("[tls]\nkey = 'a'", "TLS needs both"),
    ] {
        site.write("other.toml", text);
        assert!(!serve(&site).refused(cause).contains("hunter2"));
    }
    site.run("serve --data absent").refused("`warpseal init absent`");
    site.run("serve --data data --dev").refused("cannot be used with");

    site.write("other.toml", "[engine]\nbackend = 'none'");
    site.environment.push(("WARPSEAL_ENGINE_BACKEND", "cpu".into()));
    assert!(serve(&site).ok().ends_with("ready cpu\n"));
    site.environment.push(("WARPSEAL_STORE_ULR", "a".into()));
    serve(&site).refused("WARPSEAL_STORE_ULR; did you mean WARPSEAL_STORE_URL?");
}

#[test]
fn metrics_count_what_happened_and_the_log_is_json() {
    let mut site = Site::new("");
    site.environment.push(("WARPSEAL_LOG_FORMAT", "json".into()));
    let node = site.serve();
    assert_eq!(["/livez", "/readyz", "/other"].map(|path| node.get(path).0), [200, 200, 404]);
    let client = &mut node.client();
    let key = client.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    (0..3).for_each(|_| check_signs(client, &"one".into(), &key.versions[0].public_key));
    client.key("absent").unwrap_err();
    for (name, value) in [
        ("requests_total{operation=\"sign\",tier=\"cpu\"}", 3),
        ("items_total{operation=\"sign\",tier=\"cpu\"}", 6),
        ("request_seconds_bucket{operation=\"sign\",le=\"1e-06\"}", 0),
        ("request_seconds_bucket{operation=\"sign\",le=\"+Inf\"}", 3),
        ("batch_items_bucket{operation=\"sign\",le=\"1\"}", 0),
        ("batch_items_bucket{operation=\"sign\",le=\"4\"}", 3),
        ("refusals_total{code=\"unknown_key\"}", 1),
        ("tenant_units_total{tenant=\"default\"}", 6),
        ("connections", 1),
        ("loaded_keys", 1),
        ("ready", 1),
    ] {
        assert_eq!(node.metric(name), f64::from(value), "{name}");
    }
    // The first had to wait for its key, and so went through the queue.
    assert!(node.metric("queue_wait_seconds_count{tier=\"cpu\"}") >= 1.0);

    let (metrics, guide) = (node.get("/metrics").1, include_str!("../../../../docs/operations.md"));
    let names = |text: &str, start: &str, end: char| -> BTreeSet<String> {
        text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().into()).collect()
    };
    assert_eq!(names(&metrics, "# TYPE warpseal_", ' '), names(guide, "\n| `warpseal_", '`'));
    drop(node);
    let log = site.text("server.log");
    let records: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(records.iter().any(|it| it["message"] == "listening" && it["address"].is_string()));
}

#[test]
fn a_renewed_certificate_is_served_without_a_restart() {
    let site = Site::new("");
    let old = site.renew_certificate();
    let node = site.serve_with(
        "--listen tls://127.0.0.1:0 --monitor 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key",
    );
    let trusting = |certificate: &str| Client::connect(&node.config.clone().trust(certificate));
    let open = &mut trusting(&old).unwrap();

    site.write("tls.key", "half written");
    wait_until(|| site.text("server.log").contains("stay in use"));
    trusting(&old).unwrap();
    let new = site.renew_certificate();
    wait_until(|| trusting(&new).is_ok());
    assert!(trusting(&old).is_err() && open.admin().describe_token(None).is_ok());

    let reloads = || site.text("server.log").matches("reloaded").count();
    wait_until(|| reloads() > 0);
    let before = reloads();
    let pid = rustix::process::Pid::from_child(&node.child);
    rustix::process::kill_process(pid, rustix::process::Signal::HUP).unwrap();
    wait_until(|| reloads() > before);
}

#[test]
fn the_command_line_presents_a_client_certificate() {
    let mut site = Site::new("");
    site.write("client.pem", site.renew_certificate() + &site.text("tls.key"));
    site.renew_certificate();
    site.openssl(
        "req -x509 -key client.pem -subj /CN=app -addext subjectAltName=DNS:app.example \
         -addext basicConstraints=CA:false -out client.crt \
         -set_serial 0x123456789012345678901234567890123456789012345678",
    );
    site.run("token create --data data --allow read --certificate-name app.example").ok();
    let tls = "--tls-cert tls.crt --tls-key tls.key --tls-client-ca client.crt";
    let node = site.serve_with(&format!("--listen tls://127.0.0.1:0 --monitor 127.0.0.1:0 {tls}"));
    site.token.clear();
    let show = format!("token show --server {} --ca tls.crt", node.address);
    site.run(&show).refused("a token is needed");
    let shown = site.run(&format!("{show} --client-cert client.crt --client-key client.pem")).ok();
    assert!(shown.contains("certificate app.example"), "{shown}");
    site.run(&format!("{show} --client-cert client.pem")).refused("TLS failed");
}

#[test]
fn the_certificate_of_postgresql_is_checked_when_the_url_says_so() {
    let (site, mut database) = (Site::empty(), Postgres::new());
    site.write("other.crt", site.renew_certificate());
    database.use_certificate(&site.renew_certificate(), &site.text("tls.key"));
    let init = |trusted: &str| {
        site.run(&format!(
            "init data --store {}?sslmode=verify-full&sslrootcert={trusted}",
            database.url()
        ))
    };
    init("other.crt").refused("certificate");
    init("tls.crt").ok();
}
