//! The GPUs that an engine has found. One that does not open is out of service, like one that fails
//! later, and is tried again.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use warpseal_gpu::{Device, DeviceInfo, Error, Settings};

use super::health::Health;
use super::{DeviceStatus, Gpu};
use crate::config::Config;

/// A GPU that was found, whether or not it has opened.
pub(crate) struct Card {
    /// The device's properties, as far as the driver reported them at startup.
    pub info: DeviceInfo,
    pub health: Arc<Health>,
    gpu: OnceLock<Gpu>,
}

/// Tries to open every usable GPU. The string lists the GPUs that did not open, with the reasons.
pub(crate) fn open_all(config: &Config) -> (Vec<Card>, String) {
    let found = match find(config) {
        Ok(found) => found,
        Err(why) => return (Vec::new(), why.to_string()),
    };
    let (mut cards, mut failures) = (Vec::new(), Vec::new());
    for info in found {
        let index = info.index;
        if let Err(why) = info.check_age() {
            tracing::warn!("GPU {index} is not used: {why}");
            failures.push(format!("GPU {index}: {why}"));
            continue;
        }
        let card = Card { info, health: Arc::default(), gpu: OnceLock::new() };
        if let (Ok(term), Err(why)) = (card.health.term(), card.open(config)) {
            let why = format!("GPU {index} failed to open: {why}");
            card.health.leave(term, &why, false, || tracing::error!("{why}; it is out of service"));
            failures.push(why);
        }
        cards.push(card);
    }
    (cards, failures.join("; "))
}

#[cfg_attr(not(feature = "testing"), allow(unused_variables))]
fn find(config: &Config) -> Result<Vec<DeviceInfo>, Error> {
    #[cfg(feature = "testing")]
    if !config.emulated.is_empty() {
        return Ok((0..config.emulated.len()).map(DeviceInfo::unknown).collect());
    }
    Device::expected()
}

impl Card {
    /// The GPU, once it is open.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.gpu.get()
    }

    /// Waits until the GPU is open. Returns `None` if the engine closes first.
    pub fn wait(&self) -> Option<&Gpu> {
        self.gpu().or_else(|| self.health.next_term().and_then(|_| self.gpu()))
    }

    /// Opens the GPU if it is not open yet. This does not put it in service.
    pub fn open(&self, config: &Config) -> Result<&Gpu, Error> {
        if let Some(gpu) = self.gpu() {
            return Ok(gpu);
        }
        let gpu = Gpu::new(self.device(config)?, config.lanes, self.health.clone())?;
        Ok(self.gpu.get_or_init(|| gpu))
    }

    pub fn is_lost(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.device.lost().is_some())
    }

    pub fn status(&self) -> DeviceStatus {
        self.gpu().map(Gpu::status).unwrap_or_else(|| DeviceStatus {
            info: self.info.clone(),
            failure: self.health.last_failure(),
            failures: self.health.failures(),
            needs_restart: false,
            launches: 0,
            items: 0,
            kernel_time: Duration::ZERO,
        })
    }

    fn device(&self, config: &Config) -> Result<Arc<Device>, Error> {
        let settings = Settings {
            key_table_memory: config.key_table_memory,
            field_25519: config.field_25519,
            rsa_multiplier: config.rsa_multiplier,
        };
        #[cfg(feature = "testing")]
        if let Some(emulation) = config.emulated.get(self.info.index) {
            return Ok(emulation.open(self.info.index, settings));
        }
        let listed = Device::expected()?.into_iter().find(|it| it.index == self.info.index);
        Device::open(listed.as_ref().unwrap_or(&self.info), settings)
    }
}
