//! Finding the key that an alias stands for.

use warpseal_wire::admin::check_alias;
use warpseal_wire::{Code, KeyName, Refusal};

use super::Service;
use crate::control::{Caller, Chore, unknown_alias};

impl Service {
    /// It gives only a name, on which each use is then authorised. The store is read once for each alias.
    pub(crate) async fn resolve_alias(
        &self,
        caller: &Caller,
        alias: &str,
    ) -> Result<KeyName, Refusal> {
        let found = match caller.token.tenant.aliases.find(alias) {
            Some(key) => Ok(Some(key)),
            None => Box::pin(self.load_alias(caller, alias)).await,
        };
        let visible = |key: Option<KeyName>| key.filter(|key| caller.has_any_right(key.name()));
        found
            .and_then(|key| visible(key).ok_or_else(|| unknown_alias(alias)))
            .inspect_err(|refusal| self.refused_to(caller, "alias", refusal))
    }

    async fn load_alias(&self, caller: &Caller, alias: &str) -> Result<Option<KeyName>, Refusal> {
        check_alias(alias).map_err(|why| Refusal::new(Code::NotFound, why.message))?;
        self.admit(caller)?;
        if !self.state().is_reachable() {
            let why = "the store is unavailable, and this node has not looked up the alias";
            return Err(Refusal::new(Code::Unavailable, why));
        }
        let (state, tenant) = (self.state().clone(), caller.token.tenant.clone());
        let alias = alias.to_owned();
        let load = move || tenant.aliases.load((&state.store, &tenant.name), &alias);
        self.workers.run(caller, Chore::Loading, load).await
    }
}
