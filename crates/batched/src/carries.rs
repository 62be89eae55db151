//! Sums, products and choices of 64-bit words, with no branch.

/// Words, the lowest first.
pub(crate) type Words<const N: usize> = [u64; N];

/// 1 / `odd` modulo 2^64. Each of Newton's steps doubles the bits that are right, from one.
pub(crate) const fn inverse_of_word(odd: u64) -> u64 {
    let mut inverse = 1_u64;
    while inverse.wrapping_mul(odd) != 1 {
        inverse = inverse.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}

/// A word of copies of a bit. The optimiser would turn a mask that it can see through into a branch.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn mask(bit: u64) -> u64 {
    let mut mask = bit.wrapping_neg();
    // SAFETY: it is no instruction. Unlike `black_box`, it leaves the mask in a register.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}

/// `b` if `bit` is 1, and `a` if it is 0.
#[inline(always)]
pub(crate) fn select<const N: usize>(bit: u64, a: &Words<N>, b: &Words<N>) -> Words<N> {
    let (mut chosen, mask) = (*a, mask(bit));
    for i in 0..N {
        chosen[i] ^= (a[i] ^ b[i]) & mask;
    }
    chosen
}

#[inline(always)]
pub(crate) const fn add<const N: usize>(a: &Words<N>, b: &Words<N>) -> (Words<N>, u64) {
    let (mut sum, mut carry, mut i) = ([0; N], false, 0);
    while i < N {
        (sum[i], carry) = add_word(a[i], b[i], carry);
        i += 1;
    }
    (sum, carry as u64)
}

#[inline(always)]
pub(crate) const fn subtract<const N: usize>(a: &Words<N>, b: &Words<N>) -> (Words<N>, u64) {
    let (mut difference, mut borrow, mut i) = ([0; N], false, 0);
    while i < N {
        let (partial, first) = a[i].overflowing_sub(b[i]);
        let (whole, second) = partial.overflowing_sub(borrow as u64);
        (difference[i], borrow) = (whole, first | second);
        i += 1;
    }
    (difference, borrow as u64)
}

#[inline(always)]
pub(crate) const fn add_word(a: u64, b: u64, carry: bool) -> (u64, bool) {
    let (partial, first) = a.overflowing_add(b);
    let (whole, second) = partial.overflowing_add(carry as u64);
    (whole, first | second)
}

/// The low word and the high one.
#[inline(always)]
pub(crate) fn product(a: u64, b: u64) -> (u64, u64) {
    let product = u128::from(a).wrapping_mul(u128::from(b));
    (product as u64, (product >> 64) as u64)
}
