//! What the log gives an auditor: who had something signed, each request, and a check that needs no secret.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde_json::{Value, json};
use warpseal::{Column, Hash, Inputs, SignatureFormat};
use warpseal_client::{Batch, KeyType, Keys, NewKey};
use warpseal_server::{
    AuditKey, AuditScope, CopyTo, Question, Verdict, public_audit_key, verify_audit,
};

use crate::stored::{Site, on_cpu};
use crate::transit::{Http, start_empty, with_http};
use crate::{SCHEME, settings};

fn ask(site: &Site, question: Option<Question>) -> Verdict {
    let key = public_audit_key(site.store().danger_audit_key());
    let scope = AuditScope { question, ..AuditScope::default() };
    verify_audit(AuditKey::Public(&key), &[site.logs()], &[], &scope).unwrap()
}

fn answers(site: &Site, question: Question) -> Vec<Value> {
    let verdict = ask(site, Some(question));
    assert_eq!(verdict.faults, [""; 0]);
    verdict.answers.into_iter().map(Value::from).collect()
}

#[test]
fn each_signature_is_on_disk_before_its_reply() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    for (name, evidence) in [("plain", false), ("kept", true), ("also", true)] {
        let mut key = NewKey::generate(name, KeyType::P256);
        key.upkeep.evidence = Some(evidence);
        client.admin().create_key(key).unwrap();
    }
    client.admin().rotate_key("also", None).unwrap();
    let messages = Vec::from_iter((0..9000).map(|number| format!("order {number}")));
    let keys = Keys::indexed(["plain", "kept", "also"], Vec::from_iter((0..9000).map(|it| it % 3)));
    let batch =
        Batch::sign(SCHEME, keys, Inputs::messages(Hash::Sha384, Column::from_iter(&messages)));
    let reply = client.run(&batch.signature_format(SignatureFormat::Der)).unwrap();

    let records = site.records("signed");
    assert_eq!(
        records.iter().map(|it| it["digests"].as_array().unwrap().len()).sum::<usize>(),
        6000
    );
    let token = client.admin().describe_token(None).unwrap().id;
    // A record that is written meanwhile could be read in half.
    drop(node);
    let digest = |item: usize| Hash::Sha384.digest(messages[item].as_bytes()).unwrap();
    for (item, key, version) in [(1, "kept", 1), (8999, "also", 2)] {
        let der = reply.results.item(item).unwrap().to_vec();
        let mut fixed = vec![0; 64];
        SignatureFormat::Der.decode(&der, &mut fixed, 32).unwrap();
        // P-256 signs only the first 32 bytes of the digest.
        let start = digest(item)[..32].to_vec();
        for (digests, signatures) in
            [(vec![start], vec![]), (vec![], vec![der]), (vec![], vec![fixed])]
        {
            let [found] = &answers(&site, Question::signed(&digests, &signatures))[..] else {
                panic!()
            };
            assert!(found["key"] == key && found["version"] == version && found["token"] == token);
            assert_eq!(found["digests"], json!([hex::encode(digest(item))]));
        }
    }
    let mut almost = digest(1);
    almost[31] ^= 1;
    assert!(answers(&site, Question::signed(&[digest(0), almost], &[])).is_empty());
}

#[test]
fn no_signature_is_released_without_its_evidence() {
    let (key, input) = (
        json!({"type": "ed25519", "evidence": true, "exportable": true}),
        json!({"input": "YQ=="}),
    );
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    http.data("POST transit/keys/k", key.clone());
    http.refused("POST transit/sign/k", input.clone(), (400, "no audit log"));

    let site = Site::new();
    let mut control = site.control_settings("node");
    control.audit.as_mut().unwrap().danger_continue = true;
    let node = site.node_with(control, on_cpu(), with_http());
    let mut http = Http { token: site.operator.clone(), ..Http::open(&node) };
    http.data("POST transit/keys/k", key);
    http.data("POST transit/keys/k/config", json!({"deletion_allowed": true}));
    for call in ["DELETE transit/keys/k", "GET transit/export/signing-key/k"] {
        http.refused(call, json!({}), (400, "keeps evidence"));
    }
    http.data("POST transit/sign/k", input.clone());
    assert_eq!(
        site.records("signed")[0]["digests"][0],
        hex::encode(Hash::Sha256.digest(b"a").unwrap())
    );
    fs::remove_dir_all(site.logs()).unwrap();
    http.refused("POST transit/sign/k", input, (503, "audit log"));
}

#[test]
fn every_reply_has_an_id_that_finds_its_records() {
    let site = Site::new();
    let (node, mut http) = site.http_node("node");
    let call = |http: &mut Http, call: &str, body: Value| {
        let (_, head, body) = http.send(call, body.to_string().as_bytes()).whole_reply();
        let id = head.lines().find_map(|line| line.strip_prefix("x-request-id: ")).unwrap();
        assert!(body.is_null() || body["request_id"] == id);
        id.to_owned()
    };
    let mut due = vec![];
    for name in ["a", "b"] {
        due.push((
            call(&mut http, &format!("POST transit/keys/{name}"), json!({})),
            "key.create",
            name,
        ));
    }
    // Ids that follow each other make runs, and those of alternating keys long lists.
    for round in 0..900 {
        let name = if round < 300 || round % 2 == 0 { "a" } else { "b" };
        let id = call(&mut http, &format!("POST transit/encrypt/{name}"), json!({"plaintext": ""}));
        due.extend((round % 73 == 0).then_some((id, "use", name)));
    }
    let refused = call(&mut http, "POST transit/sign/a", json!({"input": ""}));
    http.token = "wrong".into();
    let stranger = call(&mut http, "GET transit/keys/a", json!({}));
    drop((http, node));

    let find = |id: &str| answers(&site, Question::request(id.parse().unwrap()));
    for (id, event, key) in &due {
        let found = find(id);
        assert!(
            found
                .iter()
                .all(|it| it["peer"] == "127.0.0.1"
                    && (it["key"] == *key || it["outcome"] == "begun"))
        );
        let is_due =
            |it: &Value| it["event"] == *event || *event == "use" && it["event"] == "continued";
        assert_eq!(
            found.iter().filter(|it| is_due(it)).count(),
            if *event == "use" { 1 } else { 2 }
        );
    }
    assert_eq!(
        [&refused, &stranger].map(|id| find(id)[0]["code"].take()),
        ["forbidden", "unauthenticated"]
    );
    assert!(find("00000000-0000-0000-0000-000000000000").is_empty());
    let uses = site.records("use").into_iter().filter(|it| it["operation"] == "encrypt");
    assert_eq!(uses.map(|it| it["requests"].as_u64().unwrap()).sum::<u64>(), 900);
}

#[test]
fn the_public_key_finds_every_change_to_a_log() {
    let site = Site::new();
    let run = |name: &str| {
        let (_node, mut http) = site.http_node("node");
        http.data(
            &format!("POST transit/keys/{name}"),
            json!({"type": "ed25519", "evidence": true}),
        );
        http.data(
            &format!("POST transit/sign/{name}"),
            json!({"batch_input": vec![json!({"input": ""}); 100]}),
        );
    };
    run("first");
    let path = &site.log_files()[0];
    let original = fs::read_to_string(path).unwrap();
    let lines = Vec::from_iter(original.split_inclusive('\n').map(String::from));
    let inner = lines.iter().position(|line| !line.contains("\"sig\"")).unwrap();
    let empty = || Question::signed(&[Hash::Sha256.digest(b"").unwrap()], &[]);
    assert_eq!(answers(&site, empty()).len(), 4);

    for index in 0..lines.len() {
        let mut edits = [(); 4].map(|()| lines.clone());
        edits[0][index] = lines[index].replace("default", "another").replace("\"v\":1", "\"v\":2");
        edits[1].insert(index, lines[index].clone());
        edits[2][index] = lines[index].replace("\"}\n", "\",\"token\":\"other\"}\n");
        edits[3].remove(index.min(lines.len() - 2));
        for edited in edits {
            fs::write(path, edited.concat()).unwrap();
            assert!(!ask(&site, None).faults.is_empty(), "{edited:?}");
        }
    }
    // What no signature covers is no answer.
    let signed = lines.iter().position(|line| line.contains("\"digests\"")).unwrap();
    fs::write(path, original.replace(&lines[signed], &lines[signed].replace("first", "other")))
        .unwrap();
    assert!(ask(&site, Some(empty())).answers.is_empty());

    // The next start signs what a crash has left of a write.
    fs::write(path, lines[..=inner].concat()).unwrap();
    assert!(ask(&site, None).faults[0].contains("not signed"));
    let before = warpseal_store::Anchor { seq: 0, mac: "0".repeat(32), hash: String::new() };
    site.store().write(|it| it.put_anchor("node", &before)).unwrap();
    run("second");
    assert_eq!(ask(&site, None).faults, [""; 0]);

    // A resumed chain cannot be shown twice, not even behind a first record with another `mac`.
    let first = fs::read_to_string(path).unwrap();
    fs::remove_file(path).unwrap();
    {
        let (_node, mut http) = site.http_node("node");
        crate::wait_until(|| !site.records("audit.resumed").is_empty());
        http.data("POST transit/keys/second/config", json!({"disabled": true}));
    }
    let resumed = fs::read_to_string(&site.log_files()[0]).unwrap();
    let line = resumed.lines().next().unwrap();
    let twin = format!("{}{}\"}}\n", &line[..line.len() - 34], "0".repeat(32));
    fs::write(&site.log_files()[0], [&*resumed, &twin, &resumed].concat()).unwrap();
    fs::write(path, first).unwrap();
    assert!(!ask(&site, None).faults.is_empty());
    fs::write(&site.log_files()[1], resumed).unwrap();
    assert_eq!(ask(&site, None).faults, [""; 0]);
}

#[test]
fn the_public_key_finds_records_of_another_branch_or_of_a_made_up_node() {
    let site = Site::new();
    let branch = |names: [&str; 2]| {
        let start = warpseal_store::Anchor { seq: 0, mac: "0".repeat(32), hash: String::new() };
        site.store().write(|it| it.put_anchor("node", &start)).unwrap();
        let _ = fs::remove_dir_all(site.logs());
        let node = site.node("node");
        for name in names {
            site.operator(&node).admin().create_key(NewKey::generate(name, KeyType::P256)).unwrap();
        }
        drop(node);
        Vec::from_iter(fs::read_to_string(&site.log_files()[0]).unwrap().lines().map(String::from))
    };
    let (one, other) = (branch(["a", "b"]), branch(["c", "d"]));
    let faults = |lines: &[String], nodes: &[&str]| {
        fs::write(&site.log_files()[0], lines.join("\n") + "\n").unwrap();
        let key = public_audit_key(site.store().danger_audit_key());
        let scope = AuditScope {
            nodes: nodes.iter().map(|it| (*it).into()).collect(),
            ..AuditScope::default()
        };
        verify_audit(AuditKey::Public(&key), &[site.logs()], &[], &scope).unwrap().faults.join("\n")
    };
    assert_eq!(faults(&one, &[]) + &faults(&other, &["node"]), "");
    let mac = |line: &str| line.parse::<Value>().unwrap()["mac"].as_str().unwrap().to_owned();
    let joint = one[1].replace(&mac(&one[1]), &mac(&other[1]));
    assert!(faults(&[&one[..1], &[joint], &other[2..]].concat(), &[]).contains("does not follow"));
    let made_up = other[1].replace("\"node\":\"node\"", "\"node\":\"node \"");
    assert!(faults(&[&other[..], &[made_up]].concat(), &["node"]).contains("altered"));
}

#[test]
fn syslog_gets_each_record_and_holds_nothing_up() {
    let site = Site::new();
    let path = site.folder.path().join("log");
    let daemon = UnixDatagram::bind(&path).unwrap();
    daemon.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut control = site.control_settings("node");
    control.audit.as_mut().unwrap().copy_to = Some(CopyTo::Syslog(path));
    let node = site.node_with(control, on_cpu(), settings());
    let client = &mut site.operator(&node);
    let mut create = |name: usize| {
        client.admin().create_key(NewKey::generate(name.to_string(), KeyType::P256)).unwrap();
    };
    (0..20).for_each(&mut create);
    let mut message = [0; 8192];
    for line in fs::read_to_string(&site.log_files()[0]).unwrap().lines() {
        let len = daemon.recv(&mut message).unwrap();
        assert_eq!(str::from_utf8(&message[..len]).unwrap(), format!("<86>warpseal-audit: {line}"));
    }
    drop(daemon);
    create(20);
    crate::wait_until(|| node.service().metrics().contains("\nwarpseal_audit_uncopied_total 2\n"));
}
