//! The bodies of Transit, sent to a server in this process. An input is a byte that picks the path, a
//! byte that picks the key, and the body. The token may change nothing, so no input affects the next.
//!
//! No body gives a server error unasked, every reply is JSON, what a plain JSON parser refuses is
//! refused, a batch has a result for each item, and what is signed verifies.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use warpseal_server::{Keyring, Purpose, Server, Service, Settings};
use warpseal_wire::Address;

use crate::samples::{KEYS, engine};

const TOKEN: &str = "token";

/// A key's name stands for `*`.
const PATHS: [&str; 11] = [
    "sign/*",
    "verify/*",
    "verify",
    "encrypt/*",
    "decrypt/*",
    "agree/*",
    "keys/*",
    "keys/*/config",
    "keys/*/trim",
    "keys/*/import",
    "keys/*/set-certificate",
];

struct Site {
    connection: BufReader<UnixStream>,
    _server: Server,
}

static SITE: LazyLock<Mutex<Site>> = LazyLock::new(|| Site::new().into());

impl Site {
    /// Each key is named by its place among the samples.
    fn new() -> Self {
        let mut keyring = Keyring::default();
        for (index, key) in KEYS.iter().enumerate() {
            let purposes =
                [Purpose::SignAndDecrypt, Purpose::Sign, Purpose::Agree, Purpose::Decapsulate];
            let purpose = purposes.into_iter().find(|it| it.suits(key.key_type())).unwrap();
            keyring.add(&index.to_string(), key.clone().into(), purpose).unwrap();
        }
        let service = Service::new(engine(), keyring.into_control(&[TOKEN], false).unwrap());
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let http = vec![Address::Unix(socket.clone())];
        let settings = Settings { http, threads: 1, ..Settings::default() };
        let server = Server::start(service.unwrap(), settings).unwrap();
        Self { connection: BufReader::new(UnixStream::connect(socket).unwrap()), _server: server }
    }

    fn post(&mut self, path: &str, key: usize, body: &[u8]) -> (u16, Value) {
        let (path, len) = (path.replace('*', &key.to_string()), body.len());
        let head = format!(
            "POST /v1/transit/{path} HTTP/1.1\r\nX-Vault-Token: {TOKEN}\r\nContent-Length: {len}\r\n\r\n"
        );
        self.connection.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        let lines = (&mut self.connection).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut reply = vec![0; len.parse().unwrap()];
        self.connection.read_exact(&mut reply).unwrap();
        (head[0][9..12].parse().unwrap(), serde_json::from_slice(&reply).unwrap())
    }
}

pub fn check(input: &[u8]) -> bool {
    let [path, key, body @ ..] = input else { return false };
    let (path, key) = (PATHS[usize::from(*path) % PATHS.len()], usize::from(*key) % KEYS.len());
    let site = &mut *SITE.lock().unwrap();
    let (status, reply) = site.post(path, key, body);
    // A batch with a failed item has its results, and any status that the body asks for.
    if status != 200 && !reply["data"]["batch_results"].is_array() {
        assert!(matches!(status, 400 | 403) && reply["errors"][0].is_string(), "{status} {reply}");
        // A change is forbidden only once its body has been parsed.
        return status == 403;
    }
    let text = str::from_utf8(body).unwrap().trim();
    serde_json::from_str::<IgnoredAny>(text).unwrap();
    // A number may be too large for this parser, in a member that the server never reads.
    let Ok(mut request) = serde_json::from_str::<Value>(text) else { return true };
    let count = |list: &Value| list.as_array().map(Vec::len);
    assert_eq!(count(&request["batch_input"]), count(&reply["data"]["batch_results"]));

    if path == "sign/*" && reply["data"]["signature"].is_string() {
        request["signature"] = reply["data"]["signature"].clone();
        let only_to_verify = ["hmac", "cmac", "public_key", "recovery_id"];
        request.as_object_mut().unwrap().retain(|name, _| !only_to_verify.contains(&&**name));
        let (_, verdict) = site.post("verify/*", key, request.to_string().as_bytes());
        assert_eq!(verdict["data"]["valid"], true, "{verdict}");
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (site, mut seeds) = (&mut *SITE.lock().unwrap(), Vec::new());
    let (input, digest) = ("aGVsbG8=", BASE64_STANDARD.encode([1; 32]));
    let certificate = rcgen::generate_simple_self_signed(["a".into()]).unwrap().cert.pem();
    for (key, pem) in KEYS.iter().map(|key| key.public_key().to_pem()).enumerate() {
        let mut add = |path: &str, body: Value| {
            let (status, reply) = site.post(path, key, body.to_string().as_bytes());
            let path = PATHS.iter().position(|known| *known == path).unwrap();
            if status != 400 {
                seeds.push([&[path as u8, key as u8], body.to_string().as_bytes()].concat());
            }
            reply["data"].clone()
        };
        let signature = &add("sign/*", json!({"input": input, "key_version": 1}))["signature"];
        let item = json!({"input": input, "signature": signature, "reference": "a"});
        add("verify/*", json!({"batch_input": [item, {"input": 1}]}));
        add("verify", json!({"input": input, "signature": signature, "public_key": pem}));
        for options in [
            json!({"prehashed": true, "hash_algorithm": "sha2-256", "marshaling_algorithm": "jws"}),
            json!({"signature_algorithm": "pss", "salt_length": "hash"}),
            json!({"signature_algorithm": "ed25519ctx", "signature_context": input}),
            json!({"batch_input": [{"input": "", "key_version": 1, "signature_context": input}]}),
            json!({"deterministic": "true", "low_s": 1, "batch_input": [{"input": ""}]}),
        ] {
            let mut body = options;
            body["input"] = digest.clone().into();
            add("sign/*", body);
        }
        let sealed = add("encrypt/*", json!({"plaintext": input, "padding_scheme": "oaep"}));
        add("decrypt/*", json!({"ciphertext": sealed["ciphertext"]}));
        let items = json!([sealed, {"ciphertext": "vault:v1:", "context": input}]);
        add("decrypt/*", json!({"batch_input": items, "partial_failure_response_code": 207}));
        add("agree/*", json!({"peer_public_key": pem}));
        add("keys/*/import", json!({"public_key": pem, "purpose": "sign"}));
        if key == 0 {
            add(
                "keys/*",
                json!({"type": "ecdsa-p256", "exportable": true, "auto_rotate_period": 0}),
            );
            add("keys/*/config", json!({"min_decryption_version": 1, "hash_algorithm": "sm3"}));
            add("keys/*/trim", json!({"min_available_version": "1"}));
            add("keys/*/set-certificate", json!({"certificate_chain": certificate, "version": 1}));
        }
    }
    seeds
}
