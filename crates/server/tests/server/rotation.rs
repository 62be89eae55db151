//! Rotation on a schedule, versions that are published before they sign, and the open JWKS.

use std::io::Write as _;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use warpseal_client::RestoreOptions;
use warpseal_server::Server;
use warpseal_store::Transaction;
use warpseal_store::{MasterKey, RestoreMode};
use warpseal_wire::admin::BackupPart;

use crate::stored::{Site, secret};
use crate::transit::Http;
use crate::{sign, wait_until};

/// Makes the latest version of a key older by so many seconds.
fn age(site: &Site, name: &str, seconds: u64) {
    site.store().write(|it| age_in(it, name, seconds)).unwrap();
}

fn age_in(it: &mut Transaction, name: &str, seconds: u64) -> Result<(), warpseal_store::Error> {
    let mut key = it.key("default", name)?.unwrap();
    let mut version = it.version(("default", name, &key), key.latest)?;
    version.record.created -= seconds;
    key.rotated = key.rotated.saturating_sub(seconds);
    it.put_version(("default", name, key.latest), &version)?;
    it.put_key("default", name, &key)
}

fn latest(http: &mut Http, name: &str) -> Value {
    http.data(&format!("GET transit/keys/{name}"), json!({}))["latest_version"].take()
}

fn signing_version(http: &mut Http) -> Value {
    http.data("POST transit/sign/one", json!({"input": "YQ=="}))["key_version"].take()
}

/// The status, head and `kid`s that a caller without a token gets.
fn open_set(node: &Server, path: &str, header: &str) -> (u16, String, Vec<String>) {
    let mut http = Http::open(node);
    let request = format!("GET /v1/transit/jwks/{path} HTTP/1.1\r\nHost: a\r\n{header}\r\n");
    http.stream.get_mut().write_all(request.as_bytes()).unwrap();
    let (status, head, body) = http.whole_reply();
    let keys = body["keys"].as_array().into_iter().flatten();
    assert!(keys.clone().all(|key| key.get("d").is_none() && key["alg"].is_string()));
    (status, head, keys.map(|key| key["kid"].as_str().unwrap().into()).collect())
}

#[test]
fn three_nodes_rotate_each_key_that_is_due_once() {
    let site = Site::new();
    let mut nodes = ["a", "b", "c"].map(|name| site.http_node(name));
    let http = &mut nodes[0].1;
    let names = ["one", "two", "young", "disabled", "stopped", "deleted"];
    for (name, kind) in names.into_iter().zip(["ed25519", "aes256-gcm96"].into_iter().cycle()) {
        let settings = json!({"type": kind, "auto_rotate_period": "24h"});
        let key = http.data(&format!("POST transit/keys/{name}"), settings);
        assert_eq!(key["auto_rotate_period"], 86_400);
    }
    http.data("POST transit/keys/disabled/config", json!({"disabled": true}));
    http.data("POST transit/keys/stopped/config", json!({"auto_rotate_period": 0}));
    http.data("POST transit/keys/deleted/config", json!({"deletion_allowed": true}));
    http.data("DELETE transit/keys/deleted", json!({}));
    age(&site, "young", 86_000);
    for name in ["disabled", "stopped", "one", "two"] {
        age(&site, name, 3 * 86_400);
    }

    wait_until(|| latest(http, "one") == 2 && latest(http, "two") == 2);
    std::thread::sleep(Duration::from_millis(2100));
    assert_eq!(
        json!(names[..5].iter().map(|it| latest(http, it)).collect::<Value>()),
        json!([2, 2, 1, 1, 1])
    );
    http.data("POST transit/keys/disabled/config", json!({"disabled": false}));
    wait_until(|| latest(http, "disabled") == 2);
    drop(nodes);
    let records = site.records("key.rotate");
    assert_eq!(records.len(), 6, "{records:?}");
    assert!(records.iter().all(|it| it["aged_version"] == 1 && it["outcome"] != "failed"));
}

#[test]
fn a_rotation_that_was_missed_leaves_time_to_restore_a_later_backup() {
    let site = Site::new();
    let (node, mut http) = site.http_node("node");
    let http = &mut http;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let is_due = |name, at| site.store().read(|it| it.is_due(("default", name), at)).unwrap();
    for (name, period, respite) in [("hourly", 3600, 3600), ("weekly", 7 * 86_400, 86_400)] {
        http.data(&format!("POST transit/keys/{name}"), json!({"auto_rotate_period": period}));
        assert!(!is_due(name, now + period - 1) && is_due(name, now + period + 600));
        let as_in_a_snapshot = site.store().write(|it| {
            age_in(it, name, 2 * period)?;
            it.put_due(("default", name), Some(now - period))
        });
        as_in_a_snapshot.unwrap();
        wait_until(|| !is_due(name, now + respite - 1));
        // Another change leaves it put off.
        http.data(&format!("POST transit/keys/{name}/config"), json!({"deletion_allowed": true}));
        assert!(!is_due(name, now + respite - 1) && is_due(name, now + respite + 600));
        assert_eq!(latest(http, name), 1);
    }
    // No node ran on the new date either.
    site.store().write(|it| it.put_due(("default", "weekly"), Some(now - 86_400))).unwrap();
    wait_until(|| latest(http, "weekly") == 2);
    drop(node);
}

#[test]
fn a_new_version_is_published_before_it_signs() {
    let site = Site::new();
    let (node, mut http) = site.http_node("node");
    let http = &mut http;
    http.data("POST transit/keys/one", json!({"type": "ecdsa-p256", "publish_ahead": "1h"}));
    let rotate = |http: &mut Http| http.data("POST transit/keys/one/rotate", json!({}));
    let configure = |http: &mut Http, body| {
        http.data("POST transit/keys/one/config", body);
        signing_version(http)
    };
    let key = rotate(http);
    assert!(key["latest_version"] == 1 && key["keys"]["2"]["signs_from"].is_string());
    let set = http.call("GET transit/jwks", json!({})).1;
    assert_eq!([&set["keys"][0]["kid"], &set["keys"][1]["kid"]], ["one:1", "one:2"]);
    assert_eq!(signing_version(http), 1);
    let client = &mut site.operator(&node);
    assert_eq!(client.run(&sign(1)).unwrap().key_versions, [1]);
    assert_eq!(client.key("one").unwrap().version, 1);

    // It signs for whoever names it, as a certificate request must, and verifies at once.
    let named = http.data("POST transit/sign/one", json!({"input": "YQ==", "key_version": 2}));
    let claim = json!({"input": "YQ==", "signature": named["signature"]});
    assert_eq!(http.data("POST transit/verify/one", claim)["valid"], true);

    // After a leak nothing waits, and a version that has signed never waits again.
    rotate(http);
    assert_eq!(configure(http, json!({"min_encryption_version": 2})), 2);
    assert_eq!(configure(http, json!({"min_encryption_version": 0})), 2);
    configure(http, json!({"publish_ahead": 1}));
    wait_until(|| signing_version(http) == 3);
    assert_eq!(configure(http, json!({"publish_ahead": "1h"})), 3);
    rotate(http);
    assert_eq!(configure(http, json!({"publish_ahead": 0})), 4);
}

#[test]
fn only_what_an_operator_has_opened_needs_no_token() {
    let site = Site::new();
    let (node, mut http) = site.http_node("node");
    let http = &mut http;
    for name in ["one", "two", "closed"] {
        http.data(&format!("POST transit/keys/{name}"), json!({"type": "ed25519"}));
    }
    let token = secret(&site.issue(&node, "default", &["all"]));
    let manager = &mut Http { token, ..Http::open(&node) };
    for body in [json!({"open_jwks": true}), json!({"evidence": true}), json!({"evidence": false})]
    {
        assert_ne!(manager.call("POST transit/keys/one/config", body.clone()).0, 200);
        manager.refused("POST transit/keys/new", body, (400, "operator"));
    }
    assert_eq!(open_set(&node, "default", "").0, 404);
    for name in ["one", "two"] {
        let key =
            http.data(&format!("POST transit/keys/{name}/config"), json!({"open_jwks": true}));
        assert_eq!(key["publish_ahead"], 600);
    }
    for (kind, cause) in [("aes256-gcm96", "keys that sign"), ("sm2", "no algorithm")] {
        http.refused(
            "POST transit/keys/new",
            json!({"type": kind, "open_jwks": true}),
            (400, cause),
        );
    }

    let (status, head, ids) = open_set(&node, "default", "");
    assert_eq!((status, ids), (200, vec!["one:1".into(), "two:1".into()]));
    assert!(head.contains("cache-control: public, max-age=300,") && !head.contains("no-store"));
    let tag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    let held = format!("If-None-Match: W/{tag}\r\n");
    assert_eq!(open_set(&node, "default", &held).0, 304);
    assert_eq!(
        ["default/closed", "default/absent", "other"].map(|it| open_set(&node, it, "").0),
        [404; 3]
    );

    manager.data("POST transit/keys/one/rotate", json!({}));
    assert_eq!(open_set(&node, "default", &held).2, ["one:1", "one:2", "two:1"]);
    manager.data(
        "POST transit/keys/one/config",
        json!({"min_decryption_version": 2, "publish_ahead": 20}),
    );
    manager.data("POST transit/keys/two/config", json!({"disabled": true}));
    let (_, head, ids) = open_set(&node, "default", "");
    assert!(ids == ["one:2"] && head.contains("max-age=10,"));
    assert_eq!(open_set(&node, "default/two", "").0, 200);
    http.data("POST transit/keys/two/config", json!({"open_jwks": false}));
    assert_eq!(open_set(&node, "default/two", "").0, 404);
    http.data("POST transit/keys/one/config", json!({"deletion_allowed": true}));
    http.data("DELETE transit/keys/one", json!({}));
    assert_eq!(open_set(&node, "default", "").0, 404);
}

#[test]
fn a_restored_key_is_open_and_waits_a_day_for_later_backups() {
    let (old, new) = (Site::new(), Site::new());
    let (node, mut http) = old.http_node("node");
    let settings = json!({"type": "ed25519", "open_jwks": true, "auto_rotate_period": "1h"});
    http.data("POST transit/keys/one", settings);
    drop((http, node));
    age(&old, "one", 7200);
    let (from, to) = (old.store(), new.store());
    let (master, options) = (MasterKey::new(old.master_key().expose()), &RestoreOptions::default());
    let first = from.backup(None).unwrap();
    let next = |part: &BackupPart| Some(from.backup(Some(part.next.as_ref()?)).unwrap());
    for BackupPart { part, .. } in std::iter::successors(Some(first), next) {
        let mode = RestoreMode { master: Some(&master), check_only: false, options, carry: None };
        to.restore(&part, mode).unwrap();
    }
    assert_eq!(open_set(&new.http_node("node").0, "default/one", "").2, ["one:1"]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let due = |hours: u64| to.read(|it| it.due_keys(now + hours * 3600, 9)).unwrap();
    assert!(due(23).is_empty() && due(25) == [("default".into(), "one".into())]);
}
