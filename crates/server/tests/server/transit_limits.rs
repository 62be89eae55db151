//! Bodies that are damaged, too large, or too slow.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::{Value, json};
use warpseal_server::Settings;

use crate::key;
use crate::transit::{Http, base64, start_empty, with_http};

#[test]
fn no_input_gives_a_server_error() {
    let server = start_empty(with_http());
    let types =
        ["ecdsa-p256", "ecdsa-secp256k1", "ed25519", "rsa-2048", "sm2", "eckcdsa-p224", "x25519"];
    let http = &mut Http::open(&server);
    for name in types {
        http.data(&format!("POST transit/keys/{name}"), json!({"type": name}));
    }
    let paths = "sign/N sign/N/none sign/N/sha2-512 verify/N verify encrypt/N decrypt/N agree/N keys/N \
        keys/N/config keys/N/trim keys/N/set-certificate keys/N/import";
    let names = "input signature plaintext ciphertext batch_input prehashed hash_algorithm key_version \
        signature_algorithm marshaling_algorithm salt_length signature_context low_s deterministic type \
        public_key peer_public_key reference min_encryption_version min_available_version certificate_chain purpose \
        recovery_id context";
    let words = "0 1 -1 true none sm3 sha1 pss pkcs1v15 bip340 ed25519ph ed25519ctx rsa-oaep rsa jws hash max \
        65535 4294967296 vault:v1: vault:v1:AAAA vault:v0:AA vault:v4294967295:AA é\"\\ -----BEGIN";
    let [paths, names, words] =
        [paths, names, words].map(|text| Vec::from_iter(text.split_whitespace()));
    let mut values: Vec<Value> = words.iter().chain(&types).map(|word| json!(word)).collect();
    values.extend([0, 32, 33, 65, 256].map(|len| json!(base64(vec![4; len]))));
    values.extend([64, 256].map(|len| json!(format!("vault:v1:{}", base64(vec![4; len])))));
    values.extend([
        json!(key(1).public_key().to_pem()),
        json!([]),
        json!({}),
        json!(1e300),
        json!([null, 1]),
    ]);

    let (random, mut answered) = (&mut fastrand::Rng::with_seed(7), 0);
    for _ in 0..6000 {
        let path = random.choice(&paths).unwrap().replace('N', random.choice(types).unwrap());
        let mut body = match path.starts_with("keys") {
            true => json!({}),
            false => json!({"input": base64([4; 32]), "signature": values[values.len() - 6]}),
        };
        for _ in 0..random.usize(..4) {
            body[*random.choice(&names).unwrap()] = random.choice(&values).unwrap().clone();
        }
        if random.u8(..4) == 0 {
            body["batch_input"] = json!([body, random.choice(&values)]);
        }
        let mut bytes = body.to_string().into_bytes();
        if random.u8(..8) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        let (status, reply) = http.send(&format!("POST transit/{path}"), &bytes).reply();
        let says_why = reply["errors"][0].is_string()
            || reply["data"]["batch_results"].to_string().contains(r#""error":"#);
        assert!(status < 300 || status == 400 && says_why, "{path} {body}: {reply}");
        answered += usize::from(status == 200);
    }
    assert!(answered > 600, "{answered}");
}

#[test]
fn an_oversized_or_deep_body_is_refused() {
    let mut settings = Settings { memory: 1 << 20, ..with_http() };
    (settings.limits.frame_bytes, settings.limits.items) = (200_000, 3);
    let server = start_empty(settings);
    Http::open(&server).data("POST transit/keys/k", json!({"type": "ed25519"}));
    let announced = |rest: &str| {
        let mut http = Http::open(&server);
        let head = http.head("POST transit/sign/k");
        http.stream.get_mut().write_all((head + rest).as_bytes()).unwrap();
        http.reply().0
    };
    assert_eq!(announced("Content-Length: 99999999999\r\n\r\n"), 413);
    assert_eq!(announced("Content-Length: 199999\r\n\r\n"), 429);
    let chunk = format!("2710\r\n{}\r\n", " ".repeat(10_000));
    assert!(
        [413, 429].contains(&announced(&format!(
            "Transfer-Encoding: chunked\r\n\r\n{}",
            chunk.repeat(21)
        )))
    );
    assert_eq!(
        announced("Transfer-Encoding: chunked\r\n\r\nc\r\n{\"input\":\"\"}\r\n0\r\n\r\n"),
        200
    );

    let http = &mut Http::open(&server);
    let deep = http
        .send("POST transit/sign/k", format!("{{\"a\":{}", "[".repeat(100_000)).as_bytes())
        .reply();
    assert!(deep.0 == 400 && deep.1["errors"][0].as_str().unwrap().contains("nested"), "{deep:?}");
    http.data("POST transit/sign/k", json!({"input": "", "a": "\"[".repeat(100)}));
    http.refused(
        "POST transit/sign/k",
        json!({"batch_input": [1, 2, 3, 4]}),
        (400, "up to 3 items"),
    );
    // Memory comes back with each reply.
    for _ in 0..20 {
        http.data("POST transit/sign/k", json!({"input": "AAAA".repeat(20_000)}));
    }
}

#[test]
fn a_client_that_trickles_is_cut_off_and_one_that_idles_is_not() {
    let server = start_empty(Settings { greeting_time: Duration::from_millis(500), ..with_http() });
    let mut idle = Http::open(&server);
    idle.data("GET auth/token/lookup-self", Value::Null);
    let head = idle.head("POST transit/sign/k");
    for (is_known, start) in
        [(false, "P"), (true, "P"), (true, &(head + "Content-Length: 9999\r\n\r\n"))]
    {
        let mut http = Http::open(&server);
        if is_known {
            http.data("GET auth/token/lookup-self", Value::Null);
        }
        let stream = http.stream.get_mut();
        stream.write_all(start.as_bytes()).unwrap();
        let cut_off = (0..2000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            stream.write_all(b"O").is_err()
        });
        assert!(cut_off, "{start}");
    }
    assert_eq!(Http::open(&server).stream.read(&mut [0]).unwrap(), 0);
    idle.data("GET auth/token/lookup-self", Value::Null);
    assert!(server.service().metrics().contains("code=\"timed_out\"} 3"));
}
