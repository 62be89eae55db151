//! What a caller wrote goes into the log only once the store has it. Until then it may be anything,
//! such as a private key in the place of a name.

use serde_json::Value;
use warpseal_wire::admin::could_be_key;

const WITHHELD: &str = "...";

/// The longest reason that is logged.
const LONGEST: usize = 400;

/// A refusal's message without what it quotes, apart from the names that `is_known` vouches for.
pub(crate) fn reason(message: &str, is_known: impl Fn(&str) -> bool) -> String {
    let message: String = message.chars().take(LONGEST).collect::<String>().replace("\\\"", "'");
    let pieces = message.split('"').enumerate().map(|(index, piece)| match index % 2 {
        0 => piece.split(' ').map(unless_key).collect::<Vec<_>>().join(" "),
        _ if is_known(piece) => piece.into(),
        _ => WITHHELD.into(),
    });
    pieces.collect::<Vec<_>>().join("\"")
}

/// The particulars of an act that has not succeeded, without any text that could be a key.
pub(crate) fn without_keys(value: &Value) -> Value {
    match value {
        Value::String(text) => unless_key(text).into(),
        Value::Array(items) => items.iter().map(without_keys).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, value)| (name.clone(), without_keys(value))).collect()
        }
        other => other.clone(),
    }
}

fn unless_key(text: &str) -> &str {
    if could_be_key(text) { WITHHELD } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_stay_in_a_reason() {
        let logged = |message: &str| reason(message, |name| name == "pay");
        assert_eq!(logged(r#"no "a\"b", but "pay" or "cut"#), r#"no "...", but "pay" or "..."#);
        assert_eq!(logged(&format!("unknown field `{}`", "f".repeat(64))), "unknown field ...");
    }
}
