//! What people have written on a key: its description, tags and aliases.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpseal_wire::admin::{Alias, check_alias};
use warpseal_wire::{Code, Refusal};

// These are AWS KMS's limits. Lengths are in characters.
const LONGEST_DESCRIPTION: usize = 8192;
const LONGEST_TAG_NAME: usize = 128;
const LONGEST_TAG_VALUE: usize = 256;
const MOST_TAGS: usize = 50;
const MOST_ALIASES: usize = 50;

/// They are in the key's own row, so they are backed up, restored and deleted with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Labels {
    pub description: String,
    pub tags: BTreeMap<String, String>,
    pub aliases: BTreeMap<String, Claim>,
}

/// A key's claim to an alias. A restore can bring two keys that claim the same, and the later holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// When the alias was made, in seconds since 1970.
    pub created: u64,
    /// When it was given to this key, in microseconds.
    pub stamp: u64,
}

impl Labels {
    /// Refuses what is past a limit. No message quotes a label.
    pub fn check(&self) -> Result<(), Refusal> {
        let len = |text: &String| text.chars().count();
        let fits = |(name, value)| {
            (1..=LONGEST_TAG_NAME).contains(&len(name)) && len(value) <= LONGEST_TAG_VALUE
        };
        let (code, why) = if self.tags.len() > MOST_TAGS {
            (Code::TooLarge, format!("a key has up to {MOST_TAGS} tags"))
        } else if self.aliases.len() > MOST_ALIASES {
            (Code::TooLarge, format!("a key has up to {MOST_ALIASES} aliases"))
        } else if len(&self.description) > LONGEST_DESCRIPTION {
            (
                Code::InvalidRequest,
                format!("a description has up to {LONGEST_DESCRIPTION} characters"),
            )
        } else if !self.tags.iter().all(fits) {
            let why = format!(
                "a tag's name has 1 to {LONGEST_TAG_NAME} characters, and its value up to {LONGEST_TAG_VALUE}"
            );
            (Code::InvalidRequest, why)
        } else {
            return self.aliases.keys().try_for_each(|name| check_alias(name));
        };
        Err(Refusal::new(code, why))
    }
}

impl Claim {
    /// The alias of this name, as `key` holds it.
    pub fn describe(self, name: &str, key: &str) -> Alias {
        Alias::new(name.into(), key.into(), (self.created, self.stamp / 1_000_000))
    }
}
