//! The body of a reply that succeeded, written member by member.

use base64::Engine as _;
use serde_json::Value;

use crate::http::json::BASE64;

/// An object that lacks its closing brace.
pub(super) struct Reply(String);

impl Reply {
    pub fn new() -> Self {
        Self(String::with_capacity(320) + "{")
    }

    /// A reply that names the key which was used.
    pub fn of_key(arn: &str) -> Self {
        Self::new().word("KeyId", arn)
    }

    /// For text in which JSON escapes nothing: a name of the API's, a key's name or an ARN.
    pub fn word(self, name: &str, value: &str) -> Self {
        let mut text = self.member(name);
        text.extend(["\"", value, "\""]);
        Self(text)
    }

    pub fn bytes(self, name: &str, value: &[u8]) -> Self {
        let mut text = self.member(name) + "\"";
        BASE64.encode_string(value, &mut text);
        Self(text + "\"")
    }

    pub fn value(self, name: &str, value: impl Into<Value>) -> Self {
        Self(self.member(name) + &value.into().to_string())
    }

    pub fn object(self, name: &str, value: Self) -> Self {
        Self(self.member(name) + &value.finish())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> String {
        self.0 + "}"
    }

    fn member(self, name: &str) -> String {
        let mut text = self.0;
        text.extend([if text.len() > 1 { ",\"" } else { "\"" }, name, "\":"]);
        text
    }
}
