use warpseal::{Key, KeyType, Operation};
use warpseal_client::{
    Batch, Client, Code, Hash, Inputs, KeyName, KeyOptions, KeyUpdate, Keys, NewKey, Paging,
    Purpose, Scheme, SignatureFormat,
};
use warpseal_server::ControlSettings;

use crate::stored::{Site, connect_as, on_cpu, secret};
use crate::{SCHEME, digests, key, refusal, settings, wait_until};

fn update(client: &mut Client, change: impl FnOnce(&mut KeyUpdate)) -> Result<(), Code> {
    let mut update = KeyUpdate::new("key");
    change(&mut update);
    client.admin().update_key(update).map(drop).map_err(|error| error.code().unwrap())
}

/// The version that signed.
fn sign(client: &mut Client, version: u32) -> Result<u32, Code> {
    let reply =
        client.run(&Batch::sign(SCHEME, &KeyName::new("key").with_version(version), digests(1)));
    reply.map(|reply| reply.key_versions[0]).map_err(|error| error.code().unwrap())
}

#[test]
fn a_key_is_rotated_retired_trimmed_disabled_and_deleted() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    let first = client.admin().create_key(NewKey::generate("key", KeyType::P256)).unwrap();
    let again = client.admin().create_key(NewKey::generate("key", KeyType::Ed25519));
    assert_eq!(refusal(again).code, Code::Conflict);
    assert_eq!(sign(client, 0), Ok(1));

    client.admin().rotate_key("key", None).unwrap();
    client.admin().rotate_key("key", Some(&key(5).into())).unwrap();
    let public = Key::from(key(6).public_key().clone());
    assert_eq!(refusal(client.admin().rotate_key("key", Some(&public))).code, Code::InvalidRequest);
    assert_eq!([0, 1, 4].map(|it| sign(client, it)), [Ok(3), Ok(1), Err(Code::UnknownKey)]);
    let versions = client.admin().describe_key("key").unwrap().versions;
    assert!(versions[0] == first.versions[0] && versions[2].public_key == *key(5).public_key());
    assert_eq!(versions.iter().map(|it| it.imported).collect::<Vec<_>>(), [false, false, true]);

    assert_eq!(refusal(client.admin().trim_key("key", 2)).code, Code::Conflict);
    assert_eq!(update(client, |it| it.min_version = Some(4)), Err(Code::InvalidRequest));
    update(client, |it| it.min_version = Some(3)).unwrap();
    client.admin().trim_key("key", 2).unwrap();
    let (gone, retired) = (Err(Code::UnknownKey), Err(Code::Forbidden));
    assert_eq!([1, 2, 3].map(|it| sign(client, it)), [gone, retired, Ok(3)]);
    assert_eq!(update(client, |it| it.min_version = Some(1)), Err(Code::InvalidRequest));
    update(client, |it| it.min_version = Some(2)).unwrap();
    assert_eq!(sign(client, 2), Ok(2));

    update(client, |it| it.disabled = Some(true)).unwrap();
    assert_eq!(sign(client, 0), Err(Code::Forbidden));
    update(client, |it| it.disabled = Some(false)).unwrap();
    assert!(refusal(client.admin().delete_key("key")).message.contains("guarded"));
    assert_eq!(sign(client, 0), Ok(3));
    update(client, |it| it.deletable = Some(true)).unwrap();
    client.admin().delete_key("key").unwrap();
    assert_eq!(sign(client, 0), gone);
    let second = client.admin().create_key(NewKey::generate("key", KeyType::P256)).unwrap();
    assert_eq!(client.key("key").unwrap().public_key, second.versions[0].public_key);
    assert_eq!([0, 2].map(|it| sign(client, it)), [Ok(1), gone]);
}

#[test]
fn every_type_is_stored_for_each_purpose_that_it_has_and_exported_only_if_created_so() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    // RSA keys take seconds to make.
    for key_type in KeyType::ALL.iter().filter(|it| !it.is_rsa() && !it.is_symmetric()) {
        for (purpose, operation) in [
            (Purpose::Sign, Some(Operation::Sign)),
            (Purpose::Agree, Some(Operation::Agree)),
            (Purpose::Decrypt, Some(Operation::Decrypt)),
            (Purpose::Decapsulate, Some(Operation::Decapsulate)),
            (Purpose::SignAndDecrypt, None),
        ] {
            let name = &format!("{key_type}-{purpose}");
            let mut new = NewKey::generate(name, *key_type);
            (new.purpose, new.exportable) = (Some(purpose), true);
            let created = client.admin().create_key(new);
            if operation.and_then(|operation| key_type.scheme_for(operation)).is_none() {
                assert_eq!(refusal(created).code, Code::InvalidRequest, "{name}");
                continue;
            }
            let exported = client.admin().export_key(&**name).unwrap().key_file;
            let exported = Key::parse(exported.expose().as_bytes()).unwrap();
            assert!(exported.private_key().is_some());
            assert_eq!(*exported.public_key(), created.unwrap().versions[0].public_key);

            let copy = &format!("copy-{name}");
            let mut new = NewKey::import(copy, &exported);
            new.purpose = Some(purpose);
            client.admin().create_key(new).unwrap();
            assert_eq!(client.key(&**copy).unwrap().public_key, *exported.public_key());
            assert_eq!(refusal(client.admin().export_key(&**copy)).code, Code::Forbidden);
        }
    }
    let crossed = Batch::sign(SCHEME, Keys::one("p256-agree"), digests(1));
    assert_eq!(refusal(client.run(&crossed)).code, Code::Forbidden);
}

#[test]
fn default_options_are_checked_and_applied() {
    let site = Site::new();
    let node = site.node("node");
    let (client, mut options) = (&mut site.operator(&node), KeyOptions::default());
    (options.hash, options.signature_format) = (Some(Hash::Sha384), Some(SignatureFormat::Der));
    (options.deterministic, options.low_s) = (true, true);
    let mut new = NewKey::import("key", &key(1).into());
    new.options = Some(options.clone());
    client.admin().create_key(new).unwrap();

    let messages: Vec<_> = (0..40).map(|byte| [byte; 3]).collect();
    let due =
        warpseal::Batch::sign(SCHEME, &key(1), Inputs::messages(Hash::Sha384, messages.clone()));
    let due = due.deterministic(true).low_s(true).signature_format(SignatureFormat::Der);
    let due = warpseal::Engine::new(on_cpu()).unwrap().run(due).unwrap();
    let signed = client.sign("key", messages).unwrap().results;
    assert_eq!(signed.values().as_bytes(), due.values().as_bytes());

    let changes: [fn(&mut KeyOptions); 3] = [
        |it| it.scheme = Some(Scheme::EcdsaP384),
        |it| it.hash = Some(Hash::Sha1),
        |it| it.signature_format = Some(SignatureFormat::Recoverable),
    ];
    for change in changes {
        let mut unfit = options.clone();
        change(&mut unfit);
        assert_eq!(update(client, |it| it.options = Some(unfit)), Err(Code::InvalidRequest));
    }
    assert_eq!(client.key("key").unwrap().options, options);
}

#[test]
fn a_list_comes_in_pages_and_shows_only_what_the_token_may_read() {
    let site = Site::new();
    let node = site.node("node");
    let all = ["-", "B", "a", "a-1", "a-2", "a-z", "a.", "b", "b1", "c"];
    for name in all.iter().rev() {
        site.operator(&node).admin().create_key(NewKey::generate(*name, KeyType::P256)).unwrap();
    }
    let narrow = secret(&site.issue(&node, "default", &["read:a-*", "read:a-1", "read:b", "sign"]));
    for (token, due) in [(&site.operator, &all[..]), (&narrow, &["a-1", "a-2", "a-z", "b"])] {
        for limit in [1, 2, 3, 1000] {
            let (client, mut names, mut after) = (&mut connect_as(&node, token), Vec::new(), None);
            for _ in 0..due.len().div_ceil(limit) {
                let page =
                    client.admin().list_keys(Paging::new(after, Some(limit as u32))).unwrap();
                names.extend(page.items);
                after = page.next;
            }
            assert!(names == due && after.is_none(), "{names:?}");
        }
    }
}

#[test]
fn keys_beyond_the_limit_are_unloaded_and_load_again() {
    let site = Site::new();
    let control = ControlSettings { cached_keys: 8, ..site.control_settings("node") };
    let node = site.node_with(control, on_cpu(), settings());
    let (client, names) =
        (&mut site.operator(&node), (1..=20).map(|it| (format!("{it}"), key(it))));
    for (name, key) in names.clone() {
        client.admin().create_key(NewKey::import(name, &key.into())).unwrap();
    }
    for _ in 0..2 {
        for (name, key) in names.clone() {
            assert_eq!(client.key(&*name).unwrap().public_key, *key.public_key());
        }
        let loaded =
            |count| node.service().metrics().contains(&format!("\nwarpseal_loaded_keys {count}\n"));
        wait_until(|| loaded(7) || loaded(8));
    }
}
