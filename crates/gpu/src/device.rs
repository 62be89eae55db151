//! One GPU, and what its lanes share.

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::PublicKey;

use crate::arithmetic::Blocks;
use crate::curve25519::field;
use crate::curves::shape::Shape;
use crate::curves::spread::Occupancy;
use crate::curves::tables::Tables;
use crate::driver::cuda::{self, Cuda};
use crate::driver::watch::Watched;
use crate::driver::{DeviceInfo, Driver, Error, Kernel};
use crate::lattice::Expansions;
use crate::settings::Settings;

/// One GPU.
pub struct Device {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) tables: Tables,
    pub(crate) expansions: Expansions,
    pub(crate) blocks: Arc<Blocks>,
    pub(crate) settings: Settings,
    pub(crate) occupancy: Occupancy,
    watched: Arc<Watched>,
    #[cfg(feature = "testing")]
    pub(crate) traps: std::sync::atomic::AtomicBool,
}

impl Device {
    /// Every visible GPU, or why there is none.
    pub fn list() -> Result<Vec<DeviceInfo>, Error> {
        (0..cuda::count()?).map(cuda::describe).collect()
    }

    /// As [`list`](Self::list), but a GPU that should exist and that the driver cannot describe
    /// gets a placeholder entry.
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
            expansions: Expansions::new(driver.clone(), settings),
            driver,
            tables,
            blocks,
            settings,
            occupancy: Occupancy::default(),
            watched,
            #[cfg(feature = "testing")]
            traps: false.into(),
        })
    }

    /// The form of a kernel that this device runs.
    pub(crate) fn choose(&self, kernel: Kernel, shape: Shape) -> (Kernel, Shape) {
        field::choose((kernel, shape), self.settings.field_25519, self.info())
    }

    /// The device's properties.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// The sticky error or the hang after which only a new process can use it.
    pub fn lost(&self) -> Option<&Error> {
        self.watched.lost()
    }

    /// One watchdog check for a hung driver call. `interval` is the time slept since the last
    /// check.
    pub fn look_after(&self, interval: Duration) {
        self.watched.look_after(interval);
    }

    /// Says that this thread will serve no other device.
    pub fn adopt_thread(&self) {
        self.driver.adopt_thread();
    }

    /// Discards all cached device state after a failure: frees the keys' tables and expansions
    /// and the pooled vector memory, and rebuilds the generators' tables.
    pub fn renew(&self) -> Result<(), Error> {
        self.blocks.free_kept();
        self.expansions.clear();
        self.tables.renew()
    }

    /// Builds a table for `key` now, without waiting until the key is used often. Returns false if
    /// its key type has no tables, or the cache is full even after evicting every idle table.
    pub fn register(&self, key: &PublicKey) -> Result<bool, Error> {
        self.tables.register(key)
    }

    /// Whether each of `keys` has a table.
    pub fn knows<'a>(&self, keys: impl IntoIterator<Item = &'a PublicKey>) -> bool {
        self.tables.knows(keys)
    }
}
