//! What is said of roles, under which programs log in, and of who may use a key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Grant, Secret};

/// Who may log in, and what token they get.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRole {
    /// Its name, which no role of any tenant or method shares.
    pub name: String,
    /// Whose keys its tokens reach.
    pub tenant: String,
    /// What they may do with them.
    #[serde(default)]
    pub allow: Vec<Grant>,
    /// Whether they are [reviewers'](super::NewToken::reviewer).
    #[serde(default)]
    pub reviewer: bool,
    /// The seconds that a token lasts unless it is renewed. The default is an hour.
    pub ttl: Option<u64>,
    /// The seconds after its login at which a token ends, renewed or not. The default is a day.
    pub max_ttl: Option<u64>,
    /// What a login must show.
    pub method: LoginMethod,
}

/// What a login must show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
#[non_exhaustive]
pub enum LoginMethod {
    /// The role's id and one of its secret ids.
    AppRole(SecretIdLimits),
    /// A signed JWT, such as that of a Kubernetes service account.
    Jwt(JwtRules),
    /// A client certificate that the server's TLS has checked.
    Certificate {
        /// DNS names and URIs, of which it needs one. A URI that ends in `/*` stands for all below it.
        names: Vec<String>,
    },
}

/// How long and how often a secret id may be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct SecretIdLimits {
    /// In seconds, or 0 for ever. A role's default is 90 days, and a secret id's is its role's.
    pub ttl: Option<u64>,
    /// How many logins, or 0 for any number, which is a role's default.
    pub uses: Option<u64>,
}

/// Which JWTs count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct JwtRules {
    /// The claim `iss`.
    pub issuer: String,
    /// The claim `aud` must have one of these.
    pub audiences: Vec<String>,
    /// Each of these claims must have one of its values. A name that begins with `/` is a JSON
    /// pointer, and a value that ends in `*` stands for any ending.
    pub claims: BTreeMap<String, Vec<String>>,
    /// The issuer's public keys, as a JWK set or in PEM.
    pub keys: Option<String>,
    /// Or else where its JWK set is.
    pub jwks_url: Option<String>,
    /// PEM certificates to trust for that, in place of the system's.
    pub jwks_ca: Option<String>,
    /// The seconds by which the issuer's clock may differ. The default is 60.
    pub leeway: Option<u64>,
}

/// All that a server tells of a role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Role {
    pub name: String,
    /// Random. An AppRole login shows it beside a secret id.
    pub role_id: String,
    pub tenant: String,
    /// Each as a [`Grant`] is written.
    pub allow: Vec<String>,
    pub reviewer: bool,
    pub ttl: u64,
    pub max_ttl: u64,
    pub method: LoginMethod,
}

/// A secret id, of which the server keeps only a hash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SecretId {
    /// What names it in lists and in the audit log.
    pub accessor: String,
    /// The secret, only in the reply that issues it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_id: Option<Secret>,
    /// When it was issued, in seconds since 1970.
    pub created: u64,
    /// When it expires, if ever.
    pub expires: Option<u64>,
    /// How many more logins it allows, if that is limited.
    pub uses_left: Option<u64>,
}

/// A token or a role that has rights on a key, or can give itself some.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// `token` or `role`.
    pub kind: String,
    /// A token's id, or a role's name.
    pub name: String,
    /// Its rights on that key.
    pub rights: Vec<String>,
    /// Whether it is an operator's token, of any tenant.
    pub operator: bool,
    /// A token's note.
    pub label: Option<String>,
    /// The name in the client certificates that stand for a token.
    pub certificate_name: Option<String>,
    /// When a token expires, if ever.
    pub expires: Option<u64>,
}

impl NewRole {
    /// A role with the usual lifetimes.
    pub fn new(
        name: impl Into<String>,
        tenant: impl Into<String>,
        allow: impl IntoIterator<Item = Grant>,
        method: LoginMethod,
    ) -> Self {
        let (name, tenant, allow) = (name.into(), tenant.into(), allow.into_iter().collect());
        Self { name, tenant, allow, reviewer: false, ttl: None, max_ttl: None, method }
    }
}

impl LoginMethod {
    /// `approle`, `jwt` or `certificate`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::AppRole(_) => "approle",
            Self::Jwt(_) => "jwt",
            Self::Certificate { .. } => "certificate",
        }
    }
}

impl SecretIdLimits {
    /// Both limits.
    pub fn new(ttl: Option<u64>, uses: Option<u64>) -> Self {
        Self { ttl, uses }
    }
}

impl Role {
    #[doc(hidden)]
    pub fn new(name: String, role_id: String, tenant: String, method: LoginMethod) -> Self {
        let (allow, reviewer, ttl, max_ttl) = Default::default();
        Self { name, role_id, tenant, allow, reviewer, ttl, max_ttl, method }
    }
}
