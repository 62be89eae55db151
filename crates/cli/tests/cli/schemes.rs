//! SM2 beside OpenSSL, EC-KCDSA beside Botan, and the rows of every scheme through a server.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::serve::Server;
use crate::{Folder, curves, lines, run};

fn bytes(row: &Value, field: &str) -> Vec<u8> {
    hex::decode(row[field].as_str().unwrap_or_else(|| panic!("no {field} in {row}"))).unwrap()
}

#[test]
fn sm2_signatures_pass_both_ways_under_their_id() {
    let folder = curves::folder("sm2", "SM2");
    folder.write("file", [7; 5000]);
    for (ours, id) in [("", "1234567812345678"), ("--sm2-id me@example.org", "me@example.org")] {
        let digest = format!("dgst -sm3 -sigopt distid:{id}");
        folder.warpseal(&format!("sign --key ours file -o signature {ours}")).ok();
        folder.openssl(&format!("{digest} -verify ours.pub -signature signature file"));
        folder.openssl(&format!("{digest} -sign theirs -out signature file"));
        let verify = "verify --key theirs.pub --signature signature file";
        folder.warpseal(&format!("{verify} {ours}")).ok();
        assert_eq!(folder.warpseal(&format!("{verify} --sm2-id=")).code, 1);

        let row = |id| json!({"message": hex::encode([7; 5000]), "sm2_id": hex::encode(id), "signature": hex::encode(folder.read("signature"))});
        let rows = folder
            .piped("batch verify --scheme sm2 --key theirs.pub", lines(&[row(id), row("")]))
            .rows(1);
        assert_eq!([&rows[0]["valid"], &rows[1]["valid"]], [true, false]);
    }
}

#[test]
fn sm2_ciphertexts_pass_both_ways() {
    let (folder, text) =
        (curves::folder("sm2", "SM2"), b"a text of more than one block of the key stream");
    let encrypt = |format| {
        let command =
            format!("batch encrypt --scheme sm2 --key theirs.pub --ciphertext-format {format}");
        folder
            .piped(&command, json!({"plaintext": hex::encode(text)}).to_string())
            .rows(0)
            .remove(0)
    };
    let sealed = encrypt("der");
    assert!(sealed.get("plaintext").is_none());
    folder.write("sealed", bytes(&sealed, "ciphertext"));
    assert_eq!(folder.openssl("pkeyutl -decrypt -inkey theirs -in sealed").as_bytes(), text);

    folder.write("file", text);
    folder.openssl("pkeyutl -encrypt -pubin -inkey theirs.pub -in file -out sealed");
    let mut damaged = folder.read("sealed");
    *damaged.last_mut().unwrap() ^= 1;
    let theirs = [folder.read("sealed"), damaged].map(|it| json!({"ciphertext": hex::encode(it)}));
    let decrypt = "batch decrypt --scheme sm2 --key theirs";
    let rows = [&theirs[..], &[encrypt("c1c3c2"), encrypt("bare-c1c3c2")]].concat();
    let mut opened = folder.piped(decrypt, lines(&rows)).rows(1);
    let refused = opened.remove(1);
    assert!(
        refused["error"].as_str().unwrap().contains("damaged")
            && refused.get("plaintext").is_none()
    );
    let older = lines(&[encrypt("c1c2c3"), encrypt("bare-c1c2c3")]);
    opened.extend(folder.piped(&format!("{decrypt} --ciphertext-format c1c2c3"), older).rows(0));
    assert!(opened.len() == 5 && opened.iter().all(|row| bytes(row, "plaintext") == text));
}

/// Botan 2 drops the leading zeros of a coordinate before it hashes it, where the standard keeps them.
/// So such keys are avoided, and each signature, of which one in 256 has such a point, has four tries.
#[test]
fn eckcdsa_signatures_pass_both_ways() {
    for (ours, theirs, hash) in
        [("p224", "secp224r1", 224), ("p256", "secp256r1", 256), ("p256", "secp256r1", 224)]
    {
        let folder = Folder::new();
        let botan = |arguments: &str| run(folder.command("botan", arguments), b"").ok();
        folder.write("file", "text");
        for key in ["ours", "theirs"] {
            let has_leading_zero = || {
                let point = folder.warpseal(&format!("pubkey {key} --format hex")).ok();
                let (x, y) = point.trim()[2..].split_at(point.trim().len() / 2 - 1);
                x.starts_with("00") || y.starts_with("00")
            };
            while !folder.path(key).exists() || has_leading_zero() {
                let _ = std::fs::remove_file(folder.path(key));
                match key {
                    "ours" => _ = folder.warpseal(&format!("keygen eckcdsa-{ours} -o ours")).ok(),
                    _ => folder
                        .write(key, botan(&format!("keygen --algo=ECKCDSA --params={theirs}"))),
                }
            }
            folder.write("public", botan(&format!("pkcs8 --pub-out {key}")));
            assert_eq!(folder.warpseal(&format!("pubkey {key}")).ok(), folder.text("public"));
            // Botan 2 has no DER for an r that is shorter than s.
            let formats = [("fixed", ""), ("der", "--der-format")];
            for (format, flag) in &formats[..if ours == format!("p{hash}") { 2 } else { 1 }] {
                let flags = format!("--hash sha{hash} --signature-format {format}");
                let botan_accepts = |_| {
                    folder.warpseal(&format!("sign --key {key} file -o signature {flags}")).ok();
                    folder.write("signature", STANDARD.encode(folder.read("signature")));
                    let verify = format!("verify {flag} --hash=SHA-{hash} public file signature");
                    botan(&verify).trim() == "Signature is valid"
                };
                let we_accept = |_| {
                    let signature = botan(&format!("sign {flag} --hash=SHA-{hash} {key} file"));
                    folder.write("signature", STANDARD.decode(signature.trim()).unwrap());
                    let verify = "verify --key public --signature signature file";
                    folder.warpseal(&format!("{verify} --hash sha{hash}")).code == 0
                };
                assert!((0..4).any(botan_accepts) && (0..4).any(we_accept), "{key} {flags}");
            }
        }
        folder.warpseal("pubkey ours --format jwk").refused("no JWK");
    }
}

#[test]
fn every_scheme_works_through_a_server() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--dev --dev-token secret --listen 127.0.0.1:0");
    let batch = |arguments: &str, rows: &[Value], code| {
        let remote = format!("--server {} --token secret", server.says("listening"));
        folder.piped(&format!("batch {arguments} {remote}"), lines(rows)).rows(code)
    };
    let rows = [
        json!({"text": ""}),
        json!({"text": "a", "sm2_id": ""}),
        json!({"text": "b".repeat(2000)}),
    ];
    for (scheme, key) in [
        ("sm2", "sm2"),
        ("eckcdsa-p224", "eckcdsa-p224"),
        ("eckcdsa-p256", "eckcdsa-p256"),
        ("bip340", "secp256k1"),
        ("ed25519", "ed25519"),
        ("ed25519ph", "ed25519"),
        ("ecdsa-secp256k1", "secp256k1"),
    ] {
        let named = format!("--scheme {scheme} --key {key}");
        let keyed = batch(&format!("pubkey {named}"), &rows, 0);
        let mut signed = batch(&format!("sign {named}"), &keyed, 0);
        batch(&format!("verify --scheme {scheme}"), &signed, 0);
        if scheme == "ecdsa-secp256k1" {
            signed[0]["recovery_id"] = (signed[0]["recovery_id"].as_u64().unwrap() + 27).into();
            for row in batch(&format!("recover --scheme {scheme} --hash sha256"), &signed, 0) {
                assert!(
                    row["public_key"] == keyed[0]["public_key"]
                        && row["address"].as_str().unwrap().len() == 42
                );
            }
        }
        signed[1]["text"] = "c".into();
        let verdicts = batch(&format!("verify {named}"), &signed, 1);
        assert!(verdicts.iter().map(|row| &row["valid"]).eq(&[true, false, true]), "{scheme}");
    }
    let own = batch("pubkey --scheme x25519 --key x25519-agree", &rows[..1], 0);
    let peer = json!({"peer_public_key": own[0]["public_key"]});
    assert_eq!(
        bytes(&batch("agree --scheme x25519 --key x25519-agree", &[peer], 0)[0], "shared_secret")
            .len(),
        32
    );
    let sealed =
        batch("encrypt --scheme sm2 --key sm2-decrypt", &[json!({"plaintext": "00ff"})], 0);
    assert_eq!(batch("decrypt --scheme sm2 --key sm2-decrypt", &sealed, 0)[0]["plaintext"], "00ff");
    let wrong = format!(
        "batch decrypt --scheme sm2 --key sm2 --server {} --token secret",
        server.says("listening")
    );
    folder.piped(&wrong, lines(&sealed)).refused("may only sign");
}

#[test]
fn a_recoverable_signature_verifies_and_a_text_cannot_ride_on_a_digest() {
    let folder = Folder::new();
    folder.warpseal("keygen secp256k1 -o key").ok();
    folder.warpseal("sign --key key key --signature-format recoverable -o signature").ok();
    folder.warpseal("verify --key key --signature signature key").ok();

    let batch = |operation, rows: &[Value], code| {
        folder
            .piped(&format!("batch {operation} --scheme ecdsa-secp256k1 --key key"), lines(rows))
            .rows(code)
    };
    let mut signed =
        batch("sign --signature-format recoverable --hash none", &[json!({"digest": "11"})], 0);
    batch("verify --hash none", &signed, 0);
    signed[0]["text"] = "another".into();
    assert!(
        batch("verify --hash none", &signed, 1)[0]["error"]
            .as_str()
            .unwrap()
            .contains("needs a hash")
    );
}
