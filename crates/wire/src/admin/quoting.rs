//! Keeping a private key that was typed in the wrong place out of messages and logs.

use std::fmt;

use super::check_name;

/// A name in quotation marks, unless it is no name, or [could be a key](could_be_key).
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            "" => f.write_str("\"\""),
            name if check_name("", name).is_err() => f.write_str("(not shown: it is no name)"),
            name if could_be_key(name) => f.write_str("(not shown: it could be a private key)"),
            name => write!(f, "\"{name}\""),
        }
    }
}

/// Whether text has a part that is as long and as dense as a private key, the shortest of which has
/// 28 bytes. A UUID does not, nor does an Ethereum address.
pub fn could_be_key(text: &str) -> bool {
    // Hex, decimal, base32, base58 or bech32, perhaps behind a prefix. An address has 42 characters.
    let has_long_word = runs(text, |it| it.is_ascii_alphanumeric()).any(|run| run.len() >= 43);
    let has_long_hex = runs(text, |it| it.is_ascii_hexdigit() || ":._-".contains(it))
        .any(|run| run.bytes().filter(u8::is_ascii_hexdigit).count() >= 48);
    // Base64 of 32 bytes ends in one of these, and of any length it has a capital in all but 1 key of
    // 10^8.
    let is_base64 = |run: &str| {
        let digits = run.strip_prefix("0x").unwrap_or(run);
        let is_address = digits.len() == 40 && digits.bytes().all(|it| it.is_ascii_hexdigit());
        run.len() == 43 && run.ends_with(|it| "AEIMQUYcgkosw048".contains(it))
            || run.len() >= 38 && run.contains(|it: char| it.is_ascii_uppercase()) && !is_address
    };
    has_long_word
        || has_long_hex
        || text.contains("PRIVATE KEY")
        || runs(text, |it| it.is_ascii_alphanumeric() || "_-+".contains(it)).any(is_base64)
}

fn runs(text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = &str> {
    text.split(move |it| !belongs(it))
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

    use super::*;

    #[test]
    fn no_key_is_quoted_in_any_encoding_and_usual_names_are() {
        for seed in 0..=u8::MAX {
            let key: [u8; 32] = std::array::from_fn(|i| seed.wrapping_mul(73) ^ (i * i * 37) as u8);
            let hex: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
            for text in [BASE64_STANDARD.encode(key), BASE64_URL_SAFE_NO_PAD.encode(key), hex] {
                assert!(Quoted(&text).to_string().starts_with("(not shown"), "{text}");
            }
        }
        for name in [
            "pay",
            "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d359",
            "customer-123e4567-e89b-12d3-a456-426614174000",
        ] {
            assert_eq!(Quoted(name).to_string(), format!("{name:?}"));
        }
    }
}
