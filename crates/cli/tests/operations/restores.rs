//! What was taken away stays away, whichever backups are restored and in whichever order.

use serde_json::Value;

use crate::commands::serve_and_aim;
use crate::support::services::Postgres;
use crate::support::{Ran, Site};

/// Runs the commands of a script, which has one on each line or between semicolons.
#[track_caller]
pub fn play(site: &Site, script: &str) {
    let commands = script.split(['\n', ';']).filter(|it| !it.trim().is_empty());
    commands.for_each(|command| drop(site.local(command).ok()));
}

/// All that can be seen of a store's tenants and keys, and of its labelled tokens.
pub fn contents(site: &Site) -> String {
    let tokens = site.local("token list --json").ok();
    let mut all: String =
        tokens.split_inclusive('\n').filter(|it| it.contains("\"label\":\"seen")).collect();
    for line in site.local("tenant list --json").ok().lines() {
        let tenant = line.parse::<Value>().unwrap()["name"].as_str().unwrap().to_owned();
        all += &format!("{line}\n");
        for key in site.local(&format!("key list --tenant {tenant}")).ok().lines() {
            all += &site.local(&format!("key show {key} --tenant {tenant} --json")).ok();
        }
    }
    all
}

pub fn issue(site: &Site, flags: &str) -> String {
    let issued =
        site.local(&format!("token create --allow use --label seen --json {flags}")).json();
    issued["id"].as_str().unwrap().into()
}

fn restore(site: &Site, from: &Site, arguments: &str) -> Ran {
    let [folder, key] = ["", "data/master.key"].map(|it| from.path(it).display().to_string());
    site.run(&format!("restore --master-key file:{key} {folder}/{arguments}"))
}

/// A store with the backups `early` and `late`, between which something of every kind was taken away.
fn with_two_backups() -> Site {
    let site = Site::new("");
    play(
        &site,
        "tenant create closed; tenant create paused; tenant create reused --quota 5000
         key create lost --tenant closed; key create gone; key create again; key create off
         key create on; key disable on; key create old; key rotate old",
    );
    let revoked = [issue(&site, ""), issue(&site, "--certificate-name app.example")];
    issue(&site, "--tenant closed");
    play(
        &site,
        "backup -o early
         key update lost --deletable --tenant closed; key delete lost --tenant closed
         tenant delete closed; tenant disable paused; tenant delete reused; tenant create reused
         key update gone --deletable; key delete gone; key disable off; key enable on
         key update again --deletable; key delete again; key create again --type ed25519
         key rotate old; key rotate old; key update old --min-version 3 --hash sha512
         key trim old --below 2",
    );
    revoked.iter().for_each(|id| play(&site, &format!("token revoke {id}")));
    issue(&site, "--certificate-name app.example --tenant paused");
    play(&site, "backup -o late");
    site
}

#[test]
fn backups_give_the_later_state_in_any_order_and_a_dry_run_foretells_it() {
    let (source, database) = (with_two_backups(), Postgres::new());
    let due = contents(&source);

    let ran = source.local("restore early");
    for left_out in [
        "default/gone: it was deleted",
        "default/again: the store has another key",
        "default/old: version 1, trimmed",
        "default/old: the use of version 2, retired",
        "default/off: its use",
        "closed/lost: it was deleted",
        "the tenant closed: it was deleted",
        "the tenant reused: it was deleted",
    ] {
        assert!(ran.err.contains(&format!("left out {left_out}")), "{left_out}: {ran:?}");
    }
    assert_eq!((ran.code, ran.err.matches("it was revoked").count()), (1, 3), "{ran:?}");
    assert_eq!(contents(&source), due);

    let on_postgres = format!("--store {}", database.url());
    for (flags, [first, second]) in [(&*on_postgres, ["early", "late"]), ("", ["late", "early"])] {
        let mut site = Site::new(flags);
        let _node = serve_and_aim(&mut site);
        restore(&site, &source, first).ok();
        let before = contents(&site);
        let dry = restore(&site, &source, &format!("{second} --dry-run --json"));
        assert_eq!(contents(&site), before);
        let real = restore(&site, &source, &format!("{second} --json"));
        assert_eq!(contents(&site), due, "{real:?}");

        let [dry, real] = [dry, real].map(|ran| {
            let mut told: Value = ran.out.parse().unwrap();
            let changed = told["changed"].as_array_mut().unwrap();
            // A real run has revoked a deleted tenant's tokens before it comes to them.
            changed.retain(|it| it["note"] != "added" && it["kind"] != "token");
            (ran.code, told)
        });
        assert_eq!(dry, real);
    }
}

#[test]
fn a_key_is_restored_alone_and_revived_only_by_name() {
    let source = with_two_backups();
    let site = Site::new("");
    restore(&site, &source, "early --data data --only absent").refused("has no key \"absent\"");
    let added = restore(&site, &source, "early --data data --only lost --json").json();
    assert_eq!([&added["keys"], &added["tenants"], &added["tokens"]], [1, 1, 0]);
    assert_eq!(site.local("key list").ok(), "");

    // The record of a deletion outlasts a change of the master key, in the store and its backups.
    restore(&site, &source, "late --data data").ok();
    play(&site, "master-key rotate --to file:new.key");
    std::fs::rename(site.path("new.key"), site.path("data/master.key")).unwrap();
    assert_eq!(restore(&site, &source, "early --data data --only gone").code, 1);
    let revive = "early --data data --only closed/lost --revive lost";
    assert!(restore(&site, &source, revive).ok().contains("closed/lost: revived"));
    play(&site, "key create lost; backup -o revived");
    site.local("restore revived --only lost").refused("name one of closed/lost, default/lost");

    // The revival is later than the deletion, and gives back no token.
    let other = Site::new("");
    restore(&other, &source, "late --data data").ok();
    restore(&other, &site, "revived --data data").ok();
    for site in [&site, &other] {
        restore(site, &source, "late --data data").ok();
        assert_eq!(site.local("key list --tenant closed").ok(), "lost\n");
        let tokens = site.local("token list --json").ok();
        let token = tokens.lines().find(|it| it.contains("\"closed\"")).unwrap();
        assert!(token.contains("\"revoked\":true"), "{token}");
    }
}

#[test]
fn a_trim_spares_another_version_of_the_same_number() {
    let (source, site) = (Site::new(""), Site::new(""));
    play(&source, "key create pay; backup -o early");
    restore(&site, &source, "early --data data").ok();
    play(&site, "key rotate pay");
    play(
        &source,
        "key rotate pay; key rotate pay; key update pay --min-version 3; key trim pay --below 3
         backup -o late",
    );
    let own = site.local("key public pay").ok();
    let ran = restore(&site, &source, "late --data data");
    assert!(ran.code == 1 && ran.err.contains("its versions from 2 on"), "{ran:?}");
    assert_eq!(site.local("key public pay").ok(), own);
    assert!(!site.local("key show pay").ok().contains("version 1"));
}
