//! The real instructions. `curves` and `finishing` use this type only if the processor
//! has them, and that is why each call here is sound.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Vector;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512i);

impl Avx512 {
    pub fn is_there() -> bool {
        is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma")
    }
}

macro_rules! sound {
    ($instructions:expr) => {
        // SAFETY: the processor has the instructions, and they are given no pointer.
        unsafe { $instructions }
    };
}

impl Vector for Avx512 {
    #[inline(always)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512ifma")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        sound!(enabled(work))
    }

    /// A signal would copy them to a stack, and ordinary code overwrites few of them.
    fn wipe_registers() {
        // SAFETY: the processor has the instructions, and a call may change all these registers.
        unsafe {
            std::arch::asm!(
                "vzeroall",
                ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "vpxord zmm\\n, zmm\\n, zmm\\n",
                ".endr",
                "vzeroupper",
                clobber_abi("sysv64"),
                options(nomem, nostack),
            );
        }
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self(sound!(_mm512_set1_epi64(word as i64)))
    }

    #[inline(always)]
    fn load(words: &[u64; 8]) -> Self {
        // SAFETY: both are any 64 bytes.
        Self(unsafe { words.as_ptr().cast::<__m512i>().read_unaligned() })
    }

    #[inline(always)]
    fn words(&self) -> &[u64; 8] {
        // SAFETY: both are any 64 bytes, and a vector is aligned further than words are.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(sound!(_mm512_add_epi64(self.0, other.0)))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(sound!(_mm512_sub_epi64(self.0, other.0)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(sound!(_mm512_and_si512(self.0, other.0)))
    }

    #[inline(always)]
    fn shift_left(self, bits: usize) -> Self {
        Self(sound!(_mm512_sllv_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn shift_right(self, bits: usize) -> Self {
        Self(sound!(_mm512_srav_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        Self(sound!(_mm512_madd52lo_epu64(self.0, a.0, b.0)))
    }

    #[inline(always)]
    fn add_high(self, a: Self, b: Self) -> Self {
        Self(sound!(_mm512_madd52hi_epu64(self.0, a.0, b.0)))
    }

    #[inline(always)]
    fn equals(self, other: Self) -> u8 {
        sound!(_mm512_cmpeq_epi64_mask(self.0, other.0))
    }

    #[inline(always)]
    fn or_if(self, mask: u8, other: Self) -> Self {
        Self(sound!(_mm512_mask_blend_epi64(mask, self.0, other.0)))
    }

    #[inline(always)]
    fn pick(entries: &[u64; 16], indices: Self) -> Self {
        let halves = entries.as_chunks().0;
        let (first, second) = (Self::load(&halves[0]).0, Self::load(&halves[1]).0);
        Self(sound!(_mm512_permutex2var_epi64(first, indices.0, second)))
    }

    /// Three rounds swap words, pairs of words, and then fours.
    #[inline(always)]
    fn transpose(mut rows: [Self; 8]) -> [Self; 8] {
        for step in [1, 2, 4] {
            let (mut low, mut high) = ([0; 8], [0; 8]);
            for word in 0..8 {
                low[word] = if word & step == 0 { word } else { 8 + word - step } as u64;
                high[word] = low[word] + step as u64;
            }
            let (low, high) = (Self::load(&low).0, Self::load(&high).0);
            for row in 0..8 {
                if row & step == 0 {
                    let (a, b) = (rows[row].0, rows[row + step].0);
                    rows[row] = Self(sound!(_mm512_permutex2var_epi64(a, low, b)));
                    rows[row + step] = Self(sound!(_mm512_permutex2var_epi64(a, high, b)));
                }
            }
        }
        rows
    }
}
