//! Single requests to the two fronts over HTTP share launches, as native ones do.

use std::io::Write;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use serde_json::{Value, json};
use warpseal::{Backend, Engine, Tier};
use warpseal_client::NewToken;
use warpseal_server::{Keyring, Purpose, Server, Service, Settings};

use crate::merging::taken;
use crate::transit::{Http, base64, with_http};
use crate::{SCHEME, TOKEN, connect, key, loopback, wait_until};

const CLIENTS: usize = 16;

/// With one network thread, and an emulated device that takes every batch.
fn start() -> Server {
    let config = warpseal::Config::default().backend(Backend::Gpu).emulate(Arc::default());
    let (engine, mut keyring) = (Engine::new(config).unwrap(), Keyring::default());
    engine.prepare(SCHEME).unwrap();
    keyring.add("one", key(1).into(), Purpose::Sign).unwrap();
    let service = Service::new(engine, keyring.into_control(&[TOKEN], true).unwrap()).unwrap();
    Server::start(service, Settings { aws_kms: vec![loopback()], threads: 1, ..with_http() })
        .unwrap()
}

/// The replies to a round of requests, one from each client, that took under half as many batches.
fn merged_replies(
    server: &Server,
    clients: &mut [Http],
    request: impl Fn(&Http, usize) -> String,
) -> Vec<Value> {
    let mut replies = Vec::new();
    wait_until(|| {
        let requests = Vec::from_iter(clients.iter().zip(0..).map(|(it, i)| request(it, i)));
        let before = taken(server, Tier::Gpu);
        for (client, request) in clients.iter_mut().zip(requests) {
            client.stream.get_mut().write_all(request.as_bytes()).unwrap();
        }
        replies = clients.iter_mut().map(|client| client.whole_reply().2).collect();
        let batches = taken(server, Tier::Gpu) - before;
        assert!(batches > 0, "{replies:?}");
        batches < CLIENTS as u64 / 2
    });
    replies
}

fn message(client: usize) -> String {
    base64(client.to_le_bytes())
}

/// Every third client verifies its neighbour's signature.
fn signer_for(client: usize) -> usize {
    client - usize::from(client % 3 == 2)
}

fn with_body(head: &str, body: &str) -> String {
    format!("{head}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// A request with Signature Version 4.
fn kms_request((id, secret): (&str, &str), action: &str, body: Value) -> String {
    const SIGNED: &str = "host;x-amz-date;x-amz-target";
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let (time, body) = (time.replace(['-', ':'], ""), body.to_string());
    let headers = format!("host:a\nx-amz-date:{time}\nx-amz-target:TrentService.{action}\n");
    let hashed = |text: &str| hex::encode(digest(&SHA256, text.as_bytes()));
    let canonical = format!("POST\n/\n\n{headers}\n{SIGNED}\n{}", hashed(&body));
    let scope = format!("{}/eu-west-1/kms/aws4_request", &time[..8]);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hashed(&canonical));
    let mut mac = format!("AWS4{secret}").into_bytes();
    for part in scope.split('/').chain([&*text]) {
        mac = hmac::sign(&hmac::Key::new(HMAC_SHA256, &mac), part.as_bytes()).as_ref().into();
    }
    let (headers, signature) = (headers.replace('\n', "\r\n"), hex::encode(mac));
    let head = format!(
        "POST / HTTP/1.1\r\n{headers}Authorization: AWS4-HMAC-SHA256 Credential={id}/{scope}, \
         SignedHeaders={SIGNED}, Signature={signature}\r\n"
    );
    with_body(&head, &body)
}

#[test]
fn transit_requests_are_merged_and_each_gets_its_own_result() {
    let server = start();
    let clients = &mut [(); CLIENTS].map(|()| Http::open(&server));
    let signed = merged_replies(&server, clients, |http, i| {
        with_body(&http.head("POST transit/sign/one"), &json!({"input": message(i)}).to_string())
    });
    let verdicts = merged_replies(&server, clients, |http, i| {
        let signature = &signed[signer_for(i)]["data"]["signature"];
        let body = json!({"input": message(i), "signature": signature});
        with_body(&http.head("POST transit/verify/one"), &body.to_string())
    });
    for (i, verdict) in verdicts.iter().enumerate() {
        assert_eq!(verdict["data"]["valid"], signer_for(i) == i, "{i}: {verdict}");
    }
}

#[test]
fn kms_requests_are_merged_and_each_gets_its_own_result() {
    let server = start();
    let mut new = NewToken::new("default", ["use".parse().unwrap()]);
    new.aws = true;
    let issued = connect(&server).admin().create_token(new).unwrap();
    let (id, secret) = (issued.description.access_key_id, issued.secret_access_key);
    let access = (id.as_deref().unwrap(), secret.as_ref().unwrap().expose());
    let body =
        |i| json!({"KeyId": "one", "Message": message(i), "SigningAlgorithm": "ECDSA_SHA_256"});

    let clients = &mut [(); CLIENTS].map(|()| Http::to(&server.aws_kms_addresses()[0]));
    let signed = merged_replies(&server, clients, |_, i| kms_request(access, "Sign", body(i)));
    let verdicts = merged_replies(&server, clients, |_, i| {
        let mut body = body(i);
        body["Signature"] = signed[signer_for(i)]["Signature"].clone();
        kms_request(access, "Verify", body)
    });
    for (i, verdict) in verdicts.iter().enumerate() {
        match signer_for(i) == i {
            true => assert_eq!(verdict["SignatureValid"], true, "{i}: {verdict}"),
            false => assert_eq!(verdict["__type"], "KMSInvalidSignatureException", "{i}"),
        }
    }
}
