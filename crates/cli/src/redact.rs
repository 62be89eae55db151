//! Keeping keys and the passwords of URLs out of messages that quote what was typed.

use std::path::Path;

use warpseal_wire::admin::could_be_key;

const HIDDEN: &str = "***";
const KEY_HIDDEN: &str = "(not shown: it could be a secret)";

/// A message without the secrets that this process may have been given in the wrong place.
pub fn without_secrets(text: &str) -> String {
    let variables = std::env::vars_os();
    let variables = variables.filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WARPSEAL_"));
    let typed = std::env::args_os().skip(1).chain(variables.map(|(_, value)| value));
    let text = typed.fold(text.into(), |text, typed| without_key(text, &typed.to_string_lossy()));
    without_passwords(&without_pem(&text))
}

/// The text without `typed`, if that could be a key.
fn without_key(text: String, typed: &str) -> String {
    let flag =
        typed.split_once('=').filter(|(flag, _)| flag.starts_with("--") && !flag.contains(' '));
    let typed = flag.map_or(typed, |(_, value)| value).trim();
    let path = Path::new(typed);
    let is_in_folder = path.ancestors().skip(1).any(|it| it.file_name().is_some() && it.is_dir());
    let suspect = match path.file_name() {
        _ if path.exists() || typed.contains("://") => return text,
        Some(name) if is_in_folder => name.to_string_lossy().into_owned(),
        // Base64 has slashes.
        _ => typed.replace('/', "+"),
    };
    let is_token = suspect.starts_with(warpseal_server::TOKEN_PREFIX) && suspect.len() >= 31;
    if !could_be_key(&suspect) && !is_token {
        return text;
    }
    // A message may have it escaped, or cut at an equals sign or a comma.
    let pieces = typed.split(|it: char| !it.is_ascii_alphanumeric() && !"+/_-".contains(it));
    let pieces = pieces.filter(|piece| piece.len() >= 12);
    pieces.fold(text.replace(typed, KEY_HIDDEN), |text, piece| text.replace(piece, KEY_HIDDEN))
}

/// A configuration file may have one in the place of a path.
fn without_pem(text: &str) -> String {
    let Some((before, rest)) = text.split_once("-----BEGIN") else { return text.into() };
    if !rest.contains("PRIVATE KEY-----") {
        return text.into();
    }
    let after = rest.rsplit_once("-----END").and_then(|(_, end)| end.split_once("-----"));
    [before, KEY_HIDDEN, after.map_or("", |(_, after)| after)].concat()
}

/// The text without what follows `://USER:` or `password=`. A password may hold any character, so
/// where its end is unclear, too much is taken.
fn without_passwords(text: &str) -> String {
    text.split_inclusive('\n').map(|line| without_setting(&without_userinfo(line))).collect()
}

fn without_userinfo(line: &str) -> String {
    let password = || {
        let user = line.find("://")? + "://".len();
        let start = user + line[user..].find(':')? + 1;
        Some((start, start + line[start..].rfind('@')?))
    };
    password().map_or(line.into(), |(start, end)| [&line[..start], HIDDEN, &line[end..]].concat())
}

/// It ends at the quotation mark that closes it, or else with the word.
fn without_setting(line: &str) -> String {
    let Some((before, rest)) = line.split_once("password=") else { return line.into() };
    let opening = before.rfind(['\'', '"']).map(|at| &before[at..=at]);
    let end = opening.and_then(|mark| rest.find(&format!("{mark} ")).or(rest.rfind(mark)));
    let end = end.or(rest.find(char::is_whitespace)).unwrap_or(rest.len());
    [before, "password=", HIDDEN, &without_setting(&rest[end..])].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passwords_are_taken_out() {
        for (text, due) in [
            ("no 'a://u:p@s/s w'd@h:1/d' here\nb@c", "no 'a://u:***@h:1/d' here\nb@c"),
            ("no 'a://h?password=a b&sslpassword=c' for 'x'", "no 'a://h?password=***' for 'x'"),
            (
                "a://h?sslpassword=a is a://h?password=b",
                "a://h?sslpassword=*** is a://h?password=***",
            ),
            ("tls://HOST:PORT or unix:PATH", "tls://HOST:PORT or unix:PATH"),
        ] {
            assert_eq!(without_passwords(text), due);
        }
    }
}
