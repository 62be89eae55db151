//! Deletions that wait, and what a restore makes of them.

use std::io::Cursor;
use std::time::Duration;

use warpseal_client::{Client, Code, KeyType, KeyUpdate, NewKey, Paging, RestoreOptions};

use crate::stored::{Site, connect_as, secret};
use crate::{refusal, wait_until};

const SOON: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn backup(client: &mut Client) -> Cursor<Vec<u8>> {
    let mut file = Vec::new();
    client.admin().backup(&mut file).unwrap();
    Cursor::new(file)
}

fn names(client: &mut Client) -> Vec<String> {
    client.admin().list_keys(Paging::default()).unwrap().items
}

fn create(client: &mut Client, names: &[&str]) {
    for name in names {
        client.admin().create_key(NewKey::generate(*name, KeyType::Ed25519)).unwrap();
    }
}

#[test]
fn three_nodes_delete_a_key_once_and_only_reviving_brings_it_back() {
    let site = Site::new();
    let nodes = ["a", "b", "c"].map(|name| site.node(name));
    let client = &mut site.operator(&nodes[0]);
    create(client, &["gone", "kept", "later"]);
    client.admin().create_alias("app", "gone").unwrap();
    let early = backup(client);
    client.admin().schedule_deletion("later", HOUR).unwrap();
    client.admin().schedule_deletion("kept", HOUR).unwrap();
    assert!(client.admin().cancel_deletion("kept").unwrap().disabled);
    client.admin().schedule_deletion("gone", SOON).unwrap();

    wait_until(|| names(client) == ["kept", "later"]);
    assert_eq!(client.admin().list_aliases(None, Paging::default()).unwrap().items, []);
    client.admin().restore(early.clone(), None).unwrap();
    assert_eq!(names(client), ["kept", "later"]);
    assert!(client.admin().describe_key("later").unwrap().deletion_date.is_some());

    let mut options = RestoreOptions::default();
    options.revive = vec!["gone".into()];
    client.admin().restore_with(early, None, options).unwrap();
    let revived = client.admin().describe_key("gone").unwrap();
    assert_eq!((revived.disabled, revived.deletion_date), (true, None));
    assert_eq!(client.admin().list_aliases(None, Paging::default()).unwrap().items[0].key, "gone");

    drop(nodes);
    let outcomes = site.records("key.delete").into_iter().map(|it| it["outcome"].clone());
    assert_eq!(outcomes.collect::<Vec<_>>(), ["begun", "done"]);
    assert_eq!(site.records("key.rotate").len(), 0);
}

#[test]
fn a_restored_deletion_leaves_a_week_and_a_later_cancelling_wins_in_any_order() {
    let source = Site::new();
    let node = source.node("node");
    let client = &mut source.operator(&node);
    create(client, &["pay"]);
    let date = client.admin().schedule_deletion("pay", HOUR).unwrap().deletion_date.unwrap();
    let pending = backup(client);
    client.admin().cancel_deletion("pay").unwrap();
    let cancelled = backup(client);

    for order in [[&pending, &cancelled], [&cancelled, &pending]] {
        let site = Site::new();
        let node = site.node("node");
        let client = &mut site.operator(&node);
        let dates = order.map(|file| {
            client.admin().restore(file.clone(), Some(&source.master_key())).unwrap();
            client.admin().describe_key("pay").unwrap().deletion_date
        });
        assert_eq!(dates[0].is_some(), order[0] == &pending);
        assert!(dates[0].is_none_or(|restored| restored >= date + 167 * 3600));
        assert_eq!(dates[1], None);
    }
}

#[test]
fn scheduling_needs_the_rights_that_deleting_at_once_does_and_freezes_the_key() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    create(client, &["pay"]);
    for grant in ["delete", "update"] {
        let mut other = connect_as(&node, &secret(&site.issue(&node, "default", &[grant])));
        assert_eq!(refusal(other.admin().schedule_deletion("pay", HOUR)).code, Code::Forbidden);
    }
    for wait in [Duration::ZERO, Duration::MAX] {
        assert_eq!(
            refusal(client.admin().schedule_deletion("pay", wait)).code,
            Code::InvalidRequest
        );
    }
    client.admin().schedule_deletion("pay", HOUR).unwrap();
    let mut enable = KeyUpdate::new("pay");
    enable.disabled = Some(false);
    for refusal in [
        refusal(client.admin().update_key(enable)),
        refusal(client.admin().rotate_key("pay", None)),
        refusal(client.admin().schedule_deletion("pay", SOON)),
        refusal(client.key("pay")),
    ] {
        assert!(refusal.message.contains("pending deletion"), "{refusal}");
    }
}

#[test]
fn a_deletion_whose_date_passed_while_no_node_ran_waits_a_week() {
    let site = Site::new();
    {
        let node = site.node("node");
        let client = &mut site.operator(&node);
        create(client, &["pay"]);
        client.admin().schedule_deletion("pay", HOUR).unwrap();
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let aged = site.store().write(|it| {
        let mut key = it.key("default", "pay")?.unwrap();
        key.deletion = Some(now - 7200);
        it.put_key("default", "pay", &key)
    });
    aged.unwrap();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    wait_until(|| {
        client.admin().describe_key("pay").unwrap().deletion_date >= Some(now + 168 * 3600)
    });
}

#[test]
fn no_backup_brings_an_alias_back_to_a_key_that_it_had_left() {
    let (source, target) = (Site::new(), Site::new());
    let nodes = [&source, &target].map(|site| site.node("node"));
    let client = &mut source.operator(&nodes[0]);
    create(client, &["new", "old"]);
    client.admin().create_alias("app", "old").unwrap();
    let early = backup(client);
    client.admin().update_alias("app", "new").unwrap();
    client.admin().schedule_deletion("old", SOON).unwrap();
    wait_until(|| names(client) == ["new"]);
    let mut options = RestoreOptions::default();
    options.revive = vec!["old".into()];
    client.admin().restore_with(early, None, options).unwrap();
    client.admin().delete_alias("app").unwrap();

    let other = &mut target.operator(&nodes[1]);
    other.admin().restore(backup(client), Some(&source.master_key())).unwrap();
    assert_eq!(names(other), ["new", "old"]);
    assert_eq!(other.admin().list_aliases(None, Paging::default()).unwrap().items, []);
}
