//! Two nodes on one PostgreSQL.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use warpseal_client::{
    Client, Code, Config, Error, KeyName, KeyType, NewKey, NewToken, Paging, PublicKey,
};

use crate::support::services::{Haproxy, Postgres, free_port};
use crate::support::{Node, Site, check_signs, get, wait_until};

const CLIENTS: usize = 4;

fn node(site: &mut Site, name: &str, flags: &str) -> Node {
    site.environment.push(("WARPSEAL_SERVER_NODE", name.into()));
    site.serve_with(&format!("--monitor 127.0.0.1:0 {flags}"))
}

fn create(client: &mut Client, name: &str) -> Result<PublicKey, Error> {
    let key = client.admin().create_key(NewKey::generate(name, KeyType::P256));
    key.map(|mut key| key.versions.remove(0).public_key)
}

/// Ends the load if the test fails.
pub struct Stop<'a>(pub &'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn under_load_a_node_is_killed_and_the_database_restarted_and_every_request_is_answered() {
    let mut database = Postgres::new();
    let mut site = Site::new(&format!("--store {}", database.url()));
    let (certificate, tls) = (
        site.renew_certificate(),
        "--listen tls://127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key",
    );
    let (mut a, b) = (node(&mut site, "a", tls), node(&mut site, "b", tls));
    let proxy = Haproxy::start([&a, &b]);
    let config = Config::new(format!("tls://127.0.0.1:{}", proxy.port).parse().unwrap());
    let config = &config.token(&site.token).trust(certificate).retry_for(Duration::from_secs(60));
    let connect = || Client::connect(config).unwrap();
    let keys =
        &["0", "1", "2"].map(|name| (KeyName::new(name), create(&mut connect(), name).unwrap()));

    let (answered, stop) = (&[(); CLIENTS].map(|()| AtomicUsize::new(0)), &AtomicBool::new(false));
    let all_go_on = || {
        let before = answered.each_ref().map(|count| count.load(Relaxed));
        wait_until(|| {
            answered.iter().zip(before).all(|(now, before)| now.load(Relaxed) > before + 20)
        });
    };
    let signed = |node: &Node| node.metric("requests_total{operation=\"sign\",tier=\"cpu\"}");
    let changes = std::thread::scope(|scope| {
        let _stop = Stop(stop);
        for count in answered {
            let mut client = connect();
            scope.spawn(move || {
                for (name, key) in keys.iter().cycle().take_while(|_| !stop.load(Relaxed)) {
                    check_signs(&mut client, name, key);
                    count.fetch_add(1, Relaxed);
                }
            });
        }
        let changing = scope.spawn(|| {
            let (mut client, names) = (connect(), (0..).take_while(|_| !stop.load(Relaxed)));
            let outcomes = names.map(|index| {
                std::thread::sleep(Duration::from_millis(5));
                let name = format!("made-{index}");
                (create(&mut client, &name), name)
            });
            outcomes.collect::<Vec<_>>()
        });

        all_go_on();
        assert!(signed(&a) > 0.0 && signed(&b) > 0.0);
        a.kill();
        all_go_on();
        database.crash();
        wait_until(|| b.metric("store_up") == 0.0);
        all_go_on();
        assert_eq!(create(&mut connect(), "refused").unwrap_err().code(), Some(Code::Unavailable));
        database.start();
        wait_until(|| b.metric("store_up") == 1.0);
        create(&mut connect(), "refused").unwrap();
        all_go_on();
        stop.store(true, Relaxed);
        changing.join().unwrap()
    });

    // Each change was made, or surely was not, or said that it could not tell.
    let client = &mut connect();
    for (outcome, name) in &changes {
        match outcome.as_ref().map_err(|error| (error, error.code())) {
            Ok(key) => check_signs(client, &name.as_str().into(), key),
            Err((Error::InDoubt(_), _) | (_, Some(Code::InDoubt))) => {}
            Err((_, Some(Code::Unavailable))) => {
                assert_eq!(client.key(&**name).unwrap_err().code(), Some(Code::UnknownKey));
            }
            Err((error, _)) => panic!("{name}: {error}"),
        }
    }
    assert!(changes.iter().any(|(it, _)| it.is_ok()) && changes.iter().any(|(it, _)| it.is_err()));
    drop((proxy, b));
    let verdict = site.run("audit verify --data data").ok();
    assert!(
        verdict.contains("a: records 1 to") && verdict.contains("b: records 1 to"),
        "{verdict}"
    );
}

#[test]
fn two_nodes_share_aliases_and_delete_a_key_when_its_time_comes() {
    let database = Postgres::new();
    let mut site = Site::new(&format!("--store {}", database.url()));
    let nodes = ["a", "b"].map(|name| node(&mut site, name, "--listen 127.0.0.1:0"));
    let [mut a, mut b] = nodes.each_ref().map(Node::client);
    let aliases = |client: &mut Client| {
        let page = client.admin().list_aliases(None, Paging::default()).unwrap();
        Vec::from_iter(page.items.iter().map(|alias| format!("{} {}", alias.name, alias.key)))
    };
    for name in ["gone", "kept"] {
        create(&mut a, name).unwrap();
        a.admin().create_alias(&format!("team/{name}"), "gone").unwrap();
    }
    assert!(b.admin().create_alias("team/gone", "kept").is_err());
    b.admin().update_alias("team/kept", "kept").unwrap();
    assert_eq!(aliases(&mut a), ["team/gone gone", "team/kept kept"]);

    a.admin().schedule_deletion("kept", Duration::from_secs(3600)).unwrap();
    b.admin().cancel_deletion("kept").unwrap();
    a.admin().schedule_deletion("gone", Duration::from_secs(1)).unwrap();
    wait_until(|| b.admin().list_keys(Paging::default()).unwrap().items == ["kept"]);
    assert_eq!(aliases(&mut b), ["team/kept kept"]);
    assert_eq!(a.admin().describe_key("kept").unwrap().deletion_date, None);
}

#[test]
fn two_nodes_agree_on_versions_and_revocations_and_outlast_the_database_for_a_set_time() {
    let mut database = Postgres::new();
    let mut site = Site::new(&format!("--store {}", database.url()));
    let a = node(&mut site, "a", "--listen 127.0.0.1:0");
    site.environment.push(("WARPSEAL_STORE_OFFLINE_TIME", "4s".into()));
    site.local("key create open --open-jwks --auto-rotate-period 30d").ok();
    let http = format!("127.0.0.1:{}", free_port());
    let b = node(&mut site, "b", &format!("--listen 127.0.0.1:0 --http {http}"));
    site.local("key rotate open").ok();

    let racing = |act: &(dyn Fn(&mut Client) -> Vec<(u32, PublicKey)> + Sync)| {
        std::thread::scope(|scope| {
            let clients = [&a, &a, &b, &b].map(Node::client);
            let threads = clients.map(|mut client| scope.spawn(move || act(&mut client)));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    let mut versions =
        racing(&|client| create(client, "key").into_iter().map(|key| (1, key)).collect());
    versions.extend(racing(&|client| {
        let rotated =
            (0..15).map(|_| client.admin().rotate_key("key", None).unwrap().versions.remove(0));
        rotated.map(|it| (it.version, it.public_key)).collect()
    }));
    assert_eq!(versions.len(), 61);
    let versions = BTreeMap::from_iter(versions);
    assert!(versions.keys().copied().eq(1..=61));
    for client in &mut [&a, &b].map(Node::client) {
        for (version, key) in &versions {
            check_signs(client, &KeyName::new("key").with_version(*version), key);
        }
        assert_eq!(client.key("key").unwrap().version, 61);
    }

    let issued = a
        .client()
        .admin()
        .create_token(NewToken::new("default", ["use".parse().unwrap()]))
        .unwrap();
    let holder =
        &mut Client::connect(&b.config.clone().token(issued.token.unwrap().expose())).unwrap();
    holder.key("key").unwrap();
    a.client().admin().revoke_token(&issued.description.id).unwrap();
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(holder.key("key").unwrap_err().code(), Some(Code::Unauthenticated));

    let (client, unloaded) = (&mut b.client(), create(&mut a.client(), "unloaded").unwrap());
    database.crash();
    let crashed = Instant::now();
    check_signs(&mut b.client(), &"key".into(), &versions[&61]);
    for outcome in
        [client.key("unloaded").map(drop), client.admin().rotate_key("key", None).map(drop)]
    {
        assert_eq!(outcome.unwrap_err().code(), Some(Code::Unavailable));
    }
    wait_until(|| client.key("key").is_err_and(|it| it.to_string().contains("for more than 4s")));
    assert!(crashed.elapsed() > Duration::from_secs(2));
    assert_eq!(
        [&a, &b].map(|node| (node.get("/livez").0, node.get("/readyz").0)),
        [(200, 200), (200, 503)]
    );
    // Nobody has asked this node for the set before.
    let (status, set) = get(&http, "/v1/transit/jwks/default");
    assert!(status == 200 && set.contains("open:1") && set.contains("open:2"), "{set}");
    database.start();
    wait_until(|| b.get("/readyz").0 == 200);
    check_signs(client, &"unloaded".into(), &unloaded);
}
