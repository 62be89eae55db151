//! Two nodes of one name.

use rustix::process::{Pid, Signal, kill_process};
use warpseal_client::{KeyType, NewKey};

use crate::support::services::Postgres;
use crate::support::{Node, Site, wait_until};

const SERVE: &str = "serve --backend cpu --listen 127.0.0.1:0 --stop-with-stdin";

/// Its node is called `twin`, and logs to the folder `a`.
fn site(flags: &str) -> Site {
    let mut site = Site::empty();
    site.environment.push(("WARPSEAL_SERVER_NODE", "twin".into()));
    log_to(&mut site, "a");
    site.initialised(flags)
}

/// As on another host.
fn log_to(site: &mut Site, folder: &str) {
    site.environment.push(("WARPSEAL_AUDIT_DIR", format!("../{folder}")));
}

fn create(node: &Node, keys: usize) {
    for _ in 0..keys {
        let new = NewKey::generate(format!("key-{}", fastrand::u64(..)), KeyType::P256);
        node.client().admin().create_key(new).unwrap();
    }
}

fn refuses_the_second_and_lets_a_crashed_one_start(mut site: Site, meanwhile: impl FnOnce(&Node)) {
    let mut node = site.serve();
    create(&node, 1);
    meanwhile(&node);
    log_to(&mut site, "b");
    site.local(SERVE).refused("as the node \"twin\"");
    assert!(!site.path("b").exists());

    // Each crash leaves records that the store was not told of, the first more than the second.
    for (folder, keys) in [("b", 5), ("a", 1), ("a", 1)] {
        create(&node, keys);
        node.kill();
        log_to(&mut site, folder);
        node = site.serve();
    }
    drop(node);
    site.local("audit verify a b").ok();
    assert_eq!(site.local("audit verify a b b").code, 1);
    assert_eq!(site.local("audit verify a").code, 1);
}

#[test]
fn on_sqlite_one_name_has_one_live_node() {
    refuses_the_second_and_lets_a_crashed_one_start(site(""), |_| {});
}

#[test]
fn on_postgresql_one_name_has_one_live_node_also_after_a_restart() {
    let mut database = Postgres::new();
    let site = site(&format!("--store {}", database.url()));
    refuses_the_second_and_lets_a_crashed_one_start(site, |node| {
        database.crash();
        database.start();
        let leases = "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory'";
        wait_until(|| database.client("psql", &["-XAtc", leases]).trim() == "1");
        wait_until(|| node.metric("store_up") == 1.0);
    });
}

#[test]
fn a_node_whose_lease_has_gone_to_another_stops_for_good() {
    let mut database = Postgres::new();
    let mut site = site(&format!("--store {}", database.url()));
    let first = site.serve();
    let signal = |signal| kill_process(Pid::from_child(&first.child), signal).unwrap();
    signal(Signal::STOP);
    database.crash();
    database.start();
    log_to(&mut site, "b");
    let second = std::panic::catch_unwind(|| site.serve());
    signal(Signal::CONT);
    let second = second.unwrap();

    wait_until(|| first.get("/readyz").1.contains("has this node's name"));
    create(&second, 1);
    drop(second);
    wait_until(|| first.get("/readyz").1.contains("restart the node"));
    drop(first);
    site.local("audit verify a b").ok();
}
