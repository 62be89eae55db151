//! `batch recover`: the hash that it needs, and the claims that it checks.

use serde_json::json;

use crate::{Folder, lines};

const RECOVER: &str = "batch recover --scheme ecdsa-secp256k1";

/// Of the private key whose bytes are all 1, and one from the text of EIP-55.
const SIGNER: &str = "0x1a642f0E3c3aF545E7AcBD38b07251B3990914F1";
const STRANGER: &str = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";

/// The signer's public key, and its signature of "claim" by `personal_sign`.
fn signed(folder: &Folder) -> (String, String) {
    let row = json!({"text": "claim", "private_key": "01".repeat(32)}).to_string();
    let run = |words: &str, field: &str| {
        let rows = folder.piped(&format!("batch {words} --scheme ecdsa-secp256k1"), &row).rows(0);
        rows[0][field].as_str().unwrap().to_owned()
    };
    (
        run("pubkey", "public_key"),
        run("sign --hash eip191 --signature-format recoverable", "signature"),
    )
}

#[test]
fn a_message_needs_its_hash_named() {
    let folder = Folder::new();
    let (_, signature) = signed(&folder);
    let table = format!("text,signature\nclaim,{signature}\n");
    folder.piped(RECOVER, &table).refused("--hash eip191");
    assert!(folder.piped(&format!("{RECOVER} --hash eip191"), &table).ok().contains(SIGNER));

    let prefixed = "\x19Ethereum Signed Message:\n5claim";
    let rows = [
        json!({"text": "claim", "signature": signature}),
        json!({"text": "claim", "signature": signature, "hash": "eip191"}),
        json!({"text": prefixed, "signature": signature, "hash": "Keccak-256"}),
    ];
    let rows = folder.piped(RECOVER, lines(&rows)).rows(1);
    assert!(rows[0].get("address").is_none() && rows[0]["error"].to_string().contains("keccak256"));
    assert!(rows[1..].iter().all(|row| row["address"] == SIGNER && row.get("valid").is_none()));
}

#[test]
fn a_claim_stays_as_it_is_and_is_judged() {
    let (folder, recover) = (Folder::new(), format!("{RECOVER} --hash eip191"));
    let (key, signature) = signed(&folder);
    let parity = u8::from_str_radix(&key[128..], 16).unwrap() % 2;
    let [compressed, negated] =
        [parity, 1 - parity].map(|odd| format!("0{}{}", 2 + odd, &key[2..66]));
    for (claims, is_true) in [
        (json!({"address": SIGNER}), true),
        (json!({"Address": SIGNER[2..].to_lowercase()}), true),
        (json!({"public_key": compressed, "address": SIGNER}), true),
        (json!({"address": STRANGER}), false),
        (json!({"address": "0x1a64"}), false),
        (json!({"public_key": negated}), false),
        (json!({"public_key": key, "address": STRANGER}), false),
        (json!({"public_key": negated, "address": SIGNER}), false),
    ] {
        let mut row = claims.clone();
        (row["text"], row["signature"]) = ("claim".into(), signature.clone().into());
        let found = folder.piped(&recover, row.to_string()).rows(i32::from(!is_true)).remove(0);
        assert_eq!(found["valid"], is_true, "{found}");
        assert!(claims.as_object().unwrap().iter().all(|(name, claim)| found[name] == *claim));
    }

    let table = format!(
        "address,text,signature,public_key\n{STRANGER},claim,{signature},\n\
         {SIGNER},claim,{signature}\n\"\",claim,{signature},\n,claim,{signature},{key}\n"
    );
    let due = format!(
        "address,text,signature,public_key,valid,error\n{STRANGER},claim,{signature},,false,\n\
         {SIGNER},claim,{signature},{key},true,\n{SIGNER},claim,{signature},{key},,\n\
         {SIGNER},claim,{signature},{key},true,\n"
    );
    let ran = folder.piped(&recover, table);
    assert_eq!((ran.code, ran.out), (1, due));
    assert!(ran.err.contains("2 valid, 1 invalid, 1 without a claim"), "{}", ran.err);

    let mapped = format!("wallet,text,signature\n{STRANGER},claim,{signature}\n");
    assert_eq!(folder.piped(&format!("{recover} --column address=wallet"), &mapped).code, 1);
    folder.piped(&format!("{recover} --column address=walet"), &mapped).refused("nearly is");
}
