//! Imports under a tenant's wrapping key.

use warpseal::{Hash, KeyType, PrivateKey, PublicKey};
use warpseal_core::AnyKey;
use warpseal_wire::admin::{Act, Answer, Right, check_name};
use warpseal_wire::{Code, Refusal};

use super::{Service, metering};
use crate::clock::Now;
use crate::control::{Caller, Chore, State};

/// A key that was unwrapped, and may now be imported once.
pub struct Unwrapped {
    /// The key.
    pub key: AnyKey,
    hash: String,
}

impl Service {
    /// The public half of the tenant's wrapping key, for a caller that may import.
    pub async fn wrapping_key(&self, caller: &Caller) -> Result<PublicKey, Refusal> {
        self.for_import(caller, None, |state, caller| {
            Ok(state.wrapping_key(caller)?.public_key().clone())
        })
        .await
    }

    /// The type of the key of this name, if there is one and the caller may import versions of it.
    pub async fn type_to_import(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<Option<KeyType>, Refusal> {
        let own = name.to_owned();
        self.for_import(caller, Some(name), move |state, caller| {
            check_name("key", &own)?;
            let key = state.store.read(|it| it.key(&caller.token.tenant.name, &own))?;
            Ok(key.map(|key| key.key_type))
        })
        .await
    }

    /// Has `open` unwrap a key on a worker, if the caller may import under this name.
    pub async fn unwrap(
        &self,
        caller: &Caller,
        (name, wrapped): (&str, Vec<u8>),
        open: impl FnOnce(&PrivateKey, &[u8]) -> Result<AnyKey, Refusal> + Send + 'static,
    ) -> Result<Unwrapped, Refusal> {
        let work = move |state: &State, caller: &Caller| {
            metering::charge(caller, metering::MAKING, Now::read())?;
            let key = open(&state.wrapping_key(caller)?, &wrapped)?;
            Ok(Unwrapped { key, hash: hex::encode(Hash::Sha256.digest(&wrapped)?) })
        };
        self.for_import(caller, Some(name), work).await
    }

    /// Does the act that imports a key, unless its wrapped form has been imported before. Otherwise
    /// whoever came by that could store the key again, under a name that it may use or export.
    pub async fn import(
        &self,
        caller: &Caller,
        unwrapped: Unwrapped,
        act: Act,
    ) -> Result<Answer, Refusal> {
        let mark = |is_spent| {
            let hash = unwrapped.hash.clone();
            self.for_import(caller, None, move |state, caller| {
                let tenant = &caller.token.tenant.name;
                match state.store.write(|it| it.mark_wrapped(tenant, &hash, is_spent))? && is_spent
                {
                    true => Err(Refusal::new(
                        Code::Conflict,
                        "this ciphertext was imported before; wrap the key anew",
                    )),
                    false => Ok(()),
                }
            })
        };
        mark(true).await?;
        let answer = self.administer(caller, act).await;
        if answer.as_ref().is_err_and(|refusal| refusal.code != Code::InDoubt) {
            let _ = mark(false).await;
        }
        answer
    }

    async fn for_import<T: Send + 'static>(
        &self,
        caller: &Caller,
        name: Option<&str>,
        work: impl FnOnce(&State, &Caller) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (state, own) = (self.state().clone(), caller.clone());
        let done = async {
            self.admit(caller).and(caller.require(Right::Import, name))?;
            self.workers.run(caller, Chore::Making, move || work(&state, &own)).await
        };
        done.await.inspect_err(|refusal| self.refused_to(caller, "wrapping_key", refusal))
    }
}
