//! Shows that Vault and the server compute with the very secrets that were exported.
//!
//! Samples are made here, and each side only verifies and decrypts them. That also works for the
//! versions that may no longer sign or encrypt.

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use warpseal::{Batch, Column, Derivation, Hash, Inputs, Keys, Operation, PublicKey, Scheme};
use warpseal_client::{Client, KeyName};
use warpseal_core::AnyKey;

use super::source::{Source, Version, purpose};
use crate::vault::Vault;

/// The message, the plaintext, and any context.
const TEXT: &[u8] = b"warpseal migrate";

pub fn with_vault(vault: &Vault, source: &Source, version: &Version) -> Result<()> {
    let (name, number, text) = (&source.name, version.number, BASE64_STANDARD.encode(TEXT));
    let prefixed = |bytes| format!("vault:v{number}:{}", BASE64_STANDARD.encode(bytes));
    if let Some(mac) = mac(version)? {
        let body = json!({"input": text, "hmac": prefixed(mac)});
        let verdict: Value = vault.write(&format!("verify/{name}"), body)?;
        ensure!(verdict["valid"] == true, "Vault uses another HMAC key than it exports");
    }

    if let Some(key) = version.key.asymmetric() {
        let shown = source.public_key(number).context("Vault shows no public key")?;
        let shown = match BASE64_STANDARD.decode(shown) {
            Ok(raw) => PublicKey::from_bytes(source.key_type, &raw)?,
            Err(_) => PublicKey::parse(shown.as_bytes())?,
        };
        ensure!(shown == *key.public_key(), "Vault shows another public key than it exports");
    }
    let Some((_, sealed)) = ciphertext(source, version)? else { return Ok(()) };
    let (sealed, context) = (prefixed(sealed), BASE64_STANDARD.encode(context(source)));
    let body = json!({"ciphertext": sealed, "context": context});
    let opened: Value = vault.write(&format!("decrypt/{name}"), body)?;
    ensure!(opened["plaintext"] == text, "Vault uses another key than it exports");
    if source.derivation == Derivation::Convergent && number >= source.policy.min_encryption_version
    {
        let body = json!({"plaintext": text, "context": context, "key_version": number});
        let theirs: Value = vault.write(&format!("encrypt/{name}"), body)?;
        let why = "it has an older form of convergent encryption than version 3";
        ensure!(theirs["ciphertext"] == sealed, why);
    }
    Ok(())
}

pub fn with_server(client: &mut Client, source: &Source, version: &Version) -> Result<()> {
    let name = KeyName::new(&source.name).with_version(version.number);
    let other = "the server has another key of that name and number";
    if let Some(key) = version.key.asymmetric() {
        ensure!(client.key(name.clone())?.public_key == *key.public_key(), other);
    }
    if let Some((scheme, sealed)) = ciphertext(source, version)? {
        let batch = Batch::decrypt(scheme, &name, one(&sealed)).context(context(source));
        ensure!(client.run(&batch)?.results.item(0) == Ok(TEXT), other);
    }
    if let Some(mac) = mac(version)? {
        let batch = Batch::verify_mac(Scheme::Hmac, &name, message(), one(&mac));
        ensure!(client.run(&batch)?.results.all_ok(), "the server has another HMAC key for it");
    }
    Ok(())
}

fn one(bytes: &[u8]) -> Column {
    [bytes].iter().collect()
}

fn message() -> Inputs {
    Inputs::messages(Hash::Sha256, one(TEXT))
}

fn context(source: &Source) -> &'static [u8] {
    if source.derivation == Derivation::None { &[] } else { TEXT }
}

fn compute(batch: Batch) -> Result<Vec<u8>> {
    Ok(warpseal_cpu::run_batch(batch)?.item(0)?.into())
}

fn mac(version: &Version) -> Result<Option<Vec<u8>>> {
    let mac = |key| compute(Batch::mac(Scheme::Hmac, key, message()));
    version.hmac_key.as_ref().map(mac).transpose()
}

/// Only of a key that decrypts.
fn ciphertext(source: &Source, version: &Version) -> Result<Option<(Scheme, Vec<u8>)>> {
    let decrypts = purpose(source.key_type).allows(Operation::Decrypt);
    let seal = |scheme| {
        let keys = match &version.key {
            AnyKey::Symmetric(key) => Keys::from(key),
            AnyKey::Asymmetric(key) => Keys::from(key.public_key()),
        };
        Ok((scheme, compute(Batch::encrypt(scheme, keys, one(TEXT)).context(context(source)))?))
    };
    source.key_type.scheme_for(Operation::Encrypt).filter(|_| decrypts).map(seal).transpose()
}
