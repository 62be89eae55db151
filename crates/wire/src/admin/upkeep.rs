//! What the server does for a key over time: rotating it, publishing it and keeping evidence.

use serde::{Deserialize, Serialize};

/// A key's settings for that. By default nothing is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Upkeep {
    /// The age in seconds at which its newest version gets a successor, or 0 for never.
    pub auto_rotate_period: u64,
    /// For how many seconds a new version is published before it signs.
    pub publish_ahead: u64,
    /// Whether callers without a token may read its public halves.
    pub open_jwks: bool,
    /// Whether each signature is in the audit log before it is released.
    pub evidence: bool,
}

/// Changes to an [`Upkeep`]. What is `None` stays as it is. The last two need an operator's token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct UpkeepChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_rotate_period: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publish_ahead: Option<u64>,
    /// Opening a key also sets a `publish_ahead` of ten minutes, unless it has or is given one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_jwks: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<bool>,
}

impl UpkeepChange {
    /// What `old` becomes.
    pub fn applied_to(self, old: Upkeep) -> Upkeep {
        let open_jwks = self.open_jwks.unwrap_or(old.open_jwks);
        let usual_lead = match old.publish_ahead {
            0 if open_jwks && !old.open_jwks => 600,
            lead => lead,
        };
        Upkeep {
            auto_rotate_period: self.auto_rotate_period.unwrap_or(old.auto_rotate_period),
            publish_ahead: self.publish_ahead.unwrap_or(usual_lead),
            open_jwks,
            evidence: self.evidence.unwrap_or(old.evidence),
        }
    }
}
