//! RSA beside OpenSSL.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use der::asn1::UintRef;
use der::{Decode, Encode};
use num_bigint::BigUint;
use serde_json::json;

use crate::{Folder, lines};

const PSS: &str = "-sigopt rsa_padding_mode:pss";
const OAEP: &str = "-pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256";

/// Every padding goes both ways with the key in `key`.
fn interoperates(folder: &Folder) {
    folder.warpseal("pubkey key -o public").ok();
    assert_eq!(folder.text("public"), folder.openssl("pkey -in key -pubout"));
    folder.write("file", "text");
    for (ours, theirs) in [
        ("", "-sha256".to_owned()),
        ("--hash sha512", "-sha512".into()),
        ("--scheme rsa-pss", format!("-sha256 {PSS} -sigopt rsa_pss_saltlen:32")),
        ("--scheme rsa-pss --salt-length 0", format!("-sha256 {PSS} -sigopt rsa_pss_saltlen:0")),
        (
            "--scheme rsa-pss --salt-length max --hash sha384 --mgf1-hash sha224",
            format!("-sha384 {PSS} -sigopt rsa_pss_saltlen:max -sigopt rsa_mgf1_md:sha224"),
        ),
    ] {
        folder.warpseal(&format!("sign --key key {ours} file -o ours")).ok();
        folder.openssl(&format!("dgst {theirs} -verify public -signature ours file"));
        folder.openssl(&format!("dgst {theirs} -sign key -out theirs file"));
        let verify = |file| {
            folder.warpseal(&format!("verify --key public {ours} --signature theirs {file}")).code
        };
        assert_eq!((verify("file"), verify("public")), (0, 1));
    }

    let options = format!("{OAEP} -pkeyopt rsa_mgf1_md:sha1 -pkeyopt rsa_oaep_label:6c");
    let row = json!({"plaintext": hex::encode("text"), "mgf1_hash": "sha1", "oaep_label": "6c"});
    let sealed =
        folder.piped("batch encrypt --scheme rsa-oaep --key public", lines(&[row])).rows(0);
    folder.write("ours", hex::decode(sealed[0]["ciphertext"].as_str().unwrap()).unwrap());
    assert_eq!(folder.openssl(&format!("pkeyutl -decrypt -inkey key {options} -in ours")), "text");
    folder
        .openssl(&format!("pkeyutl -encrypt -pubin -inkey public {options} -in file -out theirs"));
    let ciphertext = hex::encode(folder.read("theirs"));
    let rows = lines(&[
        json!({"ciphertext": ciphertext}),
        json!({"ciphertext": ciphertext, "oaep_label": ""}),
    ]);
    let opened = folder
        .piped("batch decrypt --scheme rsa-oaep --key key --mgf1-hash sha1 --oaep-label l", rows)
        .rows(1);
    assert_eq!(opened[0]["plaintext"], hex::encode("text"));
    assert!(opened[1]["error"].is_string() && opened[1].get("plaintext").is_none());
}

#[test]
fn our_keys_interoperate_at_every_size() {
    for bits in [2048, 3072, 4096] {
        let folder = Folder::new();
        folder.warpseal(&format!("keygen rsa{bits} -o key")).ok();
        assert!(folder.openssl("pkey -in key -check -text").contains(&format!("({bits} bit")));
        assert_eq!(folder.openssl("pkey -in key"), folder.text("key"));
        interoperates(&folder);
    }
}

#[test]
fn unusual_keys_interoperate() {
    for options in ["bits:2049", "bits:2500", "primes:3", "pubexp:3", "pubexp:18446744073709551615"]
    {
        let folder = Folder::new();
        folder.openssl(&format!("genpkey -algorithm RSA -pkeyopt rsa_keygen_{options} -out key"));
        interoperates(&folder);
    }
}

/// The nine integers of PKCS#1.
fn numbers(folder: &Folder, bits: usize) -> Vec<BigUint> {
    folder.openssl(&format!("genrsa -out made {bits}"));
    folder.openssl("rsa -in made -traditional -outform der -out der");
    let der = folder.read("der");
    Vec::<UintRef<'_>>::from_der(&der)
        .unwrap()
        .iter()
        .map(|it| BigUint::from_bytes_be(it.as_bytes()))
        .collect()
}

fn from_primes(p: &BigUint, q: &BigUint) -> Vec<BigUint> {
    let e = BigUint::from(65537_u32);
    let d = e.modinv(&((p - 1_u8) * (q - 1_u8))).unwrap();
    let crt = [&d % (p - 1_u8), &d % (q - 1_u8), q.modinv(p).unwrap()];
    [BigUint::ZERO, p * q, e, d, p.clone(), q.clone()].into_iter().chain(crt).collect()
}

fn der(numbers: &[BigUint]) -> Vec<u8> {
    let bytes: Vec<_> = numbers.iter().map(BigUint::to_bytes_be).collect();
    Vec::from_iter(bytes.iter().map(|bytes| UintRef::new(bytes).unwrap())).to_der().unwrap()
}

#[test]
fn primes_may_be_unequal_but_the_numbers_must_fit() {
    let folder = Folder::new();
    let (small, middle, large) =
        (numbers(&folder, 1024), numbers(&folder, 2048), numbers(&folder, 3072));
    folder.write("key", der(&from_primes(&small[4], &large[4])));
    interoperates(&folder);

    for index in 1..9 {
        let mut damaged = middle.clone();
        damaged[index] += 2_u8;
        folder.piped("pubkey -", der(&damaged)).refused("inconsistent");
    }
    // Every equation holds but for e d = 1 modulo a composite's true order.
    let composite = (0..)
        .map(|i: u32| &small[1] * (2 * i + 1))
        .find(|p| (p - 1_u8) % 65537_u32 != BigUint::ZERO);
    folder
        .piped("pubkey -", der(&from_primes(&composite.unwrap(), &large[4])))
        .refused("inconsistent");
    folder.piped("pubkey -", der(&from_primes(&large[1], &3_u8.into()))).refused("under 256 bits");
    for (e, cause) in [(1_u8, "exponent is 1"), (4, "exponent is 4")] {
        folder.piped("pubkey -", der(&[middle[1].clone(), e.into()])).refused(cause);
    }
    folder.piped("pubkey -", der(&[(&middle[1] << 8000) + 1_u8, 3_u8.into()])).refused("RSA-10048");
}

#[test]
fn every_form_of_a_key_is_read() {
    let folder = Folder::new();
    let numbers = numbers(&folder, 2048);
    let public = folder.openssl("pkey -in made -pubout");
    let names = ["n", "e", "d", "p", "q", "dp", "dq", "qi"];
    let mut jwk = json!({"kty": "RSA"});
    for (name, number) in names.iter().zip(&numbers[1..]) {
        jwk[name] = URL_SAFE_NO_PAD.encode(number.to_bytes_be()).into();
    }
    for file in [
        folder.openssl("rsa -in made -traditional"),
        folder.openssl("rsa -in made -RSAPublicKey_out"),
        folder.openssl("req -x509 -key made -subj /CN=example"),
        folder.warpseal("pubkey der --format jwk").ok(),
        jwk.to_string(),
    ] {
        assert_eq!(folder.piped("pubkey -", file).ok(), public);
    }
    let written: serde_json::Value =
        folder.warpseal("pubkey der --format jwk").ok().parse().unwrap();
    assert_eq!(written, json!({"kty": "RSA", "n": jwk["n"], "e": "AQAB"}));
}

#[test]
fn rows_bring_their_own_keys_and_settings() {
    let folder = Folder::new();
    folder.warpseal("keygen rsa2048 -o key").ok();
    folder.openssl("pkcs8 -topk8 -nocrypt -in key -outform der -out der");
    let (private, public) =
        (hex::encode(folder.read("der")), folder.warpseal("pubkey key --format hex").ok());
    let row = |salt| json!({"private_key": private, "public_key": public.trim(), "text": "a", "salt_length": salt});
    let rows = lines(&[
        row(json!(5)),
        row(json!("max")),
        row(json!(223)),
        json!({"private_key": "3000", "text": "a"}),
    ]);

    let signed = folder.piped("batch sign --scheme rsa-pss", &rows).rows(1);
    assert!(signed[2]["error"].as_str().unwrap().contains("salt is too long"));
    assert!(signed[3]["error"].as_str().unwrap().contains("neither PKCS#8 nor PKCS#1"));
    let mut other = signed[0].clone();
    other["salt_length"] = 6.into();
    let checked = folder
        .piped(
            "batch verify --scheme rsa-pss",
            lines(&[signed[0].clone(), signed[1].clone(), other]),
        )
        .rows(1);
    assert!(checked.iter().map(|row| &row["valid"]).eq(&[true, true, false]));
    assert_eq!(
        folder.piped("batch pubkey --scheme rsa-pss", &rows).rows(1)[0]["public_key"],
        public.trim()
    );

    folder.warpseal("batch decrypt --scheme rsa-pkcs1 --key key").refused("use rsa-oaep");
    folder.warpseal("sign --key key key --salt-length 3").refused("is for rsa-pss");
    folder.warpseal("keygen rsa -o other").refused("needs a size");
}
