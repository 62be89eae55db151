//! The host's side of `kernels/check/ledger.cuh`: a checksum of the bytes that a launch takes and
//! gives, and a flag that its checks raise.
#![allow(unsafe_code)]

use warpseal_core::bulk;
use warpseal_core::secrecy::declassify;

use crate::driver::{Address, Error};

/// The bytes of a ledger's totals, and the unit of its ranges.
pub(crate) const QUAD: usize = 16;

/// A kernel's argument, laid out and explained as in `kernels/check/ledger.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Ledger {
    pub totals: Address,
    range: Address,
    pub quads: u32,
    is_subtracted: u32,
}

impl Ledger {
    /// With an empty range.
    pub fn at(totals: Address) -> Self {
        Self { totals, ..Self::default() }
    }

    /// For a kernel that adds this memory to the checksum.
    pub fn adding(self, range: std::ops::Range<Address>) -> Self {
        let quads = ((range.end - range.start) / QUAD as Address) as u32;
        Self { range: range.start, quads, is_subtracted: 0, ..self }
    }

    pub fn subtracting(self, range: std::ops::Range<Address>) -> Self {
        Self { is_subtracted: 1, ..self.adding(range) }
    }
}

/// The checksum of consecutive bytes of the device's memory.
pub(crate) struct Checksum {
    sum: u64,
    /// The address of the next byte.
    pub next: Address,
}

impl Checksum {
    pub fn starting_at(next: Address) -> Self {
        Self { sum: 0, next }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let sum = bulk::vectorized(
            #[inline(always)]
            || checksum(self.next, bytes),
        );
        self.sum = self.sum.wrapping_add(sum);
        self.next += bytes.len() as Address;
    }

    /// Adds the bytes while it copies them.
    pub fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        let (start, mut sum) = (self.next, self.sum);
        self.next += from.len() as Address;
        #[cfg(target_arch = "x86_64")]
        if from.len() >= bulk::LARGE
            && start % 4 == to.as_ptr() as Address % 4
            && is_x86_feature_detected!("avx2")
        {
            // SAFETY: the processor has it.
            self.sum = sum.wrapping_add(unsafe { copy_in_vectors(start, to, from) });
            return;
        }
        bulk::vectorized(
            #[inline(always)]
            || {
                bulk::copy_seeing(
                    to,
                    from,
                    #[inline(always)]
                    |offset, bytes| {
                        sum = sum.wrapping_add(checksum(start + offset as Address, bytes));
                    },
                )
            },
        );
        self.sum = sum;
    }

    /// Takes in the checksum of later bytes. Those between must be included too, in any order.
    pub fn include(&mut self, later: &Self) {
        (self.sum, self.next) = (self.sum.wrapping_add(later.sum), self.next.max(later.next));
    }

    /// The totals with which a launch of these inputs starts.
    pub fn opening_totals(&self) -> [u8; QUAD] {
        u128::from(self.sum.wrapping_neg()).to_le_bytes()
    }

    /// Fails unless a launch with these outputs has ended with the totals that are due.
    pub fn audit(&self, totals: &[u8; QUAD]) -> Result<(), Error> {
        // Only a fault makes them differ, whatever the secrets are.
        match *declassify(&mut (u128::from_le_bytes(*totals) == self.sum.into())) {
            true => Ok(()),
            false => Err(Error::FailedCheck),
        }
    }
}

/// Returns the [`checksum`] of what it copies. `address` and `to` lie alike within a word.
///
/// The compiler's own vectors pass each line through the stack, which slows a copy by a sixth.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn copy_in_vectors(address: Address, to: &mut [u8], from: &[u8]) -> u64 {
    use std::arch::x86_64::*;

    let splat = |word: u32| _mm256_set1_epi32(word as i32);
    let steps = _mm256_mullo_epi32(_mm256_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14), splat(FACTOR));
    let mut sums = _mm256_setzero_si256();
    let seen = bulk::copy_seeing_vectors(to, from, |offset, words| {
        let spaced = _mm256_add_epi32(splat(spaced(address + offset as Address)), steps);
        let weights = _mm256_xor_si256(spaced, _mm256_slli_epi32(_mm256_srli_epi32(spaced, 16), 1));
        let odd = _mm256_mul_epu32(_mm256_srli_epi64(words, 32), _mm256_srli_epi64(weights, 32));
        sums = _mm256_add_epi64(sums, _mm256_add_epi64(_mm256_mul_epu32(words, weights), odd));
    });
    // SAFETY: a vector is any 32 bytes.
    let sums = unsafe { std::mem::transmute::<__m256i, [u64; 4]>(sums) };
    let head = checksum(address, &to[..seen.start]);
    let tail = checksum(address + seen.end as Address, &to[seen.end..]);
    sums.into_iter().fold(head.wrapping_add(tail), u64::wrapping_add)
}

const FACTOR: u32 = 0x9e37_79b1;

/// What the weight of the word at this address is made from.
#[inline(always)]
fn spaced(address: Address) -> u32 {
    ((address / 2) as u32 | 1).wrapping_mul(FACTOR)
}

/// A byte counts as a word in which the others are zero.
#[inline(always)]
fn checksum(address: Address, bytes: &[u8]) -> u64 {
    let weight = |spaced: u32| u64::from(spaced ^ (spaced >> 16 << 1));
    let of_bytes = |address: Address, bytes: &[u8]| {
        bytes.iter().zip(address..).fold(0_u64, |sum, (byte, at)| {
            sum.wrapping_add((u64::from(*byte) << (at % 4 * 8)).wrapping_mul(weight(spaced(at))))
        })
    };
    let (head, rest) = bytes.split_at(bytes.len().min((address.wrapping_neg() % 4) as usize));
    let (words, tail) = rest.as_chunks();
    let (mut sum, mut next) = (of_bytes(address, head), spaced(address + head.len() as Address));
    for word in words {
        sum = sum.wrapping_add(u64::from(u32::from_le_bytes(*word)).wrapping_mul(weight(next)));
        next = next.wrapping_add(FACTOR.wrapping_mul(2));
    }
    sum.wrapping_add(of_bytes(address + (bytes.len() - tail.len()) as Address, tail))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Address = 0x7f12_ffff_ff00;

    fn random(len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    #[test]
    fn pieces_and_copies_at_any_alignment_add_up_to_the_whole() {
        let bytes = random((1 << 20) + 40_000);
        for (cut, skew) in [0, 1, 2, 3, 4, 65, 4099].into_iter().flat_map(|it| [(it, 0), (it, it)])
        {
            let (mut sum, mut copy) = (Checksum::starting_at(START), vec![0; bytes.len()]);
            let copy = &mut copy[skew..][..bytes.len() - cut];
            sum.add(&bytes[..cut]);
            sum.copy(copy, &bytes[cut..]);
            assert_eq!(sum.sum, checksum(START, &bytes), "cut at {cut}, copied to {skew}");
            assert!(*copy == bytes[cut..], "cut at {cut}, copied to {skew}");
        }
    }

    #[test]
    fn a_swap_of_two_items_with_the_same_words_shows() {
        let [first, second] = [b"from1001 to 2002", b"from2002 to 1001"].map(|it| &it[..]);
        for at in (START..).step_by(16).take(10_000) {
            assert_ne!(
                checksum(at, &[first, second].concat()),
                checksum(at, &[second, first].concat())
            );
        }
    }

    #[test]
    fn every_flipped_bit_and_every_swap_of_two_bytes_shows() {
        let bytes = random(300);
        let due = checksum(START, &bytes);
        for (i, j) in (0..300).flat_map(|i| (0..300).map(move |j| (i, j))) {
            let mut changed = bytes.clone();
            match j {
                ..8 => changed[i] ^= 1 << j,
                _ => changed.swap(i, j),
            }
            assert_eq!(checksum(START, &changed) == due, changed == bytes, "{i}, {j}");
        }
    }
}
