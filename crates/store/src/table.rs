//! The store's tables.

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Table {
    /// One row: the schema's version, the lock, the number of changes, and the audit key.
    Head,
    Tenants,
    Tokens,
    Roles,
    SecretIds,
    Keys,
    KeyVersions,
    /// The keys for which something is to be done, with the second at which it is for a version.
    Agenda,
    /// The keys that callers without a token may read.
    OpenKeys,
    /// For each alias, the keys that claim it.
    Aliases,
    /// The latest changes, by number, for the other nodes to follow.
    Changes,
    /// How far each node's audit log has come.
    Anchors,
    /// For each tenant that has asked for one, the key under which it wraps imports; and by their
    /// hashes, the wrapped keys that it has imported.
    WrappingKeys,
    /// What was taken from keys, tenants and tokens that have no row of their own.
    Withdrawals,
    /// For each of the latest transactions, its hash and what it took away; and the lost changes
    /// that an operator has accepted.
    History,
}

impl Table {
    /// All but the head.
    pub const ALL: [Self; 14] = [
        Self::Tenants,
        Self::Tokens,
        Self::Roles,
        Self::SecretIds,
        Self::Keys,
        Self::KeyVersions,
        Self::Agenda,
        Self::OpenKeys,
        Self::Aliases,
        Self::Changes,
        Self::Anchors,
        Self::WrappingKeys,
        Self::Withdrawals,
        Self::History,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Head => "warpseal_head",
            Self::Tenants => "warpseal_tenants",
            Self::Tokens => "warpseal_tokens",
            Self::Roles => "warpseal_roles",
            Self::SecretIds => "warpseal_secret_ids",
            Self::Keys => "warpseal_keys",
            Self::KeyVersions => "warpseal_key_versions",
            Self::Agenda => "warpseal_agenda",
            Self::OpenKeys => "warpseal_open_keys",
            Self::Aliases => "warpseal_aliases",
            Self::Changes => "warpseal_changes",
            Self::Anchors => "warpseal_anchors",
            Self::WrappingKeys => "warpseal_wrapping_keys",
            Self::Withdrawals => "warpseal_withdrawals",
            Self::History => "warpseal_history",
        }
    }
}
