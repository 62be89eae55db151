//! `backup` and `restore`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use warpseal_client::{Client, Code, Config, KeyName, KeyType, NewKey, PublicKey};

use crate::commands::serve_and_aim;
use crate::support::services::Postgres;
use crate::support::{Site, check_signs, wait_until};

/// More than one part of a backup holds, one of them with several versions.
fn fill(client: &mut Client) -> Vec<(KeyName, PublicKey)> {
    let made = (0..300).map(|index| match index {
        100..105 => client.admin().rotate_key("key-7", None),
        _ => client.admin().create_key(NewKey::generate(format!("key-{index}"), KeyType::P256)),
    });
    let versions = made.map(Result::unwrap).map(|mut key| (key.name, key.versions.remove(0)));
    versions
        .map(|(name, it)| (KeyName::new(name).with_version(it.version), it.public_key))
        .collect()
}

#[test]
fn a_backup_from_sqlite_signs_with_the_same_keys_in_postgresql_and_back() {
    let mut first = Site::new("");
    let node = serve_and_aim(&mut first);
    first.run("tenant create shop --quota 7000000").ok();
    let token = first.run("token create --tenant shop --allow all").ok();
    let revoked = first.run("token create --tenant shop --allow all --json").json();
    let shop = |config: &Config, token: &str| Client::connect(&config.clone().token(token.trim()));
    let keys = fill(&mut shop(&node.config, &token).unwrap());
    first.run(&format!("token revoke {}", revoked["id"].as_str().unwrap())).ok();
    first.run("backup -o backup").ok();
    for line in first.text("backup").lines() {
        let part: serde_json::Value = line.parse().unwrap();
        let sealed = BASE64_STANDARD.decode(part["sealed"].as_str().unwrap()).unwrap();
        assert!(!String::from_utf8_lossy(&sealed).contains("\"shop\""));
    }

    let database = Postgres::new();
    let mut second = Site::new(&format!("--store {}", database.url()));
    Site::empty()
        .run(&format!("init data --store {}", database.url()))
        .refused("holds a store already");
    let node = serve_and_aim(&mut second);
    let restore = |site: &Site, from: &Site, place: &str| {
        let [file, key] =
            ["backup", "data/master.key"].map(|it| from.path(it).display().to_string());
        site.run(&format!("restore {file} --master-key file:{key} --json {place}"))
    };
    second.run(&format!("restore {}", first.path("backup").display())).refused("wrong master key");
    assert_eq!(restore(&second, &first, "").json()["keys"], 295);
    assert_eq!(restore(&second, &first, "").json()["keys"], 0);
    assert!(second.run("tenant list").ok().contains("shop: 7000000"));
    second.run("master-key rotate --data data --to file:new.key").ok();
    std::fs::rename(second.path("new.key"), second.path("data/master.key")).unwrap();
    wait_until(|| second.run("tenant list").code == 0);
    second.run("backup -o backup --data data").ok();

    let third = Site::new("");
    restore(&third, &second, "--data data").ok();
    for node in [node, third.serve()] {
        let client = &mut shop(&node.config, &token).unwrap();
        keys.iter().for_each(|(name, key)| check_signs(client, name, key));
        assert_eq!(client.admin().export_key("key-0").unwrap_err().code(), Some(Code::Forbidden));
        let refused = shop(&node.config, revoked["token"].as_str().unwrap()).unwrap_err();
        assert!(refused.to_string().contains("revoked"));
    }
}

#[test]
fn a_damaged_backup_adds_nothing_and_a_whole_one_undoes_nothing() {
    let site = Site::new("");
    let local = |arguments: &str| site.run(&format!("{arguments} --data data"));
    for act in [
        "key create gone",
        "key create kept",
        "key create replaced",
        "backup -o other",
        "backup -o backup",
    ] {
        local(act).ok();
    }
    let gone = local("key public gone").ok();
    for name in ["gone", "replaced"] {
        local(&format!("key update {name} --deletable")).ok();
        local(&format!("key delete {name}")).ok();
    }
    local("key create replaced --type ed25519").ok();
    local("key disable kept").ok();

    let (backup, other) = (site.text("backup"), site.text("other"));
    let [a, b, c] = backup.split_inclusive('\n').collect::<Vec<_>>()[..] else { panic!() };
    for (damaged, cause) in [
        (String::new(), "cut short"),
        ([a, b].concat(), "cut short"),
        ([a, &b.replace("\"last\":false", "\"last\":true")].concat(), "altered"),
        ([a, c].concat(), "out of place"),
        ([a, b, other.lines().last().unwrap()].concat(), "out of place"),
        ([a, b, &c[..c.len() / 2]].concat(), "not a whole line"),
        ([a, b, &c.replace("\"sealed\":\"", "\"sealed\":\"AAAA")].concat(), "altered"),
        (backup.replace("\"warpseal_backup\":3", "\"warpseal_backup\":4"), "newer"),
    ] {
        site.write("damaged", damaged);
        local("restore damaged").refused(cause);
    }
    assert_eq!(local("key list").ok(), "kept\nreplaced\n");
    let ran = local("restore backup");
    assert!(ran.code == 1 && ran.err.contains("left out default/replaced"), "{ran:?}");
    assert!(ran.err.contains("left out default/gone: it was deleted"), "{ran:?}");
    assert_eq!(local("key list").ok(), "kept\nreplaced\n");
    site.write("edited", format!("\u{feff}{}\r\n", backup.replace('\n', "\r\n")));
    local("restore edited --only gone --revive gone").ok();
    assert_eq!(local("key public gone").ok(), gone);
    assert!(local("key show kept").ok().contains("DISABLED"));
    assert!(local("key show replaced").ok().contains("ed25519"));
}
