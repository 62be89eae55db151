//! Batches that take several steps: older versions of a key, and keys whose options differ.

use warpseal::{KeyType, PrivateKey};
use warpseal_client::{
    Batch, Client, Code, Column, Hash, Inputs, KeyName, KeyOptions, KeyUpdate, Keys, NewKey,
    Purpose, Reply, Scheme, SignatureFormat, Status, TenantUpdate,
};
use warpseal_core::KeyDefaults;

use crate::stored::{Site, on_cpu};
use crate::{SCHEME, digests, key, refusal};

fn versions(reply: &Reply) -> Vec<Option<u32>> {
    (0..reply.results.len()).map(|item| reply.key_version(item, 0)).collect()
}

/// Makes a key with three versions, and returns what `batch` gives under each.
fn rotated(client: &mut Client, new: NewKey, batch: impl Fn(&KeyName) -> Batch) -> Vec<Vec<u8>> {
    let name = KeyName::new(&new.name);
    client.admin().create_key(new).unwrap();
    (0..2).for_each(|_| _ = client.admin().rotate_key(name.name(), None).unwrap());
    let under = |version| client.run(&batch(&name.clone().with_version(version))).unwrap();
    (1..=3).map(under).map(|reply| reply.results.item(0).unwrap().to_vec()).collect()
}

fn retire_below(client: &mut Client, name: &str, version: u32) {
    let mut update = KeyUpdate::new(name);
    update.min_version = Some(version);
    client.admin().update_key(update).unwrap();
}

#[test]
fn verifying_tries_each_allowed_version_and_pays_for_each_try() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.tenant(&node, "shop");
    let new = NewKey::generate("key", KeyType::P256);
    let mut signatures = rotated(client, new, |key| Batch::sign(SCHEME, key, digests(1)));
    signatures.extend([vec![1; 64], vec![1; 63]]);
    let verify = |key: KeyName| {
        let inputs = Inputs::digests(Hash::Sha256, vec![[0; 32]; 5]);
        Batch::verify(SCHEME, &key, inputs, signatures.iter().collect::<Column>())
    };
    let spent = || {
        let metrics = node.service().metrics();
        let line = metrics.lines().find(|it| it.contains("units_total{tenant=\"shop\"}")).unwrap();
        line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()
    };

    let before = spent();
    let reply = client.run(&verify("key".into())).unwrap();
    assert_eq!(versions(&reply), [Some(1), Some(2), Some(3), None, None]);
    let failures = [Status::InvalidSignature, Status::MalformedSignature];
    assert!(reply.results.statuses().skip(3).eq(failures));
    // Five items under version 3, three under 2 and two under 1, at 6 units each.
    assert_eq!(spent() - before, 60);

    let named = client.run(&verify(KeyName::new("key").with_version(2))).unwrap();
    assert_eq!(versions(&named), [None, Some(2), None, None, None]);

    // The first step spends the whole quota, and the others wait for theirs.
    let mut quota = TenantUpdate::new("shop");
    quota.quota = Some(30);
    site.operator(&node).admin().update_tenant(quota.clone()).unwrap();
    assert_eq!(versions(&client.run(&verify("key".into())).unwrap())[0], Some(1));
    quota.quota = Some(0);
    site.operator(&node).admin().update_tenant(quota).unwrap();

    retire_below(client, "key", 2);
    let reply = client.run(&verify("key".into())).unwrap();
    assert_eq!(versions(&reply), [None, Some(2), Some(3), None, None]);
    let retired = client.run(&verify(KeyName::new("key").with_version(1)));
    assert_eq!(refusal(retired).code, Code::Forbidden);
}

#[test]
fn decrypting_tries_them_too_and_each_key_of_a_batch_has_its_own() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    let ciphertexts = ["a", "b"].map(|name| {
        let mut new = NewKey::generate(name, KeyType::Sm2);
        new.purpose = Some(Purpose::Decrypt);
        let text = |key: &KeyName| [format!("{name}{}", key.version())].iter().collect::<Column>();
        rotated(client, new, |key| Batch::encrypt(Scheme::Sm2, key, text(key)))
    });
    retire_below(client, "b", 2);
    let keys = Keys::indexed(["a", "b"], [0, 0, 0, 1, 1, 1]);
    let ciphertexts: Column = ciphertexts.iter().flatten().collect();
    let reply = client.run(&Batch::decrypt(Scheme::Sm2, keys, ciphertexts.clone())).unwrap();
    assert_eq!(reply.item_versions, [1, 2, 3, 0, 2, 3]);
    assert_eq!(reply.results.values().as_bytes(), b"a1a2a3b2b3");
    assert_eq!(reply.results.item(3), Err(Status::InvalidCiphertext));

    let beyond = Batch::decrypt(Scheme::Sm2, Keys::indexed(["a"], [0, 0, 0, 0, 0, 1]), ciphertexts);
    assert_eq!(refusal(client.run(&beyond)).code, Code::InvalidRequest);
}

#[test]
fn each_key_of_a_batch_signs_by_its_own_options() {
    let site = Site::new();
    let node = site.node("node");
    let (client, mut options) = (&mut site.operator(&node), KeyOptions::default());
    client.admin().create_key(NewKey::import("plain", &key(1).into())).unwrap();
    (options.hash, options.signature_format) = (Some(Hash::Sha384), Some(SignatureFormat::Der));
    (options.deterministic, options.low_s) = (true, true);
    let mut new = NewKey::import("strict", &key(2).into());
    new.options = Some(options);
    client.admin().create_key(new).unwrap();

    let keys = || Keys::indexed(["plain", "strict"], (0..128).map(|i| i % 2).collect::<Vec<_>>());
    let messages = |hash, items| Inputs::messages(hash, vec![[7; 3]; items]);
    let unnamed = |batch: Batch| {
        let (mut request, keys) = batch.into_parts();
        request.options.key_defaults = KeyDefaults { hash: true, signature_format: true };
        Batch::from_parts(request, keys)
    };
    let engine = warpseal::Engine::new(on_cpu()).unwrap();
    let exact = |key: &PrivateKey, hash, format| {
        let batch = warpseal::Batch::sign(SCHEME, key, messages(hash, 1)).signature_format(format);
        engine.run(batch.deterministic(true).low_s(true)).unwrap().item(0).unwrap().to_vec()
    };

    let batch = Batch::sign(SCHEME, keys(), messages(Hash::Sha256, 128));
    for (batch, due) in [
        (batch.clone(), exact(&key(2), Hash::Sha256, SignatureFormat::Fixed)),
        (unnamed(batch), exact(&key(2), Hash::Sha384, SignatureFormat::Der)),
    ] {
        let signed = client.run(&batch).unwrap().results.values().clone();
        assert!(signed.iter().skip(1).step_by(2).all(|signature| signature == due));
        let plain: Vec<_> = signed.iter().step_by(2).collect();
        assert!(plain[0] != plain[1] && plain.iter().any(|signature| signature[32] > 0x80));

        let verify = Batch::verify(SCHEME, keys(), messages(Hash::Sha256, 128), signed);
        let verify = if due.len() == 64 { verify } else { unnamed(verify) };
        assert!(client.run(&verify).unwrap().results.all_ok());
    }

    let signed = client.sign("strict", vec![[1; 5]]).unwrap().results.values().clone();
    client.admin().rotate_key("strict", None).unwrap();
    assert_eq!(versions(&client.verify("strict", vec![[1; 5]], signed).unwrap()), [Some(1)]);
}
