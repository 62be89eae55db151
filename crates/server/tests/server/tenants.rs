use std::time::{Duration, Instant};

use warpseal_client::{
    Batch, Client, Code, Column, KeyName, KeyType, KeyUpdate, Keys, NewKey, NewToken, Pool,
    TenantUpdate,
};
use warpseal_server::Settings;

use crate::stored::{Site, config_as, connect_as, secret};
use crate::{SCHEME, digests, refusal, sign, wait_until};

fn set(operator: &mut Client, tenant: &str, quota: Option<u64>, disabled: Option<bool>) {
    let mut update = TenantUpdate::new(tenant);
    (update.quota, update.disabled) = (quota, disabled);
    operator.admin().update_tenant(update).unwrap();
}

#[test]
fn what_one_node_grants_holds_at_once_on_another_and_what_it_withdraws_within_a_second() {
    let site = Site::new();
    let (near, far) = (site.node("near"), site.node("far"));
    let operator = &mut site.operator(&near);
    for (tenant, code) in [
        ("revoked", Code::Unauthenticated),
        ("disabled", Code::Unauthenticated),
        ("key-disabled", Code::Forbidden),
    ] {
        let owner = &mut site.tenant(&near, tenant);
        owner.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
        let issued = site.issue(&near, tenant, &["sign"]);
        let [mut there, mut here] = [&far, &near].map(|node| connect_as(node, &secret(&issued)));
        there.run(&sign(1)).unwrap();
        owner.admin().rotate_key("one", None).unwrap();
        there.run(&Batch::sign(SCHEME, &KeyName::new("one").with_version(2), digests(1))).unwrap();
        here.run(&sign(1)).unwrap();

        match tenant {
            "revoked" => drop(operator.admin().revoke_token(&issued.description.id).unwrap()),
            "disabled" => set(operator, tenant, None, Some(true)),
            _ => {
                let mut update = KeyUpdate::new("one");
                update.disabled = Some(true);
                owner.admin().update_key(update).unwrap();
            }
        }
        let withdrawn = Instant::now();
        assert_eq!(refusal(here.run(&sign(1))).code, code);
        std::thread::sleep(Duration::from_secs(1).saturating_sub(withdrawn.elapsed()));
        assert_eq!(refusal(there.run(&sign(1))).code, code, "{tenant}");
        let anew = Client::connect(&config_as(&far, &secret(&issued)));
        assert_eq!(refusal(anew.and_then(|mut it| it.run(&sign(1)))).code, code);
    }
}

#[test]
fn a_token_expires_on_an_open_connection() {
    let site = Site::new();
    let node = site.node("node");
    let mut new = NewToken::new("default", ["verify".parse().unwrap()]);
    let usual = site.operator(&node).admin().create_token(new.clone()).unwrap().description;
    assert_eq!(usual.expires, Some(usual.created + 90 * 86_400));
    new.ttl = Some(3);
    let issued = site.operator(&node).admin().create_token(new).unwrap();
    let client = &mut connect_as(&node, &secret(&issued));
    assert_eq!(refusal(client.key("absent")).code, Code::UnknownKey);
    std::thread::sleep(Duration::from_secs(3));
    assert!(refusal(client.key("absent")).message.contains("expired"));
}

#[test]
fn a_deleted_tenants_tokens_do_not_reach_a_later_one_of_its_name() {
    let site = Site::new();
    let node = site.node("node");
    let (operator, old) = (&mut site.operator(&node), &mut site.tenant(&node, "name"));
    let token = secret(&site.issue(&node, "name", &["all"]));
    old.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    for held in ["name", "default"] {
        assert_eq!(refusal(operator.admin().delete_tenant(held)).code, Code::Conflict);
    }
    let mut update = KeyUpdate::new("one");
    update.deletable = Some(true);
    old.admin().update_key(update).unwrap();
    old.admin().delete_key("one").unwrap();
    operator.admin().delete_tenant("name").unwrap();

    site.tenant(&node, "name").admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    assert_eq!(refusal(old.run(&sign(1))).code, Code::Unauthenticated);
    assert_eq!(refusal(Client::connect(&config_as(&node, &token))).code, Code::Unauthenticated);
}

#[test]
fn a_quota_counts_items_by_their_cost_for_all_of_a_tenants_tokens() {
    let site = Site::new();
    let node = site.node("node");
    let [mut limited, mut free] = ["limited", "free"].map(|name| site.tenant(&node, name));
    for client in [&mut limited, &mut free] {
        client.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    }
    let token = secret(&site.issue(&node, "limited", &["use"]));
    let second = &mut connect_as(&node, &token);
    set(&mut site.operator(&node), "limited", Some(60), None);

    let verify =
        |items| Batch::verify(SCHEME, Keys::one("one"), digests(items), vec![[1; 64]; items]);
    assert_eq!(refusal(limited.run(&sign(61))).code, Code::TooLarge);
    assert_eq!(refusal(limited.run(&verify(11))).code, Code::TooLarge);
    limited.run(&verify(10)).unwrap();
    assert_eq!(refusal(second.run(&sign(60))).code, Code::OverQuota);
    free.run(&sign(600)).unwrap();

    // A client that waits gets just its quota.
    let patient = config_as(&node, &token).retry_for(Duration::from_secs(60));
    let (patient, start) = (&mut Client::connect(&patient).unwrap(), Instant::now());
    (0..6).for_each(|_| drop(patient.run(&sign(30)).unwrap()));
    assert!(start.elapsed() >= Duration::from_secs(2));
    // Making the key was 1,000 of them.
    wait_until(|| node.service().metrics().contains("units_total{tenant=\"limited\"} 1240\n"));
    set(&mut site.operator(&node), "limited", Some(0), None);
    limited.run(&sign(600)).unwrap();
}

#[test]
fn a_pool_splits_what_is_beyond_the_quota_and_keeps_the_order() {
    let site = Site::new();
    let node = site.node("node");
    let owner = &mut site.tenant(&node, "limited");
    owner.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    let inputs = digests(100);
    let sign = Batch::sign(SCHEME, Keys::one("one"), inputs.clone());
    let earlier = owner.run(&sign).unwrap().results;
    owner.admin().rotate_key("one", None).unwrap();
    let token = secret(&site.issue(&node, "limited", &["use"]));
    let config = config_as(&node, &token).retry_for(Duration::from_secs(60));
    let pool = Pool::connect(config).unwrap();

    set(&mut site.operator(&node), "limited", Some(60), None);
    assert_eq!(refusal(owner.run(&sign)).code, Code::TooLarge);
    let signed = pool.run(&sign).unwrap();
    assert_eq!((signed.results.len(), &signed.key_versions[..]), (100, &[2][..]));

    // Of each three signatures, one is by the first version, one by the second, and one is wrong.
    set(&mut site.operator(&node), "limited", Some(500), None);
    let choose = |item: usize| match item % 3 {
        0 => earlier.item(item).unwrap(),
        1 => signed.results.item(item).unwrap(),
        _ => &[1; 64],
    };
    let signatures: Column = (0..100).map(choose).collect();
    let verified = pool.run(&Batch::verify(SCHEME, Keys::one("one"), inputs, signatures)).unwrap();
    for item in 0..100 {
        assert_eq!(verified.key_version(item, 0), [Some(1), Some(2), None][item % 3]);
    }

    // One item that costs more than the quota can never run.
    set(&mut site.operator(&node), "limited", Some(5), None);
    let verify = Batch::verify(SCHEME, Keys::one("one"), digests(9), vec![[1; 64]; 9]);
    assert_eq!(refusal(pool.run(&verify)).code, Code::TooLarge);
}

#[test]
fn the_threads_of_a_pool_do_not_starve_each_other_of_the_quota() {
    let site = Site::new();
    let node = site.node("node");
    site.tenant(&node, "limited")
        .admin()
        .create_key(NewKey::generate("one", KeyType::P256))
        .unwrap();
    let token = secret(&site.issue(&node, "limited", &["use"]));
    let pool = Pool::connect(config_as(&node, &token).retry_for(Duration::from_secs(2))).unwrap();
    set(&mut site.operator(&node), "limited", Some(60), None);

    let sign = Batch::sign(SCHEME, Keys::one("one"), digests(55));
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| assert!(pool.run(&sign).unwrap().results.all_ok()));
        }
    });
}

#[test]
fn acts_count_against_the_quota_unless_they_revoke_or_are_an_operators() {
    let site = Site::new();
    let node = site.node("node");
    let (limited, operator) = (&mut site.tenant(&node, "limited"), &mut site.operator(&node));
    ["limited", "default"].iter().for_each(|tenant| set(operator, tenant, Some(500), None));
    let create = |client: &mut Client, index: u32| {
        client.admin().create_key(NewKey::generate(index.to_string(), KeyType::P256))
    };
    let own = limited.admin().describe_token(None).unwrap().id;
    // An act that costs more than the whole quota is still possible.
    wait_until(|| create(limited, 0).is_ok());
    let error = (1..100).find_map(|index| create(limited, index).err()).unwrap();
    assert_eq!(error.code(), Some(Code::OverQuota));
    (0..5).for_each(|index| drop(create(operator, index).unwrap()));
    limited.admin().revoke_token(&own).unwrap();
}

#[test]
fn more_tokens_and_connections_give_a_tenant_no_more_of_the_engine() {
    let (site, emulation) =
        (Site::new(), std::sync::Arc::<warpseal_gpu::testing::Emulation>::default());
    let engine = warpseal::Config::default().backend(warpseal::Backend::Gpu).lanes(1);
    let engine = engine.queue_time(Duration::from_nanos(1)).emulate(emulation.clone());
    let node = site.node_with(site.control_settings("node"), engine, crate::settings());
    let [mut greedy, mut modest] = ["greedy", "modest"].map(|name| site.tenant(&node, name));
    for client in [&mut greedy, &mut modest] {
        client.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
        client.key("one").unwrap();
    }
    let other_token = &mut connect_as(&node, &secret(&site.issue(&node, "greedy", &["use"])));

    let gate = emulation.gate.write();
    // These two are too large to be merged, so each is queued before the next request is read.
    greedy.send(&sign(100)).unwrap();
    wait_until(|| emulation.is_held());
    greedy.send(&sign(100)).unwrap();
    for items in [10, 100] {
        assert_eq!(refusal(greedy.run(&sign(items))).code, Code::Busy);
        assert_eq!(refusal(other_token.run(&sign(items))).code, Code::Busy);
    }
    modest.send(&sign(10)).unwrap();
    modest.key("one").unwrap();
    drop(gate);
    assert!(modest.receive().unwrap().1.unwrap().results.all_ok());
}

#[test]
fn an_operator_can_revoke_a_token_that_holds_all_of_its_own_tenants_memory() {
    let (site, settings) = (Site::new(), Settings { memory: 4 << 20, ..crate::settings() });
    let node = site.node_with(site.control_settings("node"), crate::stored::on_cpu(), settings);
    let (issued, operator) = (site.issue(&node, "default", &["sign"]), &mut site.operator(&node));
    let _hoarder = crate::Raw::hoarding(&node, &secret(&issued), operator);
    assert!(operator.admin().revoke_token(&issued.description.id).unwrap().revoked);
}
