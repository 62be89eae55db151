//! The Transit front, through plain HTTP. tests/clients/ has the real programs.

mod lattice;
mod members;
mod symmetric;
mod texts;
mod verdicts;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use warpseal::{Backend, Engine, KeyType, PrivateKey};
use warpseal_client::{Address, NewToken};
use warpseal_server::{Keyring, Server, Service, Settings};

use crate::{TOKEN, connect, key, loopback, settings, start_gated, wait_until};

pub struct Http {
    pub stream: BufReader<TcpStream>,
    pub token: String,
}

pub fn with_http() -> Settings {
    Settings { http: vec![loopback()], ..settings() }
}

/// With no keys, and an operator's token.
pub fn start_empty(settings: Settings) -> Server {
    let engine = Engine::new(warpseal::Config::default().backend(Backend::Cpu)).unwrap();
    let control = Keyring::default().into_control(&[TOKEN], true).unwrap();
    Server::start(Service::new(engine, control).unwrap(), settings).unwrap()
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// This member of each result of a batch.
fn each(data: &Value, member: &str) -> Value {
    data["batch_results"].as_array().unwrap().iter().map(|result| result[member].clone()).collect()
}

impl Http {
    pub fn open(server: &Server) -> Self {
        Self::to(&server.http_addresses()[0])
    }

    pub fn to(address: &Address) -> Self {
        let Address::Tcp(host, port) = address else { panic!("not plain TCP") };
        let stream = TcpStream::connect((&**host, *port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream: BufReader::new(stream), token: TOKEN.into() }
    }

    pub fn head(&self, call: &str) -> String {
        let (method, path) = call.split_once(' ').unwrap();
        format!("{method} /v1/{path} HTTP/1.1\r\nHost: a\r\nX-Vault-Token: {}\r\n", self.token)
    }

    pub fn send(&mut self, call: &str, body: &[u8]) -> &mut Self {
        let head = format!("{}Content-Length: {}\r\n\r\n", self.head(call), body.len());
        self.stream.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        self
    }

    /// An error comes without its id, so that two can be compared.
    pub fn reply(&mut self) -> (u16, Value) {
        let (status, _, mut body) = self.whole_reply();
        if body["errors"][0].is_string() {
            body.as_object_mut().unwrap().remove("request_id").unwrap();
        }
        (status, body)
    }

    /// With its head, a header to a line.
    pub fn whole_reply(&mut self) -> (u16, String, Value) {
        let lines = (&mut self.stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
        let mut body = vec![0; len.parse().unwrap()];
        self.stream.read_exact(&mut body).unwrap();
        let body =
            if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
        (head[0][9..12].parse().unwrap(), head.join("\n"), body)
    }

    pub fn call(&mut self, call: &str, body: Value) -> (u16, Value) {
        self.send(call, body.to_string().as_bytes()).reply()
    }

    #[track_caller]
    pub fn data(&mut self, call: &str, body: Value) -> Value {
        let (status, mut reply) = self.call(call, body);
        assert!(status == 200 || status == 204, "{call}: {reply}");
        reply["data"].take()
    }

    /// Those of a call that succeeds, one to a line.
    #[track_caller]
    fn warnings(&mut self, call: &str, body: Value) -> String {
        let (status, reply) = self.call(call, body);
        assert_eq!(status, 200, "{call}: {reply}");
        let warnings = reply["warnings"].as_array().into_iter().flatten();
        Vec::from_iter(warnings.map(|warning| warning.as_str().unwrap())).join("\n")
    }

    #[track_caller]
    pub fn refused(&mut self, call: &str, body: Value, (status, cause): (u16, &str)) {
        let reply = self.call(call, body);
        assert!(
            reply.0 == status && reply.1["errors"].to_string().contains(cause),
            "{call}: {reply:?}"
        );
    }
}

#[test]
fn three_bad_items_among_ten_thousand_fail_alone() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    http.data("POST transit/keys/k", json!({"type": "ecdsa-p256"}));
    let digest = |index: usize| base64(index.to_le_bytes().repeat(4));
    let mut items: Vec<_> =
        (0..10_000).map(|i| json!({"input": digest(i), "reference": i.to_string()})).collect();
    items[0]["input"] = base64("short").into();
    items[4000]["input"] = "!".into();
    items[9999]["input"] = Value::Null;
    let causes =
        [(0, "digest's length"), (4000, "input is not Base64"), (9999, "there is no input")];

    let signed = http.data(
        "PUT transit//sign/k",
        json!({"prehashed": "true", "input": null, "batch_input": items}),
    );
    let signed = signed["batch_results"].as_array().unwrap();
    assert_eq!(signed.iter().filter(|result| result["signature"].is_string()).count(), 9997);
    assert!(signed.iter().map(|it| &it["reference"]).eq(items.iter().map(|it| &it["reference"])));
    for (index, cause) in causes {
        assert!(signed[index]["error"].as_str().unwrap().contains(cause), "{}", signed[index]);
    }
    items
        .iter_mut()
        .zip(signed)
        .for_each(|(item, result)| item["signature"] = result["signature"].clone());
    items[7]["input"] = digest(8).into();
    items[8]["signature"] =
        signed[8]["signature"].as_str().unwrap().replace("vault:v1", "vault:v2").into();
    let checked =
        http.data("POST transit/verify/k", json!({"prehashed": true, "batch_input": items}));
    let wrong = checked["batch_results"]
        .as_array()
        .unwrap()
        .iter()
        .zip(0..)
        .filter(|(it, _)| it["valid"] != true);
    let wrong: Vec<_> = wrong.map(|(result, index)| (index, result["error"].is_string())).collect();
    assert_eq!(wrong, [(0, true), (7, false), (8, true), (4000, true), (9999, true)]);
}

#[test]
fn every_key_type_does_what_it_is_for() {
    let server = start_empty(with_http());
    let (http, input) = (&mut Http::open(&server), base64("text"));
    let curves = [
        "ecdsa-p224",
        "ecdsa-p384",
        "ecdsa-p521",
        "ecdsa-secp256k1",
        "ecdsa-brainpoolp256r1",
        "eckcdsa-p256",
    ];
    for name in curves.into_iter().chain(["sm2", "ed25519", "rsa-2048"]) {
        let key = http.data(&format!("POST transit/keys/{name}"), json!({"type": name}));
        assert_eq!(key["type"], name);
        for marshaling in ["asn1", "jws"] {
            let mut request = json!({"input": input, "marshaling_algorithm": marshaling});
            let signed = http.data(&format!("POST transit/sign/{name}"), request.clone());
            assert_eq!(signed["recovery_id"].is_number(), name == "ecdsa-secp256k1");
            request["signature"] = signed["signature"].clone();
            assert_eq!(
                http.data(&format!("POST transit/verify/{name}"), request.clone())["valid"],
                true
            );
            (request["public_key"], request["type"]) =
                (key["keys"]["1"]["public_key"].clone(), name.into());
            assert_eq!(http.data("POST transit/verify", request.clone())["valid"], true);
            request["input"] = "".into();
            assert_eq!(http.data("POST transit/verify", request)["valid"], false);
        }
    }
    http.data("POST transit/keys/box", json!({"type": "sm2", "purpose": "decrypt"}));
    for name in ["box", "rsa-2048"] {
        let sealed =
            http.data(&format!("POST transit/encrypt/{name}"), json!({"plaintext": input}));
        let items = json!([{"ciphertext": format!("vault:v1:{}", base64([1; 256]))}, sealed, 5]);
        let body = json!({"batch_input": items, "partial_failure_response_code": 200});
        let opened = http.data(&format!("POST transit/decrypt/{name}"), body);
        let [bad, good, odd] = [0, 1, 2].map(|index| &opened["batch_results"][index]);
        assert!(
            bad["error"].is_string() && good["plaintext"] == input && odd["error"].is_string(),
            "{opened}"
        );
    }
    for (name, key_type) in [("x25519", KeyType::X25519), ("ecdh-p256", KeyType::P256)] {
        let [a, b] = ["a", "b"]
            .map(|it| http.data(&format!("POST transit/keys/{name}{it}"), json!({"type": name})));
        let mut agree = |own, peer: &Value| {
            http.data(&format!("POST transit/agree/{name}{own}"), json!({"peer_public_key": peer}))
        };
        let secret = agree("a", &b["keys"]["1"]["public_key"]);
        assert_eq!(agree("b", &a["keys"]["1"]["public_key"]), secret);
        let raw = base64(PrivateKey::generate(key_type).unwrap().public_key().as_bytes());
        assert_ne!(agree("a", &raw.into())["shared_secret"], secret["shared_secret"]);
    }
}

#[test]
fn what_is_not_offered_or_not_sound_is_refused_by_name() {
    let server = start_empty(with_http());
    let (http, p256) = (&mut Http::open(&server), json!({"type": "ecdsa-p256"}));
    let first = http.data("POST transit/keys/k", p256.clone());
    assert_eq!(http.data("POST transit/keys/k", p256), first);
    for (call, body, due) in [
        ("POST transit/keys/k", json!({"type": "ed25519"}), (400, "exists as another type")),
        ("POST transit/keys/n", json!({"type": "ecdsa-p192"}), (400, "not offered")),
        (
            "POST transit/keys/n",
            json!({"type": "ed25519", "derived": true}),
            (400, "cannot be derived"),
        ),
        ("POST transit/keys/a%20b", json!({"type": "ed25519"}), (400, "a key name is")),
        ("POST transit/keys/k/config", json!({"exportable": true}), (400, "never changes")),
        ("POST transit/sign/k", json!({}), (400, "there is no input")),
        (
            "POST transit/sign/k",
            json!({"input": "AAAAAAA=", "prehashed": true}),
            (400, "digest's length"),
        ),
        ("POST transit/sign/k/sha1", json!({"input": ""}), (400, "only to verify")),
        ("POST transit/sign/n", json!({"input": ""}), (400, "there is no key")),
        ("POST transit/encrypt/k", json!({"plaintext": ""}), (400, "may only sign")),
        ("POST transit/cmac/k", json!({"input": ""}), (400, "not offered")),
        (
            "POST transit/verify",
            json!({"public_key": *key(1).to_pkcs8_pem()}),
            (400, "not one PUBLIC KEY"),
        ),
        ("GET transit/export/signing-key/k", Value::Null, (400, "exportable")),
        ("DELETE transit/keys/k", Value::Null, (400, "guarded")),
        ("GET transit/keys/n", Value::Null, (404, "there is no key")),
        ("GET secret/data/a", Value::Null, (404, "no such path")),
        ("GET transit/sign/k", Value::Null, (405, "another method")),
    ] {
        Http::open(&server).refused(call, body, due);
    }
}

#[test]
fn tokens_rights_tenants_and_quotas_hold_as_in_the_native_protocol() {
    let server = start_empty(with_http());
    Http::open(&server)
        .data("POST transit/keys/k", json!({"type": "ecdsa-p256", "exportable": true}));
    let mut operator = connect(&server);
    operator.admin().create_tenant("other", None).unwrap();
    let [stranger, verifier] =
        [("other", "all"), ("default", "verify:j")].map(|(tenant, grant)| {
            let issued =
                operator.admin().create_token(NewToken::new(tenant, [grant.parse().unwrap()]));
            issued.unwrap().token.unwrap().expose().to_owned()
        });
    let open = |token: &str| Http { token: token.into(), ..Http::open(&server) };
    let body = json!({
        "input": "", "plaintext": "", "type": "ed25519", "min_available_version": 1,
        "public_key": key(1).public_key().to_pem(), "certificate_chain": "-----BEGIN CERTIFICATE-----AAAA",
    });
    let uses =
        ["sign", "verify", "encrypt", "decrypt", "agree"].map(|it| format!("POST transit/{it}/k"));
    let changes = ["config", "rotate", "trim", "import_version"]
        .map(|it| format!("POST transit/keys/k/{it}"));
    let others =
        ["GET transit/keys/k", "DELETE transit/keys/k", "GET transit/export/signing-key/k"];
    for call in uses.iter().chain(&changes).map(String::as_str).chain(others) {
        let absent = if call.starts_with("GET") { 404 } else { 400 };
        let taken = match call.rsplit('/').next().unwrap() {
            "trim" => json!({"min_available_version": 1}),
            "import_version" => json!({"public_key": body["public_key"]}),
            _ => Value::Null,
        };
        open(&stranger).refused(call, taken, (absent, "there is no key"));
        open(&verifier).refused(call, body.clone(), (403, "lacks the right"));
        open("wrong").refused(call, body.clone(), (403, "not valid"));
        open("").refused(call, body.clone(), (403, "token is needed"));
    }
    for call in [
        "LIST transit/keys",
        "GET transit/jwks",
        "GET transit/wrapping_key",
        "POST transit/keys/k/set-certificate",
        "POST transit/keys/n",
        "POST transit/keys/n/import",
    ] {
        open(&verifier).refused(call, body.clone(), (403, "lacks the right"));
    }

    let http = &mut open(&stranger);
    assert_eq!(http.call("LIST transit/keys", Value::Null), (404, json!({"errors": []})));
    assert_eq!(http.call("GET transit/jwks", Value::Null).1, json!({"keys": []}));
    http.data("POST transit/keys/own", json!({"type": "ed25519"}));
    let mut update = warpseal_client::TenantUpdate::new("other");
    update.quota = Some(10);
    operator.admin().update_tenant(update).unwrap();
    let batch = json!({"batch_input": vec![json!({"input": ""}); 10]});
    wait_until(|| http.call("POST transit/sign/own", batch.clone()).0 == 429);
    http.data("POST auth/token/revoke-self", Value::Null);
    http.refused("GET auth/token/lookup-self", Value::Null, (403, "revoked"));
    assert_eq!(open("").call("GET sys/health", Value::Null).1["sealed"], false);
}

#[test]
fn single_requests_of_many_connections_share_a_launch() {
    let (server, emulation) = start_gated(warpseal::Config::default(), with_http());
    let (gate, body) = (emulation.gate.write(), br#"{"input": "AAAA"}"#);
    let mut all: Vec<_> = (0..20).map(|_| Http::open(&server)).collect();
    all.iter_mut().for_each(|http| _ = http.send("POST transit/sign/one", body));
    wait_until(|| server.service().metrics().contains("units_total{tenant=\"default\"} 20"));
    drop(gate);
    assert!(all.iter_mut().all(|http| http.reply().1["data"]["signature"].is_string()));
    let device = server.service().engine().devices().remove(0);
    assert!(device.items == 20 && device.launches <= 2, "{device:?}");
}

#[test]
fn a_request_under_way_is_answered_when_the_server_stops() {
    let (server, emulation) = start_gated(warpseal::Config::default(), with_http());
    let (gate, mut http, mut idle) =
        (emulation.gate.write(), Http::open(&server), Http::open(&server));
    idle.data("GET auth/token/lookup-self", Value::Null);
    http.send("POST transit/sign/one", br#"{"input": ""}"#);
    wait_until(|| emulation.is_held());
    let stopping = std::thread::spawn(move || drop(server));
    assert_eq!(idle.stream.read(&mut [0]).unwrap(), 0);
    drop(gate);
    assert_eq!(http.reply().0, 200);
    stopping.join().unwrap();
}
