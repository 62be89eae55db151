//! Keys in the files of OpenSSL, OpenSSH, keytool and wallets.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{Folder, Ran, run};

const LEGACY: &str = "-provider legacy -provider default";

/// eth-account wrote these, of the key of 32 sevens, whose public key it gave too.
const KEYSTORES: [&str; 2] = [
    include_str!("../../../fuzz/src/key_files/scrypt.json"),
    include_str!("../../../fuzz/src/key_files/pbkdf2.json"),
];
const KEYSTORE_KEY: &str = "04989c0b76cb563971fdc9bef31ec06c3560f3249d6ee9e5d83c57625596e05f6f\
                            631f4d05b3ae518776ee08755a7703e64b2ebc32547504de0b55a142d4ecdf80\n";

impl Folder {
    fn with_passphrases() -> Self {
        let folder = Self::with_key();
        folder.write("pass", "passphrase\n");
        folder.write("wrong", "another\n");
        folder.openssl("req -x509 -key key.pem -subj /CN=example -out certificate.pem");
        folder
    }

    fn tool(&self, program: &str, arguments: &str) -> String {
        run(self.command(program, arguments), b"").ok()
    }

    fn pubkey(&self, file: impl AsRef<[u8]>) -> Ran {
        self.piped("pubkey - --passphrase-file pass", file)
    }

    /// The file gives this key as it is, in Base64, and if it is text however that was saved.
    #[track_caller]
    fn reads(&self, name: &str, public: &str) {
        let file = self.read(name);
        let mut forms = vec![BASE64_STANDARD.encode(&file).into_bytes(), file.clone()];
        if let Ok(text) = String::from_utf8(file) {
            let windows = format!("\u{feff}  {}\r\n ", text.replace('\n', "\r\n"));
            forms.push(windows.encode_utf16().flat_map(u16::to_le_bytes).collect());
            forms.extend([windows.into(), text.replace('\n', "\r").into()]);
        }
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(self.pubkey(form).ok(), public, "{name}, form {index}");
        }
    }

    #[track_caller]
    fn is_locked(&self, name: &str) {
        self.warpseal(&format!("pubkey {name}")).refused("--passphrase-file");
        self.warpseal(&format!("pubkey {name} --passphrase-file wrong")).refused("is wrong");
    }
}

fn replaced(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let digits = hex::encode(file);
    assert!(digits.contains(old), "no {old}");
    hex::decode(digits.replace(old, new)).unwrap()
}

#[test]
fn each_encryption_of_openssl_opens() {
    let folder = Folder::with_passphrases();
    let pkcs8 = [
        "-v1 PBE-SHA1-3DES",
        "-v1 PBE-SHA1-2DES -outform DER",
        "-v1 PBE-SHA1-RC2-128",
        "-v1 PBE-MD5-DES",
        "-v1 PBE-SHA1-DES",
        "-v2 sm4-cbc",
        "-v2 sm4-cbc -scrypt -scrypt_N 16",
        "-v2 aes-192-cbc -v2prf hmacWithSHA512-256",
        "-v2 des3 -v2prf hmacWithMD5",
    ];
    let pem = ["aes128", "aes192", "aes256", "des", "des3", "des-ede-cbc", "sm4"];
    let all = pkcs8.map(|it| format!("pkcs8 -topk8 {it}")).into_iter();
    for make in all.chain(pem.map(|it| format!("ec -{it}"))) {
        folder.openssl(&format!("{make} {LEGACY} -in key.pem -passout file:pass -out file"));
        folder.reads("file", &folder.text("public.pem"));
        folder.is_locked("file");
    }
    for make in ["ec -camellia128", "pkcs8 -topk8 -v2 camellia128"] {
        let file = folder.openssl(&format!("{make} -in key.pem -passout file:pass"));
        folder.pubkey(file).refused("is not supported");
    }
}

/// Debian's OpenSSL cannot write this PRF, so the file is put together from its primitives.
#[test]
fn sm4_under_hmac_sm3_opens_by_either_identifier() {
    let folder = Folder::with_passphrases();
    let (salt, iv) = ("11".repeat(8), "22".repeat(16));
    let key = folder.openssl(&format!(
        "kdf -keylen 16 -kdfopt digest:SM3 -kdfopt pass:passphrase -kdfopt hexsalt:{salt} \
         -kdfopt iter:9 PBKDF2"
    ));
    folder.openssl("pkcs8 -topk8 -nocrypt -in key.pem -outform DER -out plain");
    folder.openssl(&format!(
        "enc -sm4-cbc -K {} -iv {iv} -in plain -out sealed",
        key.replace(':', "")
    ));
    for prf in ["401.2", "401.3.1"] {
        let sealed = hex::encode(folder.read("sealed"));
        folder.write(
            "layout",
            format!(
                "asn1=SEQ:all\n[all]\na=SEQ:scheme\nb=FORMAT:HEX,OCT:{sealed}\n\
                 [scheme]\na=OID:PBES2\nb=SEQ:both\n[both]\na=SEQ:kdf\nb=SEQ:cipher\n\
                 [kdf]\na=OID:PBKDF2\nb=SEQ:sizes\n\
                 [sizes]\na=FORMAT:HEX,OCT:{salt}\nb=INT:9\nc=INT:16\nd=SEQ:prf\n\
                 [prf]\na=OID:1.2.156.10197.1.{prf}\n\
                 [cipher]\na=OID:sm4-cbc\nb=FORMAT:HEX,OCT:{iv}\n"
            ),
        );
        folder.openssl("asn1parse -genconf layout -noout -out file");
        folder.reads("file", &folder.text("public.pem"));
    }
}

#[test]
fn pkcs12_of_openssl_opens() {
    let folder = Folder::with_passphrases();
    let public = folder.text("public.pem");
    let export = |flags: &str| {
        folder.openssl(&format!(
            "pkcs12 -export -inkey key.pem -in certificate.pem -out file {flags}"
        ))
    };
    for flags in ["", "-legacy", "-legacy -nokeys", "-nocerts -nomac", "-macalg sha512 -nomaciter"]
    {
        export(&format!("-passout file:pass {flags}"));
        folder.reads("file", &public);
        folder.is_locked("file");
    }
    for flags in ["", "-legacy", "-keypbe NONE -certpbe NONE -nomac"] {
        export(&format!("-passout pass: {flags}"));
        assert_eq!(folder.warpseal("pubkey file").ok(), public);
    }
    folder.write("pass", "pässwörd-密码\n");
    for flags in ["", "-legacy"] {
        export(&format!("-passout file:pass {flags}"));
        folder.warpseal("sign --key file --passphrase-file pass key.pem -o signature").ok();
        folder.openssl("dgst -sha256 -verify public.pem -signature signature key.pem");
    }
    export("-passout file:pass -keypbe NONE -certpbe NONE -name abc");
    folder
        .pubkey(replaced(&folder.read("file"), "006100620063", "006100620064"))
        .refused("damaged");
}

#[test]
fn keytool_stores_open_by_alias_and_the_advice_for_jks_works() {
    let folder = Folder::with_passphrases();
    let keytool = |words: &str| folder.tool("keytool", &format!("{words} -storepass passphrase"));
    for (alias, kind) in [("one", "EC"), ("two", "Ed25519")] {
        keytool(&format!(
            "-genkeypair -keystore old -storetype jks -keypass passphrase -alias {alias} \
             -keyalg {kind} -dname CN={alias}"
        ));
    }
    let advice = folder.warpseal("pubkey old").err.split('`').nth(1).unwrap().to_owned();
    let advice = advice.replace("keytool", "").replace("FILE", "old").replace("NEW", "new");
    folder.tool("keytool", &format!("{advice} -srcstorepass passphrase -deststorepass passphrase"));
    folder.write("two.pem", keytool("-exportcert -rfc -keystore new -alias two"));
    folder.warpseal("pubkey new --passphrase-file pass").refused("--key-id");
    assert_eq!(
        folder.warpseal("pubkey new --passphrase-file pass --key-id two").ok(),
        folder.openssl("x509 -in two.pem -pubkey -noout")
    );
}

#[test]
fn openssh_keys_sign_and_their_lines_verify() {
    let folder = Folder::with_passphrases();
    let mut lines = String::from("# ssh-ed25519 AAAA\n");
    let kinds = [
        ("ecdsa -b 256", "aes256-ctr", "sha256"),
        ("ecdsa -b 384", "aes128-cbc", "sha384"),
        ("ecdsa -b 521", "chacha20-poly1305@openssh.com", "sha512"),
        ("rsa -b 2048", "aes256-gcm@openssh.com", "sha256"),
    ];
    for (index, (kind, cipher, hash)) in kinds.into_iter().enumerate() {
        let name = format!("id{index}");
        let make = format!("-q -t {kind} -Z {cipher} -a 1 -N passphrase -C {name} -f {name}");
        folder.tool("ssh-keygen", &make);
        folder.write("theirs", folder.tool("ssh-keygen", &format!("-e -m pkcs8 -f {name}.pub")));
        folder.reads(&name, &folder.text("theirs"));
        folder.reads(&format!("{name}.pub"), &folder.text("theirs"));
        folder.is_locked(&name);
        folder
            .warpseal(&format!("sign --key {name} --passphrase-file pass pass -o signature"))
            .ok();
        folder.openssl(&format!("dgst -{hash} -verify theirs -signature signature pass"));
        lines += &format!("command=\"a b\",no-pty {}", folder.text(&format!("{name}.pub")));
    }
    let verify = |lines: &str| folder.piped("verify --key - --signature signature pass", lines);
    assert!(verify(&lines).err.contains("\"id3\" fits"));
    assert_eq!(
        verify(&lines.replace("command=\"a b\",no-pty ssh-rsa", "@revoked * ssh-rsa")).code,
        1
    );

    folder.tool("ssh-keygen", "-q -t ed25519 -a 1 -N passphrase -f ed");
    folder.tool("ssh-keygen", "-q -s id0 -P passphrase -I name ed.pub");
    let line = BASE64_STANDARD.decode(folder.text("ed.pub").split(' ').nth(1).unwrap()).unwrap();
    for name in ["ed", "ed.pub", "ed-cert.pub"] {
        let ours = folder.warpseal(&format!("pubkey {name} --passphrase-file pass --format hex"));
        assert_eq!(ours.ok().trim(), hex::encode(&line[19..]));
    }
}

#[test]
fn wallets_open_and_must_agree_with_themselves() {
    let folder = Folder::with_passphrases();
    for keystore in KEYSTORES {
        let ours = folder.piped("pubkey - --passphrase-file pass --format hex", keystore);
        assert_eq!(ours.ok(), KEYSTORE_KEY);
        folder.write("file", keystore.replace("\"crypto\"", "\n\"Crypto\""));
        folder.reads("file", &folder.pubkey(keystore).ok());
        folder.is_locked("file");
        let mut json: Value = serde_json::from_str(keystore).unwrap();
        json["crypto"]["cipherparams"]["iv"] = "00".repeat(16).into();
        folder.pubkey(json.to_string()).refused("does not belong");
    }

    folder.openssl("genpkey -algorithm ed25519 -outform DER -out ed");
    folder.openssl("pkey -in ed -pubout -outform DER -out ed.pub");
    let (private, public) = (folder.read("ed"), folder.read("ed.pub"));
    let (mut pair, due) =
        ([&private[16..], &public[12..]].concat(), folder.openssl("pkey -in ed -pubout"));
    folder.write("file", format!("{:#}", json!(pair)));
    folder.reads("file", &due);
    let ring = |public: &[u8]| {
        [b"\x30\x53\x02\x01\x01", &private[5..], b"\xa1\x23\x03\x21\x00", public].concat()
    };
    assert_eq!(folder.pubkey(ring(&pair[32..])).ok(), due);
    pair[0] ^= 1;
    folder.pubkey(json!(pair).to_string()).refused("does not belong");
    folder.pubkey(json!(pair[..32]).to_string()).refused("64 numbers");
    folder
        .pubkey(ring(&hex::decode(format!("58{}", "66".repeat(31))).unwrap()))
        .refused("does not belong");
}

/// Each is refused before a passphrase is asked for, and so before any hashing.
#[test]
fn a_cost_over_the_limit_is_refused() {
    let folder = Folder::with_passphrases();
    let refused = |file: Vec<u8>| folder.piped("pubkey -", file).refused("over the limit");
    for (keystore, name, cost) in
        [(0, "n", 1_u64 << 21), (0, "p", 1 << 31), (1, "c", 20_000_001), (1, "c", u64::MAX)]
    {
        let mut json: Value = serde_json::from_str(KEYSTORES[keystore]).unwrap();
        let sizes = &mut json["crypto"]["kdfparams"];
        (sizes["r"], sizes[name]) = (8.into(), cost.into());
        refused(json.to_string().into());
    }
    folder.tool("ssh-keygen", "-q -t ed25519 -a 1 -N passphrase -f ed");
    let body: String = folder.text("ed").lines().filter(|line| !line.starts_with('-')).collect();
    let mut bytes = BASE64_STANDARD.decode(body).unwrap();
    assert_eq!(bytes[63..67], [0, 0, 0, 1]);
    bytes[63..67].copy_from_slice(&2001_u32.to_be_bytes());
    let (body, label) = (BASE64_STANDARD.encode(bytes), "OPENSSH PRIVATE KEY-----");
    refused(format!("-----BEGIN {label}\n{body}\n-----END {label}").into());

    // Two bytes of the salt make room for a count of four.
    for make in
        ["pkcs8 -topk8 -outform DER -v1 PBE-SHA1-3DES -in", "pkcs12 -export -nocerts -inkey"]
    {
        folder.openssl(&format!("{make} key.pem -passout file:pass -iter 4660 -out file"));
        let mut file = folder.read("file");
        let count = file.windows(4).position(|it| it == [2, 2, 0x12, 0x34]).unwrap();
        let len = if file[count - 10..count - 8] == [4, 8] { 8 } else { 16 };
        file[count - len - 1] -= 2;
        file[count - 2..count + 2].copy_from_slice(&[2, 4, 2, 0]);
        refused(file);
    }
}

#[test]
fn requests_and_bundles_give_their_subjects_key() {
    let folder = Folder::with_passphrases();
    folder
        .openssl("req -x509 -newkey ed25519 -nodes -keyout root.key -subj /CN=root -out root.pem");
    folder.openssl("req -new -key key.pem -subj /CN=leaf -out request.pem");
    folder.openssl("x509 -req -in request.pem -CA root.pem -CAkey root.key -out leaf.pem");
    for make in [
        "req -new -key key.pem -subj /CN=a -addext subjectAltName=DNS:a -newhdr",
        "x509 -in leaf.pem -trustout -addtrust serverAuth -setalias name",
        "crl2pkcs7 -nocrl -certfile root.pem -certfile leaf.pem",
        "crl2pkcs7 -nocrl -certfile leaf.pem -certfile root.pem",
        "cms -sign -in pass -signer leaf.pem -inkey key.pem -certfile root.pem",
    ] {
        for format in ["PEM", "DER"] {
            folder.openssl(&format!("{make} -outform {format} -out file"));
            folder.reads("file", &folder.text("public.pem"));
        }
    }
    // A bundle is no set of signers.
    folder.openssl("crl2pkcs7 -nocrl -certfile root.pem -certfile certificate.pem -out file");
    folder.warpseal("sign --key key.pem pass -o signature").ok();
    folder.warpseal("verify --key file --signature signature pass").refused("--key-id");
    folder.warpseal("verify --key file --key-id CN=example --signature signature pass").ok();
}

#[test]
fn explicit_parameters_count_only_if_every_value_is_a_known_curves() {
    let folder = Folder::with_passphrases();
    for curve in ["P-224", "P-384", "P-521", "secp256k1", "brainpoolP256r1", "SM2", "P-256"] {
        folder.openssl(&format!(
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:{curve} -out key.pem"
        ));
        let public = folder.openssl("pkey -in key.pem -pubout");
        for make in
            ["ec -param_enc", "ec -conv_form compressed -pubout -param_enc", "pkey -ec_param_enc"]
        {
            // OpenSSL 3.0 writes nothing for this one.
            if (curve, make) == ("SM2", "pkey -ec_param_enc") {
                continue;
            }
            let file = folder.openssl(&format!("{make} explicit -in key.pem"));
            assert_eq!(folder.pubkey(file).ok(), public, "{curve} {make}");
        }
    }
    folder.openssl("ec -in key.pem -param_enc explicit -pubout -outform DER -out file");
    let file = folder.read("file");
    let (own, start) = (&file[file.len() - 64..], hex::encode(&file).find("6b17d1f2").unwrap() / 2);
    for (old, new) in [
        ("ffffffff00000001", "ffffffff00000003"),
        ("fffffffc0420", "fffffffb0420"),
        ("5ac635d8", "5ac635d9"),
        (&hex::encode(&file[start..start + 64]), &hex::encode(own)),
        ("fc632551", "fc632553"),
        ("fc632551020101", "fc632551020102"),
    ] {
        folder.pubkey(replaced(&file, old, new)).refused("explicit parameters");
    }
}

#[test]
fn escapes_and_wrappings_are_undone() {
    let folder = Folder::with_passphrases();
    for make in ["pkey", "ec -aes128 -passout file:pass"] {
        let key = folder.openssl(&format!("{make} -in key.pem")).replace('\n', "\r\n");
        let once = json!({"key": key}).to_string();
        let strict = once.replace('/', "\\/").replace('+', "\\u002B").replace('=', "\\u003d");
        let wrapped = BASE64_STANDARD.encode(BASE64_URL_SAFE_NO_PAD.encode(&key));
        for file in [json!(strict).to_string(), strict, once, wrapped, hex::encode(&key)] {
            assert_eq!(folder.pubkey(&file).ok(), folder.text("public.pem"), "{file}");
        }
    }
}

#[test]
fn a_jwk_may_have_a_sign_byte_and_lack_crt_values() {
    let folder = Folder::with_passphrases();
    let member = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    folder.openssl("ec -in key.pem -outform DER -out sec1");
    let sec1 = folder.read("sec1");
    let jwk = |first: u8| {
        let [d, x, y] = [7, 57, 89].map(|at| member(&[&[first], &sec1[at..at + 32]].concat()));
        json!({"kty": "EC", "crv": "P-256", "d": d, "x": x, "y": y}).to_string()
    };
    assert_eq!(folder.pubkey(jwk(0)).ok(), folder.text("public.pem"));
    folder.pubkey(jwk(1)).refused("not a point");

    for (bits, exponent) in [(2048, 65537), (2056, 3), (3072, 4_294_967_311_u64)] {
        folder.openssl(&format!(
            "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:{bits} \
             -pkeyopt rsa_keygen_pubexp:{exponent} -out rsa.pem"
        ));
        folder.openssl("rsa -in rsa.pem -traditional -outform DER -out pkcs1");
        folder.openssl("dgst -sha256 -sign rsa.pem -out theirs pass");
        let pkcs1 = folder.read("pkcs1");
        let numbers = <Vec<der::asn1::UintRef> as der::Decode>::from_der(&pkcs1).unwrap();
        let mut jwk = json!({"kty": "RSA"});
        for (name, number) in ["n", "e", "d", "p", "q"].into_iter().zip(&numbers[1..]) {
            jwk[name] = member(&[&[0], number.as_bytes()].concat()).into();
            if ["d", "q"].contains(&name) {
                folder.piped("sign --key - pass -o ours", jwk.to_string()).ok();
                assert_eq!(folder.read("ours"), folder.read("theirs"));
            }
        }
        let wrong = json!({"kty": "RSA", "n": jwk["n"], "e": jwk["e"], "d": jwk["p"]});
        folder.pubkey(wrong.to_string()).refused("inconsistent");
    }
}

#[test]
fn a_bare_key_needs_its_type_and_never_has_two_readings() {
    let folder = Folder::with_passphrases();
    folder.openssl("ec -in key.pem -outform DER -out sec1");
    let sec1 = folder.read("sec1");
    let (scalar, point) = (&sec1[7..39], &sec1[56..]);
    let sign = |flags: &str, key: &str| {
        folder.piped(&format!("sign --key - pass -o signature {flags}"), key)
    };
    let verify = |flags: &str, key: &str| {
        folder.piped(&format!("verify --key - --signature signature pass {flags}"), key)
    };
    for key in [format!(" 0x{}\r\n", hex::encode_upper(scalar)), BASE64_STANDARD.encode(scalar)] {
        sign("", &key).refused("--scheme");
        sign("--scheme ecdsa-p384", &key).refused("no raw key of p384");
        sign("--scheme ecdsa-p256", &key).ok();
        folder.openssl("dgst -sha256 -verify public.pem -signature signature pass");
        folder.pubkey(&key).refused("--key-type");
        assert_eq!(folder.piped("pubkey - --key-type p256", &key).ok(), folder.text("public.pem"));
    }
    sign("--scheme ecdsa-p256", "Access to the signing key was denied to your servers")
        .refused("no key found");
    for key in [point, &point[1..]] {
        verify("--scheme ecdsa-p256", &hex::encode(key)).ok();
        sign("--scheme ecdsa-p256", &hex::encode(key)).refused("public key");
    }

    folder.openssl("genpkey -algorithm ed25519 -outform DER -out ed");
    folder.openssl("pkey -in ed -pubout -outform DER -out ed.pub");
    let (seed, public) =
        (hex::encode(&folder.read("ed")[16..]), hex::encode(&folder.read("ed.pub")[12..]));
    for key in [seed.clone(), format!("{seed}{public}")] {
        sign("--scheme ed25519", &key).ok();
        verify("--scheme ed25519", &public).ok();
    }
    let mistaken = verify("--scheme ed25519", &seed);
    assert!(mistaken.code != 0 && mistaken.err.contains("--key-half"), "{mistaken:?}");
    verify("--scheme ed25519 --key-half private", &seed).ok();
    folder.piped("pubkey - --key-type ed25519", &seed).refused("--key-half");
    let ours = folder.piped("pubkey - --key-type ed25519 --key-half private --format hex", &seed);
    assert_eq!(ours.ok().trim(), public);
}

#[test]
fn a_signature_may_be_printed_but_stays_strict() {
    let folder = Folder::with_passphrases();
    folder.openssl("genrsa -out rsa.pem 2048");
    for key in ["rsa.pem", "key.pem"] {
        let verify =
            |file: &[u8]| folder.piped(&format!("verify --key {key} --signature - pass"), file);
        folder.openssl(&format!("dgst -sha256 -sign {key} -out signature pass"));
        let signature = folder.read("signature");
        for text in [
            folder.openssl("base64 -in signature").replace('\n', "\r\n"),
            folder.openssl(&format!("dgst -sha256 -sign {key} -hex -c pass")),
            format!("\u{feff} 0x{}\n", hex::encode_upper(&signature)),
            format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&signature)),
        ] {
            verify(text.as_bytes()).ok();
            verify(&text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).ok();
        }
        // For RSA the first is short, and for ECDSA the second is DER that is not minimal.
        for wrong in [signature[1..].to_vec(), [&[0x30, 0x81], &signature[1..]].concat()] {
            let ran = verify(hex::encode(wrong).as_bytes());
            assert!(ran.code == 1 && ran.out.contains("is not"), "{ran:?}");
        }
    }
}
