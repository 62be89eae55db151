//! Symmetric keys in a store, through the native protocol. tests/clients/ sets them beside Vault.

use std::collections::{BTreeMap, HashSet};
use std::io::Cursor;

use serde_json::Value;
use warpseal_client::{
    Batch, Client, Code, Column, Derivation, Hash, Inputs, Key, KeyName, KeyType, KeyUpdate, Keys,
    NewKey, NewVersion, PrivateKey, Reply, Scheme, SecretKey, Status,
};
use warpseal_server::{ControlSettings, Server};

use crate::stored::{Site, connect_as, on_cpu, secret};
use crate::{refusal, settings};

const AES: Scheme = Scheme::Aes256Gcm96;

fn texts(count: usize) -> Column {
    (0..count).map(|len| vec![7; len % 40]).collect()
}

fn encrypt(key: impl Into<KeyName>, count: usize) -> Batch {
    Batch::encrypt(AES, Keys::one(key), texts(count))
}

fn mac(client: &mut Client, key: impl Into<KeyName>) -> Column {
    let batch = Batch::mac(Scheme::Hmac, Keys::one(key), Inputs::messages(Hash::Sha256, texts(1)));
    client.run(&batch).unwrap().results.values().clone()
}

fn create(client: &mut Client, name: &str) {
    client.admin().create_key(NewKey::generate(name, KeyType::Aes256Gcm96)).unwrap();
}

fn wearing_node(site: &Site, name: &str, rotate_after: u64) -> Server {
    let control = ControlSettings { rotate_after, ..site.control_settings(name) };
    site.node_with(control, on_cpu(), settings())
}

fn counts(client: &mut Client) -> Vec<u64> {
    let key = client.admin().describe_key("k").unwrap();
    key.secret_versions.iter().map(|version| version.encryptions).collect()
}

#[test]
fn two_nodes_count_together_and_rotate_once_for_each_worn_version() {
    let site = Site::new();
    let nodes = ["a", "b"].map(|name| wearing_node(&site, name, 1000));
    let client = &mut site.operator(&nodes[0]);
    create(client, "k");
    let work = |node| {
        let client = &mut site.operator(node);
        Vec::from_iter((0..60).map(|_| client.run(&encrypt("k", 50)).unwrap()))
    };
    let replies: Vec<Reply> = std::thread::scope(|scope| {
        let threads = nodes.each_ref().map(|node| scope.spawn(|| work(node)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let (mut done, mut nonces) = (BTreeMap::<u32, u64>::new(), HashSet::new());
    for Reply { results, key_versions, .. } in &replies {
        *done.entry(key_versions[0]).or_default() += 50;
        nonces.extend(results.values().iter().map(|ciphertext| ciphertext[..12].to_vec()));
    }
    let counts = counts(client);
    assert!(nonces.len() == 6000 && done.len() >= 3, "{done:?}");
    for (version, done) in done {
        assert!((done..=2000).contains(&counts[version as usize - 1]), "{done} {counts:?}");
    }
    assert!(counts[..counts.len() - 1].iter().all(|count| *count >= 1000), "{counts:?}");
    let rotations = site.records("key.rotate").into_iter().filter(|it| it["outcome"] == "done");
    let is_whole = |it: &Value| it["tenant"] == "default" && it["change"]["count"].is_u64();
    assert_eq!(Vec::from_iter(rotations.map(|it| is_whole(&it))), vec![true; counts.len() - 1]);

    let first = Batch::decrypt(AES, Keys::one("k"), replies[0].results.values().clone());
    let opened = client.run(&first).unwrap();
    assert!(opened.results.values().iter().eq(texts(50).iter()));
    assert_eq!(opened.key_version(0, 0), Some(1));
}

#[test]
fn a_version_that_is_named_stops_at_twice_the_mark_whatever_restarts_and_still_decrypts() {
    let (site, first) = (Site::new(), KeyName::new("k").with_version(1));
    let mut sealed = Vec::new();
    for round in 0..3 {
        let node = wearing_node(&site, "a", 100);
        let client = &mut site.operator(&node);
        if round == 0 {
            create(client, "k");
            // What is refused costs no nonces.
            let wrong = Batch::encrypt(Scheme::Aes128Gcm96, Keys::one("k"), texts(10));
            (0..50).for_each(|_| _ = refusal(client.run(&wrong)));
        }
        sealed.extend((0..8).filter_map(|_| client.run(&encrypt(first.clone(), 10)).ok()));
    }
    // The reservation that causes the rotation is lost when the key is reloaded.
    assert_eq!(sealed.len(), 19);
    let node = wearing_node(&site, "a", 100);
    let client = &mut site.operator(&node);
    let worn = refusal(client.run(&encrypt(first.clone(), 1)));
    assert!(worn.code == Code::Forbidden && worn.message.contains("nonces"), "{worn}");
    assert_eq!(client.run(&encrypt("k", 1)).unwrap().key_versions, [2]);
    let back = Batch::decrypt(AES, Keys::one(first), sealed[18].results.values().clone());
    assert!(client.run(&back).unwrap().results.all_ok());
}

#[test]
fn a_convergent_key_is_never_rotated_and_each_item_fits_its_key_or_fails_alone() {
    let site = Site::new();
    let node = wearing_node(&site, "a", 16);
    let client = &mut site.operator(&node);
    let mut new = NewKey::generate("k", KeyType::Aes256Gcm96);
    new.derivation = Derivation::Convergent;
    client.admin().create_key(new).unwrap();
    create(client, "plain");
    let [first, second] = [(); 2].map(|()| client.run(&encrypt("k", 99).context("c")).unwrap());
    assert_eq!(first.results.values().as_bytes(), second.results.values().as_bytes());
    assert_eq!(counts(client), [0]);

    let batch = Batch::encrypt(AES, Keys::indexed(["k", "plain"], [0, 0, 0, 1, 1]), texts(5))
        .contexts(Column::from_iter(["c", "", "c", "c", ""]))
        .associated_data_each(Column::from_iter(["", "", "d", "", "d"]));
    let results = client.run(&batch).unwrap().results;
    use Status::{AssociatedDataNotTaken, ContextNeeded, ContextNotTaken, Ok};
    assert!(results.statuses().eq([
        Ok,
        ContextNeeded,
        AssociatedDataNotTaken,
        ContextNotTaken,
        Ok
    ]));
    assert!(results.values().iter().map(<[u8]>::len).eq([28, 0, 0, 0, 32]));
}

#[test]
fn a_backup_carries_keys_hmac_keys_and_counts_and_a_restore_never_lowers_a_count() {
    let (site, other) = (Site::new(), Site::new());
    let (node, other_node) = (wearing_node(&site, "a", 1600), other.node("b"));
    let (client, copy) = (&mut site.operator(&node), &mut other.operator(&other_node));
    create(client, "k");
    let mut backups = Vec::new();
    let sealed = [(); 2].map(|()| {
        let sealed = client.run(&encrypt("k", 100).associated_data("d")).unwrap();
        backups.push(Vec::new());
        client.admin().backup(backups.last_mut().unwrap()).unwrap();
        sealed.results.values().clone()
    });
    for (backup, due) in [(0, 100), (1, 200), (0, 200)] {
        copy.admin().restore(Cursor::new(&backups[backup]), Some(&site.master_key())).unwrap();
        assert_eq!(counts(copy), [due]);
    }
    let back = Batch::decrypt(AES, Keys::one("k"), sealed[1].clone());
    assert!(copy.run(&back.clone().associated_data("d")).unwrap().results.all_ok());
    assert!(copy.run(&back).unwrap().results.statuses().eq([Status::InvalidCiphertext; 100]));
    assert_eq!(mac(copy, "k").as_bytes(), mac(client, "k").as_bytes());
}

#[test]
fn an_import_keeps_its_number_and_hmac_key_and_is_not_taken_twice() {
    let site = Site::new();
    let node = site.node("a");
    let client = &mut site.operator(&node);
    let [third, fourth] =
        [3, 4].map(|it| SecretKey::from_bytes(AES.key_type(), &[it; 32]).unwrap());
    let hmac_key = SecretKey::generate(KeyType::Hmac).unwrap();
    let mut new = NewKey::import_secret("k", &third);
    (new.version, new.hmac_key, new.exportable) = (Some(3), Some((&hmac_key).into()), true);
    client.admin().create_key(new).unwrap();
    for (key, number, cause) in [(&third, None, "version 3 of"), (&fourth, Some(5), "is 4, not 5")]
    {
        let mut next = NewVersion::new("k", Some(key.into()));
        next.version = number;
        assert!(refusal(client.admin().add_version(next)).message.contains(cause));
    }
    client.admin().add_version(NewVersion::new("k", Some((&fourth).into()))).unwrap();

    let name = KeyName::new("k").with_version(3);
    let exported = client.admin().export_key(name.clone()).unwrap();
    assert_eq!(exported.key_file.expose(), *third.to_base64());
    assert_eq!(exported.hmac_key.unwrap().expose(), *hmac_key.to_base64());
    let (old, message) = (mac(client, name), Inputs::messages(Hash::Sha256, texts(1)));
    assert_ne!(old.as_bytes(), mac(client, "k").as_bytes());
    let check = Batch::verify_mac(Scheme::Hmac, Keys::one("k"), message, old);
    assert_eq!(client.run(&check).unwrap().key_version(0, 0), Some(3));
    let mut update = KeyUpdate::new("k");
    update.min_version = Some(4);
    client.admin().update_key(update).unwrap();
    assert!(!client.run(&check).unwrap().results.all_ok());
    assert!(refusal(client.key("k")).message.contains("no public half"));
}

#[test]
fn tenants_rights_and_purposes_hold_for_ciphertexts_and_hmacs() {
    let site = Site::new();
    let node = site.node("a");
    let (own, other) = (&mut site.operator(&node), &mut site.tenant(&node, "other"));
    create(own, "k");
    assert_eq!(refusal(other.run(&encrypt("k", 1))).code, Code::UnknownKey);
    create(other, "k");
    let sealed = own.run(&encrypt("k", 1)).unwrap().results.values().clone();
    let back = Batch::decrypt(AES, Keys::one("k"), sealed);
    assert_eq!(other.run(&back).unwrap().results.item(0), Err(Status::InvalidCiphertext));
    assert_ne!(mac(own, "k").as_bytes(), mac(other, "k").as_bytes());

    let public = Key::from(PrivateKey::generate(KeyType::P256).unwrap().public_key().clone());
    own.admin().create_key(NewKey::import("public", &public)).unwrap();
    own.admin().create_key(NewKey::generate("hmac", KeyType::Hmac)).unwrap();
    let mac_by =
        |name| Batch::mac(Scheme::Hmac, Keys::one(name), Inputs::messages(Hash::Sha1, texts(1)));
    assert!(refusal(own.run(&mac_by("public"))).message.contains("no HMAC key"));
    assert!(refusal(own.run(&encrypt("hmac", 1))).message.contains("may only hmac"));
    let narrow = &mut connect_as(&node, &secret(&site.issue(&node, "default", &["rewrap,verify"])));
    for batch in [back, encrypt("k", 1), mac_by("k")] {
        assert_eq!(refusal(narrow.run(&batch)).code, Code::Forbidden);
    }
    let shared = encrypt("k", 2).associated_data(vec![0; 65537]);
    assert!(refusal(own.run(&shared)).message.contains("64 KiB"));
}
