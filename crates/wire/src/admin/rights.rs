//! What a token may do, and with which keys.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use warpseal_core::{Error, Operation};

use super::check_name;

/// One thing that may be done with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Right {
    /// Signing, and making HMACs.
    Sign,
    /// Verifying signatures and HMACs, and recovering public keys.
    Verify,
    /// Key agreement.
    Agree,
    /// Encrypting, and encapsulating.
    Encrypt,
    /// Decrypting, and decapsulating.
    Decrypt,
    /// Seeing it in lists, and its description.
    Read,
    /// Having the server generate it.
    Create,
    /// Supplying it, or a version of it.
    Import,
    /// Adding a version.
    Rotate,
    /// Changing its settings and certificates, and disabling or enabling it.
    Update,
    /// Destroying it, or its old versions.
    Delete,
    /// Taking out its private half, if it was created exportable.
    Export,
    /// Encrypting a ciphertext anew without seeing its plaintext. `Encrypt` and `Decrypt` together
    /// allow that too.
    Rewrap,
}

const RIGHTS: [(Right, &str); 13] = [
    (Right::Sign, "sign"),
    (Right::Verify, "verify"),
    (Right::Agree, "agree"),
    (Right::Encrypt, "encrypt"),
    (Right::Decrypt, "decrypt"),
    (Right::Read, "read"),
    (Right::Create, "create"),
    (Right::Import, "import"),
    (Right::Rotate, "rotate"),
    (Right::Update, "update"),
    (Right::Delete, "delete"),
    (Right::Export, "export"),
    (Right::Rewrap, "rewrap"),
];

/// Rights on some of a tenant's keys, written `RIGHT,RIGHT:KEYS`.
///
/// `KEYS` is a name, a prefix and `*`, or `*` alone, which is the default. `use` stands for the
/// rights from `sign` to `read`, and `all` for those up to `export`. Both are spelt out at once, so a token
/// never gains a right that a later release adds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grant {
    rights: u32,
    keys: String,
    is_prefix: bool,
}

impl Right {
    /// Every right.
    #[doc(hidden)]
    pub fn all() -> impl Iterator<Item = Self> {
        RIGHTS.into_iter().map(|(right, _)| right)
    }

    /// The right that an operation needs.
    #[doc(hidden)]
    pub fn of(operation: Operation) -> Option<Self> {
        Some(match operation {
            Operation::Sign | Operation::Mac => Self::Sign,
            Operation::Verify | Operation::Recover | Operation::VerifyMac => Self::Verify,
            Operation::Agree => Self::Agree,
            Operation::Encrypt | Operation::Encapsulate => Self::Encrypt,
            Operation::Decrypt | Operation::Decapsulate => Self::Decrypt,
            Operation::PublicKey => Self::Read,
            _ => return None,
        })
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(RIGHTS[*self as usize].1)
    }
}

impl Grant {
    /// Whether it gives this right on any key.
    pub fn gives(&self, right: Right) -> bool {
        self.rights & right.bit() != 0
    }

    /// Whether it is about the key of this name.
    pub fn covers(&self, name: &str) -> bool {
        if self.is_prefix { name.starts_with(&self.keys) } else { name == self.keys }
    }

    /// The first and the last name that it can cover, in the order of bytes.
    #[doc(hidden)]
    pub fn bounds(&self) -> (&str, String) {
        (&self.keys, if self.is_prefix { format!("{}~", self.keys) } else { self.keys.clone() })
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (names, pattern) = text.split_once(':').unwrap_or((text, "*"));
        let up_to = |last: Right| 2 * last.bit() - 1;
        let mut rights = 0;
        for name in names.split(',').map(str::trim) {
            rights |= match RIGHTS.iter().find(|(_, known)| *known == name) {
                Some((right, _)) => right.bit(),
                None if name == "use" => up_to(Right::Read),
                None if name == "all" => up_to(Right::Export),
                None => {
                    let name = if name.len() > 16 { "..." } else { name };
                    let known = RIGHTS.map(|(_, name)| name).join(", ");
                    let why = format!("unknown right {name:?}; known: {known}, use, all");
                    return Err(Error::Unsupported(why));
                }
            };
        }
        let keys = pattern.strip_suffix('*').unwrap_or(pattern);
        if pattern != "*" {
            check_name("key", keys).map_err(|rule| {
                Error::Unsupported(format!("{rule}; a * after it stands for any ending"))
            })?;
        }
        Ok(Self { rights, keys: keys.into(), is_prefix: keys != pattern })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = RIGHTS.iter().filter(|(right, _)| self.gives(*right));
        let names: Vec<_> = given.map(|(_, name)| *name).collect();
        write!(f, "{}:{}{}", names.join(","), self.keys, if self.is_prefix { "*" } else { "" })
    }
}

impl TryFrom<String> for Grant {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_is_spelt_out_and_covers_only_its_keys() {
        let grant: Grant = "use:pay-*".parse().unwrap();
        assert_eq!(grant.to_string(), "sign,verify,agree,encrypt,decrypt,read:pay-*");
        assert_eq!(
            ["pay-", "pay-1", "pay", "a"].map(|it| grant.covers(it)),
            [true, true, false, false]
        );
        let exact: Grant = "export, sign:pay".parse().unwrap();
        assert!(exact.covers("pay") && !exact.covers("pay-1") && !exact.gives(Right::Read));
        let all: Grant = "all,rewrap".parse().unwrap();
        assert!(RIGHTS.iter().all(|(right, name)| all.gives(*right) && right.to_string() == *name));
        for bad in ["", "sing", "sign:", "sign:a*b", "sign:**", "sign:a:b", "sign,"] {
            assert!(bad.parse::<Grant>().is_err(), "{bad}");
        }
    }
}
