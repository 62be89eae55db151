//! What a transaction can change, and what it can take away.

use crate::standing::{KeyStanding, TenantStanding};
use serde::{Deserialize, Serialize};

/// Something that is no longer as a node may remember it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A tenant, by name.
    Tenant(String),
    /// A token, by id.
    Token(String),
    /// A key, by tenant and name.
    Key(String, String),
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
}
