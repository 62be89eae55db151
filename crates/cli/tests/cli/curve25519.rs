//! Ed25519 and X25519 beside OpenSSL.

use serde_json::json;

use crate::{Folder, lines};

/// With a key by each program, whose files the other reads and writes alike.
fn folder(algorithm: &str) -> Folder {
    let folder = Folder::new();
    folder.warpseal(&format!("keygen {algorithm} -o ours")).ok();
    folder.openssl(&format!("genpkey -algorithm {algorithm} -out theirs"));
    assert_eq!(folder.openssl("pkey -in ours"), folder.text("ours"));
    for key in ["ours", "theirs"] {
        folder.openssl(&format!("pkey -in {key} -pubout -out {key}.pub"));
        folder.warpseal(&format!("pubkey {key} --format jwk -o {key}.jwk")).ok();
        assert_eq!(
            folder.warpseal(&format!("pubkey {key}.jwk")).ok(),
            folder.text(&format!("{key}.pub"))
        );
    }
    folder
}

#[test]
fn signatures_are_openssls_byte_for_byte() {
    let folder = folder("ed25519");
    for (key, len) in [("ours", 1), ("theirs", 111), ("ours", 200_000)] {
        folder.write("file", vec![0xa7; len]);
        folder.warpseal(&format!("sign --key {key} file -o signature")).ok();
        folder.openssl(&format!("pkeyutl -sign -rawin -inkey {key} -in file -out due"));
        assert_eq!(folder.read("signature"), folder.read("due"));
        folder.warpseal(&format!("verify --key {key}.pub --signature due file")).ok();
        assert_eq!(
            folder.warpseal(&format!("verify --key {key}.pub --signature due ours")).code,
            1
        );
    }
    folder.warpseal("sign --key ours file --signature-format der").refused("no DER");
    folder.warpseal("sign --key ours file --hash sha256").refused("as it is");
}

#[test]
fn a_variant_and_its_context_bind_the_signature() {
    let folder = folder("ed25519");
    folder.write("file", "text");
    for scheme in ["ed25519ph", "ed25519ctx"] {
        folder
            .warpseal(&format!("sign --key ours --scheme {scheme} --context c file -o signature"))
            .ok();
        let signature = hex::encode(folder.read("signature"));
        let rows = ["63", "64"]
            .map(|context| json!({"text": "text", "context": context, "signature": signature}));
        let verify = |scheme| {
            folder
                .piped(&format!("batch verify --scheme {scheme} --key ours.pub"), lines(&rows))
                .rows(1)
        };
        assert!(verify(scheme).iter().map(|row| &row["valid"]).eq(&[true, false]));
        assert!(verify("ed25519")[0]["error"].as_str().unwrap().contains("takes no context"));
    }
    folder.warpseal("sign --key ours --scheme ed25519ctx file").refused("has 1 to 255 bytes");
}

#[test]
fn both_sides_find_the_same_secret_and_zeros_are_none() {
    let folder = folder("x25519");
    folder.openssl("pkeyutl -derive -inkey theirs -peerkey ours.pub -out secret");
    let peer = folder.warpseal("pubkey theirs --format hex").ok();
    let rows = [peer.trim(), &"00".repeat(32)].map(|peer| json!({"peer_public_key": peer}));
    let rows = folder.piped("batch agree --scheme x25519 --key ours", lines(&rows)).rows(1);
    assert_eq!(rows[0]["shared_secret"], hex::encode(folder.read("secret")));
    assert!(rows[1]["error"].is_string() && rows[1].get("shared_secret").is_none());
    folder.warpseal("sign --key ours theirs").refused("x25519 keys have no signatures");
}
