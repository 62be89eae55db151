//! Wrapped export. Vault wraps only for a key of the same mount, so it is given the public half of
//! one that exists for this run alone.

use anyhow::{Context, Result};
use aws_lc_rs::key_wrap::{AES_256, AesKek, KeyWrapPadded};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use serde_json::json;
use warpseal::{Batch, Column, Hash, KeyType, PrivateKey, Scheme};
use zeroize::Zeroizing;

use crate::note;
use crate::vault::Vault;

/// How the names of those keys begin.
pub const PREFIX: &str = "warpseal-migrate-";

/// Its modulus, in bytes.
const MODULUS_LEN: usize = 384;

/// Dropping it deletes its public half from Vault.
pub struct WrappingKey<'a> {
    vault: &'a Vault,
    pub name: String,
    key: PrivateKey,
}

impl<'a> WrappingKey<'a> {
    pub fn install(vault: &'a Vault) -> Result<Self> {
        let (key, mut suffix) = (PrivateKey::generate(KeyType::Rsa3072)?, [0; 8]);
        warpseal_core::fill_random(&mut suffix)?;
        let name = format!("{PREFIX}{}", hex::encode(suffix));
        let body = json!({"type": "rsa-3072", "public_key": key.public_key().to_pem()});
        vault.write::<IgnoredAny>(&format!("keys/{name}/import"), body).context(
            "cannot give Vault a key to wrap for; allow that, or give --plaintext-export",
        )?;
        Ok(Self { vault, name, key })
    }

    /// An AES key under RSA-OAEP, and then PKCS#8 or a symmetric key's bytes under that by RFC 5649.
    pub fn unwrap(&self, text: &str) -> Result<Zeroizing<Vec<u8>>> {
        let open = || {
            let wrapped = BASE64_STANDARD.decode(text).ok()?;
            let (first, second) = wrapped.split_at_checked(MODULUS_LEN)?;
            let first = [first].iter().collect::<Column>();
            let batch = Batch::decrypt(Scheme::RsaOaep, &self.key, first).oaep_hash(Hash::Sha256);
            let opened = warpseal_cpu::run_batch(batch).ok()?;
            let mut secret = Zeroizing::new(vec![0; second.len()]);
            let cipher = AesKek::new(&AES_256, opened.item(0).ok()?).ok()?;
            let len = cipher.unwrap_with_padding(second, &mut secret).ok()?.len();
            secret.truncate(len);
            Some(secret)
        };
        open().context("what Vault has wrapped does not open")
    }
}

impl Drop for WrappingKey<'_> {
    fn drop(&mut self) {
        let (path, allowed) = (format!("keys/{}", self.name), json!({"deletion_allowed": true}));
        let allowed = self.vault.write::<IgnoredAny>(&format!("{path}/config"), allowed);
        if let Err(why) = allowed.and_then(|_| self.vault.delete(&path)) {
            note!("Vault keeps the public key {}, which is of no further use: {why:#}", self.name);
        }
    }
}
