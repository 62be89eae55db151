//! An earlier copy of a store is put back.

use warpseal_client::{Client, Code};

use crate::restores::{contents, issue, play};
use crate::support::services::Postgres;
use crate::support::{Node, Ran, Site, wait_until};
use crate::tampering::sqlite;

const SERVE: &str = "serve --backend cpu --listen 127.0.0.1:0 --stop-with-stdin";

fn shell(site: &Site, script: &str) {
    Ran::of(site.command("sh", ["-ec", script])).ok();
}

fn put_back(site: &Site, copy: &str) {
    shell(site, &format!("rm -f data/store.db*; cp {copy} data/store.db"));
}

/// A token's id and secret.
fn new_token(site: &Site) -> [String; 2] {
    let issued = site.local("token create --allow use --json").json();
    ["id", "token"].map(|member| issued[member].as_str().unwrap().into())
}

#[track_caller]
fn check_halts(node: &Node) {
    wait_until(|| node.get("/readyz").0 == 503);
    assert_eq!(node.client().key("pay").unwrap_err().code(), Some(Code::Unavailable));
}

#[track_caller]
fn check_serves_all_but(node: &Node, token: &str) {
    wait_until(|| node.get("/readyz").0 == 200);
    node.client().key("pay").unwrap();
    let refusal = Client::connect(&node.config.clone().token(token)).unwrap_err();
    assert!(refusal.to_string().contains("revoked"), "{refusal}");
}

#[test]
fn no_node_starts_until_what_was_taken_away_is_taken_again() {
    let site = Site::new("");
    play(
        &site,
        "tenant create closed; tenant create paused; key create gone; key create off
         key create back; key create old; key rotate old; key create leaked",
    );
    let revoked = issue(&site, "");
    issue(&site, "--tenant closed");
    sqlite(&site, ".backup before.db");
    play(&site, "key create lost; key create lost-and-gone; key rotate leaked");
    let lost_token = issue(&site, "");
    play(
        &site,
        &format!(
            "backup -o between; token revoke {revoked}; token revoke {lost_token}
             tenant delete closed; tenant disable paused; key disable off; key disable lost
             key update gone --deletable; key delete gone; key disable back; key enable back
             key update lost-and-gone --deletable; key delete lost-and-gone
             key update old --min-version 2; key trim old --below 2
             key update leaked --min-version 2"
        ),
    );
    let due = contents(&site);

    // The second time, the first replay is undone too.
    for _ in 0..2 {
        put_back(&site, "before.db");
        let said = site.local(SERVE).refused("`warpseal audit replay --data ./data`");
        for undone in [&revoked, "default/gone: deleted", "key.create default/lost"] {
            assert!(said.contains(undone), "{undone}: {said}");
        }
        site.local("key list").refused("rolled back");
        assert!(site.local("audit replay --dry-run").ok().contains("would apply again"));
        let ran = site.local("audit verify");
        assert!(ran.code == 1 && ran.out.contains("rolled back"), "{ran:?}");

        assert!(site.local("audit replay").ok().contains("applied again: default/off: disabled"));
        site.local("audit verify").ok();
        assert_eq!(site.local("key list").ok(), "back\nleaked\noff\nold\n");
        let node = site.serve();
        let refusal = node.client().key("leaked").unwrap_err();
        assert!(refusal.to_string().contains("retired"), "{refusal}");
        drop(node);
        assert_eq!(site.local("audit replay").ok(), "nothing was undone\n");
        play(&site, "restore between");
        assert_eq!(contents(&site), due);
    }
    shell(&site, "test $(cat data/audit/*.jsonl | grep -c 'audit.replay.*\"done\"') = 2");
}

#[test]
fn a_running_node_stops_serving_and_goes_on_after_the_replay() {
    let site = Site::new("");
    play(&site, "key create pay");
    let ([id, token], node) = (new_token(&site), site.serve());
    sqlite(&site, ".backup before.db");
    node.client().admin().revoke_token(&id).unwrap();
    sqlite(&site, ".restore before.db");
    check_halts(&node);
    wait_until(|| site.text("server.log").contains(&format!("token.revoke {id}")));
    play(&site, "audit replay");
    check_serves_all_but(&node, &token);

    put_back(&site, "before.db");
    check_halts(&node);
    drop(node);
    play(&site, "audit replay");
    check_serves_all_but(&site.serve(), &token);
}

#[test]
fn one_replay_mends_every_node_of_a_postgresql_that_has_lost_commits() {
    let database = Postgres::new();
    let mut site = Site::new(&format!("--store {}", database.url()));
    play(&site, "key create pay");
    let ([id, token], a) = (new_token(&site), site.serve());
    site.environment.push(("WARPSEAL_SERVER_NODE", "b".into()));
    site.environment.push(("WARPSEAL_AUDIT_DIR", "../b".into()));
    let b = site.serve();
    site.environment.clear();
    database.client("pg_dump", &["--data-only", "-f", "before.sql"]);
    b.client().admin().revoke_token(&id).unwrap();
    // By then a has seen the change.
    let mark =
        |folder: &str| Ran::of(site.command("sh", ["-c", &format!("cat {folder}/*.mark")])).ok();
    wait_until(|| mark("data/audit") == mark("b"));

    let tables = "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'public'";
    let tables = database.client("psql", &["-XAtc", tables]);
    let empty =
        tables.trim().split(", ").map(|it| format!("DELETE FROM {it};")).collect::<String>();
    database.client("psql", &["-X1", "-c", &empty, "-f", "before.sql"]);
    [&a, &b].into_iter().for_each(check_halts);
    // It was b that revoked the token, and this reads only the log of a.
    play(&site, "audit replay");
    [&a, &b].into_iter().for_each(|node| check_serves_all_but(node, &token));
    drop((a, b));
    play(&site, "audit verify data/audit b");
}

#[test]
fn the_mark_knows_no_place_but_tells_another_history_and_another_store() {
    let site = Site::new("");
    let [id, _] = new_token(&site);
    sqlite(&site, ".backup before.db");
    shell(&site, "cp -a data snapshot");
    play(&site, &format!("token revoke {id}; master-key rotate --to file:new.key"));
    shell(&site, "mv new.key data/master.key; mv data moved; cp -a moved new; rm -r new/audit");
    for folder in ["moved", "new", "snapshot"] {
        site.run(&format!("{SERVE} --data {folder}")).ok();
    }

    // The copy has made more changes than were seen, but others.
    shell(&site, "cp -a snapshot data");
    play(&site, "key create 1; key create 2; key create 3");
    shell(&site, "mv data/audit unused; mkdir data/audit; cp moved/audit/*.mark data/audit");
    site.local(SERVE).refused("rolled back");
    site.local("audit replay").refused("--partial");
    assert!(site.local("audit replay moved/audit").ok().contains(&format!("{id}: revoked")));
    site.local(SERVE).ok();

    shell(&site, "echo damage > data/audit/$(basename data/audit/*.mark)");
    site.local(SERVE).refused("is damaged");
    play(&site, &format!("audit replay; {SERVE}"));

    site.run("init other --master-key file:data/master.key").ok();
    shell(&site, "rm data/store.db*; cp other/store.db* data");
    site.local(SERVE).refused("that of another store");
}

#[test]
fn a_copy_that_is_put_under_the_log_of_a_crash_is_noticed() {
    let site = Site::new("");
    play(&site, "key create pay");
    let [id, token] = new_token(&site);
    sqlite(&site, ".backup before.db");
    play(&site, &format!("token revoke {id}"));
    sqlite(&site, "PRAGMA wal_checkpoint(TRUNCATE)");
    // The log then has the latest change, but not the page of the token.
    let mut node = site.serve();
    node.client().admin().create_tenant("shop", None).unwrap();
    node.kill();
    shell(&site, "cp before.db data/store.db");
    site.local(SERVE).refused(&format!("{id}: revoked"));
    play(&site, "audit replay");
    check_serves_all_but(&site.serve(), &token);
}

#[test]
fn a_lost_stores_logs_take_away_what_its_backup_brought_back() {
    let site = Site::new("");
    play(&site, "key create pay; key create off");
    let [id, token] = new_token(&site);
    play(&site, "audit key -o audit.key; backup -o backup");
    play(&site, &format!("token revoke {id}; key disable off"));
    shell(&site, "mv data old; openssl rand -hex 32 > wrong.key");
    let site = site.initialised("");
    site.local("restore backup --master-key file:old/master.key").ok();
    site.local("audit replay --key-file wrong.key old/audit").refused("not valid under that key");
    site.local("audit replay --key-file audit.key old/audit").ok();
    assert_eq!(site.local("key show off --json").json()["disabled"], true);
    check_serves_all_but(&site.serve(), &token);
}
