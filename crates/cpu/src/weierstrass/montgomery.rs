//! Arithmetic modulo a group's order, in constant time, for finishing presigned signatures.
//!
//! crypto-bigint's product loops over slices, and took a quarter of a busy server's time. Here the
//! number of words is a constant, so all of it unrolls.

/// Words, the lowest first. R is 2^64 to the power of their number.
pub(super) type Words<const N: usize> = [u64; N];

/// An odd modulus. Results are below it, and so are operands unless a method says otherwise.
pub(super) struct Modulus<const N: usize> {
    words: Words<N>,
    /// -1 / m modulo 2^64.
    inverse: u64,
    radix_square: Words<N>,
}

impl<const N: usize> Modulus<N> {
    pub fn new(words: Words<N>) -> Self {
        // Each of Newton's steps doubles the bits that are right, from one.
        let step = |x: u64, _| x.wrapping_mul(2_u64.wrapping_sub(words[0].wrapping_mul(x)));
        let inverse = (0..6).fold(1, step).wrapping_neg();
        let mut modulus = Self { words, inverse, radix_square: [0; N] };
        let one = std::array::from_fn(|i| u64::from(i == 0));
        modulus.radix_square = (0..128 * N).fold(one, |power, _| modulus.add(&power, &power));
        modulus
    }

    /// x R.
    pub fn montgomery_form(&self, x: &Words<N>) -> Words<N> {
        self.times(x, &self.radix_square)
    }

    /// a b / R. Only `a` must be below the modulus, which keeps every sum below twice that.
    #[inline(always)]
    pub fn times(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (mut sum, mut top) = ([0; N], 0);
        for factor in b {
            let (low, high) = add_row(&sum, a, *factor);
            let multiple = low[0].wrapping_mul(self.inverse);
            let (cleared, clearing_high) = add_row(&low, &self.words, multiple);
            let (last, carry) = add_word(high, clearing_high, top != 0);
            sum = std::array::from_fn(|i| if i + 1 < N { cleared[i + 1] } else { last });
            top = u64::from(carry);
        }
        self.lowered(&sum, top)
    }

    #[inline(always)]
    pub fn add(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (sum, carry) = add(a, b);
        self.lowered(&sum, carry)
    }

    #[inline(always)]
    pub fn subtract(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (difference, borrow) = subtract(a, b);
        self.raised_if(borrow, &difference)
    }

    /// `top` R + x, which is below twice the modulus, reduced.
    #[inline(always)]
    pub fn lowered(&self, x: &Words<N>, top: u64) -> Words<N> {
        let (difference, borrow) = subtract(x, &self.words);
        self.raised_if(borrow ^ top, &difference)
    }

    #[inline(always)]
    fn raised_if(&self, bit: u64, x: &Words<N>) -> Words<N> {
        // The optimiser would turn a mask that it can see through into a branch.
        let mask = std::hint::black_box(bit.wrapping_neg());
        add(x, &std::array::from_fn(|i| self.words[i] & mask)).0
    }
}

/// sum + a factor, as its low words and the one above them. Two plain chains of carries compile to
/// half the instructions that sums of 128 bits do.
#[inline(always)]
fn add_row<const N: usize>(sum: &Words<N>, a: &Words<N>, factor: u64) -> (Words<N>, u64) {
    let (mut row, mut high, mut carry) = ([0; N], 0, false);
    for i in 0..N {
        let product = u128::from(a[i]).wrapping_mul(u128::from(factor));
        (row[i], carry) = add_word(product as u64, high, carry);
        high = (product >> 64) as u64;
    }
    let high = add_word(high, 0, carry).0;
    let (low, carry) = add(sum, &row);
    (low, add_word(high, 0, carry != 0).0)
}

#[inline(always)]
fn add<const N: usize>(a: &Words<N>, b: &Words<N>) -> (Words<N>, u64) {
    let (mut sum, mut carry) = ([0; N], false);
    for i in 0..N {
        (sum[i], carry) = add_word(a[i], b[i], carry);
    }
    (sum, carry.into())
}

#[inline(always)]
fn subtract<const N: usize>(a: &Words<N>, b: &Words<N>) -> (Words<N>, u64) {
    let (mut difference, mut borrow) = ([0; N], false);
    for i in 0..N {
        let (partial, first) = a[i].overflowing_sub(b[i]);
        let (whole, second) = partial.overflowing_sub(borrow.into());
        (difference[i], borrow) = (whole, first | second);
    }
    (difference, borrow.into())
}

#[inline(always)]
fn add_word(a: u64, b: u64, carry: bool) -> (u64, bool) {
    let (partial, first) = a.overflowing_add(b);
    let (whole, second) = partial.overflowing_add(carry.into());
    (whole, first | second)
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;
    use warpseal_core::KeyType;

    use super::*;

    fn compare<const N: usize>(key_type: KeyType) {
        let m = BigUint::from_bytes_be(key_type.curve().unwrap().order);
        let words = |x: &BigUint| std::array::from_fn(|i| x.iter_u64_digits().nth(i).unwrap_or(0));
        let (modulus, one) = (Modulus::<N>::new(words(&m)), BigUint::from(1_u8));
        let radix = &one << (64 * N);
        let inverse = radix.modinv(&m).unwrap();

        let mut numbers = vec![BigUint::ZERO, &m - 1_u8, &m - 2_u8, &m >> 1, &radix % &m];
        for power in (0..N).map(|word| &one << (64 * word)) {
            numbers.extend([&power - 1_u8, &m - &power, power]);
        }
        for _ in 0..20 {
            numbers.push((&numbers[numbers.len() - 1] + 3_u8).pow(5) % &m);
        }
        for a in &numbers {
            assert_eq!(modulus.montgomery_form(&words(a)), words(&(a * &radix % &m)));
            assert_eq!(
                modulus.times(&words(a), &[!0; N]),
                words(&(a * (&radix - 1_u8) * &inverse % &m))
            );
            for b in &numbers {
                let (x, y) = (&words(a), &words(b));
                assert_eq!(modulus.times(x, y), words(&(a * b * &inverse % &m)));
                assert_eq!(modulus.add(x, y), words(&((a + b) % &m)));
                assert_eq!(modulus.subtract(x, y), words(&((a + &m - b) % &m)));
            }
        }
    }

    #[test]
    fn it_agrees_with_big_integers_modulo_every_order() {
        use KeyType::*;
        [P224, P256, Secp256k1, BrainpoolP256r1, Sm2].into_iter().for_each(compare::<4>);
        compare::<6>(P384);
        compare::<9>(P521);
    }
}
