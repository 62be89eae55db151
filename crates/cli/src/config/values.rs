//! Lays the environment over the configuration file, and remembers where each value came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use toml::{Table, Value};

use super::setting::One;
use super::settings::Settings;
use crate::files;

pub struct Values {
    pub settings: Settings,
    /// Where relative paths start.
    pub(super) folder: PathBuf,
    origins: BTreeMap<String, String>,
}

/// A value that was given, and where, by the setting's name.
type Given = BTreeMap<String, (Value, String)>;

impl Values {
    pub fn read(file: Option<&Path>, folder: &Path) -> Result<Self> {
        match file {
            Some(file) => Self::of_text(&files::read_text(file)?, file, folder),
            None => Self::of_text("", Path::new(""), folder),
        }
    }

    /// As if `file` held `text`.
    pub fn of_text(text: &str, file: &Path, folder: &Path) -> Result<Self> {
        let names = Settings::names();
        let mut given = in_file(text, file, &names).with_context(|| file.display().to_string())?;
        given.extend(in_environment(&names)?);

        let (mut sections, mut origins) = (BTreeMap::<_, Table>::new(), BTreeMap::new());
        for (name, (value, origin)) in given {
            let (section, setting) = name.split_once('.').expect("it is one of the names");
            sections.entry(section.to_owned()).or_default().insert(setting.into(), value);
            origins.insert(name, origin);
        }
        let settings =
            serde_path_to_error::deserialize(Value::from(sections)).map_err(|error| {
                let name = error.path().to_string();
                anyhow!("{} {}", origins.get(&name).unwrap_or(&name), error.inner().message())
            })?;
        Ok(Self { settings, folder: folder.into(), origins })
    }

    pub fn path(&self, setting: &One<PathBuf>) -> Option<PathBuf> {
        setting.get().map(|path| self.folder.join(path))
    }

    pub(super) fn origin(&self, name: &str) -> String {
        self.origins.get(name).map_or(name.into(), String::clone)
    }
}

fn in_file(text: &str, file: &Path, names: &[String]) -> Result<Given> {
    // The library's own message quotes the line.
    let table = text.parse::<Table>().map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    let unknown =
        |name: &str| anyhow!("unknown setting {name:?}; did you mean {}?", nearest(name, names));
    let mut given = Given::new();
    for (section, settings) in table {
        let Value::Table(settings) = settings else { return Err(unknown(&section)) };
        for (name, value) in settings {
            let name = format!("{section}.{name}");
            if !names.contains(&name) {
                return Err(unknown(&name));
            }
            let origin = format!("{name} in {}", file.display());
            given.insert(name, (value, origin));
        }
    }
    Ok(given)
}

/// Only the variables that begin with a section's name are the configuration's.
fn in_environment(names: &[String]) -> Result<Given> {
    let mut given = Given::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let is_in_section = |setting: &String| {
            name.starts_with(&variable(setting.split_inclusive('.').next().unwrap_or_default()))
        };
        match names.iter().find(|setting| variable(setting) == name) {
            Some(setting) => {
                let value = value.into_string().map_err(|_| anyhow!("{name} is not text"))?;
                given.insert(setting.clone(), (value.into(), name.into()));
            }
            None if names.iter().any(is_in_section) && !is_service_link(&name) => {
                let written = name["WARPSEAL_".len()..].to_lowercase().replacen('_', ".", 1);
                bail!(
                    "unknown setting {name}; did you mean {}?",
                    variable(nearest(&written, names))
                );
            }
            None => {}
        }
    }
    Ok(given)
}

/// Kubernetes gives every pod `NAME_SERVICE_HOST`, `NAME_SERVICE_PORT*` and `NAME_PORT*` for each
/// Service of its namespace.
fn is_service_link(name: &str) -> bool {
    let marks = name.match_indices("_SERVICE_").chain(name.match_indices("_PORT"));
    let mut hosts = marks.map(|(at, _)| format!("{}_SERVICE_HOST", &name[..at]));
    hosts.any(|host| std::env::var_os(host).is_some())
}

fn variable(setting: &str) -> String {
    format!("WARPSEAL_{}", setting.replace('.', "_").to_uppercase())
}

/// What is right but for its section is nearer than what only shares one.
fn nearest<'a>(name: &str, names: &'a [String]) -> &'a str {
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |setting: &str| {
        2.0 * strsim::jaro_winkler(&last(name), &last(setting))
            + strsim::normalized_damerau_levenshtein(name, setting)
    };
    let best = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.expect("there are settings")
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(nearest(written, &Settings::names()), meant);
        }
    }
}
