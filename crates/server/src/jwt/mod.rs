//! Judging the JWT of a login: its issuer's keys, and its claims.

mod claims;
mod fetch;
mod key_set;
mod source;

pub(crate) use self::claims::{DEFAULT_LEEWAY, check_claims, check_rules};
pub(crate) use self::key_set::KeySet;
pub(crate) use self::source::KeySource;
