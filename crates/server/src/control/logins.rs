//! Issuing and renewing the tokens of logins, and clearing away what has expired. Every call blocks.

use std::sync::Arc;

use serde_json::json;
use warpseal_store::{Error, LoginRecord, TokenRecord, Transaction, stamp_after};
use warpseal_wire::admin::{LoginMethod, Secret};
use warpseal_wire::{Code, Refusal};

use super::roles::Role;
use super::secrets::{new_secret, token_record};
use super::{Caller, State};
use crate::clock::{self, Now};
use crate::origin::Origin;

/// The rows that one transaction clears away, and the transactions of one round.
const CLEARED_AT_ONCE: usize = 200;
const CLEARINGS: usize = 25;

/// A login has shown what its role demands.
pub(crate) struct Proof {
    pub role: Arc<Role>,
    /// The secret id's accessor, the JWT's `sub`, or the certificate's name.
    pub subject: String,
    /// The certificate's end, which its token does not outlast.
    pub ends: Option<u64>,
    pub origin: Origin,
}

impl State {
    /// Issues a token, if the store still has the role and the secret id as the node knew them.
    pub fn log_in(&self, proof: &Proof) -> Result<(Secret, TokenRecord), Refusal> {
        let (role, most) = (&proof.role, self.settings.logins_per_role);
        self.check(Now::read())?;
        self.check_space_for_logins()?;
        if self.directory.logins(&role.record.id, None) >= most {
            let why = format!("busy: the role has {most} tokens; reuse or revoke them");
            return Err(Refusal::new(Code::Busy, why));
        }
        // The rest is kept for the role's other subjects.
        if self.directory.logins(&role.record.id, Some(&proof.subject)) >= most - most / 4 {
            let why = "busy: this subject has its share of the role's tokens; reuse or revoke them";
            return Err(Refusal::new(Code::Busy, why));
        }
        let details = json!({
            "role": role.name, "for_tenant": role.tenant, "subject": proof.subject,
            "peer": proof.origin.peer, "request_id": proof.origin.request,
        });
        self.audited(None, "login", details, || {
            let secret = new_secret()?;
            let record = self.store.write(|it| issue(it, proof, &secret))?;
            // Before the reply the token holds here, and the use of a secret id is in the log.
            self.catch_up(clock::elapsed())?;
            self.check_not_halted()?;
            let more = json!({"for_token": record.id(), "expires": record.expires});
            Ok(((secret, record), more))
        })
    }

    /// Has a login's token last so many seconds from now, within what its role allows.
    pub fn renew(&self, caller: &Caller, seconds: u64) -> Result<TokenRecord, Refusal> {
        self.check(Now::read())?;
        self.check_space_for_logins()?;
        self.audited(Some(caller), "token.renew", json!({}), || {
            let record = self.store.write(|it| {
                let now = Now::read().seconds();
                let held = it.token(&caller.token.id)?;
                let held = held.filter(|(_, held)| held.login.is_some() && !held.is_stale(now));
                let (tenant, mut record) = held.ok_or_else(|| denied("the token has ended"))?;
                record.expires =
                    record.login.as_ref().map(|it| it.ends.min(now.saturating_add(seconds)));
                it.put_token(&tenant, &caller.token.id, &record)?;
                Ok::<_, Refusal>(record)
            })?;
            self.catch_up(clock::elapsed())?;
            let more = json!({"expires": record.expires});
            Ok((record, more))
        })
    }

    /// Removes stale tokens and expired secret ids. Any node may, and what fails waits for a later round.
    pub(super) fn clear_away(&self) {
        let now = Now::read().seconds();
        self.clear("tokens", &self.directory.stale_tokens(now), |it, id| it.clear_token(id, now));
        let secret_ids = self.roles.expired_secret_ids(now);
        self.clear("secret_ids", &secret_ids, |it, accessor| it.clear_secret_id(accessor, now));
    }

    fn clear(
        &self,
        kind: &str,
        ids: &[String],
        clear: impl Fn(&mut Transaction, &str) -> Result<bool, Error>,
    ) {
        for ids in ids.chunks(CLEARED_AT_ONCE).take(CLEARINGS) {
            if !self.is_reachable() || self.check(Now::read()).is_err() {
                return;
            }
            let count = self.store.write(|it| {
                ids.iter().map(|id| clear(it, id).map(usize::from)).sum::<Result<usize, _>>()
            });
            match count {
                Ok(0) => {}
                Ok(count) => self.note("store.cleared", json!({kind: count})),
                Err(why) => return tracing::warn!("cannot clear away expired {kind}: {why}"),
            }
        }
    }
}

fn issue(
    transaction: &mut Transaction,
    Proof { role, subject, ends, .. }: &Proof,
    secret: &Secret,
) -> Result<TokenRecord, Refusal> {
    let (tenant, held) = transaction.role(&role.name)?.ok_or_else(|| denied("the role is gone"))?;
    if held != role.record {
        return Err(Refusal::new(Code::Busy, "busy: the role has just been changed"));
    }
    if transaction.tenant(&tenant)?.is_none_or(|tenant| tenant.disabled) {
        return Err(denied("the tenant is disabled"));
    }
    let (id, record) = token_record(secret.expose().as_bytes(), false);
    let now = record.created;
    // Writers take turns across nodes, so no use is spent twice.
    if matches!(held.method, LoginMethod::AppRole(_)) {
        let found = transaction.secret_id(subject)?.filter(|(_, it)| !it.has_expired(now));
        let (_, secret_id) = found.ok_or_else(|| denied("the secret id is spent or revoked"))?;
        if let Some(uses) = secret_id.uses_left {
            transaction.spend_secret_id(&role.name, secret_id, uses.saturating_sub(1))?;
        }
    }
    let ends = now.saturating_add(held.max_ttl).min(ends.unwrap_or(u64::MAX));
    let (role, subject) = (role.name.clone(), subject.clone());
    let record = TokenRecord {
        allow: held.allow,
        reviewer: held.reviewer,
        expires: Some(ends.min(now.saturating_add(held.ttl))),
        issued: stamp_after(0),
        login: Some(LoginRecord { role, role_id: held.id, subject, ends }),
        ..record
    };
    transaction.put_token(&tenant, &id, &record)?;
    Ok(record)
}

pub(crate) fn denied(why: impl Into<String>) -> Refusal {
    Refusal::new(Code::Unauthenticated, why)
}
