//! The CPU tier's quickest way: items on curves together, and the rest by the libraries.

use warpseal_batched::{Arithmetic, Instructions};
use warpseal_core::arithmetic::{Calculation, Group, Item as Operand};
use warpseal_core::{Key, Kind, Operation, Part, Status};

use crate::curves::Item;
use crate::family::Library;
use crate::products;
use crate::run::{family_of, run};
use crate::secret_memory::{LIBRARY_STACK, leaving_no_trace};
use crate::together::{KeyTables, LONGEST_MESSAGE, Least, Slot, Together};

/// The most items of one pass. More would share an inversion further, and overflow the caches.
const PASS: usize = 256;

/// The items of a vector.
const STRIDE: usize = 8;

/// More stack than a pass uses, with the items that it leaves to a library.
const STACK: usize = LIBRARY_STACK;

/// Computes items together where that is quicker. It keeps the tables of keys that verify often.
pub struct Batcher {
    instructions: Instructions,
    tables: KeyTables,
    is_eager: bool,
}

impl Batcher {
    /// One that uses these instructions, or the portable ones if the processor lacks them.
    pub fn new(instructions: Instructions) -> Self {
        Self { instructions, tables: KeyTables::new(), is_eager: false }
    }

    /// One that takes every ordinary item, even where a library is quicker, and makes a table for
    /// every key that items share.
    #[cfg(feature = "testing")]
    pub fn eager(instructions: Instructions) -> Self {
        Self { instructions, tables: KeyTables::new(), is_eager: true }
    }

    /// Items of a kind are best run in multiples of this many.
    pub fn stride(&self, kind: Kind) -> usize {
        let least = self.curve(kind).map(|curve| self.least(kind, curve).of(kind.operation));
        if least.is_some_and(|it| it <= STRIDE) && kind.max_len <= LONGEST_MESSAGE {
            STRIDE
        } else {
            1
        }
    }

    /// Computes every item of `parts` on this thread. Returns how many of them no library computed.
    pub fn run(&self, parts: &mut [Part<'_>]) -> usize {
        let runs = parts.chunk_by_mut(|a, b| a.work.kind() == b.work.kind());
        runs.map(|alike| self.run_alike(alike)).sum()
    }

    fn run_alike(&self, parts: &mut [Part<'_>]) -> usize {
        let (kind, family) = (parts[0].work.kind(), family_of(parts[0].work.scheme()));
        let count: usize = parts.iter().map(|part| part.statuses.len()).sum();
        let is_public = matches!(kind.operation, Operation::Verify | Operation::Recover);
        // Even a lone verification may find a table, or earn one.
        let is_worth = |curve: &&dyn Arithmetic| {
            is_public || count >= self.least(kind, *curve).of(kind.operation)
        };
        let Some(curve) = self.curve(kind).filter(is_worth) else {
            parts.iter_mut().for_each(run);
            return 0;
        };
        let together = Together { curve, tables: &self.tables, least: self.least(kind, curve) };
        let (mut items, mut settled) = (parts.iter_mut().flat_map(slots), 0);
        loop {
            let (mut slots, codes): (Vec<_>, Vec<_>) = items.by_ref().take(PASS).unzip();
            if slots.is_empty() {
                return settled;
            }
            let verifies = kind.operation == Operation::Verify;
            for key in slots.iter().filter(|_| verifies && self.is_eager).filter_map(shared_key) {
                self.tables.make(curve, key.public_key());
            }
            let compute = || {
                family.compute_together(together, &mut slots);
                for (Slot { item, value, status }, code) in slots.iter_mut().zip(codes) {
                    settled += usize::from(status.is_some());
                    let alone = || {
                        family.compute(Library::Fastest, (item.work.work, item.index), value).err()
                    };
                    let found = status.or_else(alone).unwrap_or(Status::Ok);
                    if found != Status::Ok {
                        value.fill(0);
                    }
                    (*status, *code) = (Some(found), found.code());
                }
            };
            if is_public {
                compute()
            } else {
                leaving_no_trace::<STACK, _>(compute)
            }
            let valid = slots.iter().filter(|slot| verifies && slot.status == Some(Status::Ok));
            self.tables.reward(curve, valid.filter_map(shared_key));
        }
    }

    /// Writes the values and status codes of a run of scalar multiplications. `operands` gives each
    /// item's scalar and point, as [`load`](crate::arithmetic::load) wrote them.
    pub fn multiply<'a>(
        &self,
        (group, calculation): (Group, Calculation),
        operands: impl Fn(usize) -> [Operand<'a>; 2],
        values: &mut [u8],
        statuses: &mut [u8],
    ) {
        let curve = warpseal_batched::arithmetic(group.curve().name, self.instructions);
        // dalek is quicker than the portable code.
        let is_quicker = |curve: &&dyn Arithmetic| {
            group.curve().is_weierstrass() || curve.stride() > 1 && statuses.len() > 2
        };
        let curve = curve.filter(|curve| self.is_eager || is_quicker(curve));
        leaving_no_trace::<STACK, _>(|| {
            products::multiply(curve, (group, calculation), operands, values, statuses);
        });
    }

    fn least(&self, kind: Kind, curve: &dyn Arithmetic) -> Least {
        match self.is_eager {
            true => Least::ALWAYS,
            false => family_of(kind.scheme).least(kind, curve.stride() > 1),
        }
    }

    fn curve(&self, kind: Kind) -> Option<&'static dyn Arithmetic> {
        warpseal_batched::arithmetic(kind.scheme.curve()?.name, self.instructions)
    }
}

fn shared_key<'a>(slot: &Slot<'a>) -> Option<&'a Key> {
    slot.item.work.work.shared_key(slot.item.index)
}

/// Each item of a part on a curve, and the place for its status.
fn slots<'a>(part: &'a mut Part<'_>) -> impl Iterator<Item = (Slot<'a>, &'a mut u8)> {
    let (work, mut values) = (part.work.on_curve(), &mut *part.values);
    (part.start..).zip(&mut *part.statuses).filter_map(move |(index, code)| {
        let work = work?;
        let value = values.split_off_mut(..work.values_len(index..index + 1))?;
        Some((Slot { item: Item { work, index }, value, status: None }, code))
    })
}
