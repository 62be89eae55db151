use std::os::unix::fs::PermissionsExt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::Folder;

fn utf16(text: &str, mark: bool, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    mark.then_some(0xfeff).into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

#[test]
fn keygen_writes_a_private_file_that_openssl_reads_and_never_overwrites() {
    let folder = Folder::new();
    folder.warpseal("keygen P-256 -o key.pem").ok();
    let key = folder.text("key.pem");
    assert_eq!(folder.path("key.pem").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(folder.openssl("pkey -in key.pem"), key);
    assert_eq!(folder.openssl("pkey -in key.pem -pubout"), folder.warpseal("pubkey key.pem").ok());

    folder.warpseal("keygen p256 -o key.pem").refused("never overwritten");
    folder.warpseal("pubkey key.pem -o key.pem").refused("would replace");
    folder.warpseal("keygen p255 -o other.pem").refused("p256");
    assert_eq!(folder.text("key.pem"), key);
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 1);
}

#[test]
fn every_form_of_a_key_is_read() {
    let folder = Folder::with_key();
    folder.write("pass", "sesame\r\n");
    let forms = [
        "pkcs8 -topk8 -nocrypt -in key.pem",
        "pkcs8 -topk8 -in key.pem -passout pass:sesame",
        "pkcs8 -topk8 -in key.pem -passout pass:sesame -v2 des3 -v2prf hmacWithSHA1",
        "pkcs8 -topk8 -in key.pem -passout pass:sesame -scrypt",
        "ec -in key.pem",
        "ec -in key.pem -no_public",
        "ec -in key.pem -conv_form compressed",
        "ec -in key.pem -pubout",
        "ec -in key.pem -pubout -conv_form compressed",
        "req -x509 -key key.pem -subj /CN=example",
    ];
    for (form, format) in forms.iter().flat_map(|form| [(form, "PEM"), (form, "DER")]) {
        folder.openssl(&format!("{form} -outform {format} -out form"));
        assert_eq!(
            folder.warpseal("pubkey form --passphrase-file pass").ok(),
            folder.text("public.pem"),
            "{form}"
        );
    }
    folder.warpseal("pubkey key.pem --format der -o ours").ok();
    folder.openssl("pkey -in key.pem -pubout -outform DER -out theirs");
    assert_eq!(folder.read("ours"), folder.read("theirs"));
    assert_eq!(
        folder.warpseal("pubkey key.pem --format hex").ok().trim(),
        hex::encode(&folder.read("ours")[26..])
    );
}

#[test]
fn a_jwk_is_written_and_read() {
    let folder = Folder::with_key();
    folder.openssl("ec -in key.pem -outform DER -out sec1");
    let (sec1, public) = (folder.read("sec1"), folder.text("public.pem"));
    let field = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
    let mut jwk =
        json!({"kty": "EC", "crv": "P-256", "x": field(&sec1[57..89]), "y": field(&sec1[89..])});
    assert_eq!(
        serde_json::from_str::<Value>(&folder.warpseal("pubkey key.pem --format jwk").ok())
            .unwrap(),
        jwk
    );

    assert_eq!(folder.piped("pubkey -", json!({"keys": [jwk]}).to_string()).ok(), public);
    (jwk["d"], jwk["key_ops"]) = (field(&sec1[7..39]).into(), json!(["sign"]));
    folder.write("jwk", utf16(&format!("{jwk:#}"), true, u16::to_le_bytes));
    folder.warpseal("sign --key jwk sec1 -o signature").ok();
    folder.openssl("dgst -sha256 -verify public.pem -signature signature sec1");
    jwk["d"] = field(&[1; 32]).into();
    folder.piped("pubkey -", jwk.to_string()).refused("does not belong");
}

#[test]
fn what_editors_and_pastes_leave_is_tolerated() {
    let folder = Folder::with_key();
    let (key, public) = (folder.text("key.pem"), folder.text("public.pem"));
    folder.openssl("ecparam -name prime256v1 -genkey -out other.pem");
    let certificate = folder.openssl("req -x509 -key other.pem -subj /CN=other -text");
    let variants: Vec<Vec<u8>> = vec![
        key.replace('\n', "\r\n").into(),
        key.replace('\n', "\r").into(),
        format!("\u{feff}{key}").into(),
        utf16(&key.replace('\n', "\r\n"), true, u16::to_le_bytes),
        utf16(&key, true, u16::to_be_bytes),
        utf16(&key, false, u16::to_le_bytes),
        format!("key: |\n    {}", key.replace('\n', "\n    ")).into(),
        key.trim_end().into(),
        key.replace('\n', " ").into(),
        json!({"key": key.replace('\n', "\r\n")}).to_string().into(),
        [b"Bag Attributes\n  name: caf\xe9\n", key.as_bytes()].concat(),
        (folder.openssl("ecparam -name prime256v1") + &key).into(),
        (certificate + &key).into(),
        folder.openssl("pkey -in key.pem -text").into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(folder.piped("pubkey -", variant).ok(), public, "variant {index}");
    }
}

#[test]
fn a_key_that_cannot_be_used_is_refused_by_name() {
    let folder = Folder::with_key();
    let key = folder.text("key.pem");
    for (make, cause) in [
        ("genrsa -traditional 1024", "RSA-1024"),
        ("genrsa 1024", "2048 to 8192 bits"),
        ("genpkey -algorithm RSA -pkeyopt rsa_keygen_pubexp:18446744073709551629", "2^64"),
        ("genpkey -algorithm ed448", "Ed448"),
        ("ecparam -name secp192k1 -genkey", "1.3.132.0.31"),
        ("ecparam -name secp192k1 -genkey -param_enc explicit", "explicit parameters"),
        ("pkey -in key.pem -aes128 -passout pass:sesame", "--passphrase-file"),
        ("ecparam -name prime256v1", "EC PARAMETERS"),
    ] {
        folder.piped("pubkey -", folder.openssl(make)).refused(cause);
    }
    folder.write("wrong", "open");
    let encrypted = folder.openssl("pkey -in key.pem -aes128 -passout pass:sesame");
    folder.piped("pubkey - --passphrase-file wrong", encrypted).refused("passphrase is wrong");

    for (file, cause) in [
        (String::new(), "empty"),
        ("hello".into(), "no key found"),
        (key[..150].into(), "cut short"),
        (key.replacen("MIG", "M!G", 1), "Base64"),
        (key.replacen("KEY-----", "KEY----", 1), "BEGIN line is damaged"),
        ("x".repeat(2 << 20), "larger than"),
    ] {
        folder.piped("pubkey -", file).refused(cause);
    }
    folder.warpseal("pubkey absent").refused("cannot read absent");
}
