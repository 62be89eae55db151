//! Copies between host columns and device vectors, through a lane's pinned buffer.

use std::ops::Range;

use warpseal_core::arithmetic::{Element, Item};
use warpseal_core::{Column, bulk};

use super::run::{Run, transfer_flags};
use super::vector::{self, Vector};
use crate::curves::launch::Launch;
use crate::driver::Error;
use crate::lane::Lane;
use crate::limits;

/// The host-side copy dominates the time, so pieces are short, which spreads it over more lanes.
const WAVES_A_PIECE: usize = 2;

impl Vector {
    /// The length of the pieces in which it is loaded and read.
    pub fn transfer_len(&self) -> usize {
        vector::piece_len(self.len, WAVES_A_PIECE * limits::wave(self.device.info()))
    }

    /// Validates a piece of `column` into the same piece of this vector. An item keeps the status
    /// that it has in `failures`, if those are given. `check` sees what became of item `sample`.
    pub fn load<T>(
        &self,
        lane: &mut Lane,
        piece: Range<usize>,
        (column, failures): (&Column, Option<&[u8]>),
        sample: usize,
        check: impl FnOnce(Item<'_>) -> T,
    ) -> Result<T, Error> {
        let (group, element, items) = (self.group, self.element, piece.len());
        let (column, slot_len) = (column.slice(piece.clone()), element.value_len(group));
        let mut run = Run::new(lane, &[self]);

        let (statuses, codes) = run.staging.secret_column(items);
        match failures {
            Some(failures) => codes.copy_from_slice(&failures[piece.clone()]),
            None => codes.fill(0),
        }
        let is_ready = column.width() == Some(slot_len);
        if !is_ready || element == Element::Point {
            for (code, bytes) in codes.iter_mut().zip(column.iter()) {
                if *code == 0 && !element.has_form(group, bytes) {
                    *code = element.invalid().code();
                }
            }
        }
        let (inputs, slots) = run.staging.secret_column(items * slot_len);
        if is_ready {
            bulk::copy(slots, column.as_bytes());
        } else {
            let fitting = slots.chunks_exact_mut(slot_len).zip(column.iter());
            for (slot, bytes) in fitting.filter(|(_, bytes)| bytes.len() <= slot_len) {
                slot[..bytes.len()].copy_from_slice(bytes);
            }
        }

        let launch = Launch {
            items: items as u32,
            flags: transfer_flags(element),
            inputs,
            statuses,
            result: self.address(&piece),
            ..Launch::default()
        };
        run.step(if element == Element::Point { "load_points" } else { "load_integers" }, launch);
        let sampled = run.read_up_to(self, sample);
        run.execute()?;
        Ok(check(run.last_item(&sampled)))
    }

    /// Fills `values` and `statuses` from the piece that begins at `start`.
    pub fn read(
        &self,
        lane: &mut Lane,
        start: usize,
        values: &mut [u8],
        statuses: &mut [u8],
    ) -> Result<(), Error> {
        let mut run = Run::new(lane, &[self]);
        let reading = run.read(self, start..start + statuses.len());
        run.execute()?;
        let (staged_values, staged_statuses) = run.columns(&reading);
        bulk::copy(values, staged_values);
        statuses.copy_from_slice(staged_statuses);
        Ok(())
    }
}
