//! The files of TLS, which are read again when they change.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use warpseal_server::{Control, Tls, TlsVersion};

use crate::files;

pub struct Certificates {
    pub tls: Tls,
    files: Files,
    stamps: Vec<Option<Stamp>>,
    has_expired: bool,
}

pub struct Files {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    pub oldest: TlsVersion,
}

/// A file's inode, length, and the time of its last change.
type Stamp = (u64, u64, i64, i64);

impl Certificates {
    pub fn open(files: Files) -> Result<Self> {
        Ok(Self { stamps: files.stamps(), tls: files.read()?, files, has_expired: false })
    }

    /// Reads the files again if they have changed or it `is_told` to, and reports an expiry once.
    pub fn watch(&mut self, control: &Control, is_told: bool) {
        if is_told || self.files.stamps() != self.stamps {
            self.reload(control);
        }
        let fault = self.tls.check_expiry().err();
        let was_reported = std::mem::replace(&mut self.has_expired, fault.is_some());
        if let Some(why) = fault.filter(|_| !was_reported) {
            tracing::error!(
                "{why}; the node is not ready until {} is renewed",
                self.files.chain.display()
            );
            let _ = control.record("tls.expired", json!({}));
        }
    }

    /// Files that will not do, as in the middle of a renewal, leave the old certificate in use.
    fn reload(&mut self, control: &Control) {
        self.stamps = self.files.stamps();
        match self.files.read().and_then(|tls| Ok(tls.check_expiry().map(|()| tls)?)) {
            Ok(tls) => {
                self.tls.replace(&tls);
                tracing::info!("the TLS certificates were reloaded");
                // The log keeps an event of the node's own until it can write it.
                let _ = control.record("tls.reload", json!({}));
            }
            Err(why) => tracing::warn!("the old TLS certificates stay in use: {why:#}"),
        }
    }
}

impl Files {
    fn read(&self) -> Result<Tls> {
        let (chain, key) = (files::read_text(&self.chain)?, files::read_text(&self.key)?);
        let clients = self.client_ca.as_deref().map(files::read_text).transpose()?;
        Ok(Tls::new(
            chain.as_bytes(),
            key.as_bytes(),
            clients.as_ref().map(|it| it.as_bytes()),
            self.oldest,
        )?)
    }

    fn stamps(&self) -> Vec<Option<Stamp>> {
        let paths = [&self.chain, &self.key].into_iter().chain(&self.client_ca);
        let facts = paths.map(|path| path.metadata().ok().filter(|facts| facts.is_file()));
        facts.map(|it| it.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))).collect()
    }
}
