//! The settings that there are, and their values as the file and the environment give them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::files;

/// docs/operations.md describes each, and a test holds it to that.
const SETTINGS: &[&str] = &[
    "server.listen",
    "server.http",
    "server.transit_mounts",
    "server.node",
    "server.threads",
    "server.connections",
    "server.memory_bytes",
    "server.idle_time",
    "server.danger_allow_plaintext",
    "tls.certificate",
    "tls.key",
    "tls.client_ca",
    "store.url",
    "store.master_key",
    "store.offline_time",
    "store.loaded_keys",
    "store.keys_per_tenant",
    "store.reserve_bytes",
    "store.max_bytes",
    "audit.dir",
    "audit.key_use",
    "audit.file_bytes",
    "audit.danger_continue_unrecorded",
    "engine.backend",
    "engine.schemes",
    "engine.queue_time",
    "engine.verify_signatures",
    "engine.danger_presign",
    "monitor.listen",
    "monitor.allow_remote",
    "log.level",
    "log.format",
];

/// No error quotes a value, since some hold passwords.
pub struct Values {
    /// Where relative paths start.
    pub(super) folder: PathBuf,
    /// Each setting's values as text, and where they came from.
    given: BTreeMap<&'static str, (Vec<String>, String)>,
}

impl Values {
    pub fn read(file: Option<&Path>, folder: &Path) -> Result<Self> {
        let mut values = Self::empty(folder);
        if let Some(file) = file {
            let text = files::read_text(file)?;
            values.add_toml(&text, file).with_context(|| file.display().to_string())?;
        }
        values.add_environment()?;
        Ok(values)
    }

    pub fn empty(folder: &Path) -> Self {
        Self { folder: folder.into(), given: BTreeMap::new() }
    }

    pub fn add_toml(&mut self, text: &str, file: &Path) -> Result<()> {
        let table = text.parse::<toml::Table>().map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        for (section, settings) in table {
            let toml::Value::Table(settings) = settings else { return Err(unknown(&section)) };
            for (name, value) in settings {
                let name = format!("{section}.{name}");
                let known =
                    SETTINGS.iter().find(|it| **it == name).ok_or_else(|| unknown(&name))?;
                let values =
                    if let toml::Value::Array(values) = value { values } else { vec![value] };
                let values = values.into_iter().map(|value| match value {
                    toml::Value::String(text) => Ok(text),
                    toml::Value::Integer(number) => Ok(number.to_string()),
                    toml::Value::Boolean(flag) => Ok(flag.to_string()),
                    _ => bail!("{name} is not text, a whole number, true or false"),
                });
                let origin = format!("{name} in {}", file.display());
                self.given.insert(known, (values.collect::<Result<_>>()?, origin));
            }
        }
        Ok(())
    }

    /// Only the variables that begin with a section's name are the configuration's.
    pub fn add_environment(&mut self) -> Result<()> {
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let is_in_section = |setting: &&str| {
                let section = setting.split_inclusive('.').next().unwrap_or_default();
                name.starts_with(&variable(section))
            };
            match SETTINGS.iter().find(|setting| variable(setting) == name) {
                Some(setting) => {
                    let value = value.into_string().map_err(|_| anyhow!("{name} is not text"))?;
                    self.given.insert(setting, (vec![value], name.into()));
                }
                None if SETTINGS.iter().any(is_in_section) => {
                    let meant =
                        nearest(&name["WARPSEAL_".len()..].to_lowercase().replacen('_', ".", 1));
                    bail!("unknown setting {name}; did you mean {}?", variable(meant));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Empty text counts as absent, so that a variable can take back what the file says.
    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        match self.all(name) {
            [] => Ok(None),
            [text] => Ok(Some(&**text).filter(|text| !text.is_empty())),
            _ => bail!("{} takes one value", self.origin(name)),
        }
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name)?.map(|text| self.parse(name, text)).transpose()
    }

    /// A TOML array, or values between commas.
    pub fn list<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        let each = self.all(name).iter().flat_map(|text| text.split(',')).map(str::trim);
        each.filter(|text| !text.is_empty()).map(|text| self.parse(name, text)).collect()
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        let count = self.parsed(name)?;
        ensure!(count != Some(0), "{} must be above zero", self.origin(name));
        Ok(count)
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(name)?.map(|path| self.folder.join(path)))
    }

    /// One of two words, of which the first is the default.
    pub fn choice(&self, name: &str, words: [&'static str; 2]) -> Result<&'static str> {
        let (given, [first, second]) = (self.text(name)?.unwrap_or(words[0]), words);
        let word = words.into_iter().find(|word| *word == given);
        word.with_context(|| format!("{} is {first} or {second}", self.origin(name)))
    }

    pub(super) fn origin(&self, name: &str) -> String {
        self.given.get(name).map_or(name.into(), |(_, origin)| origin.clone())
    }

    fn all(&self, name: &str) -> &[String] {
        debug_assert!(SETTINGS.contains(&name), "{name} is no setting");
        self.given.get(name).map_or(&[], |(values, _)| values)
    }

    fn parse<T: FromStr<Err: Display>>(&self, name: &str, text: &str) -> Result<T> {
        text.parse().map_err(|why| anyhow!("{}: {why}", self.origin(name)))
    }
}

fn variable(setting: &str) -> String {
    format!("WARPSEAL_{}", setting.replace('.', "_").to_uppercase())
}

fn unknown(name: &str) -> anyhow::Error {
    anyhow!("unknown setting {name:?}; did you mean {}?", nearest(name))
}

/// What is right but for its section is nearer than what only shares one.
fn nearest(name: &str) -> &'static str {
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |setting: &str| {
        2.0 * strsim::jaro_winkler(&last(name), &last(setting))
            + strsim::normalized_damerau_levenshtein(name, setting)
    };
    let best = SETTINGS.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.expect("there are settings")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guide_describes_every_setting() {
        let guide = include_str!("../../../../docs/operations.md");
        for setting in SETTINGS {
            assert!(guide.contains(&format!("| `{setting}` |")), "{setting}");
        }
    }

    #[test]
    fn the_suggestion_is_the_setting_that_was_meant() {
        for (written, meant) in [
            ("server.lisen", "server.listen"),
            ("monitor.listn", "monitor.listen"),
            ("sever.threads", "server.threads"),
            ("server.backend", "engine.backend"),
            ("url", "store.url"),
            ("tls.cert", "tls.certificate"),
            ("store.masterkey", "store.master_key"),
        ] {
            assert_eq!(nearest(written), meant);
        }
    }
}
