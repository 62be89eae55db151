//! What a clean exit leaves of an SQLite store.

use crate::commands::serve_and_aim;
use crate::support::{Ran, Site};

/// How many rows of a table a copy of `store.db` alone has.
#[track_caller]
fn rows_in_a_copy(site: &Site, rows: &str) -> usize {
    assert!(!site.path("data/store.db-wal").exists());
    std::fs::copy(site.path("data/store.db"), site.path("copy.db")).unwrap();
    let sql = format!("SELECT COUNT(*) FROM warpseal_{rows}");
    Ran::of(site.command("sqlite3", ["copy.db", &sql])).ok().trim().parse().unwrap()
}

#[test]
fn the_database_file_is_whole_after_init_a_command_and_a_stop() {
    for _ in 0..5 {
        let mut site = Site::new("");
        assert_eq!(rows_in_a_copy(&site, "tokens"), 1);
        site.run("key create one --data data").ok();
        assert_eq!(rows_in_a_copy(&site, "keys"), 1);
        site.run("key create one --data data").refused("one");
        assert_eq!(rows_in_a_copy(&site, "keys"), 1);

        let node = serve_and_aim(&mut site);
        let _open = node.client();
        site.run("key create two").ok();
        site.run("key create three --data data").ok();
        drop(node);
        assert_eq!(rows_in_a_copy(&site, "keys"), 3);
    }
}

#[test]
fn the_database_file_is_whole_after_processes_that_end_together_or_follow_a_crash() {
    let mut site = Site::new("");
    for round in 1..=5 {
        std::thread::scope(|scope| {
            for index in 0..3 {
                let site = &site;
                scope.spawn(move || {
                    site.run(&format!("key create {round}-{index} --data data")).ok()
                });
            }
        });
        assert_eq!(rows_in_a_copy(&site, "keys"), 3 * round);
    }
    let mut node = serve_and_aim(&mut site);
    site.run("key create last").ok();
    node.kill();
    site.run("key list --data data").ok();
    assert_eq!(rows_in_a_copy(&site, "keys"), 16);
}
