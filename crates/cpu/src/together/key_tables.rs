//! The tables of the public keys that verify often.
//!
//! A key earns a table by verifying several times as much as the table costs, and must earn it again
//! once it has been evicted. So however keys take turns, tables add little to the work.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use warpseal_batched::{Arithmetic, PublicTable};
use warpseal_core::{Key, PublicKey};

use super::points::Encoded;

/// The verifications that earn a table.
const PRICE: usize = 128;

/// The most memory in tables. One of P-256 takes 320 KiB.
const MEMORY: usize = 64 << 20;

/// The most keys whose uses are counted. With one more, counting starts anew.
const COUNTED_KEYS: usize = 4096;

/// It serves one set of instructions.
pub(crate) struct KeyTables {
    price: usize,
    memory: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    uses: HashMap<PublicKey, usize>,
    /// With the value that `clock` had when each was last used.
    tables: HashMap<PublicKey, (Arc<PublicTable>, u64)>,
    clock: u64,
}

type Found = Option<Arc<PublicTable>>;

impl KeyTables {
    pub fn new() -> Self {
        Self { price: PRICE, memory: MEMORY, state: Mutex::default() }
    }

    /// Every key gets a table at its first use.
    #[cfg(feature = "testing")]
    pub fn eager() -> Self {
        Self { price: 1, ..Self::new() }
    }

    /// Counts a use of each item's key. Returns the tables of the distinct keys, and each item's
    /// index among those.
    pub fn look_up<'a>(
        &self,
        curve: &dyn Arithmetic,
        keys: impl Iterator<Item = Option<&'a Key>>,
    ) -> (Vec<Found>, Vec<Option<usize>>) {
        let mut distinct = Vec::<(&PublicKey, usize)>::new();
        let mut count = |key: &'a Key| {
            let key = key.public_key();
            let is_it =
                |(known, _): &(&PublicKey, _)| std::ptr::eq(known.as_bytes(), key.as_bytes());
            let index = distinct.iter().position(is_it).unwrap_or_else(|| {
                distinct.push((key, 0));
                distinct.len() - 1
            });
            distinct[index].1 += 1;
            index
        };
        let indices = keys.map(|key| key.map(&mut count)).collect();
        (distinct.into_iter().map(|(key, uses)| self.table(curve, key, uses)).collect(), indices)
    }

    fn table(&self, curve: &dyn Arithmetic, key: &PublicKey, uses: usize) -> Found {
        let mut state = self.state.lock();
        if let Some(table) = state.touch(key) {
            return Some(table);
        }
        if state.count(key, uses) < self.price {
            return None;
        }
        state.uses.remove(key);
        drop(state);

        let bytes = key.as_bytes();
        let encoded = match key.key_type().curve()?.is_weierstrass() {
            true => Encoded::from_sec1(curve, bytes)?,
            false => Encoded::from_edwards(bytes.try_into().ok()?),
        };
        let table = Arc::new(curve.table(&Encoded::decode_all(curve, &[encoded])[0]?));
        self.state.lock().insert(key, table.clone(), self.memory);
        Some(table)
    }
}

impl State {
    fn touch(&mut self, key: &PublicKey) -> Found {
        let (table, used) = self.tables.get_mut(key)?;
        self.clock += 1;
        *used = self.clock;
        Some(table.clone())
    }

    fn count(&mut self, key: &PublicKey, uses: usize) -> usize {
        if self.uses.len() >= COUNTED_KEYS && !self.uses.contains_key(key) {
            self.uses.clear();
        }
        let all = self.uses.entry(key.clone()).or_default();
        *all += uses;
        *all
    }

    fn insert(&mut self, key: &PublicKey, table: Arc<PublicTable>, memory: usize) {
        self.clock += 1;
        self.tables.insert(key.clone(), (table, self.clock));
        while self.tables.values().map(|(table, _)| table.bytes()).sum::<usize>() > memory {
            let oldest = self.tables.values().map(|(_, used)| *used).min();
            self.tables.retain(|_, (_, used)| Some(*used) != oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use warpseal_batched::{Instructions, arithmetic};
    use warpseal_core::{KeyType, PrivateKey};

    use super::*;

    fn key() -> Key {
        PrivateKey::generate(KeyType::P256).unwrap().public_key().clone().into()
    }

    fn has_table(tables: &KeyTables, key: &Key, uses: usize) -> bool {
        let curve = arithmetic("p256", Instructions::Portable).unwrap();
        tables.look_up(curve, std::iter::repeat_n(Some(key), uses)).0[0].is_some()
    }

    #[test]
    fn a_key_earns_its_table_over_several_batches_and_copies() {
        let (tables, key) = (KeyTables::new(), key());
        assert!(!has_table(&tables, &key, PRICE - 2));
        let copy =
            PublicKey::from_bytes(KeyType::P256, key.public_key().as_bytes()).unwrap().into();
        assert!(!has_table(&tables, &copy, 1));
        assert!(has_table(&tables, &key, 1) && has_table(&tables, &copy, 1));
    }

    #[test]
    fn the_least_recently_used_table_goes_and_must_be_earned_again() {
        let (tables, keys) =
            (KeyTables { memory: 600 << 10, ..KeyTables::new() }, [key(), key(), key()]);
        for at in [0, 1, 0, 2] {
            assert!(has_table(&tables, &keys[at], PRICE));
        }
        assert_eq!(keys.each_ref().map(|key| has_table(&tables, key, 1)), [true, false, true]);
    }

    #[test]
    fn the_counts_are_bounded() {
        let (mut state, base) = (State::default(), key());
        let curve = warpseal_core::weierstrass::P256;
        let mut point = base.public_key().as_bytes().to_vec();
        for _ in 0..COUNTED_KEYS + 10 {
            point = curve.add(&point, base.public_key().as_bytes()).unwrap();
            state.count(&PublicKey::from_bytes(KeyType::P256, &point).unwrap(), 1);
        }
        assert_eq!(state.uses.len(), 10);
    }
}
