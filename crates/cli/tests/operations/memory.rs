//! What stays in a server's memory, and what of it could reach swap.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use memchr::memmem;
use serde_json::json;
use warpseal_client::{
    Batch, Client, Column, Config, Key, KeyType, KeyUpdate, Keys, NewKey, PrivateKey, Scheme,
};

use crate::support::raw::{WITH_TRANSIT, post_on};
use crate::support::services::free_port;
use crate::support::{Node, Ran, Site};

/// A node forbids other processes to read its memory, apart from the owner of its user namespace.
fn readable_site() -> Option<Site> {
    let mut site = Site::new("");
    if Ran::of(site.command("unshare", ["--map-root-user", "true"])).code != 0 {
        warpseal_testkit::skip("reading a node's memory needs user namespaces");
        return None;
    }
    site.wrapper = vec!["unshare", "--map-root-user"];
    Some(site)
}

/// Each writable mapping's bytes, and whether it is locked.
fn mappings(node: &Node) -> Vec<(Vec<u8>, bool)> {
    let path = |name| format!("/proc/{}/{name}", node.child.id());
    let (maps, memory) =
        (fs::read_to_string(path("smaps")).unwrap(), File::open(path("mem")).unwrap());
    let heads = maps.lines().filter(|line| !line.split(' ').next().unwrap().ends_with(':'));
    let flags = maps.lines().filter(|line| line.starts_with("VmFlags:"));
    let read = |(head, flags): (&str, &str)| {
        let (start, end) = head.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
        let (mut bytes, page) = (Vec::new(), &mut [0; 4096]);
        for address in (start..end).step_by(page.len()) {
            if memory.read_exact_at(page, address).is_ok() && *page != [0; 4096] {
                bytes.extend_from_slice(page);
            }
        }
        (bytes, flags.split(' ').any(|flag| flag == "lo"))
    };
    heads.zip(flags).filter(|(head, _)| head.contains(" rw-")).map(read).collect()
}

fn random(len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(len).collect()
}

#[test]
fn keys_tokens_and_plaintexts_do_not_outlive_their_requests() {
    let (Some(site), tls) = (readable_site(), free_port()) else { return };
    let certificate = site.renew_certificate();
    site.local("key create box --type sm2 --purpose decrypt").ok();
    site.local("role set app --approle --allow use").ok();
    let node = site.serve_with(&format!(
        "{WITH_TRANSIT} --listen tls://127.0.0.1:{tls} --tls-cert tls.crt --tls-key tls.key"
    ));
    let over_tls =
        Config::new(format!("tls://127.0.0.1:{tls}").parse().unwrap()).trust(certificate);
    let mut secrets = Vec::<(String, Vec<u8>)>::new();
    // The connections stay open, and so do their buffers.
    let _clients = [("tcp", node.config.clone()), ("tls", over_tls)].map(|(name, config)| {
        let mut keep = |what: &str, secret: &[u8]| {
            secrets.push((format!("{what} over {name}"), secret.into()))
        };
        let token = site.local("token create --allow all").ok();
        let mut client = Client::connect(&config.token(token.trim())).unwrap();
        keep("a token", token.trim().as_bytes());
        for len in [100, 300_000] {
            let plaintext = random(len);
            let encrypt =
                Batch::encrypt(Scheme::Sm2, Keys::one("box"), Column::from_iter([&plaintext]));
            let sealed = client.run(&encrypt).unwrap().results.values().clone();
            assert!(
                client
                    .run(&Batch::decrypt(Scheme::Sm2, Keys::one("box"), sealed))
                    .unwrap()
                    .results
                    .all_ok()
            );
            // A long frame's start and its end come through different buffers.
            keep(&format!("the start of a plaintext of {len}"), &plaintext[..32]);
            keep(&format!("a plaintext of {len}"), &plaintext[len - 60..][..32]);
        }
        let key = PrivateKey::generate(KeyType::P256).unwrap();
        let mut new = NewKey::import(name, &Key::from(key.clone()));
        new.exportable = true;
        client.admin().create_key(new).unwrap();
        client.sign(name, Column::from_iter(["text"])).unwrap();
        client.admin().export_key(name).unwrap();
        let mut update = KeyUpdate::new(name);
        update.deletable = Some(true);
        client.admin().update_key(update).unwrap();
        client.admin().delete_key(name).unwrap();
        keep("a key", key.danger_secret_bytes());
        keep("a key's PEM", &key.to_pkcs8_pem().lines().nth(2).unwrap().as_bytes()[..24]);
        client
    });
    // It comes last on its connection, so that no later reply overwrites it.
    let mut operator = Client::connect(&node.config).unwrap();
    let issued = operator.admin().create_secret_id("app", Default::default()).unwrap();
    secrets.push(("a secret id".into(), issued.secret_id.unwrap().expose().as_bytes().into()));
    let _http = [99, 300_000].map(|len| {
        let mut http = std::os::unix::net::UnixStream::connect(site.path("transit")).unwrap();
        let plaintext = random(len);
        let text = BASE64_STANDARD.encode(&plaintext);
        let sealed =
            post_on(&mut http, &site, "encrypt/box", &json!({"plaintext": text}).to_string());
        let sealed: serde_json::Value = sealed.1.parse().unwrap();
        let body = json!({"ciphertext": sealed["data"]["ciphertext"]}).to_string();
        assert!(post_on(&mut http, &site, "decrypt/box", &body).1.contains(&text));
        secrets.push((
            format!("a plaintext of {len} over Transit"),
            plaintext[len - 60..][..32].into(),
        ));
        secrets.push((
            format!("its Base64, of {len}"),
            text.as_bytes()[text.len() - 60..][..32].into(),
        ));
        http
    });

    std::thread::sleep(std::time::Duration::from_millis(500));
    let memory = mappings(&node);
    let has = |secret: &[u8]| memory.iter().any(|(bytes, _)| memmem::find(bytes, secret).is_some());
    assert!(
        has(site.text("data/master.key").trim().as_bytes()) || has(b"data/master.key"),
        "nothing was read"
    );
    let left =
        Vec::from_iter(secrets.iter().filter(|(_, secret)| has(secret)).map(|(what, _)| what));
    assert!(left.is_empty(), "{left:#?}");
}

#[test]
fn under_a_limit_the_master_key_and_loaded_keys_are_locked() {
    let Some(mut site) = readable_site() else { return };
    site.wrapper.extend(["prlimit", "--memlock=65536"]);
    let master = site.text("data/master.key");
    site.run("keygen secp256k1 -o key").ok();
    site.local("key import k key").ok();
    let key = PrivateKey::parse(site.text("key").as_bytes()).unwrap();
    let node = site.serve();
    node.client().sign("k", Column::from_iter(["text"])).unwrap();

    let memory = mappings(&node);
    let copies = |secret: &[u8]| {
        let holding = memory.iter().filter(|(bytes, _)| memmem::find(bytes, secret).is_some());
        Vec::from_iter(holding.map(|(_, is_locked)| *is_locked))
    };
    assert_eq!(copies(key.danger_secret_bytes()), [true]);
    assert!(!copies(master.trim().as_bytes()).contains(&false));
    assert!(!copies(&hex::decode(master.trim()).unwrap()).contains(&false));
}
