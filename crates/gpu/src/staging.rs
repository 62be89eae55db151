//! A bump allocator for a launch's columns in a lane's pinned buffer.

use std::ops::Range;

use warpseal_core::{Status, bulk};

use crate::driver::Address;

const ALIGN: usize = 256;

/// The bytes for the seed, and for aligning every column.
pub(crate) const OVERHEAD: usize = 16 * ALIGN;

/// The pinned buffer during one launch. A device buffer mirrors it at the same offsets.
///
/// The order is secret inputs, other inputs, outputs, so one upload and one download suffice.
/// Everything up to the end of the last secret column is wiped on drop, whether or not the launch
/// succeeded.
pub(crate) struct Staging<'a> {
    bytes: &'a mut [u8],
    mirror: Address,
    used: usize,
    secret: usize,
}

impl<'a> Staging<'a> {
    pub fn new(bytes: &'a mut [u8], mirror: Address) -> Self {
        Self { bytes, mirror, used: 0, secret: 0 }
    }

    /// The next column: its address on the device, and its bytes here.
    pub fn column(&mut self, len: usize) -> (Address, &mut [u8]) {
        let start = self.used.next_multiple_of(ALIGN);
        self.used = start + len;
        (self.mirror + start as Address, &mut self.bytes[start..self.used])
    }

    /// As `column`, and it is wiped with all before it.
    pub fn secret_column(&mut self, len: usize) -> (Address, &mut [u8]) {
        self.secret = self.used.next_multiple_of(ALIGN) + len;
        self.column(len)
    }

    /// Gives back the end of the last column, which was not written.
    pub fn shorten(&mut self, unused: usize) {
        self.used -= unused;
        self.secret = self.secret.min(self.used);
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn secret_len(&self) -> usize {
        self.secret
    }

    /// Where a column of the device's buffer lies in either buffer.
    pub fn span(&self, column: Address, len: usize) -> Range<usize> {
        let start = (column - self.mirror) as usize;
        start..start + len
    }

    pub fn read(&self, column: Address, len: usize) -> &[u8] {
        &self.bytes[self.span(column, len)]
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        bulk::wipe(&mut self.bytes[..self.secret]);
    }
}

/// An item keeps its first failure.
pub(crate) fn fail(status: &mut u8, failure: Status) {
    *status = if *status == 0 { failure.code() } else { *status };
}
