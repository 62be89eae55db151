//! `master-key`: no rotation loses the store or a backup.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};

use crate::commands::serve_and_aim;
use crate::support::services::Postgres;
use crate::support::{Ran, Site, program, wait_until};

const KEY: &str = "data/master.key";
const ROTATE: &str = "master-key rotate --data data";

/// Makes a key, and a backup of that name.
fn back_up(site: &Site, name: &str) {
    site.run(&format!("key create {name} --data data")).ok();
    site.run(&format!("backup -o {name} --data data")).ok();
}

/// Restores a backup where there is nothing but it and the text of a key file.
fn restore_elsewhere(site: &Site, backup: &str, kind: &str, key: &str) -> Ran {
    let other = Site::new("");
    other.write("backup", site.text(backup));
    other.write("key", key);
    let ran = other.run(&format!("restore backup --data data --master-key {kind}:key"));
    if ran.code == 0 {
        other.run(&format!("key public {backup} --data data")).ok();
    }
    ran
}

fn earlier_names(site: &Site) -> Vec<String> {
    let listed = site.run("master-key list --data data").ok();
    listed.lines().map(|line| line.split(':').next().unwrap().into()).collect()
}

fn move_in(site: &Site, file: &str) {
    std::fs::rename(site.path(file), site.path(KEY)).unwrap();
}

fn start(site: &Site, arguments: &str) -> Child {
    let mut command = site.command(&program(), arguments.split_whitespace());
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn sqlite(site: &Site, sql: &str) {
    Ran::of(site.command("sqlite3", ["data/store.db", sql])).ok();
}

#[test]
fn the_new_key_opens_every_older_backup_until_an_earlier_key_is_dropped() {
    let database = Postgres::new();
    for flags in [String::new(), format!("--store {}", database.url())] {
        let mut site = Site::new(&flags);
        let first = site.text(KEY);
        back_up(&site, "one");
        site.run(&format!("{ROTATE} --to file:new.key")).ok();
        move_in(&site, "new.key");
        back_up(&site, "two");

        // A node on the same file never loses the store.
        let node = serve_and_aim(&mut site);
        site.run(ROTATE).ok();
        site.run("key create three").ok();
        assert_eq!(site.path(KEY).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!site.text(KEY).contains(first.trim()));
        site.run("restore one").ok();
        for backup in ["one", "two"] {
            restore_elsewhere(&site, backup, "file", &site.text(KEY)).ok();
        }

        let names = earlier_names(&site);
        site.run(&format!("master-key export {} -o first.key --data data", names[0])).ok();
        assert_eq!(site.text("first.key"), first);
        site.run("master-key drop absent --data data").refused("no earlier master key");
        site.run(&format!("master-key drop {} --data data", names[0])).ok();
        assert_eq!(earlier_names(&site), names[1..]);
        site.run("restore one").refused("wrong master key");
        restore_elsewhere(&site, "one", "file", &site.text(KEY)).refused("wrong master key");
        restore_elsewhere(&site, "two", "file", &site.text(KEY)).ok();
        drop(node);
        assert!(!site.text("server.log").contains("wrong master key"));
        site.run("audit verify --data data").ok();
    }
}

#[test]
fn a_key_that_its_owner_brings_opens_older_backups_too() {
    let mut site = Site::new("");
    back_up(&site, "one");
    site.write("passphrase", "correct horse battery\r\na note");
    site.run(&format!("{ROTATE} --to passphrase-file:passphrase")).ok();
    assert!(site.text("passphrase").starts_with("correct horse battery\na note\n"));
    restore_elsewhere(&site, "one", "passphrase-file", &site.text("passphrase")).ok();

    site.environment.push(("WARPSEAL_STORE_MASTER_KEY", "passphrase-file:../passphrase".into()));
    site.run(ROTATE).refused("--to SOURCE");
    site.environment.push(("THE_KEY", "5a".repeat(32)));
    let said = site.run(&format!("{ROTATE} --to env:THE_KEY"));
    assert!(said.code == 0 && said.err.contains("earlier-keys/"), "{said:?}");
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY", "env:THE_KEY".into()));

    // The server has another user's folder.
    let other = Site::new("");
    let node = other.serve();
    let restore = format!(
        "restore one --master-key env:THE_KEY --server {} --token {}",
        node.address, other.token
    );
    site.run(&restore).ok();
    other.run("key public one --data data").ok();
    site.run(&format!("master-key drop {} --data data", earlier_names(&site)[0])).ok();
    site.run(&restore).refused("wrong master key");
}

#[test]
fn moving_the_new_key_in_after_a_failed_rotation_loses_nothing() {
    let site = Site::new("");
    back_up(&site, "one");
    let before = site.text(KEY);
    sqlite(
        &site,
        "CREATE TRIGGER full BEFORE UPDATE ON warpseal_keys BEGIN SELECT RAISE(ABORT, 'full'); END",
    );
    site.run(ROTATE).refused("was not changed");
    site.run(&format!("{ROTATE} --to file:new.key")).refused("was not changed");
    assert!(site.text(KEY) == before && !site.path("new.key").exists());

    site.write("new.key", "no key");
    site.run(&format!("{ROTATE} --to file:new.key")).refused("64 hex digits");
    move_in(&site, "new.key");
    site.run("key list --data data")
        .refused("mv -b data/master.key.before-rotation data/master.key");
    std::fs::copy(site.path("data/master.key.before-rotation"), site.path(KEY)).unwrap();

    site.write("new.key", "5a".repeat(32));
    site.run(&format!("{ROTATE} --to file:new.key")).refused("was not changed");
    move_in(&site, "new.key");
    let ran = site.run("key public one --data data");
    assert!(ran.code == 0 && ran.err.contains("a rotation has not finished"), "{ran:?}");
    site.run(&format!("master-key drop {} --data data", earlier_names(&site)[0]))
        .refused("may still be sealed");

    sqlite(&site, "DROP TRIGGER full");
    site.run(ROTATE).ok();
    assert!(!site.path("data/master.key.before-rotation").exists());
    restore_elsewhere(&site, "one", "file", &site.text(KEY)).ok();
}

#[test]
fn a_rotation_that_stops_before_or_after_its_commit_is_finished_by_running_it_again() {
    for (flags, file) in [("", KEY), ("--to file:new.key", "new.key")] {
        let (site, rotate) = (Site::new(""), format!("{ROTATE} {flags}"));
        back_up(&site, "one");
        // It waits for the store's writers, who take turns by this lock.
        let turn = File::open(site.path("data")).unwrap();
        flock(&turn, FlockOperation::LockExclusive).unwrap();
        let mut child = start(&site, &rotate);
        let text = || std::fs::read_to_string(site.path(file)).unwrap_or_default();
        wait_until(|| text().contains("\"pending\":true"));
        let pending = text();
        if flags.is_empty() {
            site.run(&rotate).refused("another `warpseal master-key`");
        }
        child.kill().unwrap();
        child.wait().unwrap();
        drop(turn);

        let opens_with = |text: &str| {
            site.write("tried.key", text);
            let mut command = site.command(&program(), "key public one --data data".split(' '));
            command.env("WARPSEAL_STORE_MASTER_KEY", "file:../tried.key");
            Ran::of(command).ok();
        };
        opens_with(&pending);
        site.run(&rotate).ok();
        if !flags.is_empty() {
            site.write(file, &pending);
            opens_with(&pending);
            site.run(&rotate).ok();
        }
        assert!(!text().contains("\"pending\":true"));
        opens_with(&text());
        restore_elsewhere(&site, "one", "file", &text()).ok();
    }
}

#[test]
fn a_rotation_is_killed_at_any_moment_and_nothing_is_lost() {
    let database = Postgres::new();
    for flags in [String::new(), format!("--store {}", database.url())] {
        let site = Site::new(&flags);
        back_up(&site, "one");
        let began = std::time::Instant::now();
        site.run(ROTATE).ok();
        let whole: Duration = began.elapsed();
        for step in 0..20 {
            let to = if step % 2 == 0 { "" } else { "--to file:new.key" };
            let mut child = start(&site, &format!("{ROTATE} {to}"));
            std::thread::sleep(whole * step / 20);
            child.kill().unwrap();
            child.wait().unwrap();
            if site.path("new.key").exists() {
                move_in(&site, "new.key");
            }
            site.run("key public one --data data").ok();
        }
        restore_elsewhere(&site, "one", "file", &site.text(KEY)).ok();
    }
}

#[test]
fn an_earlier_key_opens_no_store() {
    let site = Site::new("");
    std::fs::copy(site.path("data/store.db"), site.path("before.db")).unwrap();
    site.run(ROTATE).ok();
    std::fs::copy(site.path("before.db"), site.path("data/store.db")).unwrap();
    let export = format!("master-key export {}", earlier_names(&site)[0]);
    site.run("key list --data data").refused(&export);
    site.write(KEY, site.text(KEY).replace("\"pending\":false", "\"pending\":true"));
    site.run("key list --data data").refused("wrong master key");
    site.run("master-key list --data data").refused("number 1 after the master key is damaged");
}

#[test]
fn a_new_key_from_a_pipe_is_refused() {
    let site = Site::new("");
    for command in [format!("{ROTATE} --to"), "init other --master-key".into()] {
        for source in ["file:<(echo $KEY)", "passphrase-file:/dev/stdin <<< $KEY"] {
            let script = format!("KEY={}; \"$0\" {command} {source}", "5a".repeat(32));
            Ran::of(site.command("bash", ["-c", &script, &program()])).refused("kept nowhere");
        }
    }
    site.run("key list --data data").ok();
}
