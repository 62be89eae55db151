//! Key files, which are told apart by their content.
//!
//! A key that is read is the same again from each form in which it can be written, and a text gives
//! the same verdict in UTF-16. The files in `key_files/` are throwaway keys that OpenSSL, ssh-keygen
//! and eth-account wrote.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use der::Decode;
use der::asn1::UintRef;
use pkcs8::PrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::Parameters;
use warpseal::{Key, KeyType, PrivateKey, PublicKey};
use warpseal_core::{BareKey, Half, decode_printed};

use crate::samples::{KEYS, key, utf16};

const PASSPHRASE: &[u8] = b"passphrase";

/// A file may ask for seconds of hashing, which would stall the search.
const MOST_ROUNDS: u64 = 2000;

macro_rules! samples {
    ($($name:literal)*) => { [$(&include_bytes!(concat!("key_files/", $name))[..]),*] };
}

pub fn check(file: &[u8]) -> bool {
    let parse = |file: &[u8]| {
        let entries = Key::parse_within(file, Some(PASSPHRASE), MOST_ROUNDS)
            .or_else(|_| Key::parse_within(file, None, MOST_ROUNDS));
        Vec::from_iter(entries.into_iter().flatten().map(|entry| entry.key))
    };
    let mut keys = parse(file);
    if let Ok(text) = str::from_utf8(file)
        && text.starts_with(|it: char| it != '0' && it.is_ascii_graphic())
        && !text.contains('\0')
    {
        let wide = parse(&utf16(text));
        assert!(keys.iter().map(Key::public_key).eq(wide.iter().map(Key::public_key)));
    }
    if let Some(bytes) = decode_printed(file) {
        assert_eq!(decode_printed(hex::encode(&bytes).as_bytes()), Some(bytes));
    }
    if let Some(bare) = BareKey::find(file) {
        for half in [None, Some(Half::Public)] {
            keys.extend(KeyType::ALL.iter().filter_map(|key_type| bare.read(*key_type, half).ok()));
        }
    }
    keys.iter().for_each(check_forms);
    !keys.is_empty()
}

/// The members of its JWK that are the key itself.
fn numbers(key: &PublicKey) -> Option<[serde_json::Value; 5]> {
    let jwk: serde_json::Value = key.to_jwk().ok()?.parse().unwrap();
    Some(["x", "y", "n", "e", "pub"].map(|name| jwk[name].clone()))
}

fn check_forms(key: &Key) {
    for form in public_forms(key.public_key()) {
        let read = PublicKey::parse(&form).unwrap();
        // A JWK has no place for most of RSASSA-PSS, and no other form has one for a JWK's usage.
        assert_eq!(numbers(&read), numbers(key.public_key()));
        assert!(form[0] == b'{' || read == *key.public_key());
    }
    let again = Key::parse(key.danger_to_file().as_bytes()).unwrap();
    let secrets = [&again, key].map(|it| it.private_key().map(PrivateKey::danger_secret_bytes));
    assert_eq!(secrets[0], secrets[1]);
    assert_eq!(again.public_key(), key.public_key());
    let usages = [&again, key].map(|it| it.public_key().limits().map(|limits| &limits.usage));
    assert_eq!(usages[0], usages[1]);
}

fn public_forms(key: &PublicKey) -> Vec<Vec<u8>> {
    let jwk = key.to_jwk().ok().map(Vec::from);
    [key.to_der(), key.to_pem().into()].into_iter().chain(jwk).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for key in KEYS.iter() {
        let (der, pem) = (key.to_pkcs8_der(), key.to_pkcs8_pem());
        seeds.extend(public_forms(key.public_key()));
        seeds.extend([der.to_vec(), pem.as_bytes().into()]);
        if key.key_type().is_rsa() {
            let pkcs1 = PrivateKeyInfoRef::from_der(&der).unwrap().private_key.as_bytes();
            let numbers = Vec::<UintRef<'_>>::from_der(pkcs1).unwrap();
            let [n, e, d] =
                [1, 2, 3].map(|at| BASE64_URL_SAFE_NO_PAD.encode(numbers[at].as_bytes()));
            let jwk = format!(r#"{{"kty":"RSA","alg":"PS256","n":"{n}","e":"{e}","d":"{d}"}}"#);
            seeds.extend([pkcs1.into(), jwk.into()]);
        } else if let Ok(jwk) = key.public_key().to_jwk() {
            let d = BASE64_URL_SAFE_NO_PAD.encode(key.danger_secret_bytes());
            seeds.push(
                format!(r#"{{"keys":[{{"key_ops":["sign"],"d":"{d}",{}]}}"#, &jwk[1..]).into(),
            );
        }
    }

    let samples = samples![
        "bundle.p7b" "certificates.p12" "dek-info.pem" "explicit.der" "modern.p12" "open.p12"
        "openssh" "openssh.pub" "pbkdf2.json" "pss.der" "request.der" "scrypt.json" "sm4.der"
        "triple-des.der"
    ];
    seeds.extend(samples.map(Vec::from));
    let pair = key(KeyType::Ed25519);
    let pair = [pair.danger_secret_bytes(), pair.public_key().as_bytes()].concat();
    seeds.extend([format!("{pair:?}").into(), hex::encode(pair).into()]);

    let key = key(KeyType::P256);
    let (der, pem) = (key.to_pkcs8_der(), key.to_pkcs8_pem());
    let certificate = rcgen::generate_simple_self_signed(["a".into()]).unwrap().cert;
    seeds.extend([
        utf16(&pem),
        BASE64_URL_SAFE_NO_PAD.encode(&der).into(),
        format!("KEY=\"{}\"", pem.replace('\n', "\\r\\n")).into(),
        (certificate.pem() + &pem).into(),
        certificate.der().to_vec(),
    ]);
    let scrypt = scrypt::Params::new(1, 1, 1).unwrap();
    for parameters in [
        Parameters::generate_pbkdf2_sha256_aes256cbc(2, b"saltsalt", [1; 16]),
        Parameters::generate_scrypt_aes256cbc(scrypt, b"saltsalt", [1; 16]),
    ] {
        let info = PrivateKeyInfoRef::from_der(&der).unwrap();
        let encrypted = info.encrypt_with_params(parameters.unwrap(), PASSPHRASE).unwrap();
        seeds.push(encrypted.as_bytes().into());
    }
    seeds
}
