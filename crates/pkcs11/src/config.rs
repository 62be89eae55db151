//! The file that lists the slots.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use warpseal_client::KeyType;

const VARIABLE: &str = "WARPSEAL_PKCS11_CONF";
const USUAL_PATH: &str = "/etc/warpseal/pkcs11.toml";

/// The size of the field that holds a token's label.
const LONGEST_LABEL: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    slot: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    label: String,
    server: String,
    ca: Option<PathBuf>,
    keys: Option<Vec<String>>,
    key_types: Option<Vec<String>>,
    retry_seconds: Option<u32>,
    timeout_seconds: Option<u32>,
    #[serde(default)]
    danger_allow_plaintext: bool,
}

pub struct SlotConfig {
    pub label: String,
    /// Without a token.
    pub client: warpseal_client::Config,
    /// Names, or prefixes with `*`.
    keys: Vec<String>,
    key_types: Option<Vec<KeyType>>,
}

pub fn read() -> Result<Vec<SlotConfig>, String> {
    let path = std::env::var_os(VARIABLE).map_or_else(|| USUAL_PATH.into(), PathBuf::from);
    let text = read_small(&path).map_err(|why| {
        format!("cannot read {} ({VARIABLE} names another): {why}", path.display())
    })?;
    parse(&text, path.parent().unwrap_or(Path::new("")))
        .map_err(|why| format!("{}: {why}", path.display()))
}

fn read_small(path: &Path) -> io::Result<String> {
    warpseal_core::text::read_small(std::fs::File::open(path)?, 0).map(|text| text.to_string())
}

fn parse(text: &str, folder: &Path) -> Result<Vec<SlotConfig>, String> {
    // The library's own message quotes the line, where someone may have put a token.
    let file: File = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, without_value(error.message()))
    })?;
    let slots = file.slot.into_iter().map(|slot| SlotConfig::new(slot, folder));
    let slots = slots.collect::<Result<Vec<_>, _>>()?;
    match (1..slots.len()).find(|i| slots[..*i].iter().any(|other| other.label == slots[*i].label))
    {
        Some(index) => Err(format!("two slots have the label {:?}", slots[index].label)),
        None => Ok(slots),
    }
}

/// For a value of the wrong type, serde quotes the value and then says what it expected.
fn without_value(message: &str) -> &str {
    let expected = message.rfind("expected").filter(|_| message.starts_with("invalid "));
    &message[expected.unwrap_or(0)..]
}

impl SlotConfig {
    fn new(written: Written, folder: &Path) -> Result<Self, String> {
        let Written { label, server, ca, keys, key_types, retry_seconds, timeout_seconds, .. } =
            written;
        if !(1..=LONGEST_LABEL).contains(&label.len()) {
            return Err(format!("a slot's label has 1 to {LONGEST_LABEL} bytes"));
        }
        let address = server.parse().map_err(|why| format!("server: {why}"))?;
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let mut client = warpseal_client::Config::new(address)
            .danger_allow_plaintext(written.danger_allow_plaintext)
            .retry_for(seconds(retry_seconds.unwrap_or(10)))
            .timeout(seconds(timeout_seconds.unwrap_or(30).max(1)));
        if ca.as_ref().is_some_and(|ca| ca.to_string_lossy().contains("-----BEGIN")) {
            return Err("ca is the path of a file, not what the file holds".into());
        }
        if let Some(path) = ca.map(|ca| folder.join(ca)) {
            let pem = read_small(&path)
                .map_err(|why| format!("cannot read {}: {why}", path.display()))?;
            client = client.trust(pem);
        }
        let key_types =
            key_types.map(|names| names.iter().map(|name| name.parse()).collect()).transpose();
        let key_types =
            key_types.map_err(|why: warpseal_core::Error| format!("key_types: {why}"))?;
        Ok(Self { label, client, keys: keys.unwrap_or_else(|| vec!["*".into()]), key_types })
    }

    pub fn shows_name(&self, name: &str) -> bool {
        let covers = |keys: &String| {
            keys.strip_suffix('*').map_or(keys == name, |start| name.starts_with(start))
        };
        self.keys.iter().any(covers)
    }

    pub fn shows_type(&self, key_type: KeyType) -> bool {
        let covers = |listed: &KeyType| listed.covers(key_type);
        self.key_types.as_ref().is_none_or(|types| types.iter().any(covers))
    }

    /// Its keys, if it names each in full.
    pub fn exact_names(&self) -> Option<&[String]> {
        self.keys.iter().all(|keys| !keys.ends_with('*')).then_some(&self.keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: &str = "[[slot]]\nlabel = 'a'\nserver = '127.0.0.1:1'\n";

    #[test]
    fn a_slot_shows_only_what_its_filters_cover() {
        let text = format!("{SLOT}keys = ['web-*', 'ca']\r\nkey_types = ['rsa', 'P-256']");
        let slot = parse(&text, Path::new("")).unwrap().remove(0);
        assert_eq!(
            ["web-1", "ca", "ca2", "we"].map(|it| slot.shows_name(it)),
            [true, true, false, false]
        );
        let types = [KeyType::Rsa3072, KeyType::P256, KeyType::Ed25519];
        assert_eq!(types.map(|it| slot.shows_type(it)), [true, true, false]);
    }

    #[test]
    fn a_wrong_file_is_refused_by_name_and_not_quoted() {
        for (text, cause) in [
            (format!("{SLOT}pin = 'sesame'"), "line 4: unknown field `pin`"),
            (format!("{SLOT}{SLOT}"), "two slots"),
            (format!("{SLOT}key_types = ['dsa']"), "key_types"),
            (format!("{SLOT}ca = 'absent'"), "cannot read absent"),
            (format!("{SLOT}ca = '/dev/zero'"), "larger than 1 MiB"),
            (String::new(), "slot"),
        ] {
            let why = parse(&text, Path::new("")).err().unwrap();
            assert!(why.contains(cause) && !why.contains("sesame"), "{why}");
        }
    }
}
