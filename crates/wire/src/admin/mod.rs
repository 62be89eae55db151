//! Administration: the frame that carries one act as JSON, and the words of its requests and replies.
//!
//! Requests refuse a member that they do not know, and replies ignore one.

mod aliases;
mod backup;
mod keys;
mod quoting;
mod rights;
mod roles;
mod tenants;
mod text;
mod upkeep;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::aliases::{Alias, check_alias};
pub use self::backup::{BackupPart, RestoreNote, RestoreOptions, Restored, RestoredPart};
pub use self::keys::{
    ExportedKey, KeyDescription, KeyOptions, KeyUpdate, KeyVersion, MOST_VERSIONS, NewKey,
    NewVersion, Purpose, SecretVersion,
};
pub use self::quoting::{Quoted, could_be_key};
pub use self::rights::{Grant, Right};
pub use self::roles::{Holder, JwtRules, LoginMethod, NewRole, Role, SecretId, SecretIdLimits};
pub use self::tenants::{IssuedToken, NewToken, Tenant, TenantUpdate, Token, TokenUpdate};
pub use self::text::{Der, Secret, by_name, check_name};
pub use self::upkeep::{Upkeep, UpkeepChange};
use crate::fields::{Fields, put_field_with};
use crate::frame::{FrameType, put_frame};
use crate::refusal::{Code, Refusal};

/// The most entries of a page.
pub const LONGEST_PAGE: u32 = 1000;

/// One administrative act. docs/protocol.md lists their members and replies.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Act {
    #[serde(rename = "key.create")]
    CreateKey(NewKey),
    #[serde(rename = "key.show")]
    ShowKey { name: String },
    #[serde(rename = "key.list")]
    ListKeys(Paging),
    #[serde(rename = "key.rotate")]
    RotateKey(NewVersion),
    #[serde(rename = "key.update")]
    UpdateKey(KeyUpdate),
    #[serde(rename = "key.certify")]
    CertifyKey {
        name: String,
        #[serde(default)]
        version: u32,
        certificates: Vec<Der>,
    },
    #[serde(rename = "key.trim")]
    TrimKey { name: String, below: u32 },
    #[serde(rename = "key.delete")]
    DeleteKey { name: String },
    #[serde(rename = "key.schedule_deletion")]
    ScheduleDeletion { name: String, wait: u64 },
    #[serde(rename = "key.cancel_deletion")]
    CancelDeletion { name: String },
    #[serde(rename = "key.export")]
    ExportKey {
        name: String,
        #[serde(default)]
        version: u32,
    },
    #[serde(rename = "alias.create")]
    CreateAlias { name: String, key: String },
    #[serde(rename = "alias.update")]
    UpdateAlias { name: String, key: String },
    #[serde(rename = "alias.delete")]
    DeleteAlias { name: String },
    #[serde(rename = "alias.list")]
    ListAliases {
        key: Option<String>,
        #[serde(default)]
        page: Paging,
    },
    #[serde(rename = "tenant.create")]
    CreateTenant { name: String, quota: Option<u64> },
    #[serde(rename = "tenant.list")]
    ListTenants(Paging),
    #[serde(rename = "tenant.update")]
    UpdateTenant(TenantUpdate),
    #[serde(rename = "tenant.delete")]
    DeleteTenant { name: String },
    #[serde(rename = "token.create")]
    CreateToken(NewToken),
    #[serde(rename = "token.show")]
    ShowToken { id: Option<String> },
    #[serde(rename = "token.list")]
    ListTokens(Paging),
    #[serde(rename = "token.revoke")]
    RevokeToken { id: String },
    #[serde(rename = "token.update")]
    UpdateToken(TokenUpdate),
    #[serde(rename = "role.set")]
    SetRole(Box<NewRole>),
    #[serde(rename = "role.show")]
    ShowRole { name: String },
    #[serde(rename = "role.list")]
    ListRoles(Paging),
    #[serde(rename = "role.delete")]
    DeleteRole { name: String },
    #[serde(rename = "secret_id.create")]
    CreateSecretId {
        role: String,
        #[serde(default)]
        limits: SecretIdLimits,
    },
    #[serde(rename = "secret_id.list")]
    ListSecretIds {
        role: String,
        #[serde(default)]
        page: Paging,
    },
    #[serde(rename = "secret_id.revoke")]
    RevokeSecretId { role: String, accessor: String },
    #[serde(rename = "review.keys")]
    ReviewKeys {
        tenant: String,
        #[serde(default)]
        page: Paging,
    },
    #[serde(rename = "review.key")]
    ReviewKey {
        tenant: String,
        name: String,
        #[serde(default)]
        page: Paging,
    },
    #[serde(rename = "backup")]
    Backup { after: Option<String> },
    #[serde(rename = "restore")]
    Restore {
        part: String,
        master_key: Option<Secret>,
        #[serde(default)]
        check_only: bool,
        #[serde(default, skip_serializing_if = "RestoreOptions::is_plain")]
        options: RestoreOptions,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        carry: Option<String>,
    },
}

/// What an [`Act`] gives back.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Answer {
    Done {},
    Key(KeyDescription),
    Keys(Page<String>),
    Exported(ExportedKey),
    Alias(Alias),
    Aliases(Page<Alias>),
    Tenant(Tenant),
    Tenants(Page<Tenant>),
    Issued(IssuedToken),
    Token(Token),
    Tokens(Page<Token>),
    Role(Box<Role>),
    Roles(Page<Role>),
    SecretId(SecretId),
    SecretIds(Page<SecretId>),
    Holders(Page<Holder>),
    Backup(BackupPart),
    Restored(RestoredPart),
}

/// Which part of a list is wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Paging {
    /// The [`next`](Page::next) of the page before.
    pub after: Option<String>,
    /// The most entries, from 1 to 1,000, which is the default.
    pub limit: Option<u32>,
}

/// A part of a list, in the order of names or ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// Its entries.
    pub items: Vec<T>,
    /// Where the list goes on, if it does.
    pub next: Option<String>,
}

impl Paging {
    /// The page that follows `after`, or else the first.
    pub fn new(after: Option<String>, limit: Option<u32>) -> Self {
        Self { after, limit }
    }
}

impl<T> Page<T> {
    #[doc(hidden)]
    pub fn new(items: Vec<T>, next: Option<String>) -> Self {
        Self { items, next }
    }

    /// The first `limit` of `items`. If there are more, `name` gives the place to go on from.
    #[doc(hidden)]
    pub fn cut(mut items: Vec<T>, limit: usize, name: impl Fn(&T) -> &str) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| more).map(|last| name(last).into()), items }
    }
}

impl Act {
    /// Whether doing it twice is the same as doing it once, with the same reply.
    pub fn is_repeatable(&self) -> bool {
        use Act::*;
        !matches!(
            self,
            CreateKey(_)
                | RotateKey(_)
                | DeleteKey { .. }
                | ScheduleDeletion { .. }
                | CancelDeletion { .. }
                | CreateAlias { .. }
                | DeleteAlias { .. }
                | CreateTenant { .. }
                | DeleteTenant { .. }
                | CreateToken(_)
                | DeleteRole { .. }
                | CreateSecretId { .. }
                | RevokeSecretId { .. }
        )
    }

    /// Appends its frame.
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        put_frame(out, FrameType::ADMINISTER, id, |out| put_json(out, 1, self));
    }

    /// Reads its frame's body.
    pub fn decode(body: Bytes) -> Result<Self, Refusal> {
        let mut fields = Fields::of_request(body)?;
        let json = fields.require(1, "act")?.bytes;
        fields.finish()?;
        serde_json::from_slice(&json).map_err(|error| {
            let code = if error.is_data() { Code::InvalidRequest } else { Code::Malformed };
            Refusal::new(code, format!("the act cannot be read: {}", without_values(&error)))
        })
    }
}

impl Answer {
    /// Appends its frame.
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        put_frame(out, FrameType::ANSWER, id, |out| put_json(out, 1, self));
    }

    /// Reads its frame's body, as the type that the act calls for.
    pub fn decode<T: DeserializeOwned>(body: Bytes) -> Result<T, Refusal> {
        let json = Fields::of_reply(body)?.require(1, "answer")?.bytes;
        serde_json::from_slice(&json).map_err(|error| Refusal::malformed(without_values(&error)))
    }
}

pub(crate) fn put_json(out: &mut Vec<u8>, tag: u16, value: &impl Serialize) {
    put_field_with(out, tag, |out| {
        serde_json::to_writer(out, value).expect("these types have only text for keys")
    });
}

/// The library quotes what it did not expect, which may be a secret in the wrong place.
fn without_values(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ") {
        Some((found, expected)) if found.len() > 40 => format!("expected {expected}"),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields::put_field;

    fn decode(json: &str) -> Result<Act, Refusal> {
        let mut body = Vec::new();
        put_field(&mut body, 1, json.as_bytes());
        Act::decode(body.into())
    }

    #[test]
    fn a_misspelt_member_is_refused_by_name() {
        assert!(decode(r#"{"key.create": {"name": "a", "key_type": "P-256"}}"#).is_ok());
        let refusal = decode(r#"{"key.create": {"name": "a", "exportble": true}}"#).unwrap_err();
        assert!(refusal.message.contains("exportble"), "{refusal}");
        for act in ["key.create", "key.update"] {
            let json =
                format!(r#"{{"{act}": {{"name": "a", "options": {{"determinstic": true}}}}}}"#);
            assert!(decode(&json).unwrap_err().message.contains("determinstic"));
        }
        let widening = r#"{"key.update": {"name": "a", "exportable": true}}"#;
        assert_eq!(decode(widening).unwrap_err().code, Code::InvalidRequest);
        assert_eq!(decode(&"[".repeat(100_000)).unwrap_err().code, Code::Malformed);
    }

    #[test]
    fn a_secret_in_the_wrong_place_is_not_quoted() {
        let secret = "5a".repeat(32);
        for json in [
            format!(r#"{{"key.trim": {{"name": "a", "below": "{secret}"}}}}"#),
            format!(r#"{{"key.create": {{"name": "a", "key_type": "{secret}"}}}}"#),
            format!(r#"{{"token.create": {{"tenant": "a", "allow": ["{secret}"]}}}}"#),
            format!(r#"{{"{secret}": {{}}}}"#),
        ] {
            let message = decode(&json).unwrap_err().message;
            assert!(!message.contains("5a5a"), "{message}");
        }
    }
}
