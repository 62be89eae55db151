//! The key under which a tenant wraps what it imports. All nodes share it, and no request can name it.

use serde_json::json;
use warpseal::{KeyType, PrivateKey};
use warpseal_wire::Refusal;

use super::keys::fingerprint;
use crate::control::{Caller, State};

impl State {
    /// It is made on first use, which takes seconds.
    pub fn wrapping_key(&self, caller: &Caller) -> Result<PrivateKey, Refusal> {
        let tenant = &*caller.token.tenant.name;
        if let Some(secret) = self.store.read(|it| it.wrapping_key(tenant))? {
            return Ok(PrivateKey::from_bytes(KeyType::Rsa4096, &secret)?);
        }
        self.audited(Some(caller), "wrapping_key.create", json!({}), || {
            let made = PrivateKey::generate(KeyType::Rsa4096)?;
            let earlier = self.store.write(|it| match it.wrapping_key(tenant)? {
                None => it.put_wrapping_key(tenant, &made).map(|()| None),
                earlier => Ok(earlier),
            })?;
            let key = earlier
                .map_or(Ok(made), |secret| PrivateKey::from_bytes(KeyType::Rsa4096, &secret))?;
            let facts = json!({"public_key_sha256": fingerprint(key.public_key())});
            Ok((key, facts))
        })
    }
}
