//! Keys and certificates on their way in and out.

use aws_lc_rs::key_wrap::{AES_128, AES_256, AesKek, KeyWrapPadded};
use base64::Engine as _;
use der::asn1::ObjectIdentifier;
use der::{Decode, Encode};
use pkcs8::PrivateKeyInfoRef;
use serde_json::{Map, json};
use warpseal::{Batch, Column, Hash, Key, KeyType, PrivateKey, PublicKey, Scheme};
use warpseal_wire::admin::{Act, Answer, Der, KeyVersion, NewKey, Right};
use warpseal_wire::{Code, Refusal};
use zeroize::Zeroizing;

use super::call::{Call, not_found, unexpected};
use super::failure::Failure;
use super::items::GivenKey;
use super::json::{self, BASE64, Reply};
use super::{keys, names};

/// The wrapping key's modulus, in bytes.
const WRAPPED_KEY_LEN: usize = 512;
const LONGEST_WRAPPED: usize = 16 << 10;

pub(super) async fn wrapping_key(call: &Call<'_>) -> Result<Reply, Failure> {
    let key = call.context.service.wrapping_key(call.caller).await?;
    Ok(Reply::data(json!({"public_key": key.to_pem()})))
}

pub(super) async fn import(call: &Call<'_>) -> Result<Reply, Failure> {
    let named = call.body.word("type")?.map(|name| names::key_type(&name)).transpose()?;
    let act = |key: &Key| {
        let mut new = keys::settings(
            &call.body,
            NewKey::import(call.path.name, key),
            named.and_then(|it| it.1),
        )?;
        new.key_type = named.map(|it| it.0).filter(|it| *it != KeyType::Rsa).or(new.key_type);
        Ok(Act::CreateKey(new))
    };
    store(call, act).await
}

pub(super) async fn import_version(call: &Call<'_>) -> Result<Reply, Failure> {
    if call.body.number("version")?.is_some_and(|version| version > 0) {
        return Err(Failure::unsupported(
            "a version that exists cannot be changed; leave version out",
        ));
    }
    store(call, |key| {
        Ok(Act::RotateKey { name: call.path.name.into(), key_file: Some(key.into()) })
    })
    .await
}

/// Does the `act` for the key that the body brings.
async fn store(
    call: &Call<'_>,
    act: impl FnOnce(&Key) -> Result<Act, Failure>,
) -> Result<Reply, Failure> {
    let Some(wrapped) = call.body.bytes("ciphertext")?.filter(|bytes| !bytes.is_empty()) else {
        let Some(GivenKey { key_type: Some(key_type), bytes }) =
            GivenKey::read(&call.body, "public_key")?
        else {
            return Err("there is no ciphertext, and no public_key as PEM".into());
        };
        let key = PublicKey::from_bytes(key_type, &bytes)?.into();
        return call.act(None, act(&key)?).await.map(|_| Reply::Nothing);
    };
    if !(WRAPPED_KEY_LEN + 16..=LONGEST_WRAPPED).contains(&wrapped.len()) {
        return Err(
            "ciphertext is not a wrapped AES key of 512 bytes and then the wrapped key".into()
        );
    }
    let hash = call.body.word("hash_function")?.map(|name| names::hash(&name)).transpose()?;
    let open =
        move |key: &PrivateKey, wrapped: &[u8]| unwrap(key, hash.unwrap_or(Hash::Sha256), wrapped);
    let service = &call.context.service;
    let unwrapped = service.unwrap(call.caller, (call.path.name, wrapped), open).await?;
    let act = act(&unwrapped.key)?;
    Ok(service.import(call.caller, unwrapped, act).await.map(|_| Reply::Nothing)?)
}

/// An AES key under RSA-OAEP, and then PKCS#8 under that by RFC 5649.
fn unwrap(key: &PrivateKey, hash: Hash, wrapped: &[u8]) -> Result<Key, Refusal> {
    let (first, second) = wrapped.split_at(WRAPPED_KEY_LEN);
    let batch = Batch::decrypt(Scheme::RsaOaep, key, [first].iter().collect::<Column>());
    let opened = warpseal_cpu::run_batch(batch.oaep_hash(hash))?;
    let mut room = Zeroizing::new(vec![0; second.len()]);
    let der = opened.item(0).ok().and_then(|secret| {
        let cipher = if secret.len() == 16 { &AES_128 } else { &AES_256 };
        AesKek::new(cipher, secret).ok()?.unwrap_with_padding(second, &mut room).ok()
    });
    let why = "ciphertext is damaged, or not for this wrapping key and hash_function";
    let der = der.ok_or_else(|| Refusal::new(Code::InvalidRequest, why))?;
    let invalid =
        |why| Refusal::new(Code::InvalidRequest, format!("the wrapped key is unusable: {why}"));
    PrivateKey::parse(der).map(Key::from).map_err(invalid)
}

pub(super) async fn certify(call: &Call<'_>) -> Result<Reply, Failure> {
    let text = call.body.word("certificate_chain")?.ok_or("there is no certificate_chain")?;
    let blocks = text.split("-----BEGIN CERTIFICATE-----").skip(1).take(64);
    let bodies = blocks.map(|block| block.split("-----").next().unwrap_or_default());
    let certificates = bodies.map(|body| json::decode("certificate_chain", body).map(Der));
    let certificates = certificates.collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() {
        return Err("certificate_chain has no PEM certificate".into());
    }
    let version = call.body.number("version")?.unwrap_or(0);
    keys::change(
        call,
        Right::Update,
        Act::CertifyKey { name: call.path.name.into(), version, certificates },
    )
    .await
}

pub(super) async fn export(call: &Call<'_>) -> Result<Reply, Failure> {
    let [kind, wanted] = call.path.others;
    let public: Option<fn(&KeyVersion) -> String> = match kind {
        Some("signing-key" | "encryption-key") => None,
        Some("public-key") => Some(|version| keys::public_key(&version.public_key)),
        Some("certificate-chain") => Some(|version| keys::chain(&version.certificates)),
        _ => {
            let why = "what can be exported is signing-key, encryption-key, public-key and certificate-chain";
            return Err(Failure::unsupported(why));
        }
    };
    let key = call.describe(call.path.name).await.map_err(not_found)?;
    let wanted = match wanted {
        None => key.min_version..=key.latest_version,
        Some("latest") => key.latest_version..=key.latest_version,
        Some(text) => text
            .trim_start_matches('v')
            .parse()
            .map(|it| it..=it)
            .map_err(|_| "the version is not a number")?,
    };
    let mut exported = Map::new();
    for version in key.versions.iter().filter(|version| wanted.contains(&version.version)) {
        let text = match public {
            Some(write) => write(version),
            None => private_half(call, version).await?,
        };
        exported.insert(version.version.to_string(), text.into());
    }
    if exported.is_empty() {
        return Err("the key has no such version".into());
    }
    Ok(Reply::data(
        json!({"name": key.name, "type": names::type_name(key.key_type, key.purpose), "keys": exported}),
    ))
}

async fn private_half(call: &Call<'_>, version: &KeyVersion) -> Result<String, Failure> {
    let act = Act::ExportKey { name: call.path.name.into(), version: version.version };
    let Answer::Exported(key) = call.act(Some(Right::Export), act).await? else {
        return Err(unexpected());
    };
    let pem = key.key_file.expose();
    call.hold(4 * pem.len())?;
    Ok(as_vault_has_it(pem, &version.public_key).unwrap_or_else(|| pem.into()))
}

/// For the types that Vault has: PKCS#1, SEC 1, or Ed25519's seed and public key in Base64.
fn as_vault_has_it(pem: &str, public: &PublicKey) -> Option<String> {
    let der = Zeroizing::new(der::pem::decode_vec(pem.as_bytes()).ok()?.1);
    let info = PrivateKeyInfoRef::from_der(&der).ok()?;
    let inner = info.private_key.as_bytes();
    match public.key_type() {
        KeyType::Ed25519 => Some(
            BASE64
                .encode(&*Zeroizing::new([inner.last_chunk::<32>()?, public.as_bytes()].concat())),
        ),
        KeyType::P256 | KeyType::P384 => {
            let curve: ObjectIdentifier = info.algorithm.parameters_oid().ok()?;
            let key = sec1::EcPrivateKey {
                parameters: Some(curve.into()),
                ..sec1::EcPrivateKey::from_der(inner).ok()?
            };
            Some(keys::pem("EC PRIVATE KEY", &Zeroizing::new(key.to_der().ok()?)))
        }
        key_type => key_type.is_rsa().then(|| keys::pem("RSA PRIVATE KEY", inner)),
    }
}
