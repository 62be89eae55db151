//! Logins and renewals: judging what is shown, and waiting for a turn at the store.
//!
//! A login that fails is judged in memory. Signatures and writes each have workers of their own, at
//! which roles take turns, so a flood under one role holds up no other role and no other work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warpseal_core::jws::Rejection;
use warpseal_store::TokenRecord;
use warpseal_wire::admin::{LoginMethod, Secret};
use warpseal_wire::{Code, Refusal};

use super::Service;
use crate::ClientCertificate;
use crate::clock::{self, Now};
use crate::control::{Caller, Proof, Queue, Role, denied};
use crate::jwt::{KeySet, check_claims};
use crate::origin::Origin;

/// The least time from one login or renewal of a node to its next. Each holds the store's lock for
/// writers, which revocations need too.
const SPACING: Duration = Duration::from_millis(5);

/// What a login shows.
pub(crate) enum Attempt<'a> {
    AppRole { role_id: &'a str, secret_id: &'a str },
    Jwt { role: &'a str, jwt: &'a str },
    Certificate { role: Option<&'a str>, certificate: &'a ClientCertificate },
}

/// A role, who has logged in under it, and when their certificate ends.
type Judged = Result<(Arc<Role>, String, Option<u64>), Refusal>;

impl Service {
    /// Judges a login, and spends nothing.
    pub(crate) async fn prove(
        &self,
        attempt: Attempt<'_>,
        origin: Origin,
    ) -> Result<Proof, Refusal> {
        let proven = async {
            self.readiness()?;
            let (role, subject, ends) = match attempt {
                Attempt::AppRole { role_id, secret_id } => {
                    self.by_secret_id(role_id, secret_id).await
                }
                Attempt::Jwt { role, jwt } => self.by_jwt(role, jwt).await,
                Attempt::Certificate { role, certificate } => {
                    self.by_certificate(role, certificate).await
                }
            }?;
            self.state().directory.tenant(&role.tenant).check_open()?;
            Ok(Proof { role, subject, ends, origin })
        };
        proven.await.map_err(|refusal| self.refused_login(origin, refusal))
    }

    /// Issues the token of a login.
    pub(crate) async fn log_in(&self, proof: Proof) -> Result<(Secret, TokenRecord), Refusal> {
        let (state, role, origin) = (self.state().clone(), proof.role.clone(), proof.origin);
        let issued = self.write(&role.logins, move || state.log_in(&proof)).await;
        issued.map_err(|refusal| self.refused_login(origin, refusal))
    }

    /// Has the token of a login last so many seconds from now, or else its role's `ttl`.
    pub(crate) async fn renew(
        &self,
        caller: &Caller,
        seconds: Option<u64>,
    ) -> Result<TokenRecord, Refusal> {
        let renewed = async {
            self.admit(caller)?;
            let Some(login) = &caller.token.record.login else {
                let why =
                    "the token is not renewable, as it is of no login; an operator can extend it";
                return Err(Refusal::new(Code::InvalidRequest, why));
            };
            let role =
                self.state().roles.get(&login.role).ok_or_else(|| denied("the role is gone"))?;
            let (state, caller) = (self.state().clone(), caller.clone());
            let seconds = seconds.unwrap_or(role.record.ttl);
            // One that would barely move the end is neither written nor recorded.
            let (end, old) = (
                login.ends.min(Now::read().seconds().saturating_add(seconds)),
                caller.token.expires(),
            );
            if old.is_some_and(|old| (old..=old.saturating_add(seconds / 100)).contains(&end)) {
                let allow = caller.token.with_grants(<[_]>::to_vec);
                return Ok(TokenRecord { expires: old, allow, ..caller.token.record.clone() });
            }
            self.write(&role.renewals, move || state.renew(&caller, seconds)).await
        };
        renewed.await.inspect_err(|refusal| self.refused_to(caller, "token.renew", refusal))
    }

    async fn by_secret_id(&self, role_id: &str, secret_id: &str) -> Judged {
        // A wrong role id waits for a second look too, so the time taken tells nothing.
        let find = || self.state().roles.secret_id(secret_id);
        let found = self.known(|| find().filter(|(role, _)| role.record.id == role_id)).await;
        let (role, record) =
            found.or_else(find).ok_or_else(|| denied("the secret id is unknown, or has ended"))?;
        if role.record.id != role_id {
            Err(under(&role, "the role id is wrong"))
        } else if record.has_expired(Now::read().seconds()) {
            Err(under(&role, "the secret id has expired"))
        } else {
            Ok((role, record.accessor().into(), None))
        }
    }

    /// The signature comes first, so that the time taken tells a forger nothing of the claims.
    async fn by_jwt(&self, name: &str, jwt: &str) -> Judged {
        let role = self.known(|| self.state().roles.get(name)).await;
        let role = role.ok_or_else(|| denied("there is no such role"))?;
        let (LoginMethod::Jwt(rules), Some(source)) = (&role.record.method, &role.keys) else {
            return Err(under(&role, "it takes no JWT"));
        };
        let keys = source.keys(name).await;
        let keys = keys.ok_or_else(|| {
            Refusal::new(Code::Unavailable, "the issuer's keys cannot be fetched")
        })?;
        let mut verdict = self.verify(&role, keys.clone(), jwt).await?;
        // The issuer may have a new key. Without a `kid`, that looks like a wrong signature.
        if matches!(verdict, Err(Rejection::UnknownKey | Rejection::InvalidSignature))
            && let Some(newer) = source.newer_keys(name).await.filter(|it| !Arc::ptr_eq(it, &keys))
        {
            verdict = self.verify(&role, newer, jwt).await?;
        }
        verdict.map_err(|why| under(&role, &why.to_string()))?;
        let subject =
            check_claims(rules, jwt, Now::read().seconds()).map_err(|why| under(&role, &why))?;
        Ok((role, subject, None))
    }

    async fn verify(
        &self,
        role: &Role,
        keys: Arc<KeySet>,
        jwt: &str,
    ) -> Result<Result<(), Rejection>, Refusal> {
        let turn = role.verifying.clone().acquire_owned().await;
        let jwt = Secret::from(jwt.to_owned());
        self.workers.verify_login(turn, move || Ok(keys.verify(jwt.expose()))).await
    }

    async fn by_certificate(&self, name: Option<&str>, certificate: &ClientCertificate) -> Judged {
        // A connection may have outlasted its certificate.
        if Now::read().seconds() >= certificate.expires {
            return Err(denied("the certificate has expired"));
        }
        let fits = |role: &Role| {
            name.is_none_or(|name| name == role.name) && bound_name(role, certificate).is_some()
        };
        let roles =
            self.known(|| Some(self.state().roles.filter(fits)).filter(|it| !it.is_empty()));
        match &roles.await.unwrap_or_default()[..] {
            [] => Err(denied("no such role has a name of the certificate")),
            [role] => {
                let subject = bound_name(role, certificate).cloned().unwrap_or_default();
                Ok((role.clone(), subject, Some(certificate.expires)))
            }
            _ => Err(Refusal::new(
                Code::InvalidRequest,
                "several roles fit the certificate; give one as name",
            )),
        }
    }

    /// Looks again if nothing is found, since another node may have added it a moment ago.
    async fn known<T>(&self, find: impl Fn() -> Option<T>) -> Option<T> {
        let arrival = clock::elapsed();
        if let Some(found) = find() {
            return Some(found);
        }
        self.look_for_stranger(arrival).await;
        find()
    }

    async fn write<T: Send + 'static>(
        &self,
        queue: &Queue,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        if !self.state().is_reachable() {
            return Err(Refusal::new(Code::Unavailable, "the store is unavailable"));
        }
        let busy = |_| Refusal::new(Code::Busy, "busy: too many of the role's logins are waiting");
        let _place = queue.places.try_acquire().map_err(busy)?;
        let turn = queue.turn.clone().acquire_owned().await;
        let spaced = move || {
            let (start, done) = (Instant::now(), work());
            std::thread::sleep(SPACING.saturating_sub(start.elapsed()));
            done
        };
        self.workers.write_login(turn, spaced).await
    }

    /// Only the logs learn why a login is not valid.
    fn refused_login(&self, origin: Origin, refusal: Refusal) -> Refusal {
        self.refused((None, origin), "login", &refusal);
        tracing::debug!("a login was refused: {refusal}");
        match refusal.code {
            Code::Unauthenticated => denied("permission denied: the login is not valid"),
            _ => refusal,
        }
    }
}

fn under(role: &Role, why: &str) -> Refusal {
    denied(format!("under the role {}: {why}", role.name))
}

/// The first of the certificate's names that the role takes.
fn bound_name<'a>(role: &Role, certificate: &'a ClientCertificate) -> Option<&'a String> {
    let LoginMethod::Certificate { names } = &role.record.method else { return None };
    let is_match = |own: &String, name: &String| {
        own.strip_suffix('*').map_or(own == name, |start| name.starts_with(start))
    };
    certificate.names.iter().find(|name| names.iter().any(|own| is_match(own, name)))
}
