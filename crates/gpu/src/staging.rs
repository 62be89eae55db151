//! A bump allocator for a launch's columns in a lane's pinned buffer.

use std::ops::Range;

use warpseal_core::{Status, bulk};

use crate::driver::{Address, Error};
use crate::ledger::{Checksum, Ledger, QUAD};

const ALIGN: usize = 256;

/// The bytes for the seed, and for aligning every column.
pub(crate) const OVERHEAD: usize = 16 * ALIGN;

/// The bytes of a large public column that are uploaded at a time, while the next are laid out.
const PIECE: usize = 2 * bulk::LARGE;

/// Starts to upload these bytes of the pinned buffer.
pub(crate) type Upload<'a> = &'a mut dyn FnMut(Range<usize>);

/// The pinned buffer during one launch. A device buffer mirrors it at the same offsets.
///
/// The order is secret inputs, other inputs, the ledger's totals, outputs, so each way takes one range.
/// Everything up to the end of the last secret column is wiped on drop, whether or not the launch
/// succeeded.
pub(crate) struct Staging<'a> {
    bytes: &'a mut [u8],
    mirror: Address,
    used: usize,
    secret: usize,
    /// How many bytes are already on their way to the device.
    pub uploaded: usize,
    /// Of the inputs so far.
    checksum: Checksum,
    /// Where the ledger's totals lie, which begin as a sum of the secrets.
    totals: Range<usize>,
    /// A secret output, which is wiped without the public columns before it.
    secret_output: Range<usize>,
    pub seed: Range<usize>,
    #[cfg(feature = "testing")]
    pub columns: Vec<(Address, usize)>,
}

impl<'a> Staging<'a> {
    pub fn new(bytes: &'a mut [u8], mirror: Address) -> Self {
        Self {
            bytes,
            mirror,
            used: 0,
            secret: 0,
            uploaded: 0,
            checksum: Checksum::starting_at(mirror),
            totals: 0..0,
            secret_output: 0..0,
            seed: 0..0,
            #[cfg(feature = "testing")]
            columns: Vec::new(),
        }
    }

    /// The next column: its address on the device, and its bytes here.
    pub fn column(&mut self, len: usize) -> (Address, &mut [u8]) {
        let start = self.used.next_multiple_of(ALIGN);
        self.used = start + len;
        #[cfg(feature = "testing")]
        self.columns.push((self.mirror + start as Address, len));
        (self.mirror + start as Address, &mut self.bytes[start..self.used])
    }

    /// As `column`, and it is wiped with all before it.
    pub fn secret_column(&mut self, len: usize) -> (Address, &mut [u8]) {
        self.secret = self.used.next_multiple_of(ALIGN) + len;
        self.column(len)
    }

    /// The last column, of which only the first `secret` bytes must be wiped.
    pub fn output_column(&mut self, len: usize, secret: usize) -> Address {
        let address = self.column(len).0;
        self.secret_output = if secret > 0 { self.span(address, secret) } else { 0..0 };
        address
    }

    /// As `column` or `secret_column`, for a large input. `fill` adds the bytes to the checksum in
    /// order as it writes them, while they are at hand.
    pub fn filled_column(
        &mut self,
        (len, is_secret): (usize, bool),
        fill: impl FnOnce(&mut [u8], &mut Checksum),
    ) -> Address {
        let address = if is_secret { self.secret_column(len).0 } else { self.column(len).0 };
        self.sum_up_to(address);
        let span = self.span(address, len);
        fill(&mut self.bytes[span], &mut self.checksum);
        address
    }

    /// As `filled_column`, with these `sources` back to back. Unless the launch has secrets, which
    /// must not reach the device before their wipe is queued, it uploads as it goes.
    pub fn copied_column(
        &mut self,
        sources: &[&[u8]],
        is_secret: bool,
        upload: Upload<'_>,
    ) -> Address {
        let len = sources.iter().map(|source| source.len()).sum();
        let (mirror, mut uploaded) = (self.mirror, self.uploaded);
        let each = PIECE.min(self.bytes.len() / 4);
        let is_public = !is_secret && self.secret == 0;
        let address = self.filled_column((len, is_secret), |mut column, sum| {
            for piece in sources.iter().flat_map(|source| source.chunks(each)) {
                sum.copy(column.split_off_mut(..piece.len()).expect("it was counted"), piece);
                let end = (sum.next - mirror) as usize;
                if is_public && end - uploaded >= each {
                    upload(std::mem::replace(&mut uploaded, end)..end);
                }
            }
        });
        self.uploaded = uploaded;
        address
    }

    fn sum_up_to(&mut self, end: Address) {
        let start = self.checksum.next;
        let span = self.span(start, (end - start) as usize);
        self.checksum.add(&self.bytes[span]);
    }

    /// Ends the inputs.
    pub fn open_ledger(&mut self) -> Ledger {
        let totals = self.column(QUAD).0;
        self.sum_up_to(totals);
        self.totals = self.span(totals, QUAD);
        self.bytes[self.totals.clone()].copy_from_slice(&self.checksum.opening_totals());
        Ledger::at(totals)
    }

    /// Ends the outputs, and returns where all columns lie on the device.
    pub fn close(&mut self) -> Range<Address> {
        self.used = self.used.next_multiple_of(QUAD);
        self.mirror..self.mirror + self.used as Address
    }

    /// After the launch, fails unless its checks have passed on the very bytes that it was sent and
    /// has sent back. `take` adds the outputs from `first` on as it reads them, as far as it goes.
    /// What it has copied must not be released if this fails.
    pub fn audit(
        &self,
        ledger: Ledger,
        first: Address,
        take: impl FnOnce(&mut Checksum),
    ) -> Result<(), Error> {
        let (totals, rest) = self.bytes[self.span(ledger.totals, 0).start..self.used]
            .split_first_chunk()
            .expect("the ledger was opened");
        let start = ledger.totals + QUAD as Address;
        let mut checksum = Checksum::starting_at(start);
        checksum.add(&rest[..(first - start) as usize]);
        take(&mut checksum);
        checksum.add(&rest[(checksum.next - start) as usize..]);
        checksum.audit(totals)
    }

    /// Gives back the end of the last column, which was not written.
    pub fn shorten(&mut self, unused: usize) {
        self.used -= unused;
        self.secret = self.secret.min(self.used);
    }

    pub fn seed(&self) -> &[u8] {
        &self.bytes[self.seed.clone()]
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// How many bytes of the device's buffer must be wiped.
    pub fn secret_len(&self) -> usize {
        let secret = self.secret.max(self.secret_output.end);
        if secret > 0 { secret.max(self.totals.end) } else { 0 }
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
        bulk::wipe(&mut self.bytes[self.secret_output.clone()]);
        bulk::wipe(&mut self.bytes[self.totals.clone()]);
    }
}

/// An item keeps its first failure.
pub(crate) fn fail(status: &mut u8, failure: Status) {
    *status = if *status == 0 { failure.code() } else { *status };
}

/// As [`fail`], for the statuses from the card. Returns whether any item has failed.
pub(crate) fn take_statuses(statuses: &mut [u8], from_device: &[u8]) -> bool {
    let mut any = 0;
    for (status, device) in statuses.iter_mut().zip(from_device) {
        *status = if *status == 0 { *device } else { *status };
        any |= *status;
    }
    any != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranges that two columns upload, after a short first one.
    fn uploads(has_secret: bool, are_secret: bool) -> Vec<Range<usize>> {
        let mut source = vec![0; 3 * PIECE + 7];
        fastrand::Rng::with_seed(1).fill(&mut source);
        let (mut bytes, mut ranges) = (vec![0; 5 * PIECE], Vec::new());
        let mut staging = Staging::new(&mut bytes, 0x7f00_0000);
        _ = if has_secret { staging.secret_column(32) } else { staging.column(32) };
        for sources in [&[&source[..9], &source[9..]][..], &[&source[..PIECE]]] {
            let address =
                staging.copied_column(sources, are_secret, &mut |range| ranges.push(range));
            let due = sources.concat();
            assert!(staging.read(address, due.len()) == due);
            assert_eq!(staging.uploaded, ranges.last().map_or(0, |range| range.end));
            assert!(staging.uploaded <= staging.used());
        }
        ranges
    }

    #[test]
    fn public_columns_are_uploaded_without_a_gap_and_nothing_beside_a_secret() {
        let ranges = uploads(false, false);
        assert_eq!((ranges.len(), ranges[0].start), (3, 0));
        assert!(ranges.windows(2).all(|two| two[0].end == two[1].start));
        assert_eq!([uploads(true, false), uploads(false, true)], [[], []]);
    }
}
