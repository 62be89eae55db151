//! Tenants and their tokens, as they are stored.

use serde::{Deserialize, Serialize};
use warpseal_wire::admin::Grant;

use crate::access_key::AccessKey;
use crate::database::Value;
use crate::events::Terms;
use crate::row::{Row, is_default};
use crate::rows::Transaction;
use crate::seal::Sealer;
use crate::standing::{Stamped, TenantStanding, restamped};
use crate::table::Table;
use crate::{Change, Error, Withdrawal};

/// A tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantRecord {
    /// Random, so that a later tenant of the same name is another. Those of schema 1 have none.
    #[serde(default)]
    pub id: String,
    /// Units of work a second, on each node.
    pub quota: Option<u64>,
    /// Whether its tokens are refused.
    pub disabled: bool,
    /// The store keeps these up to date.
    #[serde(default)]
    pub changed: TenantStamps,
}

/// When a tenant's settings were last changed: microseconds since 1970, or 0 for never.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantStamps {
    pub(crate) quota: u64,
    pub(crate) disabled: u64,
}

/// A token, or the name in a client certificate that stands for one. A revoked one stays or leaves a
/// withdrawal, so that restoring a backup does not bring it back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct TokenRecord {
    /// SHA-256 of the secret or the name, in hex. It begins with the token's id.
    pub hash: String,
    pub certificate_name: Option<String>,
    pub allow: Vec<Grant>,
    pub operator: bool,
    pub label: Option<String>,
    pub created: u64,
    pub expires: Option<u64>,
    pub revoked: bool,
    /// Microseconds since 1970, or 0 in schema 1.
    #[serde(default)]
    pub issued: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reviewer: bool,
    /// When `allow` or `expires` was last changed by an operator, as `issued`, or 0 for never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revised: u64,
    /// No backup has a token that has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<LoginRecord>,
    /// It is the row's secret, and no part of its body. A revoked token is stored without it.
    #[serde(skip)]
    pub access_key: Option<AccessKey>,
}

/// The login that a token came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoginRecord {
    /// The role's name.
    pub role: String,
    /// The role's id.
    pub role_id: String,
    /// The secret id's accessor, the JWT's `sub`, or the certificate's name.
    pub subject: String,
    /// The second past which no renewal reaches.
    pub ends: u64,
}

impl TenantRecord {
    /// A tenant that no store has had.
    pub fn new(quota: Option<u64>) -> Result<Self, Error> {
        Ok(Self { id: crate::random_hex::<16>()?, quota, ..Self::default() })
    }

    pub(crate) fn standing(&self) -> TenantStanding {
        let disabled = Stamped { at: self.changed.disabled, value: self.disabled };
        TenantStanding { id: self.id.clone(), deleted: false, disabled }
    }

    pub(crate) fn set_disabled(&mut self, disabled: Stamped<bool>) {
        (self.changed.disabled, self.disabled) = (disabled.at, disabled.value);
    }
}

impl TokenRecord {
    /// How many digits of its hash name it.
    pub const ID_DIGITS: usize = 20;

    /// What names it in lists and in the audit log.
    pub fn id(&self) -> &str {
        self.hash.get(..Self::ID_DIGITS).unwrap_or_default()
    }

    /// The token in a row, with its access key.
    pub(crate) fn open(row: &Row, sealer: &Sealer) -> Result<Self, Error> {
        let (record, secret) = row.open(sealer, Table::Tokens)?;
        Ok(Self { access_key: AccessKey::new(secret), ..record })
    }

    /// Orders the tokens of one id. A certificate's name gets its id again after a revocation.
    pub fn issue(&self) -> (u64, u64) {
        (self.issued, self.created)
    }

    /// Whether it can be cleared away at this second. One that an operator has issued stays for 30
    /// days after it has expired, in which it can be extended.
    pub fn is_stale(&self, now: u64) -> bool {
        Self::is_stale_if(self.login.is_some(), self.revoked, self.expires.unwrap_or(u64::MAX), now)
    }

    /// The same for a token with these facts.
    pub fn is_stale_if(is_login: bool, is_revoked: bool, expires: u64, now: u64) -> bool {
        let kept = if is_login { 0 } else { 30 * 24 * 3600 };
        is_login && is_revoked || now >= expires.saturating_add(kept)
    }
}

impl Transaction<'_> {
    /// The tenant of this name.
    pub fn tenant(&mut self, name: &str) -> Result<Option<TenantRecord>, Error> {
        self.get(Table::Tenants, (name, "", 0))
    }

    /// Up to `limit` tenants whose names follow `after`.
    pub fn tenants(
        &mut self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, TenantRecord)>, Error> {
        let rows = self.select(Table::Tenants, "tenant > $1", &[Value::Text(after)], limit)?;
        rows.into_iter()
            .map(|row| Ok((row.tenant.clone(), row.open(&self.sealer, Table::Tenants)?.0)))
            .collect()
    }

    /// Adds or replaces a tenant, and stamps what that changes.
    pub fn put_tenant(&mut self, name: &str, record: &TenantRecord) -> Result<(), Error> {
        let mut record = record.clone();
        if let Some(TenantRecord { quota, disabled, changed, .. }) = self.tenant(name)? {
            record.changed = TenantStamps {
                quota: restamped(changed.quota, quota, record.quota),
                disabled: restamped(changed.disabled, disabled, record.disabled),
            };
        }
        self.write_tenant(name, &record)
    }

    /// With the stamps that it has.
    pub(crate) fn write_tenant(&mut self, name: &str, record: &TenantRecord) -> Result<(), Error> {
        let standing = record.standing();
        if self.tenant(name)?.is_some_and(|before| before.standing() != standing) {
            self.withdrawn.push(Withdrawal::Tenant { name: name.into(), standing });
        }
        self.changes.push(Change::Tenant(name.into()));
        self.put(Table::Tenants, (name, "", 0), record, &[])
    }

    /// Removes a tenant that has no roles for good, and revokes its tokens.
    pub(crate) fn remove_tenant(&mut self, name: &str) -> Result<(), Error> {
        if let Some(mut standing) = self.tenant(name)?.as_ref().map(TenantRecord::standing) {
            (standing.deleted, standing.disabled) = (true, standing.disabled.changed_to(true));
            self.remember(Withdrawal::Tenant { name: name.into(), standing })?;
        }
        // The deletion stands for these revocations, of which there may be any number.
        let withdrawn = self.withdrawn.len();
        for row in self.select(Table::Tokens, "tenant = $1", &[Value::Text(name)], usize::MAX)? {
            let (record, _) = row.open(&self.sealer, Table::Tokens)?;
            self.put_token(&row.tenant, &row.name, &TokenRecord { revoked: true, ..record })?;
        }
        self.withdrawn.truncate(withdrawn);
        for row in
            self.select(Table::WrappingKeys, "tenant = $1", &[Value::Text(name)], usize::MAX)?
        {
            self.delete_below(Table::WrappingKeys, (name, &row.name, i64::MAX))?;
        }
        self.changes.push(Change::Tenant(name.into()));
        self.delete_below(Table::Tenants, (name, "", i64::MAX))
    }

    /// The token with this id, and its tenant.
    pub fn token(&mut self, id: &str) -> Result<Option<(String, TokenRecord)>, Error> {
        let row = self.select(Table::Tokens, "name = $1", &[Value::Text(id)], 1)?.pop();
        row.map(|row| self.open_token(Row { name: id.into(), ..row })).transpose()
    }

    /// Up to `limit` tokens whose ids follow `after`, each with its tenant.
    pub fn tokens(
        &mut self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, TokenRecord)>, Error> {
        let rows = self.named_after(Table::Tokens, after, limit)?;
        rows.into_iter().map(|row| self.open_token(row)).collect()
    }

    /// Adds a token, or replaces the one with this id, whosever it was.
    pub fn put_token(&mut self, tenant: &str, id: &str, record: &TokenRecord) -> Result<(), Error> {
        if record.revoked {
            self.withdrawn.push(Withdrawal::Token { id: id.into(), issue: record.issue() });
        }
        self.remove_token(id)?;
        let access_key = record.access_key.as_ref().filter(|_| !record.revoked);
        let secret = access_key.map_or(&[][..], AccessKey::danger_secret);
        self.put(Table::Tokens, (tenant, id, 0), record, secret)
    }

    /// Replaces a token with one that has other grants or another end, and a later `revised`.
    pub fn revise_token(&mut self, tenant: &str, record: &TokenRecord) -> Result<(), Error> {
        let TokenRecord { revised, allow, expires, .. } = record.clone();
        let terms = Terms { issue: record.issue(), revised, allow, expires };
        self.withdrawn.push(Withdrawal::Terms { id: record.id().into(), terms });
        self.put_token(tenant, record.id(), record)
    }

    /// Removes a token if it is [stale](TokenRecord::is_stale). Returns whether it did.
    pub fn clear_token(&mut self, id: &str, now: u64) -> Result<bool, Error> {
        let Some((_, record)) = self.token(id)?.filter(|(_, it)| it.is_stale(now)) else {
            return Ok(false);
        };
        // A backup may have it with a later end, or an earlier token of its certificate name.
        if record.login.is_none() {
            self.remember(Withdrawal::Token { id: id.into(), issue: record.issue() })?;
        }
        self.remove_token(id).map(|()| true)
    }

    pub(crate) fn remove_token(&mut self, id: &str) -> Result<(), Error> {
        self.changes.push(Change::Token(id.into()));
        self.connection.execute("DELETE FROM warpseal_tokens WHERE name = $1", &[Value::Text(id)])
    }

    pub(crate) fn open_token(&self, row: Row) -> Result<(String, TokenRecord), Error> {
        let record = TokenRecord::open(&row, &self.sealer)?;
        Ok((row.tenant, record))
    }
}
