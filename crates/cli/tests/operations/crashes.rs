//! kill -9, and a full disk.

use std::io::Write;
use std::process::Command;

use warpseal_client::{Code, KeyType, NewKey, NewToken};

use crate::support::services::Postgres;
use crate::support::{Ran, Site, check_signs, kills, wait_until};

const INSIDE: &str = "HAS_OWN_MOUNTS";

#[test]
fn killing_a_node_loses_no_acknowledged_key() {
    kills::rounds(&Site::new(""), 10);
    let database = Postgres::new();
    kills::rounds(&Site::new(&format!("--store {}", database.url())), 10);
}

/// Whether this thread may mount a small file system. If not, the test has run again in a namespace
/// of its own, where it may.
fn has_own_mounts() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let unshared = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !unshared().arg("true").output().is_ok_and(|it| it.status.success()) {
        warpseal_testkit::skip("this user may not make a mount namespace");
        return false;
    }
    let (mut again, name) = (unshared(), std::thread::current().name().unwrap().to_owned());
    again.arg(std::env::current_exe().unwrap()).args(["--exact", &name]).env(INSIDE, "1");
    assert!(Ran::of(again).ok().contains("1 passed"));
    false
}

/// Creates keys until that is refused, and checks that all else goes on.
fn create_until_refused(site: &Site, cause: &str) {
    let node = site.serve();
    let client = &mut node.client();
    let mut create = |index: usize| {
        client.admin().create_key(NewKey::generate(format!("key-{index}"), KeyType::P256))
    };
    let first = create(0).unwrap().versions.remove(0).public_key;
    let refused = (1..10_000).find(|index| create(*index).is_err()).expect("the disk never filled");
    let error = create(refused).unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    // A record for each refusal would fill the disk after all.
    let search = format!("cat data/audit/*.jsonl | grep -c '\"key-{refused}\"'");
    assert_eq!(Ran::of(site.command("sh", ["-c", &search])).out, "0\n");
    assert!(client.admin().rotate_key("key-0", None).unwrap_err().to_string().contains(cause));

    for _ in 0..20 {
        let new = NewToken::new("default", ["use".parse().unwrap()]);
        let id = client.admin().create_token(new).unwrap().description.id;
        client.admin().revoke_token(&id).unwrap();
        check_signs(client, &"key-0".into(), &first);
    }
    site.run(&format!("backup -o data/backup --server {}", node.address)).ok();
    assert_eq!(node.get("/readyz").0, 200);
}

#[test]
fn new_keys_are_refused_while_there_is_room_to_sign_revoke_and_back_up() {
    if !has_own_mounts() {
        return;
    }
    let site = Site::empty();
    std::fs::create_dir(site.path("data")).unwrap();
    Ran::of(site.command("mount", "-t tmpfs -o size=2m tmpfs data".split(' '))).ok();
    let site = site.initialised("");
    create_until_refused(&site, "the store's disk is full");
    Ran::of(site.command("umount", ["data"])).ok();
}

#[test]
fn new_keys_are_refused_by_the_disk_or_the_size_of_postgresql() {
    let database = Postgres::new();
    let mut site = Site::new(&format!("--store {}", database.url()));
    site.environment.push(("WARPSEAL_STORE_RESERVE_BYTES", u64::MAX.to_string()));
    site.local("key create one").refused("the store's disk is full");
    site.environment.pop();
    site.environment.push(("WARPSEAL_STORE_MAX_BYTES", "100000".into()));
    create_until_refused(&site, "store.max_bytes");
}

#[test]
fn a_full_disk_is_an_error_and_the_store_still_opens() {
    if !has_own_mounts() {
        return;
    }
    // The disk that fills has the store, or both the store and the audit log.
    for (audit, cause) in [("../audit", "disk is full"), ("audit", "")] {
        let mut site = Site::empty();
        std::fs::create_dir(site.path("data")).unwrap();
        Ran::of(site.command("mount", "-t tmpfs -o size=2m tmpfs data".split(' '))).ok();
        site.environment.push(("WARPSEAL_AUDIT_DIR", audit.into()));
        site.environment.push(("WARPSEAL_STORE_RESERVE_BYTES", "0".into()));
        let site = site.initialised("");
        fill_up(&site, cause);
        Ran::of(site.command("umount", ["data"])).ok();
    }
}

fn fill_up(site: &Site, cause: &str) {
    let (mut node, mut keys) = (site.serve(), Vec::new());
    let client = &mut node.client();
    let mut create = |client: &mut warpseal_client::Client| {
        let new = NewKey::generate(format!("key-{}", fastrand::u64(..)), KeyType::P256);
        client.admin().create_key(new).map(|mut key| keys.push((key.name, key.versions.remove(0))))
    };
    (0..3).for_each(|_| create(client).unwrap());
    let mut filler = std::fs::File::create(site.path("data/filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}
    drop(filler);
    let error = (0..100).find_map(|_| create(client).err()).expect("the disk never filled");
    // A log on that disk may fill between the two records of an act that is done.
    let is_in_doubt = cause.is_empty() && error.code() == Some(Code::InDoubt);
    let is_refused = error.code() == Some(Code::Unavailable) && error.to_string().contains(cause);
    assert!(is_refused || is_in_doubt, "{error}");
    if cause.is_empty() {
        wait_until(|| create(client).is_err_and(|it| it.to_string().contains("audit log")));
        assert_eq!(node.get("/readyz").0, 503);
    }

    node.kill();
    let node = site.serve();
    if !cause.is_empty() {
        assert_eq!(node.get("/readyz").0, 200);
        node.client().admin().list_keys(Default::default()).unwrap();
    }
    std::fs::remove_file(site.path("data/filler")).unwrap();
    wait_until(|| node.get("/readyz").0 == 200);
    let client = &mut node.client();
    create(client).unwrap();
    let stored = client.admin().list_keys(Default::default()).unwrap().items.len();
    assert_eq!(stored, keys.len() + usize::from(is_in_doubt));
    keys.iter().for_each(|(name, it)| check_signs(client, &name.as_str().into(), &it.public_key));
    drop(node);
    site.run("audit verify --data data").ok();
}
