//! What a transaction can change, and what it can take away.

use crate::standing::{KeyStanding, TenantStanding};
use serde::{Deserialize, Serialize};
use warpseal_wire::admin::Grant;

/// Something that is no longer as a node may remember it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A tenant, by name.
    Tenant(String),
    /// A token, by id.
    Token(String),
    /// A role, by name.
    Role(String),
    /// A secret id, by accessor.
    SecretId(String),
    /// A key, by tenant and name.
    Key(String, String),
    /// Such a key that is or was open to callers without a token.
    OpenKey(String, String),
    /// An alias, by tenant and name.
    Alias(String, String),
    /// Only what is known of things that the store does not have.
    Withdrawals,
    /// Anything.
    All,
}

/// A deletion, trim, retirement, disabling or revocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Withdrawal {
    Key {
        tenant: String,
        name: String,
        standing: KeyStanding,
    },
    Tenant {
        name: String,
        standing: TenantStanding,
    },
    /// This [issue](crate::TokenRecord::issue) of a token, and all before it, are revoked.
    Token {
        id: String,
        issue: (u64, u64),
    },
    /// A token's earlier grants and end have given way to these.
    Terms {
        id: String,
        terms: Terms,
    },
    /// The role's revisions that were made before this stamp are void. A deletion has the greatest.
    Role {
        name: String,
        id: String,
        before: u64,
    },
    /// A secret id has only so many uses left. With no number it is revoked, and so are its tokens.
    SecretId {
        role: String,
        accessor: String,
        uses_left: Option<u64>,
    },
}

/// What an operator has changed of one issue of a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub(crate) issue: (u64, u64),
    pub(crate) revised: u64,
    pub(crate) allow: Vec<Grant>,
    pub(crate) expires: Option<u64>,
}
