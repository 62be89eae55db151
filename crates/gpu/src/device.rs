//! One GPU, and what its lanes share.

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::PublicKey;

use crate::arithmetic::Blocks;
use crate::cuda::{self, Cuda};
use crate::driver::{DeviceInfo, Driver, Error, Kernel};
use crate::field25519::{self, Field25519};
use crate::rsa::RsaMultiplier;
use crate::shape::Shape;
use crate::tables::Tables;
use crate::watch::Watched;

/// The settings of a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The most bytes that the tables of known keys may take. At most a quarter of the card's.
    pub key_table_memory: usize,
    /// The field of Curve25519, if it is not to be the faster.
    pub field_25519: Option<Field25519>,
    /// RSA's multiplier for launches of every size, if it is not to be the fastest for each.
    pub rsa_multiplier: Option<RsaMultiplier>,
}

/// One GPU.
pub struct Device {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) tables: Tables,
    pub(crate) blocks: Arc<Blocks>,
    pub(crate) settings: Settings,
    watched: Arc<Watched>,
    #[cfg(feature = "testing")]
    pub(crate) traps: std::sync::atomic::AtomicBool,
}

impl Device {
    /// Every visible GPU, or why there is none.
    pub fn list() -> Result<Vec<DeviceInfo>, Error> {
        (0..cuda::count()?).map(cuda::describe).collect()
    }

    /// As [`list`](Self::list), with an unknown GPU where the driver fails although there should be one.
    pub fn expected() -> Result<Vec<DeviceInfo>, Error> {
        let describe = |index| cuda::describe(index).unwrap_or_else(|_| DeviceInfo::unknown(index));
        match cuda::count() {
            Ok(count) => Ok((0..count).map(describe).collect()),
            Err(_) if cuda::is_expected() => Ok(vec![DeviceInfo::unknown(0)]),
            Err(why) => Err(why),
        }
    }

    /// Opens one of those that were listed.
    pub fn open(info: &DeviceInfo, settings: Settings) -> Result<Arc<Self>, Error> {
        info.check_age()?;
        cuda::count()?;
        Ok(Self::on(Arc::new(Cuda::open(info.index)?), settings))
    }

    pub(crate) fn on(driver: Arc<dyn Driver>, settings: Settings) -> Arc<Self> {
        let watched = Watched::new(driver);
        let driver: Arc<dyn Driver> = watched.clone();
        let (tables, blocks) = (Tables::new(driver.clone(), settings), Blocks::new(driver.clone()));
        Arc::new(Self {
            driver,
            tables,
            blocks,
            settings,
            watched,
            #[cfg(feature = "testing")]
            traps: false.into(),
        })
    }

    /// The form of a kernel that this device runs.
    pub(crate) fn choose(&self, kernel: Kernel, shape: Shape) -> (Kernel, Shape) {
        field25519::choose((kernel, shape), self.settings.field_25519, self.info())
    }

    /// Its facts.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// The sticky error or the hang after which only a new process can use it.
    pub fn lost(&self) -> Option<&Error> {
        self.watched.lost()
    }

    /// Looks for a call into the driver that hangs. The caller has slept for `interval` since its
    /// last look.
    pub fn look_after(&self, interval: Duration) {
        self.watched.look_after(interval);
    }

    /// Says that this thread will serve no other device.
    pub fn adopt_thread(&self) {
        self.driver.adopt_thread();
    }

    /// Trusts nothing that it holds: frees the keys' tables and the memory that is kept for vectors,
    /// and builds the generators' tables again.
    pub fn renew(&self) -> Result<(), Error> {
        self.blocks.free_kept();
        self.tables.renew()
    }

    /// Builds a table for `key` now, rather than once it has earned one. Returns false if the cache
    /// has no room even after evicting every idle table.
    pub fn register(&self, key: &PublicKey) -> Result<bool, Error> {
        self.tables.register(key)
    }

    /// Whether each of `keys` has a table.
    pub fn knows<'a>(&self, keys: impl IntoIterator<Item = &'a PublicKey>) -> bool {
        self.tables.knows(keys)
    }
}
