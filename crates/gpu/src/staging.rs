//! A lane's page-locked buffer, as the columns of a launch are laid into it.

use std::ops::Range;

use warpseal_core::bulk;

use crate::driver::Address;

const ALIGN: usize = 256;

/// Room for the seed, and for aligning every column.
pub(crate) const OVERHEAD: usize = 16 * ALIGN;

/// The device's buffer mirrors this one.
///
/// Inputs come first, the secret ones foremost, and then the outputs, so that one copy goes each way.
/// One wipe covers all up to the last secret. That is wiped on drop, whatever became of the launch.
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
