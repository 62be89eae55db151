//! Tables of multiples on a device: up to three of each curve's generator, and a bounded cache of keys'.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use warpseal_core::PublicKey;

use super::launch::{Launch, TableRef};
use super::shape::{CurveKernels, Shape};
use crate::driver::{Buffer, Driver, Error, Kernel, Memory, Priority, Stream};
use crate::limits::{USUAL_WIDTH, wave};
use crate::settings::Settings;

/// The entries that one launch builds or checks, for each thread that the card runs at once. That
/// takes about as long as a batch of verifications.
const SLICE_WAVES: usize = 8;

/// Entry j of window i is (2j + 1) 2^(wi) times the point.
pub(crate) struct Table {
    buffer: Buffer,
    window: u32,
    /// Whether it is for secret scalars. Two words of each entry then follow the entries.
    is_secret: bool,
}

/// What a generator's table is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scalars {
    /// For secret scalars: the table is small enough for shared memory.
    Secret,
    Public,
}

pub(crate) struct Tables {
    driver: Arc<dyn Driver>,
    key_budget: usize,
    generators: Mutex<HashMap<(CurveKernels, Scalars), Table>>,
    /// `None` while one is built, and if the card has no room for it.
    wide_generators: Mutex<HashMap<CurveKernels, Option<Arc<Table>>>>,
    keys: Mutex<KeyCache>,
    /// Locked while a key's table is built. `keys` stays unlocked meanwhile, since every request
    /// reads it.
    builder: Mutex<Option<Builder>>,
}

#[derive(Default)]
struct KeyCache {
    /// Each table, and the clock at its last use. A launch holds a clone while it runs.
    tables: HashMap<PublicKey, (Arc<Table>, u64)>,
    clock: u64,
}

struct Builder {
    stream: Box<dyn Stream>,
    host: Buffer,
    point: Buffer,
}

impl Table {
    pub fn reference(&self) -> TableRef {
        TableRef { entries: self.buffer.address(), window: self.window }
    }
}

impl CurveKernels {
    fn windows(&self, window: u32) -> usize {
        self.bits.div_ceil(window) as usize
    }

    fn entries(&self, window: u32) -> usize {
        self.windows(window) << (window - 1)
    }

    pub(super) fn table_bytes(&self, window: u32) -> usize {
        self.entries(window) * self.entry_integers * self.stride()
    }

    /// As `SecretTable` lays it out, in pages of 32 entries.
    pub(crate) fn shared_bytes(&self, window: u32) -> usize {
        self.entries(window).next_multiple_of(32) * self.entry_integers * self.stride()
    }

    /// The widest window up to `widest` that leaves three windows and `fits`.
    fn window(&self, widest: u32, fits: impl Fn(u32) -> bool) -> u32 {
        (2..=widest).rfind(|window| self.windows(*window) >= 3 && fits(*window)).unwrap_or(2)
    }
}

impl Tables {
    pub fn new(driver: Arc<dyn Driver>, settings: Settings) -> Self {
        Self {
            key_budget: settings.key_table_memory.min(driver.info().memory / 4),
            driver,
            generators: Mutex::default(),
            wide_generators: Mutex::default(),
            keys: Mutex::default(),
            builder: Mutex::default(),
        }
    }

    /// A table of a curve's generator. It is built on first use, and lives as long as the device.
    pub fn generator(&self, curve: CurveKernels, scalars: Scalars) -> Result<TableRef, Error> {
        let mut generators = self.generators.lock();
        if let Some(table) = generators.get(&(curve, scalars)) {
            return Ok(table.reference());
        }
        let shared_memory = self.driver.info().shared_memory;
        let window = match scalars {
            Scalars::Secret => {
                curve.window(7, |window| curve.shared_bytes(window) <= shared_memory)
            }
            Scalars::Public => self.public_window(curve),
        };
        let table = self.allocate(curve, window, scalars == Scalars::Secret)?;
        self.build(&mut self.builder.lock(), curve, &table, None)?;
        Ok(generators.entry((curve, scalars)).or_insert(table).reference())
    }

    fn public_window(&self, curve: CurveKernels) -> u32 {
        let most = (self.driver.info().memory / 128).min((224 << 20) * curve.entry_integers);
        curve.window(20, |window| curve.table_bytes(window) <= most)
    }

    /// A wider table for public scalars, in up to a 32nd of the card's memory. It saves an addition
    /// or more, which counts only where every key has a table too. The first caller builds it, and
    /// others get `None` meanwhile.
    pub fn wide_generator(&self, curve: CurveKernels) -> Result<Option<Arc<Table>>, Error> {
        match self.wide_generators.lock().entry(curve) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(new) => new.insert(None),
        };
        let (usual, most) = (self.public_window(curve), self.driver.info().memory / 32);
        let fits = |window: &u32| curve.width <= USUAL_WIDTH && curve.table_bytes(*window) <= most;
        let window = (usual..=22).filter(fits).min_by_key(|window| curve.windows(*window));
        let Some(window) = window.filter(|window| *window > usual) else { return Ok(None) };
        // As much again must be free, or it could take the place of a table that a curve needs.
        let allocate = || self.allocate(curve, window, false).ok();
        let Some((table, spare)) = allocate().zip(allocate()) else { return Ok(None) };
        drop(spare);
        let table = Arc::new(table);
        let builder = &mut self.builder.lock();
        self.build(builder, curve, &table, None)?;
        self.wide_generators.lock().insert(curve, Some(table.clone()));
        Ok(Some(table))
    }

    /// Drops the keys' tables and the wide ones, and rebuilds the others in their existing buffers, since
    /// a calculation may hold those addresses.
    pub fn renew(&self) -> Result<(), Error> {
        let (generators, builder) = (self.generators.lock(), &mut self.builder.lock());
        let of_keys: Vec<_> = self.keys.lock().tables.drain().collect();
        let wide: Vec<_> = self.wide_generators.lock().drain().collect();
        drop((of_keys, wide));
        generators.iter().try_for_each(|((curve, _), it)| self.build(builder, *curve, it, None))
    }

    /// The window of every key's table on this curve: 16 bits and 32 MiB for P-256 on a large card.
    pub fn key_window(&self, curve: CurveKernels) -> u32 {
        let most = (self.driver.info().memory / 256).min((16 << 20) * curve.entry_integers);
        curve.window(16, |window| curve.table_bytes(window) <= most)
    }

    pub fn knows<'a>(&self, keys: impl IntoIterator<Item = &'a PublicKey>) -> bool {
        let cache = self.keys.lock();
        keys.into_iter().all(|key| cache.tables.contains_key(key))
    }

    /// The table of a key that is about to verify `uses` signatures.
    ///
    /// A key gets a table once its verifications have cost about as much as building one. That way
    /// short-lived keys cannot thrash the cache.
    pub fn for_key(&self, key: &PublicKey, uses: usize) -> Result<Option<Arc<Table>>, Error> {
        if let Some(table) = self.lookup(key) {
            return Ok(Some(table));
        }
        let Some(curve) = key.key_type().curve().map(CurveKernels::from) else { return Ok(None) };
        let price = curve.entries(self.key_window(curve)) as u64 / 8;
        if key.uses().fetch_add(uses as u64, Ordering::Relaxed) + (uses as u64) < price {
            return Ok(None);
        }
        key.uses().store(0, Ordering::Relaxed);
        self.register(key)?;
        Ok(self.lookup(key))
    }

    pub fn register(&self, key: &PublicKey) -> Result<bool, Error> {
        let builder = &mut self.builder.lock();
        if self.lookup(key).is_some() {
            return Ok(true);
        }
        let Some(curve) = key.key_type().curve().map(CurveKernels::from) else { return Ok(false) };
        let Some(table) = self.allocate_evicting(curve) else { return Ok(false) };
        self.build(builder, curve, &table, Some(key.as_bytes()))?;
        let cache = &mut *self.keys.lock();
        cache.tables.insert(key.clone(), (Arc::new(table), cache.clock));
        Ok(true)
    }

    fn lookup(&self, key: &PublicKey) -> Option<Arc<Table>> {
        let cache = &mut *self.keys.lock();
        cache.clock += 1;
        let (table, used) = cache.tables.get_mut(key)?;
        *used = cache.clock;
        Some(table.clone())
    }

    /// Allocates a key's table, evicting the least recently used idle tables. An evicted buffer is
    /// reused if it fits, since freeing synchronizes the whole device. Returns `None` if memory
    /// runs out.
    fn allocate_evicting(&self, curve: CurveKernels) -> Option<Table> {
        let window = self.key_window(curve);
        let bytes = curve.table_bytes(window);
        loop {
            let mut cache = self.keys.lock();
            let held: usize = cache.tables.values().map(|(table, _)| table.buffer.len()).sum();
            if held + bytes <= self.key_budget {
                drop(cache);
                return self.allocate(curve, window, false).ok();
            }
            let idle = cache.tables.iter().filter(|(_, (table, _))| Arc::strong_count(table) == 1);
            let oldest = idle.min_by_key(|(_, (_, used))| *used)?.0.clone();
            let evicted = Arc::into_inner(cache.tables.remove(&oldest)?.0)?;
            drop(cache);
            if evicted.buffer.len() == bytes {
                return Some(Table { window, ..evicted });
            }
        }
    }

    fn allocate(&self, curve: CurveKernels, window: u32, is_secret: bool) -> Result<Table, Error> {
        let lowest_limbs = if is_secret { 8 * curve.entries(window) } else { 0 };
        let buffer =
            Buffer::new(&self.driver, Memory::Device, curve.table_bytes(window) + lowest_limbs)?;
        Ok(Table { buffer, window, is_secret })
    }

    /// Fills `table` for a valid uncompressed point, or else for the generator, and checks every entry.
    fn build(
        &self,
        builder: &mut Option<Builder>,
        curve: CurveKernels,
        table: &Table,
        point: Option<&[u8]>,
    ) -> Result<(), Error> {
        // The check reads its own copy of the point.
        const POINT_BYTES: usize = 2 * 256;
        let Builder { stream, host, point: on_device } = match builder {
            Some(builder) => builder,
            None => builder.insert(Builder {
                stream: self.driver.clone().stream(Priority::Usual)?,
                host: Buffer::new(&self.driver, Memory::PageLocked, POINT_BYTES)?,
                point: Buffer::new(&self.driver, Memory::Device, POINT_BYTES)?,
            }),
        };
        let mut launch = Launch { table: table.reference(), ..Launch::default() };
        if let Some(point) = point {
            for copy in host.bytes().chunks_mut(POINT_BYTES / 2) {
                copy[..point.len()].copy_from_slice(point);
            }
            launch.public_keys = on_device.address();
            launch.inputs = on_device.address() + POINT_BYTES as u64 / 2;
        }
        if table.is_secret {
            launch.secret_table = launch.table;
        }
        let (windows, entries) = (curve.windows(table.window), curve.entries(table.window));
        // In slices, between which other launches get the card.
        let (info, most) = (self.driver.info(), SLICE_WAVES * wave(self.driver.info()));
        let slices = (0..entries).step_by(most).map(|first| first..entries.min(first + most));
        let steps = ["table_entries", "table_check"].into_iter();
        let steps = steps.flat_map(|step| slices.clone().map(move |slice| (step, slice)));
        // SAFETY: both buffers have that length, and outlive the first wait.
        let mut queued = unsafe { stream.upload(on_device.address(), host.address(), POINT_BYTES) };
        for (step, slice) in [("table_bases", 0..windows)].into_iter().chain(steps) {
            (launch.first_entry, launch.items) = (slice.start as u32, slice.len() as u32);
            let grid = Shape::Plain.grid(info, curve, slice.len(), 0);
            let kernel = Kernel::named(curve.module, step);
            // SAFETY: the kernels read the point and write within `entries` entries, for which the
            // table was allocated. All buffers outlive the wait.
            queued = queued.and_then(|()| unsafe { stream.launch(kernel, grid, &launch) });
            stream.wait().and(queued.clone())?;
        }
        Ok(())
    }
}
