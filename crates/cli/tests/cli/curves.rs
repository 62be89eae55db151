//! Every curve beside OpenSSL.

use serde_json::json;

use crate::Folder;

/// Our name, OpenSSL's, and the hash that ECDSA usually has there.
const CURVES: [(&str, &str, Option<&str>); 7] = [
    ("p224", "secp224r1", Some("sha224")),
    ("p256", "prime256v1", Some("sha256")),
    ("p384", "secp384r1", Some("sha384")),
    ("p521", "secp521r1", Some("sha512")),
    ("secp256k1", "secp256k1", Some("sha256")),
    ("brainpoolp256r1", "brainpoolP256r1", Some("sha256")),
    ("sm2", "SM2", None),
];

/// With a key by each program, and each key's public half by the other.
pub fn folder(ours: &str, theirs: &str) -> Folder {
    let folder = Folder::new();
    folder.warpseal(&format!("keygen {ours} -o ours")).ok();
    folder.openssl(&format!("ecparam -name {theirs} -genkey -out theirs"));
    folder.openssl("pkey -in ours -pubout -out ours.pub");
    folder.warpseal("pubkey theirs -o theirs.pub").ok();
    assert_eq!(folder.text("theirs.pub"), folder.openssl("pkey -in theirs -pubout"));
    folder
}

#[test]
fn ecdsa_signatures_pass_both_ways() {
    for (ours, theirs, hash) in CURVES {
        let folder = folder(ours, theirs);
        folder.write("file", "text");
        let Some(hash) = hash else { continue };
        folder.warpseal("sign --key ours file -o signature --low-s").ok();
        folder.openssl(&format!("dgst -{hash} -verify ours.pub -signature signature file"));
        folder.warpseal("verify --key ours.pub --signature signature file --low-s").ok();
        folder.openssl(&format!("dgst -{hash} -sign theirs -out signature file"));
        folder.warpseal("verify --key theirs.pub --signature signature file").ok();
    }
}

#[test]
fn both_sides_find_the_same_secret() {
    for (ours, theirs, hash) in CURVES {
        let folder = folder(ours, theirs);
        let agree = |key: &str, peer: &str| {
            folder.openssl(&format!(
                "ec -in {peer} -pubout -outform DER -conv_form compressed -out peer"
            ));
            let row = json!({"peer_public_key": hex::encode(folder.read("peer"))}).to_string();
            let rows =
                folder.piped(&format!("batch agree --scheme ecdh-{ours} --key {key}"), row).rows(0);
            hex::decode(rows[0]["shared_secret"].as_str().unwrap()).unwrap()
        };
        assert_eq!(agree("ours", "theirs"), agree("theirs", "ours"));
        if hash.is_none() {
            warpseal_testkit::skip("OpenSSL's command does no ECDH with SM2 keys");
            continue;
        }
        folder.openssl("pkeyutl -derive -inkey theirs -peerkey ours.pub -out secret");
        assert_eq!(agree("ours", "theirs"), folder.read("secret"), "{ours}");
    }
}
