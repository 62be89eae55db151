//! The tables of the public keys that verify often.
//!
//! A key earns a table by valid signatures that cost more than the table does, and must earn it
//! again once it has been evicted. So however keys take turns, tables add little to the work.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use warpseal_batched::{Arithmetic, PublicTable};
use warpseal_core::{Key, PublicKey};

use super::points::Encoded;

/// The valid signatures that earn a table.
const PRICE: usize = 128;

/// The most memory in tables. One of P-256 takes 320 KiB.
const MEMORY: usize = 64 << 20;

/// The most keys whose uses are counted. With one more, counting starts anew.
const COUNTED_KEYS: usize = 4096;

/// It serves one set of instructions.
pub(crate) struct KeyTables {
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
        Self { memory: MEMORY, state: Mutex::default() }
    }

    /// Returns the tables of the distinct keys, and each item's index among those.
    pub fn look_up<'a>(
        &self,
        keys: impl Iterator<Item = Option<&'a Key>>,
    ) -> (Vec<Found>, Vec<Option<usize>>) {
        let mut distinct = Distinct::default();
        let indices = keys.map(|key| Some(distinct.count(key?))).collect();
        if distinct.0.is_empty() {
            return (Vec::new(), indices);
        }
        let mut state = self.state.lock();
        (distinct.0.iter().map(|(key, _)| state.touch(key)).collect(), indices)
    }

    /// Counts a valid signature for each of `keys`. It makes one table at most, to bound its time.
    pub fn reward<'a>(&self, curve: &dyn Arithmetic, keys: impl Iterator<Item = &'a Key>) {
        let (mut distinct, mut winner) = (Distinct::default(), None);
        for key in keys {
            distinct.count(key);
        }
        if distinct.0.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        for (key, uses) in distinct.0 {
            if !state.tables.contains_key(key)
                && state.count(key, uses) >= PRICE
                && winner.is_none()
            {
                state.uses.remove(key);
                winner = Some(key);
            }
        }
        drop(state);
        winner.and_then(|key| self.make(curve, key));
    }

    /// Gives a key a table, unless it has one.
    pub fn make(&self, curve: &dyn Arithmetic, key: &PublicKey) -> Option<()> {
        if self.state.lock().tables.contains_key(key) {
            return Some(());
        }
        let bytes = key.as_bytes();
        let encoded = match key.key_type().curve()? {
            form if form.is_weierstrass() => Encoded::from_sec1(curve, form.width, bytes)?,
            _ => Encoded::from_edwards(bytes.try_into().ok()?),
        };
        let table = Arc::new(curve.table(&Encoded::decode_all(curve, &[encoded])[0]?));
        self.state.lock().insert(key, table, self.memory);
        Some(())
    }
}

/// The keys of a pass, and how many items have each. Copies of a key count apart.
#[derive(Default)]
struct Distinct<'a>(Vec<(&'a PublicKey, usize)>);

impl<'a> Distinct<'a> {
    /// Returns the key's index.
    fn count(&mut self, key: &'a Key) -> usize {
        let key = key.public_key();
        let is_it = |(known, _): &(&PublicKey, _)| std::ptr::eq(known.as_bytes(), key.as_bytes());
        let index = self.0.iter().position(is_it).unwrap_or_else(|| {
            self.0.push((key, 0));
            self.0.len() - 1
        });
        self.0[index].1 += 1;
        index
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
        tables.reward(curve, std::iter::repeat_n(key, uses));
        tables.look_up([Some(key)].into_iter()).0[0].is_some()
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
    fn a_pass_makes_one_table_at_most() {
        let (tables, keys) = (KeyTables::new(), [key(), key()]);
        let curve = arithmetic("p256", Instructions::Portable).unwrap();
        tables.reward(curve, keys.iter().cycle().take(2 * PRICE));
        assert_eq!(keys.each_ref().map(|key| has_table(&tables, key, 0)), [true, false]);
        assert!(has_table(&tables, &keys[1], 1));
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
