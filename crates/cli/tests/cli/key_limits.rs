//! What a key's file restricts it to, and sets of keys.

use serde_json::{Value, json};
use warpseal::{
    Backend, Batch, Column, Config, Engine, Hash, Inputs, Key, Keys, SaltLength, Scheme,
};

use crate::serve::Server;
use crate::{Folder, lines};

const PSS: &str = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen";

impl Folder {
    fn with_rsa_key() -> Self {
        let folder = Self::with_key();
        folder.openssl("genrsa -out rsa.pem 2048");
        folder.write("file", "text");
        folder
    }

    /// The public JWK of a key file, with these members.
    fn jwk(&self, name: &str, members: Value) -> Value {
        let text = self.warpseal(&format!("pubkey {name} --format jwk")).ok();
        let mut jwk: Value = serde_json::from_str(&text).unwrap();
        jwk.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        jwk
    }

    /// A key in `pss.pem` that is restricted to SHA-384, masks by SHA-256 and salts of 40 bytes or
    /// more, and the same key without restrictions in `plain.pem`.
    fn make_pss_key(&self) {
        self.openssl(
            "genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha384 -out pss.pem \
             -pkeyopt rsa_pss_keygen_mgf1_md:sha256 -pkeyopt rsa_pss_keygen_saltlen:40",
        );
        let pkcs1 = self.openssl("rsa -in pss.pem -traditional").replace("RSA-PSS", "RSA");
        self.write("plain.pem", pkcs1);
    }
}

#[test]
fn a_jwk_fills_in_what_is_open_and_refuses_what_contradicts_it() {
    let folder = Folder::with_rsa_key();
    folder.openssl(&format!("dgst -sha384 -sign rsa.pem {PSS}:digest -out signature file"));
    let verify = |members: Value, flags: &str| {
        let jwk = folder.jwk("rsa.pem", members).to_string();
        folder.piped(&format!("verify --key - --signature signature file {flags}"), jwk)
    };
    let ps384 = || json!({"alg": "PS384", "use": "sig", "key_ops": ["verify"]});
    verify(ps384(), "").ok();
    verify(ps384(), "--scheme rsa-pss --hash sha384 --salt-length digest").ok();
    for (flags, cause) in [
        ("--scheme rsa-pkcs1", "restricted to rsa-pss"),
        ("--hash sha256", "--hash sha384"),
        ("--mgf1-hash sha256", "--mgf1-hash sha384"),
        ("--salt-length max", "--salt-length 48"),
    ] {
        verify(ps384(), flags).refused(cause);
    }
    for members in [
        json!({"use": "enc"}),
        json!({"key_ops": ["encrypt"]}),
        json!({"alg": "RSA-OAEP"}),
        json!({"alg": "ES256"}),
        json!({"alg": "none"}),
    ] {
        verify(members, "--scheme rsa-pss --hash sha384").refused("may not verify");
    }
    folder.openssl(&format!("dgst -sha384 -sign rsa.pem {PSS}:20 -out signature file"));
    assert_eq!(verify(ps384(), "").code, 1);

    // A row cannot undo it either.
    folder.openssl("dgst -sha512 -sign rsa.pem -out signature file");
    folder.write("jwk", folder.jwk("rsa.pem", json!({"alg": "RS256"})).to_string());
    let row = json!({"text": "text", "hash": "sha512", "signature": hex::encode(folder.read("signature"))});
    let rows = |key| {
        folder.piped(&format!("batch verify --scheme rsa-pkcs1 --key {key}"), row.to_string())
    };
    rows("rsa.pem").rows(0);
    assert!(rows("jwk").rows(1)[0]["error"].as_str().unwrap().contains("RS256"));

    folder.write("jwk", folder.jwk("rsa.pem", json!({"alg": "RSA-OAEP"})).to_string());
    let sealed =
        folder.piped("batch encrypt --scheme rsa-oaep --key jwk", r#"{"plaintext":"6869"}"#);
    folder.write("sealed", hex::decode(sealed.rows(0)[0]["ciphertext"].as_str().unwrap()).unwrap());
    let open = "pkeyutl -decrypt -inkey rsa.pem -pkeyopt rsa_padding_mode:oaep -in sealed";
    assert_eq!(folder.openssl(open), "hi");
}

#[test]
fn the_parameters_of_a_pss_key_hold() {
    let folder = Folder::with_rsa_key();
    folder.make_pss_key();
    folder.write("pss.pub", folder.warpseal("pubkey pss.pem").ok());
    assert_eq!(folder.text("pss.pub"), folder.openssl("pkey -in pss.pem -pubout"));
    folder.warpseal("sign --key pss.pem file -o signature").ok();
    folder.openssl("dgst -sha384 -verify pss.pub -signature signature file");
    for (flags, cause) in [
        ("--scheme rsa-pkcs1", "restricted to rsa-pss"),
        ("--hash sha256", "--hash sha384"),
        ("--mgf1-hash sha384", "--mgf1-hash sha256"),
        ("--salt-length 39", "--salt-length 40 or more"),
    ] {
        folder.warpseal(&format!("sign --key pss.pem file -o other {flags}")).refused(cause);
    }
    folder.warpseal("batch encrypt --scheme rsa-oaep --key pss.pub").refused("may not encrypt");
    folder.openssl("req -x509 -key pss.pem -subj /CN=a -out certificate.pem");
    for (salt, flags, code) in [(40, "", 0), (39, "", 1), (50, "--salt-length 50", 0)] {
        let sign = format!("-sign plain.pem {PSS}:{salt} -sigopt rsa_mgf1_md:sha256");
        folder.openssl(&format!("dgst -sha384 {sign} -out signature file"));
        let verify = format!("verify --key certificate.pem --signature signature file {flags}");
        assert_eq!(folder.warpseal(&verify).code, code, "a salt of {salt}");
    }

    // These mean SHA-1 for the masks alone.
    folder.openssl("genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha256 -out usual.pem");
    for flags in ["", "--mgf1-hash sha1"] {
        folder.warpseal(&format!("sign --key usual.pem file -o signature {flags}")).ok();
        folder.openssl("dgst -sha256 -prverify usual.pem -signature signature file");
    }

    // These parameters mean SHA-1, which a file cannot choose.
    folder.openssl("genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_saltlen:32 -out old.pem");
    folder.openssl("dgst -sha1 -sign old.pem -out signature file");
    folder.warpseal("verify --key old.pem --signature signature file").refused("--hash sha1");
    folder.warpseal("verify --key old.pem --signature signature file --hash sha1").ok();
}

#[test]
fn the_engine_holds_every_kind_of_batch_to_its_keys() {
    let folder = Folder::with_rsa_key();
    folder.make_pss_key();
    let engine = Engine::new(Config::default().backend(Backend::Cpu)).unwrap();
    let [pss, plain] = ["pss.pem", "plain.pem"].map(|name| Key::parse(&folder.read(name)).unwrap());
    let text = |hash| Inputs::messages(hash, Column::from_iter(["text"]));
    let signed = engine.run(Batch::sign(Scheme::RsaPss, &pss, text(Hash::Sha384))).unwrap();
    folder.write("signature", signed.item(0).unwrap());
    folder.openssl("dgst -sha384 -prverify pss.pem -signature signature file");
    assert!(engine.run(Batch::sign(Scheme::RsaPss, &pss, text(Hash::Sha256))).is_err());

    let short = Batch::sign(Scheme::RsaPss, &plain, text(Hash::Sha384)).mgf1_hash(Hash::Sha256);
    let short = engine.run(short.salt_length(SaltLength::Bytes(8))).unwrap().values().clone();
    let raw = |key: &Key| Keys::per_item(Column::from_iter([key.public_key().as_bytes()]));
    for (keys, is_valid) in [
        (Keys::one(plain.clone()), true),
        (raw(&plain), true),
        (Keys::one(pss.clone()), false),
        (Keys::indexed([plain.clone(), pss.clone()], [1]), false),
        (raw(&pss), false),
    ] {
        let batch = Batch::verify(Scheme::RsaPss, keys, text(Hash::Sha384), short.clone());
        assert_eq!(engine.run(batch.mgf1_hash(Hash::Sha256)).is_ok_and(|it| it.all_ok()), is_valid);
    }

    let jwk = folder.jwk("key.pem", json!({"alg": "ES256"})).to_string();
    let key = Key::parse(jwk.as_bytes()).unwrap();
    let digest = |len| Inputs::digests(Hash::None, Column::from_iter([vec![1; len]]));
    for (inputs, is_taken) in [
        (text(Hash::Sha256), true),
        (text(Hash::Sha384), false),
        (digest(32), true),
        (digest(48), false),
    ] {
        let batch = Batch::verify(Scheme::EcdsaP256, &key, inputs, vec![[1; 64]]);
        assert_eq!(engine.run(batch).is_ok(), is_taken);
    }
}

#[test]
fn restrictions_hold_after_an_import() {
    let folder = Folder::with_rsa_key();
    folder.make_pss_key();
    let server =
        Server::start(&folder, "--dev --dev-token secret --listen 127.0.0.1:0 --backend cpu");
    let address = server.says("listening");
    let run = |words: &str| folder.warpseal(&format!("{words} --server {address} --token secret"));
    run("key import pss pss.pem").ok();
    run("sign --key pss file -o signature").ok();
    folder.openssl("dgst -sha384 -prverify pss.pem -signature signature file");
    run("sign --key pss file -o other --scheme rsa-pkcs1").refused("restricted to rsa-pss");
    run("key import other pss.pem --purpose decrypt").refused("may not decrypt");

    folder.write("jwk", folder.jwk("rsa.pem", json!({"alg": "PS512"})).to_string());
    run("key import other jwk --hash sha256").refused("PS512");
    run("key import jwk jwk").ok();
    folder.openssl(&format!("dgst -sha512 -sign rsa.pem {PSS}:digest -out signature file"));
    run("verify --key jwk --signature signature file").ok();
    folder.openssl("dgst -sha512 -sign rsa.pem -out signature file");
    run("verify --key jwk --signature signature file --scheme rsa-pkcs1").refused("PS512");

    folder.write("enc", folder.jwk("rsa.pem", json!({"use": "enc"})).to_string());
    assert!(run("key import enc enc").ok().contains("to decrypt"));
    run("key import other enc --purpose sign").refused("may not sign");
    run("key rotate jwk --import enc").refused("may not sign");
}

#[test]
fn any_key_of_a_set_verifies_within_its_own_restrictions() {
    let folder = Folder::with_rsa_key();
    for name in ["second.pem", "third.pem"] {
        folder.openssl(&format!(
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {name}"
        ));
    }
    folder.openssl("genpkey -algorithm ed25519 -out ed.pem");
    let set = json!({"keys": [
        {"kty": "oct", "k": "AAAA"},
        folder.jwk("key.pem", json!({"kid": "a", "alg": "ES256"})),
        folder.jwk("second.pem", json!({"kid": "b"})),
        folder.jwk("third.pem", json!({"kid": "c", "use": "enc"})),
        folder.jwk("rsa.pem", json!({"kid": "d", "alg": "PS384"})),
        folder.jwk("ed.pem", json!({"kid": "e"})),
    ]});
    folder.write("set", set.to_string());
    for (signer, flags, code) in [
        ("key.pem", "", 0),
        ("second.pem", "", 0),
        ("second.pem", "--key-id a", 1),
        ("third.pem", "", 1),
        ("ed.pem", "", 0),
        ("ed.pem", "--scheme ecdsa-p256", 1),
        ("rsa.pem --scheme rsa-pss --hash sha384", "", 0),
        ("rsa.pem", "", 1),
    ] {
        folder.warpseal(&format!("sign file -o signature --key {signer}")).ok();
        let ran =
            folder.piped(&format!("verify --key set --signature signature - {flags}"), "text");
        assert_eq!(ran.code, code, "{signer} {flags}: {ran:?}");
    }
    folder.warpseal("pubkey set").refused("--key-id");
    folder.warpseal("pubkey set --key-id z").refused("\"e\"");
    assert_eq!(folder.warpseal("pubkey set --key-id a").ok(), folder.text("public.pem"));

    let signed = |key: &str, claimed: Option<&str>| {
        let sign = format!("batch sign --scheme ecdsa-p256 --key {key}");
        let mut row = folder.piped(&sign, r#"{"text":"text"}"#).rows(0).remove(0);
        if let Some(name) = claimed {
            row["public_key"] =
                folder.warpseal(&format!("pubkey {name} --format hex")).ok().trim().into();
        }
        row
    };
    let rows = [
        signed("key.pem", None),
        signed("second.pem", None),
        signed("second.pem", Some("second.pem")),
        signed("second.pem", Some("key.pem")),
        signed("third.pem", None),
    ];
    let verdicts = folder.piped("batch verify --scheme ecdsa-p256 --key set", lines(&rows)).rows(1);
    let verdicts: Vec<_> = verdicts.iter().map(|row| row["valid"] == true).collect();
    assert_eq!(verdicts, [true, true, true, false, false]);
}

#[test]
fn pubkey_keeps_restrictions_or_says_that_it_does_not() {
    let folder = Folder::with_rsa_key();
    let jwk = folder.jwk("rsa.pem", json!({"alg": "PS256", "use": "sig", "key_ops": ["verify"]}));
    folder.write("jwk", jwk.to_string());
    assert_eq!(folder.jwk("jwk", json!({})), jwk);
    assert!(folder.warpseal("pubkey jwk").err.contains("--format jwk keeps them"));
    folder.make_pss_key();
    assert!(folder.warpseal("pubkey pss.pem --format jwk").err.contains("--format pem keeps them"));

    let exported = Key::parse(jwk.to_string().as_bytes()).unwrap().danger_to_file();
    for file in [format!("# A comment\n{}", *exported), json!(*exported).to_string()] {
        folder.write("exported", file);
        assert_eq!(folder.jwk("exported", json!({})), jwk);
    }
}

#[test]
fn no_key_stands_in_for_the_one_that_a_file_means() {
    let folder = Folder::with_key();
    folder.write("file", "text");
    folder.warpseal("sign --key key.pem file -o signature").ok();
    let verify =
        |key: &str| folder.warpseal(&format!("verify --signature signature file --key {key}"));

    folder.openssl("req -x509 -newkey ed448 -noenc -keyout other -subj /CN=leaf -out leaf");
    folder.openssl("req -x509 -key key.pem -subj /CN=root -out root");
    folder.openssl("crl2pkcs7 -nocrl -certfile leaf -certfile root -out bundle");
    verify("bundle").refused("Ed448");
    verify("bundle --key-id CN=root").ok();
    assert!(Key::parse(&folder.read("bundle")).is_err());

    // As a number, this x has lost its first byte.
    folder.write("x", "11".repeat(31));
    verify("x --scheme bip340").refused("--key-half private");

    let line = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";
    assert!(Key::parse(line.as_bytes()).is_ok());
    assert!(Key::parse(format!("host {line}\n@revoked * {line}").as_bytes()).is_err());
}

#[test]
fn a_small_n_does_not_hide_the_cost_of_scrypt() {
    for (p, salt, cause) in [(1 << 22, 32, "over the limit"), (1 << 10, 1025, "damaged")] {
        let parameters = json!({"n": 2, "r": 1, "p": p, "salt": "00".repeat(salt)});
        let keystore = json!({"version": 3, "crypto": {
            "cipher": "aes-128-ctr", "cipherparams": {"iv": "00"}, "ciphertext": "00", "mac": "00",
            "kdf": "scrypt", "kdfparams": parameters,
        }});
        let why = Key::parse(keystore.to_string().as_bytes()).unwrap_err().to_string();
        assert!(why.contains(cause), "{why}");
    }
}
