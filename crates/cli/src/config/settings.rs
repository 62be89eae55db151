//! The settings that there are. docs/operations.md describes each, and a test holds it to that.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tracing::Level;
use warpseal::{Backend, Scheme};
use warpseal_server::{CopyTo, TlsVersion};
use warpseal_wire::Address;

use super::setting::{KeyUse, LogFormat, Many, One, Time};
use super::url::Url;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    pub server: Server,
    pub tls: Tls,
    pub store: Store,
    pub audit: Audit,
    pub engine: Engine,
    pub monitor: Monitor,
    pub log: Log,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Server {
    pub listen: Many<Address>,
    pub http: Many<Url>,
    pub transit_mounts: Many<String>,
    pub aws_kms: Many<Url>,
    pub node: One<String>,
    pub threads: One<NonZeroUsize>,
    pub connections: One<NonZeroUsize>,
    pub memory_bytes: One<NonZeroUsize>,
    pub idle_time: One<Time>,
    pub stop_pause: One<Time>,
    pub danger_allow_plaintext: One<bool>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Tls {
    pub certificate: One<PathBuf>,
    pub key: One<PathBuf>,
    pub client_ca: One<PathBuf>,
    pub min_version: One<TlsVersion>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Store {
    pub url: One<String>,
    pub master_key: One<String>,
    pub master_key_time: One<Time>,
    pub offline_time: One<Time>,
    pub loaded_keys: One<NonZeroUsize>,
    pub keys_per_tenant: One<NonZeroUsize>,
    pub reserve_bytes: One<usize>,
    pub max_bytes: One<NonZeroUsize>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Audit {
    pub dir: One<PathBuf>,
    pub key_use: One<KeyUse>,
    pub copy_to: One<CopyTo>,
    pub file_bytes: One<NonZeroUsize>,
    pub danger_continue_unrecorded: One<bool>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Engine {
    pub backend: One<Backend>,
    pub schemes: Many<Scheme>,
    pub queue_time: One<Time>,
    pub verify_signatures: One<bool>,
    pub danger_presign: One<usize>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Monitor {
    pub listen: One<String>,
    pub allow_remote: One<bool>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Log {
    pub level: One<Level>,
    pub format: One<LogFormat>,
}

impl Settings {
    /// Each as `section.name`.
    pub fn names() -> Vec<String> {
        let serde_json::Value::Object(sections) = serde_json::json!(Self::default()) else {
            unreachable!("a struct is an object")
        };
        let names = sections.iter().flat_map(|(section, settings)| {
            let names = settings.as_object().into_iter().flat_map(|it| it.keys());
            names.map(move |name| format!("{section}.{name}"))
        });
        names.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guide_describes_every_setting() {
        let (guide, names) = (include_str!("../../../../docs/operations.md"), Settings::names());
        assert!(names.contains(&"store.master_key".into()));
        for setting in names {
            assert!(guide.contains(&format!("| `{setting}` |")), "{setting}");
        }
    }
}
