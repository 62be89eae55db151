//! Importing keys and certificates.

use aws_lc_rs::key_wrap::{AES_128, AES_256, AesKek, KeyWrapPadded};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use warpseal::{Batch, Column, Hash, Key, KeyType, PrivateKey, PublicKey, Scheme, SecretKey};
use warpseal_core::AnyKey;
use warpseal_wire::admin::{Act, Der, NewKey, NewVersion, Right};
use warpseal_wire::{Code, Refusal};
use zeroize::Zeroizing;

use super::call::Call;
use super::failure::Failure;
use super::given_key::GivenKey;
use super::reply::Reply;
use super::{keys, names};

/// The wrapping key's modulus, in bytes.
const WRAPPED_KEY_LEN: usize = 512;
const LONGEST_WRAPPED: usize = 16 << 10;
const MOST_CERTIFICATES: usize = 64;

pub(super) async fn wrapping_key(call: &Call<'_>) -> Result<Reply, Failure> {
    let key = call.context.service.wrapping_key(call.caller).await?;
    Ok(Reply::data(json!({"public_key": key.to_pem()})))
}

pub(super) async fn import(call: &Call<'_>) -> Result<Reply, Failure> {
    let named = names::key_type_in(&call.body)?;
    if call.body.flag("allow_rotation")? == Some(false) {
        call.warn("allow_rotation was ignored: the right to rotate decides that".into());
    }
    let act = |key: &AnyKey| {
        let mut new = NewKey::generate(call.path.name, key.key_type());
        new.key_file = Some(key.into());
        // `rsa` stands for every size.
        let due = named.map(|it| it.0).filter(|it| !it.covers(key.key_type()));
        let mut new = keys::settings(&call.body, new, named.and_then(|it| it.1))?;
        new.key_type = due.or(new.key_type);
        Ok(Act::CreateKey(new))
    };
    store(call, named.map(|it| it.0), act).await
}

pub(super) async fn import_version(call: &Call<'_>) -> Result<Reply, Failure> {
    if call.body.number("version")?.is_some_and(|version| version > 0) {
        return Err(Failure::unsupported(
            "a version that exists cannot be changed; leave version out",
        ));
    }
    let key_type = call.context.service.type_to_import(call.caller, call.path.name).await?;
    let act = |key: &AnyKey| Ok(Act::RotateKey(NewVersion::new(call.path.name, Some(key.into()))));
    store(call, key_type, act).await
}

/// Does the `act` for the key that the body brings, which should be of this type.
async fn store(
    call: &Call<'_>,
    key_type: Option<KeyType>,
    act: impl FnOnce(&AnyKey) -> Result<Act, Failure>,
) -> Result<Reply, Failure> {
    let hash = names::hash_in(&call.body, "hash_function")?;
    let public = match GivenKey::read(&call.body, "public_key")? {
        Some(GivenKey { key_type: Some(key_type), bytes }) => {
            Some(PublicKey::from_bytes(key_type, &bytes)?)
        }
        Some(_) => return Err("public_key is not PEM".into()),
        None => None,
    };
    let Some(wrapped) = call.body.bytes("ciphertext")?.filter(|bytes| !bytes.is_empty()) else {
        let public = public.ok_or("there is no ciphertext, and no public_key as PEM")?;
        let act = act(&Key::from(public).into())?;
        call.refuse_unread(Right::Import)?;
        return call.act(None, act).await.map(|_| Reply::Nothing);
    };
    if !(WRAPPED_KEY_LEN + 16..=LONGEST_WRAPPED).contains(&wrapped.len()) {
        return Err(
            "ciphertext is not a wrapped AES key of 512 bytes and then the wrapped key".into()
        );
    }
    let open = move |key: &PrivateKey, wrapped: &[u8]| {
        unwrap((key, hash.unwrap_or(Hash::Sha256)), wrapped, key_type)
    };
    let service = &call.context.service;
    let unwrapped = service.unwrap(call.caller, (call.path.name, wrapped), open).await?;
    if public.is_some_and(|public| Some(&public) != unwrapped.key.asymmetric().map(Key::public_key))
    {
        return Err("public_key is not the public half of the wrapped key".into());
    }
    let act = act(&unwrapped.key)?;
    call.refuse_unread(Right::Import)?;
    Ok(service.import(call.caller, unwrapped, act).await.map(|_| Reply::Nothing)?)
}

/// An AES key under RSA-OAEP, and then PKCS#8 or a symmetric key's bytes under that by RFC 5649.
fn unwrap(
    (key, hash): (&PrivateKey, Hash),
    wrapped: &[u8],
    key_type: Option<KeyType>,
) -> Result<AnyKey, Refusal> {
    let (first, second) = wrapped.split_at(WRAPPED_KEY_LEN);
    let batch = Batch::decrypt(Scheme::RsaOaep, key, [first].iter().collect::<Column>());
    let opened = warpseal_cpu::run_batch(batch.oaep_hash(hash))?;
    let mut storage = Zeroizing::new(vec![0; second.len()]);
    let der = opened.item(0).ok().and_then(|secret| {
        let cipher = if secret.len() == 16 { &AES_128 } else { &AES_256 };
        AesKek::new(cipher, secret).ok()?.unwrap_with_padding(second, &mut storage).ok()
    });
    let why = "ciphertext is damaged, or not for this wrapping key and hash_function";
    let der = der.ok_or_else(|| Refusal::new(Code::InvalidRequest, why))?;
    let invalid =
        |why| Refusal::new(Code::InvalidRequest, format!("the wrapped key is unusable: {why}"));
    // Vault's default type. No PKCS#8 is as short.
    let usual = (der.len() == 32).then_some(KeyType::Aes256Gcm96);
    match key_type.or(usual).filter(|key_type| key_type.is_symmetric()) {
        Some(key_type) => SecretKey::from_bytes(key_type, der).map(AnyKey::from),
        None => PrivateKey::parse(der).map(|key| Key::from(key).into()),
    }
    .map_err(invalid)
}

pub(super) async fn certify(call: &Call<'_>) -> Result<Reply, Failure> {
    let text = call.body.word("certificate_chain")?.ok_or("there is no certificate_chain")?;
    // A shell's `$(cat chain.pem)` without quotes loses the line breaks around the markers.
    let text = ["-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"]
        .iter()
        .fold(text.into_owned(), |text, marker| text.replace(marker, &format!("\n{marker}\n")));
    // The library passes over blocks of other kinds, such as a private key that was sent by mistake.
    let blocks = CertificateDer::pem_slice_iter(text.as_bytes()).take(MOST_CERTIFICATES);
    let certificates: Vec<_> = blocks.map_while(Result::ok).map(|der| Der(der.to_vec())).collect();
    if certificates.len() != text.matches("-----BEGIN").count() {
        let why =
            format!("certificate_chain takes up to {MOST_CERTIFICATES} whole certificates alone");
        return Err(why.into());
    }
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
