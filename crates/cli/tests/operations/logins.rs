//! Roles, secret ids and changed tokens through backups and rollbacks, and what a reviewer sees.

use serde_json::{Value, json};

use crate::commands::serve_and_aim;
use crate::restores::play;
use crate::support::services::Postgres;
use crate::support::{Ran, Site};
use crate::tampering::sqlite;

fn member(site: &Site, command: &str, member: &str) -> String {
    site.local(&format!("{command} --json")).json()[member].as_str().unwrap().into()
}

/// Its roles, their secret ids, and one token.
fn contents(site: &Site, token: &str) -> String {
    let mut all = site.local(&format!("token show {token} --json")).ok();
    for line in site.local("role list --json").ok().lines() {
        let name = line.parse::<Value>().unwrap()["name"].as_str().unwrap().to_owned();
        all += &format!("{line}\n{}", site.local(&format!("secret-id list {name}")).ok());
    }
    all
}

/// A store with the backups `early` and `late`, the copy `early.db`, and a token's id.
fn with_changes() -> (Site, String) {
    let site = Site::new("");
    play(
        &site,
        "tenant create closed; role set inside --tenant closed --approle --allow use
         role set kept --approle --allow use; role set gone --approle --allow use
         role set narrowed --approle --allow all; role set again --approle --allow all
         secret-id create kept; secret-id create gone; secret-id create again",
    );
    let leaked = member(&site, "secret-id create kept", "accessor");
    let token = member(&site, "token create --allow all --ttl never", "id");
    play(&site, "backup -o early");
    sqlite(&site, ".backup early.db");
    play(
        &site,
        &format!(
            "tenant delete closed; role delete gone; role set narrowed --approle --allow verify
             role delete again; role set again --approle --allow sign
             secret-id revoke kept {leaked}; token update {token} --allow sign --ttl 1d
             backup -o late"
        ),
    );
    (site, token)
}

#[test]
fn no_restore_brings_back_a_role_a_secret_id_or_a_grant() {
    let ((source, token), database) = (with_changes(), Postgres::new());
    let due = contents(&source, &token);
    assert_eq!(due.lines().count(), 5, "{due}");
    assert!(source.local("restore early").err.contains("left out the role gone"));
    assert_eq!(contents(&source, &token), due);

    let [folder, key] = ["", "data/master.key"].map(|it| source.path(it).display().to_string());
    let on_postgres = format!("--store {}", database.url());
    for (flags, backups) in [(&*on_postgres, ["early", "late"]), ("", ["late", "early"])] {
        let site = Site::new(flags);
        for backup in backups {
            let restore = format!("restore --master-key file:{key} {folder}/{backup} --json");
            let [dry, real] = [" --dry-run", ""].map(|flag| {
                let ran = site.local(&format!("{restore}{flag}"));
                (ran.code, ran.out.parse::<Value>().unwrap()["tokens"].clone())
            });
            assert_eq!(dry, real);
        }
        assert_eq!(contents(&site, &token), due);
    }
}

#[test]
fn a_replay_takes_them_away_from_an_earlier_store() {
    let (site, token) = with_changes();
    let due = contents(&site, &token);
    Ran::of(site.command("sh", ["-ec", "rm data/store.db*; cp early.db data/store.db"])).ok();
    site.local("role list").refused("rolled back");
    play(&site, "audit replay");
    let left = contents(&site, &token);
    assert!(left.lines().count() == 3 && left.lines().all(|line| due.contains(line)), "{left}");
    play(&site, "restore late");
    assert_eq!(contents(&site, &token), due);
}

#[test]
fn a_reviewer_sees_who_may_use_a_key_and_can_do_nothing_else() {
    let mut site = Site::new("");
    play(
        &site,
        "tenant create shop; key create pay --tenant shop; key create mail --tenant shop
         role set till --tenant shop --approle --allow sign:p* --allow verify
         role set elsewhere --approle --allow all; token create --allow all
         token create --tenant shop --allow use:mail",
    );
    let holder = member(&site, "token create --tenant shop --allow export:pay", "id");
    let revoked = member(&site, "token create --tenant shop --allow all", "id");
    play(&site, &format!("token revoke {revoked}"));
    site.write("reviewer", site.local("token create --reviewer").ok());
    site.write("owner", site.local("token create --allow all").ok());
    let _node = serve_and_aim(&mut site);
    let run = |who: &str, command: &str| site.run(&format!("{command} --token-file {who}"));

    let report = run("reviewer", "review pay --tenant shop --json").json();
    let (operators, others): (Vec<_>, Vec<_>) =
        report["holders"].as_array().unwrap().iter().partition(|it| it["operator"] == true);
    assert_eq!(json!(Vec::from_iter(operators.iter().map(|it| &it["rights"]))), json!([[]]));
    assert_eq!(
        json!(Vec::from_iter(others.iter().map(|it| [&it["name"], &it["rights"]]))),
        json!([["till", ["sign", "verify"]], [holder, ["export"]]])
    );
    assert!(
        run("reviewer", "review --tenant shop").ok().starts_with("shop/mail\n  role till: verify")
    );
    run("reviewer", "review pay").refused("no key");

    for looking in [
        "tenant list",
        "token list",
        "role list",
        "role show till",
        "secret-id list till",
        "review --tenant shop",
    ] {
        run("reviewer", looking).ok();
        run("owner", looking).refused("only an operator's token");
    }
    for changing in [
        "tenant create new",
        "token create --reviewer",
        &format!("token revoke {holder}"),
        &format!("token update {holder} --ttl never"),
        "role set new --approle --allow all",
        "role delete till",
        "secret-id create till",
        &format!("secret-id revoke till {holder}"),
        "backup -o backup",
    ] {
        run("reviewer", changing).refused("only an operator's token");
        run("owner", changing).refused("only an operator's token");
    }
    run("reviewer", "key create new").refused("lacks the right");
}
