//! A node's configuration: one TOML file, under the environment, under the flags of `serve`.

mod durability;
mod setting;
mod settings;
mod url;
mod values;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal::Hash;
use warpseal_server::{AuditSettings, Control, ControlSettings, CopyTo};
use warpseal_store::{Location, MasterKey, MasterSource, Store};
use warpseal_wire::admin::check_name;

pub use self::durability::{is_within, make_folder};
use self::setting::KeyUse;
pub use self::setting::LogFormat;
pub use self::url::Url;
pub use self::values::Values;
use crate::custody;

pub const FILE_NAME: &str = "warpseal.toml";

/// The master key of a store whose configuration names none.
const KEY_INSIDE: &str = "master.key";

#[derive(Args)]
pub struct ConfigChoice {
    /// The folder that `warpseal init` made
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The configuration, if it is not DIR/warpseal.toml. Its relative paths start at DIR, or else beside it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigChoice {
    pub fn is_given(&self) -> bool {
        self.data.is_some() || self.config.is_some()
    }

    /// With neither flag, the environment alone.
    pub fn read(&self) -> Result<Values> {
        let (file, folder) = match (&self.config, &self.data) {
            (None, None) => return Values::read(None, Path::new("")),
            (Some(file), None) => (file.clone(), file.parent().unwrap_or(Path::new(""))),
            (Some(file), Some(folder)) => (file.clone(), &**folder),
            (None, Some(folder)) => {
                let file = folder.join(FILE_NAME);
                if is_store_in_environment()
                    && folder.is_dir()
                    && matches!(file.try_exists(), Ok(false))
                {
                    return Values::read(None, folder);
                }
                ensure!(
                    file.try_exists().unwrap_or(true),
                    "there is no {}; `warpseal init {}` makes one",
                    file.display(),
                    folder.display()
                );
                (file, &**folder)
            }
        };
        Values::read(Some(&file), folder)
    }
}

impl Values {
    pub fn location(&self) -> Result<Location> {
        let url = self.settings.store.url.get().unwrap_or_else(|| "sqlite:store.db".into());
        Location::parse(url.trim(), &self.folder).with_context(|| self.origin("store.url"))
    }

    pub fn master_source(&self) -> Result<MasterSource> {
        let Some(text) = self.settings.store.master_key.get() else {
            return Ok(MasterSource::File(self.folder.join(KEY_INSIDE)));
        };
        custody::source(&text, &self.folder, self.master_key_time())
            .with_context(|| self.origin("store.master_key"))
    }

    pub fn master_key_time(&self) -> Duration {
        self.settings.store.master_key_time.time().unwrap_or(custody::USUAL_TIME)
    }

    pub fn master_key(&self) -> Result<MasterKey> {
        let source = self.ready_source()?;
        Ok(source.read().map_err(|error| source.with_mend(error))?)
    }

    /// The key that a rotation replaces. One that was moved into the folder by mistake counts, or
    /// the next `mv` to that place would destroy it.
    pub fn latest_master_key(&self) -> Result<MasterKey> {
        self.apart(self.master_source()?)
            .misplaced_successor()
            .map_or_else(|| self.master_key(), Ok)
    }

    pub fn open_store(&self) -> Result<Store> {
        self.open_store_with(self.ready_source()?)
    }

    pub fn open_store_with(&self, source: MasterSource) -> Result<Store> {
        let mut store = Store::open(self.location()?, source)?;
        if let Some(most) = self.settings.store.keys_per_tenant.count() {
            store.limit_keys(most as u64);
        }
        Ok(store)
    }

    /// A server's hold on the store.
    pub fn control(&self) -> Result<Control> {
        let settings = self.control_settings("")?;
        Ok(Control::start(self.open_store()?, settings)?)
    }

    /// A command's, which has an audit chain apart from that of the server that may be running.
    pub fn local_control(&self, store: Store) -> Result<Control> {
        Ok(Control::start(store, self.local_settings()?)?)
    }

    pub fn local_settings(&self) -> Result<ControlSettings> {
        let mut settings = self.control_settings("-local")?;
        // A command's standard output is its answer.
        settings.audit.iter_mut().for_each(|it| _ = it.copy_to.take_if(|to| *to == CopyTo::Stdout));
        // Commands share one name, and take turns.
        Ok(ControlSettings { patience: Duration::from_secs(10), keeps_agenda: false, ..settings })
    }

    /// What mends a rollback of the store.
    pub fn replay_command(&self) -> String {
        match self.folder.join(FILE_NAME).exists() || is_store_in_environment() {
            true => format!(
                "warpseal audit replay --data {}",
                Path::new(".").join(&self.folder).display()
            ),
            false => "warpseal audit replay --config FILE".into(),
        }
    }

    pub fn audit_folder(&self) -> PathBuf {
        self.path(&self.settings.audit.dir).unwrap_or_else(|| self.folder.join("audit"))
    }

    /// Unless it is set, it differs between two hosts, and between two folders on one.
    pub fn node(&self) -> Result<String> {
        if let Some(node) = self.settings.server.node.get() {
            check_name("node", &node).with_context(|| self.origin("server.node"))?;
            return Ok(node);
        }
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let host = host.chars().filter(|it| it.is_ascii_alphanumeric() || ".-".contains(*it));
        let folder = Path::new(".").join(&self.folder).canonicalize()?;
        let digest = Hash::Sha256.digest(folder.as_os_str().as_encoded_bytes())?;
        Ok(format!("{}-{}", host.collect::<String>(), hex::encode(&digest[..3])))
    }

    fn ready_source(&self) -> Result<MasterSource> {
        answered(self.apart(self.master_source()?), "Master passphrase", false)
    }

    fn apart(&self, source: MasterSource) -> MasterSource {
        let inside = self.folder.join(KEY_INSIDE);
        match source {
            MasterSource::File(path) if !is_within(&path, &inside) => {
                MasterSource::FileApart { path, inside }
            }
            other => other,
        }
    }

    fn control_settings(&self, node_suffix: &str) -> Result<ControlSettings> {
        let usual = ControlSettings::default();
        let offline_time = self.settings.store.offline_time.time().unwrap_or(usual.offline_time);
        ensure!(offline_time >= Duration::from_secs(1), "store.offline_time is at least 1s");
        let audit = AuditSettings {
            folder: self.audit_folder(),
            node: self.node()? + node_suffix,
            per_request: self.settings.audit.key_use.get() == Some(KeyUse::Each),
            danger_continue: self.settings.audit.danger_continue_unrecorded.is_set(),
            file_size: self.settings.audit.file_bytes.count().unwrap_or(256 << 20) as u64,
            copy_to: self.settings.audit.copy_to.get(),
        };
        let cached_keys = self.settings.store.loaded_keys.count().unwrap_or(usual.cached_keys);
        let (audit, replay_command) = (Some(audit), self.replay_command());
        let reserve_bytes = self.settings.store.reserve_bytes.get().map(|bytes| bytes as u64);
        let max_bytes = self.settings.store.max_bytes.count().map(|bytes| bytes as u64);
        Ok(ControlSettings {
            offline_time,
            cached_keys,
            audit,
            reserve_bytes,
            max_bytes,
            replay_command,
            ..usual
        })
    }
}

fn is_store_in_environment() -> bool {
    std::env::var_os("WARPSEAL_STORE_URL").is_some_and(|url| !url.is_empty())
}

/// The source, or for `prompt` what is typed at one; twice, if it `is_new`.
pub fn answered(source: MasterSource, question: &str, is_new: bool) -> Result<MasterSource> {
    if !matches!(source, MasterSource::Prompt) || !std::io::stdin().is_terminal() {
        return Ok(source);
    }
    let key = MasterKey::new(rpassword::prompt_password(format!("{question}: "))?);
    if is_new {
        let again = MasterKey::new(rpassword::prompt_password("Again: ")?);
        ensure!(key.danger_text() == again.danger_text(), "the passphrases differ");
    }
    Ok(MasterSource::Given(key))
}
