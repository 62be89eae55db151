//! Exporting keys and certificates.

use base64::Engine as _;
use der::asn1::ObjectIdentifier;
use der::{Decode, Encode};
use pkcs8::PrivateKeyInfoRef;
use serde_json::{Map, json};
use warpseal::{KeyType, PrivateKey, PublicKey};
use warpseal_wire::admin::{Act, Answer, ExportedKey, KeyDescription, Purpose, Right};
use zeroize::Zeroizing;

use super::call::{Call, not_found, unexpected};
use super::failure::Failure;
use super::json::BASE64;
use super::reply::Reply;
use super::{keys, names};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    SigningKey,
    EncryptionKey,
    HmacKey,
    PublicKey,
    CertificateChain,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// Vault's, for the type of key.
    Usual,
    /// The same, for the types that it writes as bare bytes.
    Raw,
    /// PKCS#8 or SubjectPublicKeyInfo, in Base64.
    Der,
    /// The same as PEM.
    Pem,
}

pub(super) async fn export(call: &Call<'_>) -> Result<Reply, Failure> {
    let [kind, wanted] = call.path.others;
    let kind = match kind {
        Some("signing-key") => Kind::SigningKey,
        Some("encryption-key") => Kind::EncryptionKey,
        Some("hmac-key") => Kind::HmacKey,
        Some("public-key") => Kind::PublicKey,
        Some("certificate-chain") => Kind::CertificateChain,
        _ => {
            let why = "what can be exported is signing-key, encryption-key, hmac-key, public-key and certificate-chain";
            return Err(Failure::unsupported(why));
        }
    };
    let format = match call.query.word("format")? {
        None => Format::Usual,
        Some("raw") => Format::Raw,
        Some("der") => Format::Der,
        Some("pem") => Format::Pem,
        Some(_) => return Err("format is not raw, der or pem".into()),
    };
    let key = call.describe(call.path.name).await.map_err(not_found)?;
    check(&key, kind, format)?;
    let wanted = match wanted.map_or_else(|| call.query.word("version"), |it| Ok(Some(it)))? {
        None => key.min_version..=u32::MAX,
        Some("latest") => key.latest_version..=key.latest_version,
        Some(text) => text
            .trim_start_matches('v')
            .parse()
            .map(|it| it..=it)
            .map_err(|_| "the version is not a number")?,
    };
    let mut exported = Map::new();
    for (index, number) in key.version_numbers().enumerate().filter(|it| wanted.contains(&it.1)) {
        let text = match (kind, key.versions.get(index), format) {
            (Kind::CertificateChain, Some(version), _) => keys::chain(&version.certificates),
            (Kind::PublicKey, Some(it), Format::Der) => BASE64.encode(it.public_key.to_der()),
            (Kind::PublicKey, Some(version), Format::Pem) => version.public_key.to_pem(),
            (Kind::PublicKey, Some(version), _) => keys::public_key(&version.public_key),
            (Kind::HmacKey, ..) => {
                secrets(call, number).await?.hmac_key.ok_or_else(unexpected)?.expose().into()
            }
            (_, None, _) => secrets(call, number).await?.key_file.expose().into(),
            (_, Some(it), _) => {
                private_half(&secrets(call, number).await?, &it.public_key, format)?
            }
        };
        exported.insert(number.to_string(), text.into());
    }
    if exported.is_empty() {
        return Err("the key has no such version".into());
    }
    Ok(Reply::data(
        json!({"name": key.name, "type": names::type_name(key.key_type, key.purpose), "keys": exported}),
    ))
}

/// Vault has no kind for a key that agrees, so either will do.
fn check(key: &KeyDescription, kind: Kind, format: Format) -> Result<(), &'static str> {
    let is_bytes = kind == Kind::HmacKey || key.key_type.is_symmetric();
    match (kind, key.purpose, format) {
        (Kind::PublicKey | Kind::CertificateChain, ..) if is_bytes => {
            Err("the key is symmetric, and has no public half")
        }
        (Kind::SigningKey | Kind::EncryptionKey, Purpose::Hmac, _) => {
            Err("the key is only an hmac-key")
        }
        (Kind::SigningKey, Purpose::Decrypt | Purpose::Decapsulate, _) => {
            Err("the key does not sign; it is an encryption-key")
        }
        (Kind::EncryptionKey, Purpose::Sign, _) => {
            Err("the key does not encrypt; it is a signing-key")
        }
        (Kind::CertificateChain, _, Format::Raw | Format::Der) => {
            Err("a certificate-chain has no other format than pem")
        }
        (.., Format::Der | Format::Pem) if is_bytes => {
            Err("a symmetric key has no other format than raw")
        }
        (.., Format::Raw) if !is_bytes && !keys::is_raw(key.key_type) => {
            Err("the format raw is for Ed25519, ML-DSA and ML-KEM; this key has der and pem")
        }
        _ => Ok(()),
    }
}

async fn secrets(call: &Call<'_>, version: u32) -> Result<ExportedKey, Failure> {
    let act = Act::ExportKey { name: call.path.name.into(), version };
    let Answer::Exported(key) = call.act(Some(Right::Export), act).await? else {
        return Err(unexpected());
    };
    call.hold(4 * key.key_file.expose().len()).map(|()| key)
}

fn private_half(key: &ExportedKey, public: &PublicKey, format: Format) -> Result<String, Failure> {
    let pem = key.key_file.expose();
    let der = Zeroizing::new(der::pem::decode_vec(pem.as_bytes()).map_err(|_| unexpected())?.1);
    Ok(match format {
        Format::Der => BASE64.encode(&*der),
        Format::Pem => pem.into(),
        _ => as_vault_has_it(&der, public).unwrap_or_else(|| pem.into()),
    })
}

/// For the types that Vault has: PKCS#1, SEC 1, or in Base64 a lattice key's seed, or Ed25519's
/// seed and public key.
fn as_vault_has_it(der: &[u8], public: &PublicKey) -> Option<String> {
    let info = PrivateKeyInfoRef::from_der(der).ok()?;
    let inner = info.private_key.as_bytes();
    match public.key_type() {
        KeyType::Ed25519 => Some(
            BASE64
                .encode(&*Zeroizing::new([inner.last_chunk::<32>()?, public.as_bytes()].concat())),
        ),
        KeyType::P256 | KeyType::P384 | KeyType::P521 => {
            let curve: ObjectIdentifier = info.algorithm.parameters_oid().ok()?;
            let key = sec1::EcPrivateKey {
                parameters: Some(curve.into()),
                ..sec1::EcPrivateKey::from_der(inner).ok()?
            };
            Some(keys::pem("EC PRIVATE KEY", &Zeroizing::new(key.to_der().ok()?)))
        }
        key_type if keys::is_raw(key_type) => {
            Some(BASE64.encode(PrivateKey::from_bytes(key_type, der).ok()?.danger_secret_bytes()))
        }
        key_type => key_type.is_rsa().then(|| keys::pem("RSA PRIVATE KEY", inner)),
    }
}
