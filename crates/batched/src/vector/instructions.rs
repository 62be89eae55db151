//! What the code for eight items asks of a processor.

/// The bits of a factor that a multiply-add reads.
pub(crate) const LIMB_BITS: usize = 52;
pub(crate) const LIMB: u64 = (1 << LIMB_BITS) - 1;

/// Eight words. Sums wrap around. A mask has a bit for each word, from the lowest.
pub(crate) trait Vector: Copy + Send + Sync + 'static {
    /// As [`Field::apart`](crate::field::Field::apart).
    fn apart<T>(work: impl FnOnce() -> T) -> T;
    fn wipe_registers() {}

    fn splat(word: u64) -> Self;
    fn load(words: &[u64; 8]) -> Self;
    fn words(&self) -> &[u64; 8];

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn shift_left(self, bits: usize) -> Self;
    /// It copies the sign.
    fn shift_right(self, bits: usize) -> Self;

    /// Adds the low 52 bits of the product of the low 52 bits of `a` and of `b`.
    fn add_low(self, a: Self, b: Self) -> Self;
    /// Adds the high 52 bits of that product.
    fn add_high(self, a: Self, b: Self) -> Self;

    fn equals(self, other: Self) -> u8;
    fn or_if(self, mask: u8, other: Self) -> Self;

    /// The entries at `indices` modulo 16, which may be secret.
    fn pick(entries: &[u64; 16], indices: Self) -> Self;

    fn transpose(rows: [Self; 8]) -> [Self; 8];

    /// States a bound, which the model checks.
    #[inline(always)]
    fn expect_below(self, _bound: u64) {}
}
