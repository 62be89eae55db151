//! Signatures from nonces that were computed ahead of time.
//!
//! An entry is r, then the secret R / k, both big-endian and of the curve's width. R is the radix
//! of the host's Montgomery arithmetic, 2^64 to the power of the order's words. An entry of zeros
//! is unusable.

use std::sync::OnceLock;

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{NonZero, Odd, Uint, Word};
use warpseal_core::{Curve, Key, KeySet, KeyType, MAX_WIDTH, Part, Scheme, Status};
use zeroize::Zeroizing;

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
        let width = work.curve().width;
        let residue_of =
            |key: &Key| Zeroizing::new(FixedMontyForm::new(&read(work.raw(key)), &self.0));
        let only_key = match work.keys() {
            KeySet::One(key) => Some(residue_of(key)),
            _ => None,
        };
        part.fill(|index, signature| {
            let digest = &mut [0; MAX_WIDTH][..width];
            work.digest(index, digest)?;
            let (r, factor) = entries[(index - start) * 2 * width..][..2 * width].split_at(width);
            let own_key;
            let key = match &only_key {
                Some(key) => key,
                None => {
                    own_key = residue_of(work.shared_key(index).ok_or(Status::Failed)?);
                    &own_key
                }
            };
            let s = self.s(key, read(r), read(factor), read(digest));
            if s.cmp_vartime(&Uint::ZERO).is_eq() || r.iter().all(|byte| *byte == 0) {
                let item = Item { work, index };
                return leaving_no_trace::<LIBRARY_STACK, _>(|| {
                    compute(Library::Fastest, item, signature)
                });
            }
            signature[..width].copy_from_slice(r);
            for (bytes, word) in signature[width..].rchunks_mut(8).zip(s.as_words()) {
                bytes.copy_from_slice(&word.to_be_bytes()[8 - bytes.len()..]);
            }
            low_s::apply(work, signature);
            Ok(())
        });
    }

    /// (z + r d) / k in two multiplications: a plain integer times a residue in Montgomery's form
    /// is a plain integer.
    fn s(
        &self,
        key: &FixedMontyForm<WORDS>,
        r: Uint<WORDS>,
        factor: Uint<WORDS>,
        mut z: Uint<WORDS>,
    ) -> Uint<WORDS> {
        let order: &NonZero<_> = self.0.modulus().as_nz_ref();
        if z.cmp_vartime(order).is_ge() {
            z = z.wrapping_sub(order);
        }
        let form = |integer| FixedMontyForm::from_montgomery(integer, &self.0);
        let sum = key.mul(&form(r)).as_montgomery().add_mod(&z, order);
        form(factor).mul(&form(sum)).to_montgomery()
    }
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
