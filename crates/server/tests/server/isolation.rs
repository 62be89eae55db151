//! Every operation against another tenant's keys, and against every right but its own.

use std::sync::Arc;

use warpseal::{Backend, Key, KeyType, PrivateKey};
use warpseal_client::{
    Batch, Client, Code, Column, Error, Hash, Inputs, KeyName, KeyUpdate, Keys, NewKey, NewToken,
    Operation, Paging, Purpose, Scheme, TenantUpdate, Tier,
};
use warpseal_core::Request;
use warpseal_gpu::testing::Emulation;

use crate::stored::{Site, connect_as, secret};
use crate::{SCHEME, digests, key, refusal, settings, wait_until};

const RIGHTS: [&str; 12] = [
    "sign", "verify", "agree", "encrypt", "decrypt", "read", "create", "import", "rotate",
    "update", "delete", "export",
];

type Call = fn(&mut Client, &str) -> Result<(), Error>;

fn run(client: &mut Client, batch: Batch) -> Result<(), Error> {
    client.run(&batch).map(drop)
}

fn text() -> Column {
    vec![[1; 99]].into()
}

fn message() -> Inputs {
    Inputs::messages(Hash::Sm3, text())
}

fn sm2(byte: u8) -> Key {
    PrivateKey::from_bytes(KeyType::Sm2, &[byte; 32]).unwrap().into()
}

fn certificate_of_another_key() -> String {
    rcgen::generate_simple_self_signed(["a".into()]).unwrap().cert.pem()
}

/// Each thing that can be asked about a key that exists: its name, the rights that it needs, and the
/// purpose of a key that suits it.
const ON_KEYS: &[(&str, &[&str], Purpose, Call)] = &[
    ("sign", &["sign"], Purpose::Sign, |it, key| {
        run(it, Batch::sign(Scheme::Sm2, Keys::one(key), message()))
    }),
    ("sign by index", &["sign"], Purpose::Sign, |it, key| {
        run(it, Batch::sign(Scheme::Sm2, Keys::indexed([key], [0]), message()))
    }),
    ("sign by version", &["sign"], Purpose::Sign, |it, key| {
        run(it, Batch::sign(Scheme::Sm2, &KeyName::new(key).with_version(1), message()))
    }),
    ("verify", &["verify"], Purpose::Sign, |it, key| {
        run(it, Batch::verify(Scheme::Sm2, Keys::one(key), message(), text()))
    }),
    ("agree", &["agree"], Purpose::Agree, |it, key| {
        run(it, Batch::agree(Scheme::EcdhSm2, Keys::one(key), text()))
    }),
    ("encrypt", &["encrypt"], Purpose::Decrypt, |it, key| {
        run(it, Batch::encrypt(Scheme::Sm2, Keys::one(key), text()))
    }),
    ("decrypt", &["decrypt"], Purpose::Decrypt, |it, key| {
        run(it, Batch::decrypt(Scheme::Sm2, Keys::one(key), text()))
    }),
    ("pubkey", &["read"], Purpose::Sign, |it, key| {
        let request = Request::new(Operation::PublicKey, Scheme::Sm2);
        run(it, Batch::from_parts(request, warpseal_core::KeySet::One(key.into())))
    }),
    ("show", &["read"], Purpose::Sign, |it, key| it.admin().describe_key(key).map(drop)),
    ("rotate", &["rotate"], Purpose::Sign, |it, key| it.admin().rotate_key(key, None).map(drop)),
    ("rotate by import", &["rotate", "import"], Purpose::Sign, |it, key| {
        it.admin().rotate_key(key, Some(&sm2(9))).map(drop)
    }),
    ("update", &["update"], Purpose::Sign, |it, key| {
        it.admin().update_key(KeyUpdate::new(key)).map(drop)
    }),
    ("certify", &["update"], Purpose::Sign, |it, key| {
        match it.admin().certify_key(key, certificate_of_another_key().as_bytes()) {
            Err(error) if error.to_string().contains("is not for version") => Ok(()),
            other => other.map(|key| panic!("{key:?} took the certificate")),
        }
    }),
    ("export", &["export"], Purpose::Sign, |it, key| it.admin().export_key(key).map(drop)),
    ("trim", &["delete"], Purpose::Sign, |it, key| it.admin().trim_key(key, 1).map(drop)),
    ("delete", &["delete"], Purpose::Sign, |it, key| it.admin().delete_key(key)),
];

/// A key with which everything is allowed that can be.
fn create(client: &mut Client, name: &str, purpose: Purpose) {
    let (mut new, mut update) = (NewKey::generate(name, KeyType::Sm2), KeyUpdate::new(name));
    (new.purpose, new.exportable, update.deletable) = (Some(purpose), true, Some(true));
    client.admin().create_key(new).unwrap();
    client.admin().update_key(update).unwrap();
}

#[test]
fn another_tenants_key_is_as_absent_as_one_that_never_was() {
    let site = Site::new();
    let node = site.node("node");
    let owner = &mut site.tenant(&node, "owner");
    // Not even an operator's token reaches beyond its own tenant's keys.
    let others = &mut [site.tenant(&node, "other"), site.operator(&node)];
    let look_up: Call = |it, key| it.key(key).map(drop);
    let calls = ON_KEYS.iter().copied().chain([("look up", &[][..], Purpose::Sign, look_up)]);
    for (index, (what, _, purpose, call)) in calls.enumerate() {
        let name = &format!("key-{index}");
        let before: Vec<_> = others.iter_mut().map(|other| refusal(call(other, name))).collect();
        create(owner, name, purpose);
        let description = owner.admin().describe_key(name).unwrap();
        owner.key(&**name).unwrap();

        for (other, before) in others.iter_mut().zip(before) {
            assert_eq!(before.code, Code::UnknownKey, "{what}");
            assert_eq!(refusal(call(other, name)), before, "{what}");
            for disguise in ["owner/", "../owner/", "owner:", "owner\0"] {
                let code = refusal(call(other, &format!("{disguise}{name}"))).code;
                assert!(matches!(code, Code::UnknownKey | Code::InvalidRequest), "{what}");
            }
            assert_eq!(other.admin().list_keys(Paging::default()).unwrap().items, [""; 0]);
        }
        assert_eq!(owner.admin().describe_key(name).unwrap(), description, "{what}");
        call(owner, name).unwrap_or_else(|error| panic!("{what}: {error}"));
    }
    // Nor does a name's being taken show.
    others[0].admin().create_key(NewKey::generate("key-0", KeyType::P256)).unwrap();
    assert_eq!(owner.key("key-0").unwrap().public_key.key_type(), KeyType::Sm2);
}

#[test]
fn each_operation_needs_its_own_right_on_its_own_key() {
    let site = Site::new();
    let node = site.node("node");
    let owner = &mut site.tenant(&node, "owner");
    let with = |grants: &[&str]| connect_as(&node, &secret(&site.issue(&node, "owner", grants)));
    let generate: Call =
        |it, key| it.admin().create_key(NewKey::generate(key, KeyType::P256)).map(drop);
    let import: Call = |it, key| it.admin().create_key(NewKey::import(key, &sm2(7))).map(drop);
    let making = [("create", &["create"][..], generate), ("import", &["import"], import)];
    let using =
        ON_KEYS.iter().map(|(what, rights, purpose, call)| (*what, *rights, Some(*purpose), *call));
    let calls = using.chain(making.map(|(what, rights, call)| (what, rights, None, call)));

    for (index, (what, needed, purpose, call)) in calls.enumerate() {
        let name = &format!("key-{index}");
        let mut lacking = vec![with(&[&format!("all:{name}0*"), "all:key-", "all:KEY-*"])];
        for missing in needed {
            let rest: Vec<_> = RIGHTS.into_iter().filter(|right| right != missing).collect();
            lacking.push(with(&[&rest.join(","), &format!("{missing}:another")]));
        }
        let before: Vec<_> = lacking.iter_mut().map(|it| refusal(call(it, name))).collect();
        purpose.into_iter().for_each(|purpose| create(owner, name, purpose));
        for (client, before) in lacking.iter_mut().zip(before) {
            assert_eq!(before.code, Code::Forbidden, "{what}");
            assert_eq!(refusal(call(client, name)), before, "{what}");
        }
        call(&mut with(&[&format!("{}:{name}", needed.join(","))]), name)
            .unwrap_or_else(|error| panic!("{what}: {error}"));
    }

    let signer = &mut with(&["sign:key-0", "export"]);
    assert!(signer.key("key-0").is_ok());
    let public: Column = [key(1).public_key().as_bytes()].iter().collect();
    let own_keys = || Batch::verify(SCHEME, Keys::per_item(public.clone()), digests(1), text());
    let recover = || Batch::recover(Scheme::EcdsaSecp256k1, digests(1), text());
    let mixed = Batch::sign(Scheme::Sm2, Keys::indexed(["key-0", "key-1"], [0]), message());
    let list = signer.admin().list_keys(Paging::default()).map(drop);
    let refused = [own_keys(), recover(), mixed].map(|batch| run(signer, batch));
    for outcome in refused.into_iter().chain([list, signer.key("key-1").map(drop)]) {
        assert_eq!(refusal(outcome).code, Code::Forbidden);
    }
    let verifier = &mut with(&["verify:none"]);
    assert!(run(verifier, own_keys()).is_ok() && run(verifier, recover()).is_ok());
}

#[test]
fn only_an_operator_manages_tenants_tokens_and_backups() {
    let site = Site::new();
    let node = site.node("node");
    let (tenant, operator) = (&mut site.tenant(&node, "tenant"), &mut site.operator(&node));
    let id = site.issue(&node, "tenant", &["sign"]).description.id;
    let mut backup = Vec::new();
    operator.admin().backup(&mut backup).unwrap();
    type Managing<'a> = &'a dyn Fn(&mut Client) -> Result<(), Error>;
    let calls: [Managing; 10] = [
        &|it| it.admin().create_tenant("new", None).map(drop),
        &|it| it.admin().list_tenants(Paging::default()).map(drop),
        &|it| it.admin().update_tenant(TenantUpdate::new("tenant")).map(drop),
        &|it| it.admin().delete_tenant("new"),
        &|it| it.admin().create_token(NewToken::new("tenant", ["sign".parse().unwrap()])).map(drop),
        &|it| it.admin().list_tokens(Paging::default()).map(drop),
        &|it| it.admin().describe_token(Some(&id)).map(drop),
        &|it| it.admin().revoke_token(&id).map(drop),
        &|it| it.admin().backup(std::io::sink()),
        &|it| it.admin().restore(std::io::Cursor::new(&backup), None).map(drop),
    ];
    for call in calls {
        assert_eq!(refusal(call(tenant)).code, Code::Forbidden);
        call(operator).unwrap();
    }
    let own = tenant.admin().describe_token(None).unwrap();
    assert!(own.tenant == "tenant" && !own.operator);
    assert!(tenant.admin().revoke_token(&own.id).unwrap().revoked);
    assert_eq!(refusal(tenant.admin().describe_token(None)).code, Code::Unauthenticated);
}

#[test]
fn tenants_whose_items_share_a_launch_each_get_their_own_keys_signatures() {
    let (site, emulation) = (Site::new(), Arc::new(Emulation::default()));
    let engine = warpseal::Config::default().backend(Backend::Gpu).lanes(1);
    let node = site.node_with(
        site.control_settings("node"),
        engine.emulate(emulation.clone()),
        settings(),
    );
    let mut tenants = [1, 2, 3].map(|byte| {
        let mut client = site.tenant(&node, &format!("tenant-{byte}"));
        client.admin().create_key(NewKey::import("same", &key(byte).into())).unwrap();
        client.key("same").unwrap();
        (client, key(byte))
    });
    let batch =
        Batch::sign(SCHEME, Keys::indexed(["same"], [0; 7]), digests(7)).deterministic(true);
    let launches = || node.service().engine().devices()[0].launches;

    // One batch holds the only lane, so the next three wait together.
    let (before, gate) = (launches(), emulation.gate.write());
    tenants[0].0.send(&batch).unwrap();
    wait_until(|| emulation.is_held());
    for (client, _) in &mut tenants {
        client.send(&batch).unwrap();
        let beyond = Batch::sign(SCHEME, Keys::indexed(["same"], [1]), digests(1));
        assert_eq!(refusal(client.run(&beyond)).code, Code::InvalidRequest);
    }
    drop(gate);
    tenants[0].0.receive().unwrap().1.unwrap();
    let cpu = warpseal::Engine::new(crate::stored::on_cpu()).unwrap();
    for (client, key) in &mut tenants {
        let results = client.receive().unwrap().1.unwrap().results;
        let due = cpu.run(warpseal::Batch::sign(SCHEME, &*key, digests(7)).deterministic(true));
        assert_eq!(results.values().as_bytes(), due.unwrap().values().as_bytes());
        assert_eq!(results.tier(), Tier::Gpu);
    }
    assert_eq!(launches() - before, 2);
}

#[test]
fn a_name_that_is_not_plain_is_refused_and_a_label_stays_text() {
    let site = Site::new();
    let node = site.node("node");
    let client = &mut site.operator(&node);
    let long = "a".repeat(129);
    let bad = [
        "", ".", "..", "a b", "a/b", "a\\b", "a\nb", "a\"b", "a'; --", "é", "а", "a\0", "*", &long,
    ];
    for name in bad {
        let outcomes = [
            client.admin().create_key(NewKey::generate(name, KeyType::P256)).map(drop),
            client.admin().describe_key(name).map(drop),
            client.admin().create_tenant(name, None).map(drop),
            client.admin().revoke_token(name).map(drop),
        ];
        assert!(
            outcomes.into_iter().all(|it| refusal(it).code == Code::InvalidRequest),
            "{name:?}"
        );
        let unknown = refusal(client.key(name));
        assert!(unknown.code == Code::UnknownKey && !unknown.message.contains(['\n', '\0']));
    }
    let (mut new, label) =
        (NewToken::new("default", ["sign".parse().unwrap()]), "\"'; -- \\ / é 鍵 }");
    new.label = Some("a\nb".into());
    assert_eq!(refusal(client.admin().create_token(new.clone())).code, Code::InvalidRequest);
    new.label = Some(label.into());
    let id = client.admin().create_token(new).unwrap().description.id;
    assert_eq!(client.admin().describe_token(Some(&id)).unwrap().label.unwrap(), label);

    drop(node);
    assert_eq!(site.records("token.create")[1]["label"], label);
    let counts = site.records("refusal").into_iter().map(|it| it["requests"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 5 * bad.len() as u64 + 1);
}
