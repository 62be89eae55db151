//! Whatever two tenants and any number of strangers do within the limits, a third tenant is served and
//! an operator can revoke. The neighbours here never let go, so being served at all shows it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use warpseal_client::{Batch, Client, Code, Column, Hash, Inputs, KeyUpdate, Keys, Scheme};
use warpseal_wire::FrameType;
use warpseal_wire::admin::Act;

use crate::support::raw::{Raw, header, post_with};
use crate::support::services::{Postgres, free_port};
use crate::support::usage::Usage;
use crate::support::{Node, Site};

const MIB: usize = 1 << 20;
const CONNECTIONS: usize = 64;
const STRANGERS: usize = 150;

fn tenant(site: &Site, name: &str) -> (Site, String) {
    site.local(&format!("tenant create {name}")).ok();
    site.local(&format!("key create k --type p256 --tenant {name}")).ok();
    let issued = site.local(&format!("token create --tenant {name} --allow all --json")).json();
    let mut own = Site::empty();
    own.token = issued["token"].as_str().unwrap().into();
    std::os::unix::fs::symlink(site.path("transit"), own.path("transit")).unwrap();
    (own, issued["id"].as_str().unwrap().into())
}

fn connect(node: &Node, site: &Site) -> Client {
    Client::connect(&node.config.clone().token(&site.token)).unwrap()
}

fn digests(items: usize) -> Inputs {
    Inputs::digests(Hash::Sha256, vec![[7; 32]; items])
}

/// A connection of the tenant's, unless there is no more room for it.
fn seat(node: &Node, site: &Site) -> Option<Raw> {
    let mut hello = Vec::new();
    warpseal_wire::encode_hello(&mut hello, 1, &site.token);
    let mut raw = Raw::open(node).send(&hello);
    (raw.frame().0 == FrameType::WELCOME).then_some(raw)
}

/// Takes every connection that it can get, and on them all the memory, and announces more.
fn hog(node: &Node, site: &Site) -> Vec<Raw> {
    let mut seats = Vec::from_iter(std::iter::from_fn(|| seat(node, site)).take(2 * CONNECTIONS));
    assert!((CONNECTIONS / 2..=CONNECTIONS).contains(&seats.len()), "{}", seats.len());
    let sizes = (0..12).flat_map(|halvings| [(16 * MIB) >> halvings; 2]);
    for (raw, len) in seats.iter_mut().zip(sizes) {
        raw.0.write_all(&[header(FrameType::BATCH, len), vec![0; len - 1]].concat()).unwrap();
    }
    for raw in &mut seats[24..] {
        raw.0.write_all(&header(FrameType::BATCH, 16 * MIB)).unwrap();
    }
    seats
}

fn holds_on(init_flags: &str) {
    let (mut site, tls) = (Site::new(init_flags), free_port());
    let certificate = site.renew_certificate();
    let [(first, first_id), (second, second_id), (third, _)] =
        ["first", "second", "third"].map(|name| tenant(&site, name));
    site.local("key create slow --type rsa-2048 --tenant first").ok();
    site.environment.push(("WARPSEAL_SERVER_CONNECTIONS", CONNECTIONS.to_string()));
    site.environment.push(("WARPSEAL_SERVER_MEMORY_BYTES", (64 * MIB).to_string()));
    let node = site.serve_with(&format!(
        "--listen 127.0.0.1:0 --monitor 127.0.0.1:0 --http unix:transit --threads 1 \
         --listen tls://127.0.0.1:{tls} --tls-cert tls.crt --tls-key tls.key"
    ));

    let mut slow = connect(&node, &first);
    slow.key("slow").unwrap();
    slow.send(&Batch::sign(Scheme::RsaPss, Keys::one("slow"), digests(10_000))).unwrap();
    let hogs = [hog(&node, &first), hog(&node, &second)];
    let head = format!("POST /v1/transit/sign/k HTTP/1.1\r\nA: {}", "a".repeat(60_000));
    let strangers = Vec::from_iter((0..STRANGERS).map(|_| {
        let mut http = UnixStream::connect(site.path("transit")).unwrap();
        let mut handshake = TcpStream::connect(("127.0.0.1", tls)).unwrap();
        let _ = (http.write_all(head.as_bytes()), handshake.write_all(&[22, 3, 1]));
        (http, handshake, Raw::open(&node), TcpStream::connect(&node.monitor).unwrap())
    }));

    // A stranger that is slow to show its token may have to give way too, and then tries again.
    let patient = |config: warpseal_client::Config| config.retry_for(Duration::from_secs(5));
    let over_tls = warpseal_client::Config::new(format!("tls://127.0.0.1:{tls}").parse().unwrap());
    for config in [node.config.clone(), over_tls.trust(certificate)] {
        let mut client = Client::connect(&patient(config).token(&third.token)).unwrap();
        let batch = Batch::sign(Scheme::EcdsaP256, Keys::one("k"), digests(4096));
        assert!(client.run(&batch).unwrap().results.all_ok());
    }
    let body = format!(r#"{{"input":""{}}}"#, " ".repeat(MIB));
    assert_eq!(crate::support::raw::post(&third, "sign/k", &body).0, 200);
    assert_eq!(node.get("/readyz").0, 200);
    let mut operator = Client::connect(&patient(node.config.clone())).unwrap();
    for id in [first_id, second_id] {
        assert!(operator.admin().revoke_token(&id).unwrap().revoked);
    }
    assert_eq!(
        slow.receive()
            .and_then(|it| it.1)
            .err()
            .map_or(Code::Unauthenticated, |it| it.code().unwrap()),
        Code::Unauthenticated
    );
    for mut raw in hogs.into_iter().flatten() {
        let closed = raw.0.read_to_end(&mut Vec::new()).map_err(|why| why.kind());
        assert!(matches!(closed, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{closed:?}");
    }
    let used = Usage::of(&node.child);
    assert!(used.mebibytes < 192.0, "{used:?}");
    drop(strangers);
}

#[test]
fn a_third_tenant_is_served_and_an_operator_can_revoke_on_sqlite() {
    holds_on("");
}

#[test]
fn a_third_tenant_is_served_and_an_operator_can_revoke_on_postgresql() {
    let postgres = Postgres::new();
    holds_on(&format!("--store {}", postgres.url()));
}

fn serving(memory: usize) -> (Site, Node, Site) {
    let mut site = Site::new("");
    let (own, _) = tenant(&site, "own");
    site.environment.push(("WARPSEAL_SERVER_MEMORY_BYTES", memory.to_string()));
    let node = site.serve_with(crate::support::raw::WITH_TRANSIT);
    (site, node, own)
}

#[test]
fn what_is_only_announced_takes_no_memory_and_a_body_without_the_right_is_not_waited_for() {
    let (site, node, mut own) = serving(128 * MIB);
    let _announcers = Vec::from_iter((0..32).map(|_| {
        let mut http = UnixStream::connect(site.path("transit")).unwrap();
        let token = format!("X-Vault-Token: {}\r\nContent-Length: {}", own.token, 16 * MIB);
        write!(http, "POST /v1/transit/sign/k HTTP/1.1\r\n{token}\r\n\r\n").unwrap();
        (http, Raw::greeted(&node, &own.token).send(&header(FrameType::BATCH, 16 * MIB)))
    }));
    let messages = Column::from_iter([vec![0; 15 * MIB]]);
    connect(&node, &own).sign("k", messages).unwrap();

    own.token = site.local("token create --tenant own --allow verify").ok().trim().into();
    let (status, body) = post_with(&own, "sign/k", "Content-Length: 16000000\r\n\r\n");
    assert!(status == 403 && body.contains("lacks the right sign"), "{status} {body}");
}

#[test]
fn a_reader_that_leaves_its_replies_unread_holds_up_no_act_of_its_tenant() {
    let (site, node, own) = serving(1024 * MIB);
    let mut client = connect(&node, &own);
    (0..200).for_each(|_| drop(client.admin().rotate_key("k", None).unwrap()));
    let mut show = Vec::new();
    Act::ShowKey { name: "k".into() }.encode(&mut show, 2);
    let deaf = [(); 3].map(|()| Raw::greeted(&node, &own.token).send(&show.repeat(600)));
    // Until the server has stopped, because the sockets are full.
    crate::support::wait_until(|| {
        let before = Usage::of(&node.child).seconds;
        std::thread::sleep(Duration::from_millis(500));
        Usage::of(&node.child).seconds - before < 0.03
    });
    let mut update = KeyUpdate::new("k");
    update.disabled = Some(true);
    client.admin().update_key(update).unwrap();
    // They would have had to be cut off first.
    assert_eq!(node.metric("connections"), 4.0, "{}", site.text("server.log"));
    drop(deaf);
}
