//! Keeping the passwords of URLs out of messages that quote what was typed.

const HIDDEN: &str = "***";

/// The text without what follows `://USER:` or `password=`. A password may hold any character, so
/// where its end is unclear, too much is taken.
pub fn without_passwords(text: &str) -> String {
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
