//! Work that was accepted, and whose token, key or client then goes.

use std::io::{Read, Write};
use std::sync::Arc;

use serde_json::json;
use warpseal::{Backend, KeyType};
use warpseal_client::{Client, Code, KeyUpdate, NewKey, TenantUpdate, TokenUpdate};
use warpseal_gpu::testing::Emulation;
use warpseal_server::{Server, Settings};

use crate::stored::{Site, connect_as, secret};
use crate::transit::{Http, with_http};
use crate::{Raw, frame, header, refusal, sign, wait_until};

struct Gated {
    node: Server,
    emulation: Arc<Emulation>,
    operator: Client,
    site: Site,
}

fn gated(settings: Settings) -> Gated {
    let (site, emulation) = (Site::new(), Arc::new(Emulation::default()));
    let engine = warpseal::Config::default().backend(Backend::Gpu).lanes(1);
    let engine = engine.emulate(emulation.clone());
    let node = site.node_with(site.control_settings("node"), engine, settings);
    Gated { operator: site.operator(&node), node, emulation, site }
}

fn create(client: &mut Client, name: &str) {
    client.admin().create_key(NewKey::generate(name, KeyType::P256)).unwrap();
    update(client, name, |it| it.deletable = Some(true));
}

fn update(client: &mut Client, name: &str, change: impl FnOnce(&mut KeyUpdate)) {
    let mut update = KeyUpdate::new(name);
    change(&mut update);
    client.admin().update_key(update).unwrap();
}

/// A body that is short, and one that is worked on apart.
fn bodies() -> [Vec<u8>; 2] {
    [0, 200_000].map(|spaces| (json!({"input": ""}).to_string() + &" ".repeat(spaces)).into())
}

#[test]
fn nothing_is_released_once_a_token_or_a_key_is_withdrawn() {
    let Gated { node, emulation, operator, site } = &mut gated(with_http());
    for (way, code) in [
        ("revoke", Some(Code::Unauthenticated)),
        ("close", Some(Code::Unauthenticated)),
        ("narrow", Some(Code::Forbidden)),
        ("disable", Some(Code::Forbidden)),
        ("retire", Some(Code::Forbidden)),
        ("delete", Some(Code::UnknownKey)),
        ("replace", Some(Code::UnknownKey)),
        ("rotate", None),
    ] {
        // Either the work is still held when the refusal is due, or it ends right after the change.
        for is_held in [true, false] {
            let tenant = format!("{way}-{is_held}");
            let owner = &mut site.tenant(node, &tenant);
            create(owner, "one");
            let issued = site.issue(node, &tenant, &["sign"]);
            let mut client = connect_as(node, &secret(&issued));
            client.run(&sign(1)).unwrap();

            let mut gate = Some(emulation.gate.write());
            (0..3).for_each(|_| _ = client.send(&sign(5)).unwrap());
            let mut callers = bodies().map(|body| {
                let mut http = Http { token: secret(&issued), ..Http::open(node) };
                http.send("POST transit/sign/one", &body);
                http
            });
            let accepted = format!("tenant_units_total{{tenant=\"{tenant}\"}}");
            let spent = || {
                let metrics = node.service().metrics();
                metrics.lines().find_map(|it| it.strip_prefix(&accepted).map(String::from))
            };
            wait_until(|| {
                let before = spent();
                std::thread::sleep(std::time::Duration::from_millis(100));
                emulation.is_held() && spent() == before
            });
            match way {
                "revoke" => drop(operator.admin().revoke_token(&issued.description.id).unwrap()),
                "narrow" => {
                    let mut update = TokenUpdate::new(&issued.description.id);
                    update.allow = Some(vec!["sign:other".parse().unwrap()]);
                    operator.admin().update_token(update).unwrap();
                }
                "close" => {
                    let mut update = TenantUpdate::new(&tenant);
                    update.disabled = Some(true);
                    operator.admin().update_tenant(update).unwrap();
                }
                "disable" => update(owner, "one", |it| it.disabled = Some(true)),
                "delete" | "replace" => owner.admin().delete_key("one").unwrap(),
                _ => drop(owner.admin().rotate_key("one", None).unwrap()),
            }
            match way {
                "retire" => update(owner, "one", |it| it.min_version = Some(2)),
                "replace" => create(owner, "one"),
                _ => {}
            }
            gate.take_if(|_| !is_held || code.is_none());
            for _ in 0..3 {
                let reply = client.receive().and_then(|(_, reply)| reply);
                assert_eq!(reply.err().map(|it| refusal::<()>(Err(it)).code), code, "{tenant}");
                if code == Some(Code::Unauthenticated) {
                    break;
                }
            }
            for http in &mut callers {
                let (status, reply) = http.reply();
                assert_eq!(status == 200, code.is_none(), "{tenant}: {reply}");
            }
        }
    }
}

#[test]
fn the_work_of_a_client_that_has_left_is_dropped() {
    let mut settings = with_http();
    settings.limits.in_flight = 2;
    let Gated { node, emulation, operator, site } =
        &mut gated(Settings { monitor: Some("127.0.0.1:0".into()), ..settings });
    create(operator, "one");
    operator.run(&sign(1)).unwrap();
    let gate = emulation.gate.write();
    operator.send(&sign(1)).unwrap();
    wait_until(|| emulation.is_held());

    // The second has so many in flight that the server no longer reads from it.
    for requests in [1, 3] {
        let mut raw = Raw::greeted_as(node, &site.operator);
        (0..requests).for_each(|id| _ = raw.send(&frame(2 + id, &sign(50))));
    }
    for body in bodies() {
        Http { token: site.operator.clone(), ..Http::open(node) }
            .send("POST transit/sign/one", &body);
    }
    wait_until(|| {
        let mut monitor = std::net::TcpStream::connect(node.monitor_address().unwrap()).unwrap();
        monitor.write_all(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        let metrics = std::io::read_to_string(monitor).unwrap();
        metrics.contains("warpseal_connections 1\n") && metrics.contains("code=\"timed_out\"} 2\n")
    });
    drop(gate);
    operator.receive().unwrap().1.unwrap();
    operator.run(&sign(1)).unwrap();
    assert_eq!(node.service().engine().devices()[0].items, 3);
}

#[test]
fn a_revoked_tokens_connections_are_closed() {
    let Gated { node, operator, site, .. } = &mut gated(with_http());
    let issued = site.issue(node, "default", &["sign"]);
    let token = secret(&issued);
    let (mut idle, mut sending) = (Raw::greeted_as(node, &token), Raw::greeted_as(node, &token));
    sending.send(&header(2, 1 << 20, 2));
    let [mut idle_http, mut sending_http] = [(); 2].map(|()| {
        let mut http = Http { token: token.clone(), ..Http::open(node) };
        http.data("GET auth/token/lookup-self", json!(null));
        http
    });
    let head = sending_http.head("POST transit/sign/one") + "Content-Length: 100000\r\n\r\n";
    sending_http.stream.get_mut().write_all(head.as_bytes()).unwrap();

    operator.admin().revoke_token(&issued.description.id).unwrap();
    for raw in [&mut idle, &mut sending] {
        assert!(raw.refusal() == (0, Code::Unauthenticated) && raw.is_closed());
    }
    assert_eq!(sending_http.reply().0, 403);
    for http in [&mut idle_http, &mut sending_http] {
        assert_eq!(http.stream.read(&mut [0]).unwrap(), 0);
    }
}
