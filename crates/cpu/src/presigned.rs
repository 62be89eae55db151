//! Signatures from nonces that were computed ahead of time.
//!
//! An entry is two big-endian integers of the curve's width: the x of k G modulo the order, and a
//! secret. For SM2 that is k. For ECDSA it is R / k, where R is the radix of the host's Montgomery
//! arithmetic, 2^64 to the power of the order's words. An entry whose x is zero is unusable.

use std::sync::OnceLock;

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{NonZero, Odd, Uint, Word};
use elliptic_curve::ff::PrimeField;
use warpseal_core::{Curve, Key, KeySet, KeyType, MAX_WIDTH, Part, Scheme, Status};
use zeroize::Zeroizing;

use crate::sm2_signatures::signing_factor;
use crate::{Item, LIBRARY_STACK, Library, compute, leaving_no_trace, low_s};

const _: () = assert!(Word::BITS == 64, "pool entries assume 64-bit words");

/// The length of a pool entry.
pub fn entry_len(scheme: Scheme) -> usize {
    2 * Curve::of(scheme.key_type()).width
}

/// Signs the items of `part`, which share their keys, with an entry each. The caller wipes them.
pub fn finish_presigned(part: &mut Part<'_>, entries: &[u8]) {
    static NARROW: Orders<4> = [const { OnceLock::new() }; KeyType::ALL.len()];
    static WIDE: Orders<6> = [const { OnceLock::new() }; KeyType::ALL.len()];
    let curve = part.work.curve();
    leaving_no_trace::<4096, _>(|| match curve.width.div_ceil(8) {
        4 => Order::cached(&NARROW, part.work.scheme()).finish(part, entries),
        _ => Order::cached(&WIDE, part.work.scheme()).finish(part, entries),
    });
}

/// A place for each key type.
type Orders<const WORDS: usize> = [OnceLock<Order<WORDS>>; KeyType::ALL.len()];

struct Order<const WORDS: usize>(FixedMontyParams<WORDS>);

/// What signing multiplies by: d for ECDSA, and 1 / (1 + d) for SM2.
type Factor<const WORDS: usize> = Zeroizing<FixedMontyForm<WORDS>>;

impl<const WORDS: usize> Order<WORDS> {
    fn cached(all: &Orders<WORDS>, scheme: Scheme) -> &Self {
        let key_type = scheme.key_type();
        all[KeyType::ALL.iter().take_while(|other| **other != key_type).count()].get_or_init(|| {
            let order = Odd::new(read(Curve::of(key_type).order)).expect("an order is prime");
            Self(FixedMontyParams::new_vartime(order))
        })
    }

    fn finish(&self, part: &mut Part<'_>, entries: &[u8]) {
        let (work, start) = (part.work, part.start);
        let (width, is_sm2) = (work.curve().width, work.scheme() == Scheme::Sm2);
        let only_key = match work.keys() {
            KeySet::One(key) => self.factor(key, is_sm2),
            _ => None,
        };
        part.fill(|index, signature| {
            let digest = &mut [0; MAX_WIDTH][..width];
            work.digest(index, digest)?;
            let (x, secret) = entries[(index - start) * 2 * width..][..2 * width].split_at(width);
            let own_key;
            let key = match &only_key {
                Some(key) => key,
                None => {
                    own_key = work.shared_key(index).and_then(|key| self.factor(key, is_sm2));
                    own_key.as_ref().ok_or(Status::InvalidPrivateKey)?
                }
            };
            let (x, secret, z) = (read(x), read(secret), self.reduced(read(digest)));
            let pair =
                if is_sm2 { self.sm2(key, x, secret, z) } else { self.ecdsa(key, x, secret, z) };
            let Some(pair) = pair.filter(|_| !is_zero(&x)) else {
                let item = Item { work, index };
                return leaving_no_trace::<LIBRARY_STACK, _>(|| {
                    compute(Library::Fastest, item, signature)
                });
            };
            for (half, integer) in signature.chunks_exact_mut(width).zip(pair) {
                for (bytes, word) in half.rchunks_mut(8).zip(integer.as_words()) {
                    bytes.copy_from_slice(&word.to_be_bytes()[8 - bytes.len()..]);
                }
            }
            low_s::apply(work, signature);
            Ok(())
        });
    }

    fn factor(&self, key: &Key, is_sm2: bool) -> Option<Factor<WORDS>> {
        let residue = |bytes: &[u8]| Zeroizing::new(FixedMontyForm::new(&read(bytes), &self.0));
        let key = key.private_key()?;
        if !is_sm2 {
            return Some(residue(key.danger_secret_bytes()));
        }
        let invert = || {
            let factor = signing_factor(key.danger_secret_bytes()).ok()?;
            Some(residue(&factor.to_repr()))
        };
        key.prepared(|| leaving_no_trace::<LIBRARY_STACK, _>(invert))?.clone()
    }

    /// s = (z + r d) / k, in two multiplications.
    fn ecdsa(
        &self,
        key: &Factor<WORDS>,
        r: Uint<WORDS>,
        inverse: Uint<WORDS>,
        z: Uint<WORDS>,
    ) -> Option<[Uint<WORDS>; 2]> {
        let sum = self.times(key, r).add_mod(&z, self.order());
        let s = self.times(&FixedMontyForm::from_montgomery(inverse, &self.0), sum);
        (!is_zero(&s)).then_some([r, s])
    }

    /// r = e + x and s = (k + r) / (1 + d) - r, in one.
    fn sm2(
        &self,
        key: &Factor<WORDS>,
        x: Uint<WORDS>,
        k: Uint<WORDS>,
        e: Uint<WORDS>,
    ) -> Option<[Uint<WORDS>; 2]> {
        let r = e.add_mod(&x, self.order());
        let sum = self.times(key, k.add_mod(&r, self.order()));
        let s = sum.sub_mod(&r, self.order());
        (![r, s, sum].iter().any(is_zero)).then_some([r, s])
    }

    /// A residue in Montgomery's form times a plain integer is a plain integer.
    fn times(&self, residue: &FixedMontyForm<WORDS>, integer: Uint<WORDS>) -> Uint<WORDS> {
        residue.mul(&FixedMontyForm::from_montgomery(integer, &self.0)).to_montgomery()
    }

    fn reduced(&self, digest: Uint<WORDS>) -> Uint<WORDS> {
        let order = self.order();
        if digest.cmp_vartime(order).is_ge() { digest.wrapping_sub(order) } else { digest }
    }

    fn order(&self) -> &NonZero<Uint<WORDS>> {
        self.0.modulus().as_nz_ref()
    }
}

/// For public values.
fn is_zero<const WORDS: usize>(integer: &Uint<WORDS>) -> bool {
    integer.cmp_vartime(&Uint::ZERO).is_eq()
}

fn read<const WORDS: usize>(big_endian: &[u8]) -> Uint<WORDS> {
    let mut words = [0; WORDS];
    let (top, whole) = big_endian.as_rchunks::<8>();
    for (word, bytes) in words.iter_mut().zip(whole.iter().rev()) {
        *word = Word::from_be_bytes(*bytes);
    }
    for byte in top {
        words[whole.len()] = words[whole.len()] << 8 | Word::from(*byte);
    }
    Uint::from_words(words)
}
