use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};
use warpseal_testkit::vectors;

use crate::{Folder, lines};

pub const SIGN: &str = "batch sign --scheme ecdsa-p256";
pub const VERIFY: &str = "batch verify --scheme ecdsa-p256";

/// RFC 6979, A.2.5.
pub const KEY: &str = "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721";
pub const SAMPLE: &str = "efd48b2aacb6a8fd1140dd9cd45e81d69d2c877b56aaf991c34d0ea84eaf3716\
                      f7cb1c942d657c41d436c7a1b6e29f65f3e900dbb9aff4064dc4ab2f843acda8";

pub fn public_key(folder: &Folder) -> Value {
    let rows = folder
        .piped("batch pubkey --scheme ECDSA-P-256", json!({"private_key": KEY}).to_string())
        .rows(0);
    rows[0]["public_key"].clone()
}

#[test]
fn many_rows_come_back_in_order() {
    let folder = Folder::with_key();
    let hashes = ["sha256", "sha512", "sha224"];
    let rows: Vec<_> = (0..20_000)
        .map(|id| json!({"id": id, "text": format!("row {id}"), "hash": hashes[id % 3]}))
        .collect();
    folder.write("in", lines(&rows));
    folder.warpseal(&format!("{SIGN} --key key.pem in -o signed --signature-format der")).ok();
    let altered = folder.text("signed").replace("\"row 12345\"", "\"row\"");
    let verdicts = folder.piped(&format!("{VERIFY} --key public.pem"), altered).rows(1);
    assert_eq!(verdicts.len(), rows.len());
    for (id, row) in verdicts.iter().enumerate() {
        assert!(
            row["id"] == id && row["valid"] == (id != 12_345) && row.get("error").is_none(),
            "{row}"
        );
    }
    folder.write("signature", hex::decode(verdicts[1]["signature"].as_str().unwrap()).unwrap());
    folder.write("file", "row 1");
    folder.openssl("dgst -sha512 -verify public.pem -signature signature file");
}

#[test]
fn fields_pass_through_but_secrets_and_old_verdicts_do_not() {
    let digest = "0XAF2BDBE1AA9B6EC1E2ADE1D694F41FC71A831D0268E9891562113D8A62ADD1BF";
    let extra = r#""n":1e999,"deep":{"a":[1.50,null]}"#;
    let input = format!(
        "\u{feff}{{\"text\":\"s\\u0061mple\",\"private_key\":\"{KEY}\",{extra},\"valid\":true,\"error\":\"old\"}}\r\n\n  \n\
         {{\"message\":\"73616d706c65\",\"private\\u005fkey\":\"0x{KEY}\",\"plaintext\":\"00\",\"hash\":null}}\n\
         {{\"digest\":\"{digest}\",\"private_key\":\"{KEY}\",\"signature\":\"00\"}}"
    );
    let due = format!(
        "{{\"text\":\"s\\u0061mple\",{extra},\"signature\":\"{SAMPLE}\"}}\n\
         {{\"message\":\"73616d706c65\",\"hash\":null,\"signature\":\"{SAMPLE}\"}}\n\
         {{\"digest\":\"{digest}\",\"signature\":\"{SAMPLE}\"}}\n"
    );
    let utf16: Vec<u8> = input.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [input.as_bytes(), &utf16] {
        assert_eq!(Folder::new().piped(&format!("{SIGN} --deterministic"), input).ok(), due);
    }
}

#[test]
fn names_are_matched_loosely_and_can_be_mapped() {
    let (folder, sign) = (Folder::new(), format!("{SIGN} --deterministic"));
    let row = format!(r#"{{"Text":"sample","privateKey":"{KEY}","Valid":true}}"#);
    let due = format!("{{\"Text\":\"sample\",\"signature\":\"{SAMPLE}\"}}\n");
    for end in ["\n", "\r\n", "\r", "\r\r\n"] {
        assert_eq!(folder.piped(&sign, [&row, end, end, &row].concat()).ok(), due.repeat(2));
    }
    let flags = "--column text=message --column private_key=d --column signature=sig";
    let row = json!({"message": "sample", "d": KEY, "private_key": "other", "signature": "old"});
    assert_eq!(
        folder.piped(&format!("{sign} {flags}"), row.to_string()).rows(0),
        [json!({"message": "sample", "signature": "old", "sig": SAMPLE})]
    );
}

#[test]
fn a_bad_row_names_its_line_and_cause_and_spares_the_others() {
    let folder = Folder::new();
    let good = json!({"text": "sample", "signature": SAMPLE, "public_key": public_key(&folder), "valid": true});
    let with = |field: &str, value: Value| {
        let mut row = good.clone();
        row[field] = value;
        row.to_string()
    };
    let bad = [
        ("text,signature".into(), "not a JSON object"),
        (format!("{{\"private_key\":\"{KEY}\""), "does not end"),
        (good.to_string().replace("\"valid\":true", "\"text\":\"other\""), "text is there twice"),
        (with("text", Value::Null), "no message"),
        (with("text", 5.into()), "not a string"),
        (with("message", "00".into()), "differ"),
        (with("digest", "00".repeat(32).into()), "not the sha256 hash"),
        (with("hash", "md5".into()), "unknown hash"),
        (with("hash", "none".into()), "only with --hash none"),
        (json!({"digest": "0011"}).to_string(), "has 2 bytes"),
        (with("signature", "xy".into()), "signature is not hex"),
        (with("signature", "abc".into()), "odd number"),
        (with("signature", "308106020101020102".into()), "strict DER"),
        (with("public_key", Value::Null), "no public_key"),
        (with("public_key", "00".into()), "SEC 1"),
        (with("public_key", format!("04{}", "11".repeat(64)).into()), "not a point"),
        (format!("{{\"text\":\"{}\"}}", "a".repeat(17 << 20)), "longer than"),
    ];
    let ran = folder
        .piped(VERIFY, bad.iter().map(|(row, _)| format!("{row}\n{good}\n")).collect::<String>());
    assert!(!ran.out.contains(KEY));
    let rows = ran.rows(1);
    assert_eq!(rows.len(), 2 * bad.len());
    for (index, ((_, cause), pair)) in bad.iter().zip(rows.chunks(2)).enumerate() {
        let error = pair[0]["error"].as_str().unwrap();
        assert!(
            error.starts_with(&format!("line {}: ", 2 * index + 1)) && error.contains(cause),
            "{error}"
        );
        assert!(pair[0]["valid"] == false && pair[1] == good, "{pair:?}");
    }
}

#[test]
fn base64_and_every_form_of_public_key() {
    use base64::Engine as _;
    let (folder, base64) = (Folder::with_key(), |bytes: &[u8]| {
        base64::engine::general_purpose::STANDARD.encode(bytes)
    });
    let mut row = folder
        .piped(&format!("{SIGN} --key key.pem --encoding base64"), r#"{"message":"AP8="}"#)
        .rows(0)
        .remove(0);
    for form in ["uncompressed", "compressed"] {
        folder.openssl(&format!("ec -in key.pem -pubout -outform DER -conv_form {form} -out spki"));
        for key in [&folder.read("spki")[..], &folder.read("spki")[26..]] {
            row["public_key"] = base64(key).into();
            assert_eq!(
                folder.piped(&format!("{VERIFY} --encoding base64"), row.to_string()).rows(0)[0]["valid"],
                true
            );
        }
    }
}

#[test]
fn the_vectors_verify_as_rows() {
    let mut cases = vectors::load("ecdsa_verify");
    cases.retain(|case| case.text("curve") == "p256");
    let row = |case: &vectors::Case| {
        let signature = hex::encode([case.integer("r", 32), case.integer("s", 32)].concat());
        json!({"digest": case.text("digest"), "public_key": case.text("public_key"), "signature": signature})
    };
    let input = lines(&cases.iter().map(row).collect::<Vec<_>>());
    let rows = Folder::new()
        .piped(&format!("{VERIFY} --hash none"), input)
        .rows(i32::from(!cases.is_empty()));
    assert!(rows.iter().map(|row| row["valid"] == true).eq(cases.iter().map(vectors::Case::valid)));
}

#[test]
fn a_row_is_answered_while_the_input_is_still_open() {
    let folder = Folder::with_key();
    let mut child = folder.warpseal_command(&format!("{SIGN} --key key.pem")).spawn().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..3 {
        child.stdin.as_ref().unwrap().write_all(b"{\"text\":\"now\"}\n").unwrap();
        assert!(replies.next().unwrap().unwrap().contains("signature"));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn what_would_fail_every_row_is_wrong_usage() {
    let folder = Folder::with_key();
    folder.write("in", "{}\n");
    folder.warpseal(&format!("{SIGN} --key public.pem in")).refused("public key");
    folder.warpseal(&format!("{SIGN} in -o in")).refused("would replace");
    folder.warpseal(&format!("{VERIFY} --deterministic in")).refused("is for sign");
    folder.warpseal("batch sign --scheme ecdsa in").refused("ecdsa-p256");
    for (flags, cause) in [
        ("--column text", "FIELD=NAME"),
        ("--column body=text", "unknown field \"body\""),
        ("--column text=a --column text=b", "text twice"),
        ("--column text=a --column hash=A", "the same name"),
        ("--column signature=error", "the same name"),
        ("--column signature=", "needs a name"),
        ("--escape-formulas", "for CSV"),
    ] {
        folder.warpseal(&format!("{SIGN} in {flags}")).refused(cause);
    }
    folder.piped(SIGN, "[\n  {\"text\": \"a\"}\n]\n").refused("JSON array");
    assert_eq!(folder.warpseal(SIGN).ok(), "");
}
