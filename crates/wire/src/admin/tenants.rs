//! What is said of tenants and their tokens.

use serde::{Deserialize, Serialize};

use super::{Grant, Secret};

/// The owner of keys and tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tenant {
    /// Its name.
    pub name: String,
    /// The units of work that each node does for it in a second, if that is limited.
    pub quota: Option<u64>,
    /// Whether all its tokens are refused.
    pub disabled: bool,
}

/// Changes to a tenant. What is `None` stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantUpdate {
    /// The tenant.
    pub name: String,
    /// Its quota, or 0 for none.
    pub quota: Option<u64>,
    /// Whether all its tokens are refused.
    pub disabled: Option<bool>,
}

/// A token to be issued.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    /// Whose keys it reaches.
    pub tenant: String,
    /// What it may do with them.
    #[serde(default)]
    pub allow: Vec<Grant>,
    /// Whether it may administer tenants, tokens and backups, and so grant itself anything.
    #[serde(default)]
    pub operator: bool,
    /// Whether it may list every tenant's tokens, roles and key names, and who may use a key. It can
    /// then do nothing else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reviewer: bool,
    /// The seconds until it expires, or 0 for never. The default is 90 days.
    pub ttl: Option<u64>,
    /// A note for people.
    pub label: Option<String>,
    /// With this no secret is issued: a client certificate that has this DNS name or URI among its
    /// alternative names stands for the token.
    pub certificate_name: Option<String>,
    /// Whether it also gets an access key, with which AWS KMS's clients sign their requests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aws: bool,
}

/// Changes to a token, whose secret and connections stay. What is `None` stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenUpdate {
    /// The token's id.
    pub id: String,
    /// All its grants.
    pub allow: Option<Vec<Grant>>,
    /// The seconds from now until it expires, or 0 for never.
    pub ttl: Option<u64>,
}

/// All that a server tells of a token. It keeps only a hash of the token itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    /// What names it in lists and in the audit log.
    pub id: String,
    /// Whose keys it reaches.
    pub tenant: String,
    /// What it may do with them, each as a [`Grant`] is written.
    pub allow: Vec<String>,
    /// Whether it may administer tenants, tokens and backups.
    pub operator: bool,
    /// A note for people.
    pub label: Option<String>,
    /// The name in the client certificates that stand for it.
    pub certificate_name: Option<String>,
    /// When it was issued, in seconds since 1970.
    pub created: u64,
    /// When it expires, if ever.
    pub expires: Option<u64>,
    /// Whether it was revoked.
    pub revoked: bool,
    /// Whether it is a [reviewer's](NewToken::reviewer).
    #[serde(default)]
    pub reviewer: bool,
    /// The role under which it was logged in, if it was.
    #[serde(default)]
    pub role: Option<String>,
    /// Who logged in: a secret id's accessor, a JWT's `sub`, or a certificate's name.
    #[serde(default)]
    pub subject: Option<String>,
    /// What AWS KMS's clients call it, if it has an [access key](NewToken::aws).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<String>,
}

/// A new token. Its secret is never shown again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IssuedToken {
    /// The secret, unless a certificate stands for it.
    pub token: Option<Secret>,
    /// The secret of its [access key](NewToken::aws), if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_access_key: Option<Secret>,
    /// Its description.
    #[serde(flatten)]
    pub description: Token,
}

impl Tenant {
    #[doc(hidden)]
    pub fn new(name: String, quota: Option<u64>, disabled: bool) -> Self {
        Self { name, quota, disabled }
    }
}

impl TenantUpdate {
    /// No change to the tenant of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), quota: None, disabled: None }
    }
}

impl NewToken {
    /// A token of this tenant with these rights, for 90 days.
    pub fn new(tenant: impl Into<String>, allow: impl IntoIterator<Item = Grant>) -> Self {
        let (operator, reviewer, ttl, label, certificate_name) = Default::default();
        let (tenant, allow) = (tenant.into(), allow.into_iter().collect());
        Self { tenant, allow, operator, reviewer, ttl, label, certificate_name, aws: false }
    }
}

impl TokenUpdate {
    /// No change to the token with this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), allow: None, ttl: None }
    }
}

impl IssuedToken {
    #[doc(hidden)]
    pub fn new(token: Option<Secret>, description: Token) -> Self {
        Self { token, secret_access_key: None, description }
    }
}
