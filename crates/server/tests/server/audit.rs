use std::fs;

use serde_json::Value;
use warpseal_client::{Batch, Client, KeyType, Keys, NewKey};
use warpseal_server::{AuditKey, AuditScope, Server, verify_audit};

use crate::stored::{Site, config_as, on_cpu};
use crate::{SCHEME, digests, refusal, settings, sign};

fn node_that(site: &Site, change: impl FnOnce(&mut warpseal_server::AuditSettings)) -> Server {
    let mut control = site.control_settings("node");
    change(control.audit.as_mut().unwrap());
    site.node_with(control, on_cpu(), settings())
}

fn create(client: &mut Client, name: &str) {
    client.admin().create_key(NewKey::generate(name, KeyType::P256)).unwrap();
}

fn faults(site: &Site, whole: bool) -> String {
    let store = site.store();
    let anchors = store.read(|it| it.anchors()).unwrap();
    let scope = AuditScope { partial: !whole, ..AuditScope::default() };
    verify_audit(AuditKey::Secret(store.danger_audit_key()), &[site.logs()], &anchors, &scope)
        .unwrap()
        .faults
        .join("\n")
}

fn sum(records: &[Value], key: &str, member: &str) -> u64 {
    let of_key = records.iter().filter(|record| record["key"] == key);
    of_key.map(|record| record[member].as_u64().unwrap()).sum()
}

#[test]
fn an_act_is_on_disk_before_its_reply_and_uses_and_refusals_add_up() {
    let site = Site::new();
    let node = site.node("node");
    let clients = &mut [
        site.tenant(&node, "tenant"),
        crate::stored::connect_as(
            &node,
            &crate::stored::secret(&site.issue(&node, "tenant", &["use"])),
        ),
    ];
    let id = clients[0].admin().describe_token(None).unwrap().id;
    for (index, name) in ["one", "two"].into_iter().enumerate() {
        create(&mut clients[0], name);
        let [begun, done] = &site.records("key.create")[2 * index..] else { panic!() };
        assert!(begun["outcome"] == "begun" && done["outcome"] == "done");
        assert!(done["key"] == name && done["tenant"] == "tenant" && done["token"] == *id);
        assert!(done["version"] == 1 && done["peer"] == "127.0.0.1");
    }
    refusal(clients[0].admin().delete_key("one"));
    assert_eq!(site.records("key.delete")[1]["outcome"], "failed");

    let mixed = Batch::sign(SCHEME, Keys::indexed(["one", "two"], [1, 0, 1]), digests(3));
    for round in 0..100 {
        clients[round % 2].run(&sign(5)).unwrap();
        clients[round % 2].run(&mixed).unwrap();
        refusal(clients[0].key(&*format!("absent-{round}")));
    }
    refusal(Client::connect(&config_as(&node, "not a token")));
    refusal(clients[1].key(&*site.operator));
    drop(node);

    let uses = site.records("use");
    assert_eq!([("one", "items"), ("two", "items")].map(|(a, b)| sum(&uses, a, b)), [600, 200]);
    assert_eq!(sum(&uses, "one", "requests"), 200);
    let mut seconds: Vec<_> = uses.iter().map(|it| it["time"].as_str().unwrap()).collect();
    seconds.dedup();
    assert!(uses.len() <= 8 * seconds.len(), "{uses:?}");
    let refused = |code: &str| -> u64 {
        let records = site.records("refusal").into_iter().filter(|it| it["code"] == code);
        records.map(|it| it["requests"].as_u64().unwrap()).sum()
    };
    assert_eq!(["unknown_key", "unauthenticated", "forbidden"].map(refused), [101, 1, 1]);
    assert!(!fs::read_to_string(&site.log_files()[0]).unwrap().contains(&site.operator));
    assert_eq!(faults(&site, true), "");
}

#[test]
fn each_request_can_have_a_record_of_its_own() {
    let site = Site::new();
    let node = node_that(&site, |audit| audit.per_request = true);
    let client = &mut site.operator(&node);
    create(client, "one");
    (1..=30).for_each(|items| drop(client.run(&sign(items)).unwrap()));
    drop(node);
    let items = site.records("use").into_iter().map(|it| it["items"].as_u64().unwrap());
    assert!(items.eq(1..=30));
}

#[test]
fn every_change_to_a_log_is_found() {
    let site = Site::new();
    for restart in 0..2 {
        let node = node_that(&site, |audit| audit.file_size = 1200);
        (0..4).for_each(|key| create(&mut site.operator(&node), &format!("{restart}-{key}")));
    }
    let files = site.log_files();
    assert!(files.len() >= 3 && faults(&site, true).is_empty());

    let (first, last) = (&files[0], files.last().unwrap());
    type Edit = fn(&mut Vec<String>);
    let edits: [(_, Edit, _); 8] = [
        (first, |lines| lines[1] = lines[1].replace("0-0", "0-9"), "altered"),
        (first, |lines| drop(lines.remove(1)), "missing or moved"),
        (first, |lines| lines.swap(1, 2), "missing or moved"),
        (first, |lines| lines.insert(1, lines[1].clone()), "missing or moved"),
        (first, |lines| drop(lines.remove(0)), "before 2 are missing"),
        (&files[1], Vec::clear, "missing or moved"),
        (last, |lines| drop(lines.pop()), "cut short"),
        (last, |lines| lines.push("{}\n".into()), "altered"),
    ];
    for (path, edit, fault) in edits {
        let original = fs::read_to_string(path).unwrap();
        let mut lines = original.split_inclusive('\n').map(String::from).collect();
        edit(&mut lines);
        fs::write(path, lines.concat()).unwrap();
        assert!(faults(&site, true).contains(fault), "{fault}: {}", faults(&site, true));
        fs::write(path, original).unwrap();
    }
    let other = Site::new().store();
    let verdict = verify_audit(
        AuditKey::Secret(other.danger_audit_key()),
        &files,
        &[],
        &AuditScope::default(),
    );
    assert!(!verdict.unwrap().faults.is_empty());

    // A line that a crash left torn is dropped. Whole ones that are gone stay missed after a restart.
    fs::write(last, fs::read_to_string(last).unwrap() + "{\"v\":1,\"no").unwrap();
    create(&mut site.operator(&site.node("node")), "after-a-crash");
    assert_eq!(faults(&site, true), "");
    fs::remove_file(first).unwrap();
    assert!(faults(&site, false).is_empty() && !faults(&site, true).is_empty());
    fs::remove_file(site.log_files().pop().unwrap()).unwrap();
    create(&mut site.operator(&site.node("node")), "after-a-theft");
    assert!(faults(&site, false).contains("missing or moved"));
}

#[test]
fn without_its_log_a_node_refuses_work_unless_told_to_go_on() {
    for danger_continue in [false, true] {
        let site = Site::new();
        let node = node_that(&site, |audit| audit.danger_continue = danger_continue);
        let client = &mut site.operator(&node);
        create(client, "one");
        fs::remove_dir_all(site.logs()).unwrap();

        let created = client.admin().create_key(NewKey::generate("two", KeyType::P256)).map(drop);
        let (signed, ready) = (client.run(&sign(1)).map(drop), node.service().readiness());
        assert!(node.service().metrics().contains("\nwarpseal_audit_up 0\n"));
        assert_eq!(ready.is_ok(), danger_continue);
        for outcome in [created, signed] {
            match danger_continue {
                true => outcome.unwrap(),
                false => assert!(refusal(outcome).message.contains("audit log")),
            }
        }
        fs::create_dir(site.logs()).unwrap();
        crate::wait_until(|| node.service().metrics().contains("\nwarpseal_audit_up 1\n"));
        assert_eq!(client.key("two").is_ok(), danger_continue);
        drop(node);
        assert_eq!(site.records("audit.failed").len(), 1);
        assert_eq!(site.records("audit.lost").len(), usize::from(danger_continue));
    }
}
