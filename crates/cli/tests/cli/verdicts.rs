//! The caller sets the policy of a verification, and no row weakens it.

use serde_json::{Value, json};
use warpseal::Hash;

use crate::batch::{KEY, SAMPLE, SIGN, VERIFY, public_key};
use crate::{Folder, lines};

/// Each row's verdict, or the cause of its failure.
fn verdicts(folder: &Folder, command: &str, rows: &[Value]) -> Vec<String> {
    let ran = folder.piped(command, lines(rows));
    let code = ran.code;
    let verdict = |row: &Value| match row["error"].as_str() {
        Some(error) if row["valid"] == false => error.split_once(": ").unwrap().1.to_owned(),
        _ => row["valid"].to_string(),
    };
    let verdicts: Vec<_> = ran.rows(code).iter().map(verdict).collect();
    assert_eq!(code, i32::from(verdicts.iter().any(|it| it != "true")), "{verdicts:?}");
    verdicts
}

fn with(row: &Value, field: &str, value: impl Into<Value>) -> Value {
    let mut row = row.clone();
    row[field] = value.into();
    row
}

#[test]
fn a_row_cannot_make_a_message_pass_for_its_own_digest() {
    let folder = Folder::new();
    let good = json!({"text": "sample", "signature": SAMPLE, "public_key": public_key(&folder)});
    let digest = hex::encode(Hash::Sha256.digest(b"sample").unwrap());
    let longer = digest.clone() + &hex::encode("pay 1000000");
    let forged =
        with(&with(&with(&good, "text", Value::Null), "digest", &*longer), "message", longer);
    let rows = [good.clone(), with(&forged, "hash", "none"), forged];

    let found = verdicts(&folder, VERIFY, &rows);
    assert!(found[0] == "true" && found[1].contains("only with --hash none"), "{found:?}");
    assert!(found[2].contains("not the sha256 hash"));
    let found = verdicts(&folder, &format!("{VERIFY} --hash sha256"), &rows);
    assert_eq!(found[..2], ["true", "hash is none, but --hash is sha256"]);
    let found = verdicts(&folder, &format!("{VERIFY} --hash none"), &rows);
    assert_eq!(found, ["a message needs a hash other than none"; 3]);

    let sign = json!({"digest": digest, "hash": "none", "private_key": KEY}).to_string();
    assert!(folder.piped(SIGN, &sign).rows(1)[0].get("signature").is_none());
    folder.piped(&format!("{SIGN} --hash none"), &sign).ok();
}

#[test]
fn a_row_chooses_sha1_only_if_the_caller_did() {
    let folder = Folder::with_key();
    folder.write("file", "old");
    let row = |hash: &str| {
        folder.openssl(&format!("dgst -{hash} -sign key.pem -out signature file"));
        json!({"text": "old", "hash": hash, "signature": hex::encode(folder.read("signature"))})
    };
    let (rows, verify) = ([row("sha1"), row("sha512")], format!("{VERIFY} --key public.pem"));
    let found = verdicts(&folder, &verify, &rows);
    assert!(found[0].contains("only with --hash sha1") && found[1] == "true", "{found:?}");
    let found = verdicts(&folder, &format!("{verify} --hash sha1"), &rows);
    assert_eq!(found, ["true", "hash is sha512, but --hash is sha1"]);
}

#[test]
fn a_row_that_contradicts_a_flag_fails_even_if_it_is_right() {
    let folder = Folder::new();
    for key in ["sm2", "ed25519", "rsa2048"] {
        folder.warpseal(&format!("keygen {key} -o {key}")).ok();
    }
    for (scheme, field, value, [same, other]) in [
        ("sm2 --key sm2", "sm2_id", "61", ["--sm2-id a", "--sm2-id b"]),
        ("ed25519ctx --key ed25519", "context", "61", ["--context a", "--context b"]),
        (
            "rsa-pss --key rsa2048",
            "salt_length",
            "32",
            ["--salt-length digest", "--salt-length 20"],
        ),
        (
            "rsa-pss --key rsa2048",
            "mgf1_hash",
            "sha512",
            ["--mgf1-hash sha512", "--mgf1-hash sha256"],
        ),
    ] {
        let row = with(&json!({"text": "m"}), field, value).to_string();
        let signed = folder.piped(&format!("batch sign --scheme {scheme}"), &row).rows(0);
        let verify =
            |flag| verdicts(&folder, &format!("batch verify --scheme {scheme} {flag}"), &signed);
        assert_eq!([verify(""), verify(same)], [["true"], ["true"]], "{field}");
        let (flag, why) = (other.split(' ').next().unwrap(), verify(other).remove(0));
        assert!(why.starts_with(field) && why.contains(flag), "{why}");
        folder.piped(&format!("batch sign --scheme {scheme} {other}"), &row).rows(1);
    }

    let row = json!({"plaintext": "00", "oaep_label": "61", "hash": "sha1", "mgf1_hash": "sha1"});
    let oaep = |words: &str, rows: &[Value], code| {
        folder
            .piped(&format!("batch {words} --scheme rsa-oaep --key rsa2048"), lines(rows))
            .rows(code)
    };
    let sealed = oaep("encrypt", &[row], 0);
    assert_eq!(oaep("decrypt --oaep-label a", &sealed, 0)[0]["plaintext"], "00");
    for flag in ["--oaep-label b", "--hash sha256", "--mgf1-hash sha256"] {
        assert!(oaep(&format!("decrypt {flag}"), &sealed, 1)[0].get("plaintext").is_none());
    }
}

#[test]
fn a_rows_public_key_must_be_the_commands() {
    let folder = Folder::new();
    for (scheme, key_type) in [
        ("ecdsa-p256", "p256"),
        ("bip340", "secp256k1"),
        ("ed25519", "ed25519"),
        ("rsa-pkcs1", "rsa2048"),
    ] {
        let batch = |words: &str| {
            let command = format!("batch {words} --scheme {scheme}");
            folder.piped(&command, r#"{"text": "m"}"#).rows(0).remove(0)
        };
        let [own, other] = ["own", "other"].map(|name| {
            folder.warpseal(&format!("keygen {key_type} -o {name}-{scheme}")).ok();
            batch(&format!("pubkey --key {name}-{scheme}"))["public_key"].clone()
        });
        folder.warpseal(&format!("pubkey own-{scheme} --format der -o der")).ok();
        let signed = batch(&format!("sign --key own-{scheme}"));
        let rows = [own, hex::encode(folder.read("der")).into(), Value::Null, other];
        let rows = rows.map(|key| with(&signed, "public_key", key));
        let found =
            verdicts(&folder, &format!("batch verify --scheme {scheme} --key own-{scheme}"), &rows);
        assert_eq!(found, ["true", "true", "true", "public_key is not that of --key"]);
    }
}

#[test]
fn zeros_are_no_ed25519_signature() {
    let folder = Folder::new();
    let zeros = json!({"public_key": "00".repeat(32), "signature": "00".repeat(64)});
    let rows: Vec<_> = (0..32).map(|it| with(&zeros, "text", format!("pay {it}"))).collect();
    let verify = "batch verify --scheme ed25519";
    assert!(verdicts(&folder, verify, &rows).iter().all(|it| it.contains("small order")));
    let loose = verdicts(&folder, &format!("{verify} --ed25519-rule cofactorless"), &rows);

    folder.write("file", format!("pay {}", loose.iter().position(|it| it == "true").unwrap()));
    folder.write("signature", [0; 64]);
    folder
        .write("key", hex::decode(format!("302a300506032b6570032100{}", "00".repeat(32))).unwrap());
    let ran = folder.warpseal("verify --key key --signature signature file");
    assert!(ran.code == 1 && ran.out.starts_with("invalid"), "{ran:?}");
    folder.warpseal("verify --key key --signature signature file --ed25519-rule cofactorless").ok();
    folder.warpseal(&format!("{VERIFY} --ed25519-rule strict")).refused("is for ed25519");
}

#[test]
fn no_rows_are_not_all_valid() {
    let folder = Folder::new();
    folder.write("out", "kept");
    for command in [VERIFY, "batch recover --scheme ecdsa-secp256k1"] {
        for input in [
            "",
            "\n\r\n",
            "\u{feff}",
            "digest,signature,public_key\n",
            "digest;signature;public_key\n;;\n",
        ] {
            folder.piped(command, input).refused("no rows");
            folder.piped(&format!("{command} -o out"), input).refused("no rows");
        }
    }
    assert_eq!(folder.text("out"), "kept");
    assert_eq!(folder.piped(SIGN, "text,private_key\n").ok(), "text,signature,error\n");
}

#[test]
fn a_wrong_recovery_id_is_invalid() {
    let folder = Folder::new();
    folder.warpseal("keygen secp256k1 -o key").ok();
    folder.warpseal("sign --key key key --signature-format recoverable -o signature").ok();
    let signature = folder.read("signature");
    let (id, pair) = signature.split_last().unwrap();
    let message = hex::encode(folder.read("key"));
    for (id, is_right) in
        [(*id, true), (id + 27, true), (id ^ 1, false), (id + 2, false), (31, false)]
    {
        folder.write("signature", [pair, &[id]].concat());
        let ran = folder.warpseal("verify --key key --signature signature key");
        assert_eq!(ran.code, i32::from(!is_right), "{ran:?}");
        let rows = [
            json!({"message": message, "signature": hex::encode(pair), "recovery_id": id}),
            json!({"message": message, "signature": hex::encode(folder.read("signature"))}),
        ];
        let found = verdicts(&folder, "batch verify --scheme ecdsa-secp256k1 --key key", &rows);
        assert!(found.iter().all(|it| (it == "true") == is_right), "{id}: {found:?}");
    }
}

#[test]
fn a_file_is_no_digest() {
    let folder = Folder::with_key();
    folder.write("digest", [7; 32]);
    folder.warpseal("sign --key key.pem digest --hash none -o signature").ok();
    folder.write("file", [7; 100]);
    folder
        .warpseal("verify --key key.pem --signature signature file --hash none")
        .refused("a digest");
}

#[test]
fn a_failure_says_what_was_assumed() {
    let folder = Folder::new();
    folder.write("file", "text");
    for (key, hash, assumed) in [("rsa2048", "sha512", "sha256"), ("p384", "sha256", "sha384")] {
        folder.warpseal(&format!("keygen {key} -o {key}")).ok();
        folder.openssl(&format!("dgst -{hash} -sign {key} -out signature file"));
        let note = format!("the hash was taken to be {assumed}; --hash");
        let verify = format!("verify --key {key} --signature signature file");
        let ran = folder.warpseal(&verify);
        assert!(ran.code == 1 && ran.out == "invalid\n" && ran.err.contains(&note), "{ran:?}");
        assert_eq!(ran.err.contains("--scheme rsa-pss"), key == "rsa2048");
        assert!(!folder.warpseal(&format!("{verify} --hash sha224")).err.contains("--hash"));

        let scheme = if key == "p384" { "ecdsa-p384" } else { "rsa-pkcs1" };
        let row = json!({"text": "text", "signature": hex::encode(folder.read("signature"))});
        let batch = |row: &Value| {
            folder.piped(&format!("batch verify --scheme {scheme} --key {key}"), row.to_string())
        };
        let ran = batch(&row);
        assert!(ran.err.contains(&note) && ran.rows(1)[0].get("error").is_none());
        assert!(!batch(&with(&row, "hash", "sha224")).err.contains("taken to be"));
    }

    folder.warpseal("keygen sm2 -o sm2").ok();
    for (scheme, flag) in
        [("rsa-oaep --key rsa2048", "--hash sha1"), ("sm2 --key sm2", "--ciphertext-format c1c2c3")]
    {
        let encrypt = format!("batch encrypt --scheme {scheme} {flag}");
        let sealed = folder.piped(&encrypt, r#"{"plaintext": "00"}"#).ok();
        let ran = folder.piped(&format!("batch decrypt --scheme {scheme}"), &sealed);
        let (name, value) = flag.split_once(' ').unwrap();
        assert!(ran.code == 1 && ran.err.contains(name) && ran.err.contains(value), "{ran:?}");
    }
}

#[test]
fn a_row_that_was_sorted_above_the_header_is_not_lost() {
    let folder = Folder::with_key();
    let signed = folder.piped(&format!("{SIGN} --key key.pem"), "id,text\n1,a\nx,b\n").ok();
    let mut sorted: Vec<_> = signed.lines().collect();
    sorted.sort_unstable();
    let verify = format!("{VERIFY} --key public.pem");
    folder.piped(&verify, sorted.join("\n")).refused("a row stands above");
    folder.piped(&verify, format!("Payments,2026,all,\n{signed}")).ok();

    folder.write("set", "ann@example.org,A\nemail,name\nzoe@example.org,Z\n");
    folder
        .warpseal("psi request set --column email --secret secret -o request")
        .refused("above the header");
}

#[test]
fn an_sm2_id_is_not_passed_over_beside_a_digest() {
    let folder = Folder::new();
    folder.warpseal("keygen sm2 -o key").ok();
    let row = json!({"digest": "11".repeat(32)}).to_string();
    let signed = folder.piped("batch sign --scheme sm2 --key key", row).rows(0);
    let found = verdicts(&folder, "batch verify --scheme sm2 --key key --sm2-id bob", &signed);
    assert!(found[0].contains("--sm2-id goes with a message"), "{found:?}");
}
