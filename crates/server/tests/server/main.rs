//! A server on loopback, through the client and through raw frames.

mod audit;
mod buffers;
mod certificates;
mod deletions;
mod evidence;
mod isolation;
mod key_life;
mod key_versions;
mod limits;
mod logins;
mod merging;
mod merging_over_http;
mod refusals;
mod retries;
mod rotation;
mod shutdown;
mod stored;
mod symmetric;
mod tenants;
mod transit;
mod transit_limits;
mod withdrawal;

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpseal::{Backend, Engine, KeyType, PrivateKey};
use warpseal_client::{
    Address, Batch, Client, Code, Column, Config, Error, Hash, Inputs, KeyName, Keys, Refusal,
    Scheme, SignatureFormat, Status,
};
use warpseal_gpu::testing::Emulation;
use warpseal_server::{Keyring, Purpose, Server, Service, Settings, Tls};
use warpseal_wire::{FrameType, HEADER_LEN, Header};

const SCHEME: Scheme = Scheme::EcdsaP256;
const TOKEN: &str = "the first token";
const OTHER_TOKEN: &str = "the second token";

fn loopback() -> Address {
    "127.0.0.1:0".parse().unwrap()
}

fn settings() -> Settings {
    Settings { listen: vec![loopback()], threads: 2, ..Settings::default() }
}

fn key(byte: u8) -> PrivateKey {
    PrivateKey::from_bytes(KeyType::P256, &[byte; 32]).unwrap()
}

fn try_start(
    engine: warpseal::Config,
    settings: Settings,
) -> Result<Server, warpseal_server::Error> {
    let mut keyring = Keyring::default();
    keyring.add("one", key(1).into(), Purpose::Sign)?;
    keyring.add("two", key(2).into(), Purpose::Sign)?;
    keyring.add("public", key(1).public_key().clone().into(), Purpose::Sign)?;
    keyring.add("exchange", key(3).into(), Purpose::Agree)?;
    let sm2 = |byte| PrivateKey::from_bytes(KeyType::Sm2, &[byte; 32]).unwrap().into();
    keyring.add("sm2", sm2(1), Purpose::Sign)?;
    keyring.add("sm2-agree", sm2(2), Purpose::Agree)?;
    keyring.add("sm2-decrypt", sm2(3), Purpose::Decrypt)?;
    let engine = Engine::new(engine).unwrap();
    engine.prepare(SCHEME).unwrap();
    Server::start(
        Service::new(engine, keyring.into_control(&[TOKEN, OTHER_TOKEN], false)?)?,
        settings,
    )
}

fn start(settings: Settings) -> Server {
    try_start(warpseal::Config::default().backend(Backend::Cpu), settings).unwrap()
}

/// A server whose work can be held at the gate of an emulated device.
fn start_gated(engine: warpseal::Config, settings: Settings) -> (Server, Arc<Emulation>) {
    let emulation = Arc::new(Emulation::default());
    let engine = engine.backend(Backend::Gpu).lanes(1).emulate(emulation.clone());
    (try_start(engine, settings).unwrap(), emulation)
}

fn config(server: &Server) -> Config {
    Config::new(server.addresses()[0].clone()).token(TOKEN).retry_for(Duration::ZERO)
}

fn connect(server: &Server) -> Client {
    Client::connect(&config(server)).unwrap()
}

fn digests(count: usize) -> Inputs {
    Inputs::digests(Hash::Sha256, (0..count).map(|i| [i as u8; 32]).collect::<Vec<_>>())
}

fn sign(count: usize) -> Batch {
    Batch::sign(SCHEME, Keys::one("one"), digests(count))
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Refusal {
    match outcome {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A connection that can send anything.
struct Raw(TcpStream);

impl Raw {
    fn open(server: &Server) -> Self {
        let Address::Tcp(host, port) = &server.addresses()[0] else { panic!("not plain TCP") };
        let stream = TcpStream::connect((&**host, *port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(stream)
    }

    fn greeted(server: &Server) -> Self {
        Self::greeted_as(server, TOKEN)
    }

    fn greeted_as(server: &Server, token: &str) -> Self {
        let (mut raw, mut hello) = (Self::open(server), Vec::new());
        warpseal_wire::encode_hello(&mut hello, 1, token);
        assert_eq!(raw.send(&hello).frame().0.frame_type, FrameType::WELCOME);
        raw
    }

    /// One that holds 2 MiB, all of its tenant's memory, as `client` finds. A request of that client's
    /// can get in first, and then it takes another attempt.
    fn hoarding(server: &Server, token: &str, client: &mut Client) -> Self {
        let mut hoarder = None;
        wait_until(|| {
            let mut frames = Vec::new();
            warpseal_wire::encode_hello(&mut frames, 1, token);
            frames.extend(header(2, 2 << 20, 2));
            frames.resize(frames.len() + (2 << 20) - 1, 0);
            hoarder.insert(Self::open(server)).send(&frames).frame();
            std::thread::sleep(Duration::from_millis(20));
            client.run(&sign(1)).is_err_and(|error| error.is_busy())
        });
        hoarder.unwrap()
    }

    fn send(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write_all(bytes).unwrap();
        self
    }

    fn frame(&mut self) -> (Header, Vec<u8>) {
        let mut header = [0; HEADER_LEN];
        self.0.read_exact(&mut header).unwrap();
        let header = Header::peek(&header).unwrap().unwrap();
        let mut body = vec![0; header.len];
        self.0.read_exact(&mut body).unwrap();
        (header, body)
    }

    fn refusal(&mut self) -> (u64, Code) {
        let (header, body) = self.frame();
        assert_eq!(header.frame_type, FrameType::REFUSAL);
        (header.id, Refusal::decode(body.into()).unwrap().code)
    }

    fn is_closed(&mut self) -> bool {
        matches!(self.0.read(&mut [0]), Ok(0))
    }
}

fn header(frame_type: u8, len: u32, id: u64) -> Vec<u8> {
    [&[b'W', b'S', 1, frame_type][..], &len.to_le_bytes(), &id.to_le_bytes()].concat()
}

fn frame(id: u64, batch: &Batch) -> Vec<u8> {
    let mut frame = Vec::new();
    warpseal_wire::encode_batch(&mut frame, id, batch);
    frame
}

fn identity() -> (String, Tls) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    (
        made.cert.pem(),
        Tls::new(
            made.cert.pem().as_bytes(),
            made.signing_key.serialize_pem().as_bytes(),
            None,
            Default::default(),
        )
        .unwrap(),
    )
}

#[test]
fn every_transport_signs_and_verifies() {
    let (folder, (certificate, tls)) = (tempfile::tempdir().unwrap(), identity());
    let socket = folder.path().join("socket");
    let listen =
        vec![loopback(), "tls://127.0.0.1:0".parse().unwrap(), Address::Unix(socket.clone())];
    let server = start(Settings { listen, tls: Some(tls), ..settings() });
    for address in server.addresses() {
        let client =
            &mut Client::connect(&Config::new(address.clone()).token(TOKEN).trust(&*certificate))
                .unwrap();
        assert_eq!(client.key("two").unwrap().public_key, *key(2).public_key());
        for items in [0, 1, 3000] {
            let indices: Vec<_> = (0..items as u32).map(|i| i % 2).collect();
            let keys =
                Keys::indexed([KeyName::new("one"), KeyName::new("two").with_version(1)], indices);
            let signed = client
                .run(
                    &Batch::sign(SCHEME, keys, digests(items))
                        .signature_format(SignatureFormat::Der),
                )
                .unwrap();
            assert_eq!(signed.key_versions, [1, 1]);

            let own_keys: Column =
                [key(1).public_key().as_bytes()].iter().cycle().take(items).collect();
            for keys in [Keys::one("public"), Keys::per_item(own_keys)] {
                let verify =
                    Batch::verify(SCHEME, keys, digests(items), signed.results.values().clone());
                let verdicts =
                    client.run(&verify.signature_format(SignatureFormat::Der)).unwrap().results;
                assert!(
                    verdicts
                        .statuses()
                        .eq((0..items).map(|i| [Status::Ok, Status::InvalidSignature][i % 2]))
                );
            }
        }
    }
    drop(server);
    assert!(!socket.exists());
}

#[test]
fn a_long_pipeline_is_answered_by_id() {
    let (certificate, tls) = identity();
    let mut settings = Settings {
        listen: vec!["tls://127.0.0.1:0".parse().unwrap()],
        tls: Some(tls),
        ..settings()
    };
    settings.limits.in_flight = 4;
    let server = start(settings);
    let client = &mut Client::connect(&config(&server).trust(certificate)).unwrap();
    // Far more, both ways, than the sockets hold. Items that expire cost nothing.
    let mut sizes = HashMap::new();
    for items in (0..400).map(|request| 1 + request * 37 % 4000) {
        sizes.insert(client.send(&sign(items).deadline(Instant::now())).unwrap(), items);
    }
    assert!(client.run(&sign(2)).unwrap().results.all_ok());
    while !sizes.is_empty() {
        let (id, reply) = client.receive().unwrap();
        assert!(
            reply.unwrap().results.statuses().eq(vec![Status::Expired; sizes.remove(&id).unwrap()])
        );
    }
    assert!(matches!(client.receive(), Err(Error::Usage(_))));
}

#[test]
fn a_reply_overtakes_one_that_is_still_computed() {
    let (server, emulation) = start_gated(warpseal::Config::default(), settings());
    let (client, gate) = (&mut connect(&server), emulation.gate.write());
    let (slow, quick) = (client.send(&sign(5)).unwrap(), client.send(&sign(0)).unwrap());
    assert_eq!(client.receive().unwrap().0, quick);
    drop(gate);
    assert_eq!(client.receive().unwrap().0, slow);
}

/// Sends the bytes that docs/protocol.md shows, and expects those that it shows.
#[test]
fn the_documented_exchange_is_real() {
    let page = include_str!("../../../../docs/protocol.md");
    let example = page.split("```text\n").last().unwrap().split("```").next().unwrap();
    let server = start(settings());
    let (mut raw, mut lines) = (Raw::open(&server), 0);
    for line in example.lines().filter(|line| !line.is_empty()) {
        let bytes = hex::decode(line[1..].split('#').next().unwrap().replace(' ', "")).unwrap();
        if line.starts_with('>') {
            raw.send(&bytes);
        } else {
            let mut found = vec![0; bytes.len()];
            raw.0.read_exact(&mut found).unwrap();
            assert_eq!(hex::encode(found), hex::encode(bytes), "{line}");
            lines += 1;
        }
    }
    assert!(lines >= 8);
}
