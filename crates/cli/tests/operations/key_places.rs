//! Where `init` puts the master key.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::commands::serve_and_aim;
use crate::support::services::Postgres;
use crate::support::{Ran, Site, program};

/// The file that a store's configuration names.
fn key_of(site: &Site, folder: &str) -> PathBuf {
    let settings: toml::Table = site.text(&format!("{folder}/warpseal.toml")).parse().unwrap();
    settings["store"]["master_key"].as_str().unwrap().strip_prefix("file:").unwrap().into()
}

#[test]
fn the_master_key_goes_to_the_users_folder_under_a_name_of_the_stores_own() {
    let (mut site, database) = (Site::empty(), Postgres::new());
    let ran = site.run("init data");
    let key = key_of(&site, "data");
    assert_eq!(key.parent().unwrap(), site.path("home/.config/warpseal"));
    assert!(ran.err.contains(key.to_str().unwrap()) && ran.err.contains("backup"), "{ran:?}");
    for (path, mode) in [(&*key, 0o600), (key.parent().unwrap(), 0o700)] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    let secret = std::fs::read_to_string(&key).unwrap();
    assert_eq!(Ran::of(site.command("grep", ["-r", secret.trim(), "data"])).code, 1);

    std::fs::rename(site.path("data"), site.path("moved")).unwrap();
    site.run(&format!("init data --store {}", database.url())).ok();
    assert_ne!(key_of(&site, "data"), key);
    site.run(&format!("init failed --store {}", database.url())).refused("a store already");
    assert_eq!(key.parent().unwrap().read_dir().unwrap().count(), 2);

    site.environment.push(("XDG_CONFIG_HOME", site.path("other").display().to_string()));
    site.run("init third").ok();
    assert!(key_of(&site, "third").starts_with(site.path("other/warpseal")));
    for folder in ["data", "moved", "third"] {
        site.run(&format!("key create one --data {folder}")).ok();
    }
    site.run("init other").refused("--master-key");
    site.environment.push(("XDG_CONFIG_HOME", key.display().to_string()));
    site.run("init fourth").refused("--master-key");
}

#[test]
fn a_key_that_was_moved_into_the_folder_gets_a_message_with_the_mend() {
    let mut site = Site::empty();
    site.token = site.run("init data").ok().trim().into();
    let (key, inside) = (key_of(&site, "data"), site.path("data/master.key"));
    let mend = format!("mv data/master.key {}", key.display());
    site.run("key create one --data data").ok();
    site.run("backup -o backup --data data").ok();

    std::fs::rename(&key, &inside).unwrap();
    site.run("key list --data data").refused(&mend);
    site.run("master-key rotate --data data").refused(&mend);
    std::fs::rename(&inside, &key).unwrap();

    let node = serve_and_aim(&mut site);
    site.write("own.key", "5a".repeat(32));
    for new in ["new.key", "own.key"] {
        site.run(&format!("master-key rotate --data data --to file:{new}")).ok();
        std::fs::rename(site.path(new), &inside).unwrap();
        site.run("key list --data data").refused(&mend);
        site.run("key create two").refused(&mend);
    }
    Ran::of(site.command("sh", ["-c", &mend])).ok();
    site.run("key create two").ok();
    site.run("restore backup").ok();
    drop(node);
}

#[test]
fn init_asks_for_a_place_where_the_users_folder_would_not_last() {
    let site = Site::empty();
    let apart = |script: &str| {
        let arguments = ["--map-root-user", "--mount", "sh", "-ec", script, &program()];
        Ran::of(site.command("unshare", arguments))
    };
    if apart("mkdir home volume low up work; mount -t tmpfs tmpfs home").code != 0 {
        return warpseal_testkit::skip("this user may not make a mount namespace");
    }
    let in_memory = "mount -t tmpfs tmpfs home";
    let layered = "mount -t tmpfs tmpfs up; mkdir up/a up/b; \
        mount -t overlay -o lowerdir=low,upperdir=up/a,workdir=up/b overlay home";
    for (name, mount, cause) in [("a", in_memory, "a restart"), ("b", layered, "the container")] {
        if apart(mount).code != 0 {
            return warpseal_testkit::skip("this user may not mount an overlay");
        }
        let run = |arguments: &str| apart(&format!("{mount}; \"$0\" {arguments}"));
        assert!(run(&format!("init volume/{name}")).refused("--master-key").contains(cause));
        assert!(!site.path("volume").join(name).exists());
        run("init home/data").ok();

        run(&format!("init volume/{name} --master-key file:{name}.key")).ok();
        let rotate = format!("master-key rotate --data volume/{name}");
        run(&format!("{rotate} --to file:home/new.key")).refused(cause);
        run(&rotate).ok();
        site.run(&format!("key list --data volume/{name}")).ok();
    }
}
