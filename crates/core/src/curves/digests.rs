//! How a digest of any length becomes an integer of a curve's width.

use super::curve::Curve;
use crate::row::Input;
use crate::{Scheme, bulk};

/// The prefetch distance in a column, in bytes.
const AHEAD: usize = 4096;

/// Cuts digests to as many bits as a curve's order has, or pads them with leading zeros.
#[derive(Clone, Copy)]
pub struct DigestFit {
    width: usize,
    /// The bits of the width that the order does not reach: 7 on P-521.
    spare_bits: u32,
    keeps_end: bool,
}

impl DigestFit {
    /// The rule that a scheme uses on its curve.
    pub fn of(scheme: Scheme, curve: &Curve) -> Self {
        let keeps_end = scheme.row().input == Input::DigestEnd;
        Self { width: curve.width, spare_bits: curve.spare_bits(), keeps_end }
    }

    /// Writes the big-endian integer.
    #[inline]
    pub fn write(self, digest: &[u8], integer: &mut [u8]) {
        let len = digest.len().min(integer.len());
        let first = if self.keeps_end { digest.len() - len } else { 0 };
        let (padding, rest) = integer.split_at_mut(integer.len() - len);
        padding.fill(0);
        rest.copy_from_slice(&digest[first..][..len]);
        if self.spare_bits > 0 && padding.is_empty() {
            let mut above = 0;
            for byte in rest {
                let both = u16::from_be_bytes([std::mem::replace(&mut above, *byte), *byte]);
                *byte = (both >> self.spare_bits) as u8;
            }
        }
    }

    /// The opposite: a digest of the curve's width that gives this integer.
    pub fn digest_of(self, integer: &[u8], digest: &mut [u8]) {
        for (index, byte) in digest.iter_mut().enumerate() {
            let both = [integer[index], integer.get(index + 1).copied().unwrap_or(0)];
            *byte = (u16::from_be_bytes(both) << self.spare_bits).to_be_bytes()[0];
        }
    }

    /// As [`write`](Self::write), for digests of `len` bytes each.
    pub(super) fn write_all(self, (digests, len): (&[u8], usize), integers: &mut [u8]) {
        // With lengths that the compiler knows, an item takes a few moves rather than two calls.
        match (len, self.width) {
            (len, width) if len == width && self.spare_bits == 0 => bulk::copy(integers, digests),
            (32, 28) => self.write_each((digests, 32), (integers, 28)),
            (32, 48) => self.write_each((digests, 32), (integers, 48)),
            (len, width) => self.write_each((digests, len), (integers, width)),
        }
    }

    #[inline(always)]
    fn write_each(self, (digests, len): (&[u8], usize), (integers, width): (&mut [u8], usize)) {
        for (digest, integer) in digests.chunks_exact(len).zip(integers.chunks_exact_mut(width)) {
            bulk::prefetch(digest.as_ptr().wrapping_add(AHEAD), 1);
            bulk::prefetch(integer.as_ptr().wrapping_add(AHEAD), 1);
            self.write(digest, integer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p521_keeps_the_leftmost_521_bits_of_a_long_digest_and_all_of_a_shorter_one() {
        let fit = DigestFit::of(Scheme::EcdsaP521, Scheme::EcdsaP521.curve().unwrap());
        let fitted = |digest: &[u8]| {
            let mut integer = [0xee; 66];
            fit.write(digest, &mut integer);
            integer.to_vec()
        };
        assert_eq!(fitted(&[0xff; 65]), [&[0][..], &[0xff; 65]].concat());
        for len in [66, 67, 100] {
            assert_eq!(fitted(&vec![0x81; len]), [&[1][..], &[3; 65]].concat());
        }
        let mut digest = [0; 66];
        fit.digest_of(&fitted(&[0x81; 66]), &mut digest);
        assert_eq!(digest[..], [&[0x81; 65][..], &[0x80]].concat());
    }
}
