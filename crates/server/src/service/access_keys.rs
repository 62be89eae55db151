//! Callers that sign their requests with an access key, rather than show their token.

use warpseal_store::AccessKey;
use warpseal_wire::{Code, Refusal};

use super::Service;
use crate::clock::{self, Now};
use crate::control::Caller;
use crate::origin::Origin;

/// Checks a request's signature under an access key. It is also given the token's number, which no
/// other token of this process has, so that it can cache what it derives from the key.
pub(crate) type Check<'a> = &'a mut (dyn FnMut(u64, &AccessKey) -> bool + Send);

impl Service {
    /// As [`authenticate`](Self::authenticate), for a signed request.
    pub(crate) async fn authenticate_signed(
        &self,
        access_key_id: &str,
        origin: Origin,
        is_signed: Check<'_>,
    ) -> Result<Caller, Refusal> {
        let directory = &self.state().directory;
        let mut found = directory.find_unproven(access_key_id);
        if matches!(found, Ok(None)) {
            self.look_for_stranger(clock::elapsed()).await;
            found = directory.find_unproven(access_key_id);
        }
        let proven = found.and_then(|token| {
            let key =
                token.as_ref().and_then(|it| Some((it.number, it.record.access_key.as_ref()?)));
            let why = match (key.map(|(number, key)| is_signed(number, key)), token) {
                (Some(true), Some(token)) => return Ok(directory.caller(token, None, origin)),
                (Some(_), _) => "the signature does not match; check the secret access key",
                (None, _) => {
                    "the access key is not valid; `warpseal token create --aws` issues one"
                }
            };
            Err(Refusal::new(Code::Unauthenticated, why))
        });
        let refused = |caller, refusal: &Refusal| self.refused((caller, origin), "hello", refusal);
        let caller = proven.inspect_err(|refusal| refused(None, refusal))?;
        caller.check(Now::read()).inspect_err(|refusal| refused(Some(&caller), refusal))?;
        Ok(caller)
    }
}
