//! The plain integers and points that go in and come out.

use subtle::{Choice, ConstantTimeEq};

use crate::carries::{add, select, subtract};

/// The words of the widest curve.
pub(crate) const WORDS: usize = 9;

/// An integer below 2^576, as words from the lowest.
#[derive(Clone, Copy, Default)]
pub struct Integer(pub(crate) [u64; WORDS]);

/// Affine coordinates, below the prime. Two zeros are on no curve here, and stand for infinity.
#[derive(Clone, Copy, Default)]
pub struct Point {
    /// Its x.
    pub x: Integer,
    /// Its y.
    pub y: Integer,
}

impl Integer {
    /// Zero.
    pub const ZERO: Self = Self::small(0);
    /// One.
    pub const ONE: Self = Self::small(1);

    pub(crate) const fn small(word: u64) -> Self {
        Self::widened(&[word])
    }

    /// The integer with these words, from the lowest.
    #[inline(always)]
    pub const fn widened(words: &[u64]) -> Self {
        let mut all = [0; WORDS];
        all.split_at_mut(words.len()).0.copy_from_slice(words);
        Self(all)
    }

    pub(crate) const fn from_hex(digits: &str) -> Self {
        let (digits, mut words, mut place) = (digits.as_bytes(), [0; WORDS], 0);
        while place < digits.len() {
            let digit = (digits[digits.len() - 1 - place] as char).to_digit(16).unwrap();
            words[place / 16] |= (digit as u64) << (place % 16 * 4);
            place += 1;
        }
        Self(words)
    }

    /// Reads up to 72 bytes, big-endian.
    #[inline(always)]
    pub fn from_be(bytes: &[u8]) -> Self {
        let (mut words, (top, whole)) = ([0; WORDS], bytes.as_rchunks::<8>());
        for (word, bytes) in words.iter_mut().zip(whole.iter().rev()) {
            *word = u64::from_be_bytes(*bytes);
        }
        for byte in top {
            words[whole.len()] = words[whole.len()] << 8 | u64::from(*byte);
        }
        Self(words)
    }

    /// Reads up to nine whole words, little-endian.
    #[inline]
    pub fn from_le(bytes: &[u8]) -> Self {
        let mut words = [0; WORDS];
        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u64::from_le_bytes(*bytes);
        }
        Self(words)
    }

    /// Writes as many of its low bytes as fit, big-endian.
    #[inline(always)]
    pub fn write_be(&self, bytes: &mut [u8]) {
        let (top, whole) = bytes.as_rchunks_mut::<8>();
        for (bytes, word) in whole.iter_mut().rev().zip(&self.0) {
            *bytes = word.to_be_bytes();
        }
        for (place, byte) in top.iter_mut().rev().enumerate() {
            *byte = (self.0[whole.len()] >> (8 * place)) as u8;
        }
    }

    /// Its low 32 bytes, little-endian.
    #[inline]
    pub fn to_le(&self) -> [u8; 32] {
        let mut bytes = [0; 32];
        for (bytes, word) in bytes.as_chunks_mut().0.iter_mut().zip(&self.0) {
            *bytes = word.to_le_bytes();
        }
        bytes
    }

    /// Its lowest bit.
    #[inline]
    pub fn parity(&self) -> u8 {
        self.0[0] as u8 & 1
    }

    /// Whether it is zero.
    #[inline]
    pub fn is_zero(&self) -> Choice {
        self.equals(&Self::ZERO)
    }

    /// Whether it equals `other`.
    #[inline]
    pub fn equals(&self, other: &Self) -> Choice {
        self.0.iter().zip(&other.0).fold(0, |any, (a, b)| any | a ^ b).ct_eq(&0)
    }

    /// Whether it is less than `other`.
    #[inline]
    pub fn is_below(&self, other: &Self) -> Choice {
        Choice::from(subtract(&self.0, &other.0).1 as u8)
    }

    /// `other` if `bit` is 1, and itself if that is 0.
    #[inline]
    pub fn or_if(&self, bit: u8, other: &Self) -> Self {
        Self(select(bit.into(), &self.0, &other.0))
    }

    /// The `count` bits from `first` on. `count` is below 64.
    #[inline(always)]
    pub(crate) const fn bits(&self, first: usize, count: usize) -> u64 {
        let (word, shift) = (first / 64, first % 64);
        let low = if word < WORDS { self.0[word] } else { 0 };
        let high = if word + 1 < WORDS { self.0[word + 1] } else { 0 };
        (low >> shift | high << 1 << (63 - shift)) & !(u64::MAX << count)
    }

    /// Sets the bits of `value` from `first` on, which are clear.
    #[inline(always)]
    pub(crate) const fn insert(&mut self, first: usize, value: u64) {
        let (word, shift) = (first / 64, first % 64);
        self.0[word] |= value << shift;
        if word + 1 < WORDS {
            self.0[word + 1] |= value >> 1 >> (63 - shift);
        }
    }

    /// The bits of a public integer, without leading zeros.
    pub(crate) const fn len_vartime(&self) -> usize {
        let mut word = WORDS - 1;
        while word > 0 && self.0[word] == 0 {
            word -= 1;
        }
        64 * word + 64 - self.0[word].leading_zeros() as usize
    }

    /// The difference, modulo 2^576.
    pub(crate) const fn minus(&self, other: &Self) -> Self {
        Self(subtract(&self.0, &other.0).0)
    }

    /// Its quotient by 2^`shift`.
    pub(crate) const fn shifted(&self, shift: usize) -> Self {
        let (mut words, mut word) = ([0; WORDS], 0);
        while word < WORDS {
            let first = 64 * word + shift;
            words[word] = self.bits(first, 32) | self.bits(first + 32, 32) << 32;
            word += 1;
        }
        Self(words)
    }

    /// Twice a constant, modulo an odd `modulus` that is greater.
    pub(crate) const fn doubled_vartime(&self, modulus: &Self) -> Self {
        let twice = add(&self.0, &self.0).0;
        let (less, borrow) = subtract(&twice, &modulus.0);
        Self(if borrow == 0 { less } else { twice })
    }

    /// 2^`exponent` modulo a constant.
    pub(crate) const fn power_of_two_vartime(exponent: usize, modulus: &Self) -> Self {
        let (mut power, mut done) = (Self::ZERO, modulus.len_vartime() - 1);
        done = if exponent < done { exponent } else { done };
        power.insert(done, 1);
        while done < exponent {
            (power, done) = (power.doubled_vartime(modulus), done + 1);
        }
        power
    }

    /// Its lowest words.
    #[inline(always)]
    pub const fn low<const N: usize>(&self) -> [u64; N] {
        *self.0.first_chunk().unwrap()
    }
}

impl Point {
    /// Whether it is infinity.
    pub fn is_infinity(&self) -> Choice {
        self.x.is_zero() & self.y.is_zero()
    }
}
