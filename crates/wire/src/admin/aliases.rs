//! Second names for keys, which AWS KMS's API takes in place of a key's own.

use serde::{Deserialize, Serialize};

use crate::refusal::{Code, Refusal};

/// With `alias/` before it, a name then has AWS KMS's 256 characters.
const LONGEST: usize = 250;

/// An alias. It gives no rights: those are always on the key's own name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alias {
    /// Its name within the tenant, without `alias/`.
    pub name: String,
    /// The key that it stands for.
    pub key: String,
    /// When it was made, in seconds since 1970.
    pub created: u64,
    /// When it was given to this key.
    pub updated: u64,
}

impl Alias {
    #[doc(hidden)]
    pub fn new(name: String, key: String, (created, updated): (u64, u64)) -> Self {
        Self { name, key, created, updated }
    }
}

/// Refuses a name that no alias may have. The message does not quote it.
pub fn check_alias(name: &str) -> Result<(), Refusal> {
    let allowed = |letter: u8| letter.is_ascii_alphanumeric() || b"/_-".contains(&letter);
    if (1..=LONGEST).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with("aws/")
    {
        return Ok(());
    }
    let rule =
        "ASCII letters, digits, slashes, hyphens and underscores, and does not begin with aws/";
    Err(Refusal::new(Code::InvalidRequest, format!("an alias has 1 to {LONGEST} {rule}")))
}
