//! A bounded cache of the keys' expansions: each one's hash and matrix, once for each pass.
//!
//! It holds nothing secret. What a private key adds takes a few transforms, so every launch makes
//! that anew and wipes it. Nothing is then left to wipe when a key is evicted, disabled or deleted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use warpseal_core::lattice::ParameterSet;
use warpseal_core::{PublicKey, Scheme};

use super::sizes::expansion;
use crate::driver::{Address, Buffer, Driver, Memory};
use crate::settings::Settings;

/// It holds over a thousand keys.
const MOST_BYTES: usize = 128 << 20;

pub(crate) struct Expansions {
    driver: Arc<dyn Driver>,
    slots: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Allocated on first use, and in one piece, since freeing would synchronize the whole device.
    memory: Option<Arc<Buffer>>,
    /// Each key's slot, and the clock at its last use.
    keys: HashMap<PublicKey, (Arc<Slot>, u64)>,
    clock: u64,
}

/// A launch holds a clone while it reads or fills it.
pub(super) struct Slot {
    memory: Arc<Buffer>,
    index: usize,
    is_filled: AtomicBool,
}

/// The bytes of one pass's half of a slot.
fn half() -> usize {
    let sets = Scheme::ALL.iter().filter_map(|scheme| scheme.parameter_set());
    sets.map(|set: &ParameterSet| expansion(set)).max().unwrap_or_default()
}

impl Slot {
    /// Where each pass has its copy.
    pub fn addresses(&self) -> [Address; 2] {
        let len = half();
        [0, 1].map(|pass| self.memory.address() + ((2 * self.index + pass) * len) as Address)
    }

    pub fn is_filled(&self) -> bool {
        self.is_filled.load(Ordering::Acquire)
    }

    /// For the launch that was to fill it, once that has passed its check.
    pub fn mark_filled(&self) {
        self.is_filled.store(true, Ordering::Release);
    }
}

impl Expansions {
    pub fn new(driver: Arc<dyn Driver>, settings: Settings) -> Self {
        let bytes = MOST_BYTES.min(settings.key_table_memory).min(driver.info().memory / 64);
        Self { driver, slots: bytes / (2 * half()), state: Mutex::default() }
    }

    /// The key's slot, which the caller must fill if it is not filled. A key gets one in its second
    /// launch, so that keys which come only once evict none. While another launch fills it, or
    /// every slot is in use, or the caller's `admissions` are spent, there is none.
    pub(super) fn slot(&self, key: &PublicKey, admissions: &mut usize) -> Option<Arc<Slot>> {
        let state = &mut *self.state.lock();
        state.clock += 1;
        if let Some((slot, used)) = state.keys.get_mut(key) {
            *used = state.clock;
            return (slot.is_filled() || Arc::strong_count(slot) == 1).then(|| slot.clone());
        }
        if self.slots == 0 || key.uses().fetch_add(1, Ordering::Relaxed) == 0 {
            return None;
        }
        *admissions = admissions.checked_sub(1)?;
        if state.memory.is_none() {
            let buffer = Buffer::new(&self.driver, Memory::Device, self.slots * 2 * half());
            state.memory = Some(Arc::new(buffer.ok()?));
        }
        let mut index = state.keys.len();
        if index == self.slots {
            let idle = state.keys.iter().filter(|(_, (slot, _))| Arc::strong_count(slot) == 1);
            let oldest = idle.min_by_key(|(_, (_, used))| *used)?.0.clone();
            index = state.keys.remove(&oldest)?.0.index;
        }
        key.uses().store(0, Ordering::Relaxed);
        let slot = Arc::new(Slot { memory: state.memory.clone()?, index, is_filled: false.into() });
        state.keys.insert(key.clone(), (slot.clone(), state.clock));
        Some(slot)
    }

    /// Forgets every key. The memory is freed once no launch uses it.
    pub fn clear(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        drop(state);
    }
}
