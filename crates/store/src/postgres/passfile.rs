//! libpq's password file, whose lines are `HOST:PORT:DBNAME:USER:PASSWORD`.

use std::os::unix::fs::PermissionsExt;
use std::sync::Once;

use zeroize::Zeroizing;

use super::settings::{Host, Settings};
use crate::text;

/// The password for one host, if the file has one. A file that others can read is passed over.
pub(super) fn password(settings: &Settings, host: &Host) -> Option<Zeroizing<String>> {
    static WARNED: Once = Once::new();
    let path = settings.passfile.as_ref()?;
    if path.metadata().ok().filter(|it| it.is_file())?.permissions().mode() & 0o077 != 0 {
        let path = path.display();
        WARNED.call_once(|| tracing::warn!("{path} is ignored, since its mode is not 0600"));
        return None;
    }
    let name = match (&*host.name, host.address) {
        ("", Some(address)) => address.to_string(),
        (name, _) if name.is_empty() || name == Host::usual_folder() => "localhost".into(),
        (name, _) => name.into(),
    };
    let wanted = [&*name, &host.port.to_string(), &settings.dbname, &settings.user];
    text::read(path).ok()?.lines().find_map(|line| password_in(line, wanted))
}

fn password_in(mut line: &str, wanted: [&str; 4]) -> Option<Zeroizing<String>> {
    for due in wanted {
        line = match (line.strip_prefix("*:"), field(line)) {
            (Some(rest), _) => rest,
            (_, (text, rest)) => rest.filter(|_| *text == due)?,
        };
    }
    Some(field(line).0)
}

/// The text up to a colon, and what follows that. A backslash escapes the next character.
fn field(line: &str) -> (Zeroizing<String>, Option<&str>) {
    let (mut text, mut rest) = (Zeroizing::new(String::with_capacity(line.len())), line.chars());
    while let Some(next) = rest.next() {
        match next {
            ':' => return (text, Some(rest.as_str())),
            '\\' => text.push(rest.next().unwrap_or('\\')),
            other => text.push(other),
        }
    }
    (text, None)
}
