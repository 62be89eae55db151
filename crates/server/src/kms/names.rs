//! Key ids, aliases and ARNs. A key's id is its name in the store.

use std::borrow::Cow;

use warpseal_wire::Code;
use warpseal_wire::admin::check_name;

use super::failure::Failure;

/// What an ARN says before its resource.
pub(super) struct Account<'a> {
    partition: &'a str,
    region: &'a str,
    pub number: Cow<'a, str>,
}

pub(super) enum Resource<'a> {
    Key(&'a str),
    /// Without `alias/`.
    Alias(&'a str),
}

impl<'a> Account<'a> {
    /// A tenant's. Its number is FNV-1a of the tenant's name, so every node and store agrees on it.
    /// Clients keep it in their ARNs, so it must never change.
    pub fn of(tenant: &str, region: &'a str) -> Self {
        let hash = tenant.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        // With a leading zero, YAML and spreadsheets would change it.
        let number = (100_000_000_000 + hash % 900_000_000_000).to_string().into();
        Self { partition: "aws", region, number }
    }

    /// What a `KeyId` names, and the account under which the reply names it. Clients compare that
    /// with what they sent, so it is an ARN's own.
    pub fn resolve(self, id: &'a str) -> Result<(Self, Resource<'a>), Failure> {
        let not_found = |why| Failure::new("NotFoundException", Code::NotFound, why);
        let (account, resource) = match id.strip_prefix("arn:") {
            None => (None, id.strip_prefix("alias/").map_or(Resource::Key(id), Resource::Alias)),
            Some(arn) => {
                let why = "an ARN is arn:aws:kms:REGION:ACCOUNT: and then key/ID or alias/NAME";
                let (account, resource) =
                    Self::parse(arn).ok_or_else(|| Failure::invalid("InvalidArnException", why))?;
                (Some(account), resource)
            }
        };
        if let Resource::Key(name) = resource {
            check_name("key", name).map_err(|refusal| not_found(refusal.message))?;
        }
        // A UUID names one key in any account, so a key that was imported under its id at AWS keeps
        // its ARN. Any other name could mean another key in each account.
        let is_unique = matches!(resource, Resource::Key(name) if is_uuid(name));
        match account {
            Some(account) if account.number != self.number && !is_unique => Err(not_found(
                format!("the ARN is of another account than the token's, {}", self.number),
            )),
            account => Ok((account.unwrap_or(self), resource)),
        }
    }

    /// `kind` is `key` or `alias`.
    pub fn arn(&self, kind: &str, name: &str) -> String {
        ["arn:", self.partition, ":kms:", self.region, ":", &self.number, ":", kind, "/", name]
            .concat()
    }

    fn parse(arn: &'a str) -> Option<(Self, Resource<'a>)> {
        let (partition, rest) = arn.split_once(":kms:")?;
        let (region, rest) = rest.split_once(':')?;
        let (number, rest) = rest.split_once(':')?;
        let resource = match rest.split_once('/')? {
            ("key", name) => Resource::Key(name),
            ("alias", name) => Resource::Alias(name),
            _ => return None,
        };
        let account = Self { partition, region, number: number.into() };
        [partition, region, number].into_iter().all(is_word).then_some((account, resource))
    }
}

/// Whether it will do for a region, or another part of an ARN.
pub(super) fn is_word(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}

/// A UUID of version 4 that begins with eight zeros. Grants go by prefixes of names, so `db*` would
/// else cover one in 256 of these keys by chance.
pub(super) fn new_uuid() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    warpseal_core::fill_random(&mut bytes[4..])?;
    (bytes[6], bytes[8]) = (0x40 | bytes[6] & 0x0f, 0x80 | bytes[8] & 0x3f);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-"))
}

/// AWS writes that of a multi-region key without hyphens, behind `mrk-`.
fn is_uuid(name: &str) -> bool {
    let digits = name.strip_prefix("mrk-").unwrap_or(name).bytes().filter(|it| *it != b'-');
    digits.clone().count() == 32 && digits.clone().all(|it| it.is_ascii_hexdigit())
}
