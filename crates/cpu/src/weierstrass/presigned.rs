//! Signatures from nonces that were computed ahead of time.
//!
//! An entry is two big-endian integers of the curve's width: the x of k G modulo the order, and a
//! secret. For SM2 that is k. For ECDSA it is R / k, where R is the radix of the host's Montgomery
//! arithmetic, 2^64 to the power of the order's words. An entry whose x is zero is unusable.

use std::ops::Range;
use std::sync::OnceLock;

use elliptic_curve::ff::PrimeField;
use warpseal_batched::{FINISHED_AT_ONCE, Instructions, Integer, Modulus};
use warpseal_core::bulk::prefetch;
use warpseal_core::secrecy::declassify;
use warpseal_core::{CurveWork, Key, KeySet, KeyType, Part, Scheme, Status};
use zeroize::Zeroizing;

use super::sm2_signatures::signing_factor;
use super::{low_s, signatures};
use crate::curves::Item;
use crate::family::Library;
use crate::secret_memory::{LIBRARY_STACK, leaving_no_trace};

/// The length of a pool entry, for a scheme that [can presign](Scheme::can_presign).
pub fn entry_len(scheme: Scheme) -> usize {
    scheme.curve().map_or(0, |curve| 2 * curve.width)
}

/// Signs the items of `part`, which share their keys, with an entry each. The caller wipes them.
pub fn finish_presigned(part: &mut Part<'_>, entries: &[u8], instructions: Instructions) {
    static NARROW: Orders<4> = [const { OnceLock::new() }; KeyType::ALL.len()];
    static WIDE: Orders<6> = [const { OnceLock::new() }; KeyType::ALL.len()];
    static WIDEST: Orders<9> = [const { OnceLock::new() }; KeyType::ALL.len()];
    // Prefetch: another core wrote these entries, and the next batch will use the ones after them.
    prefetch(entries.as_ptr(), 2 * entries.len().min(PREFETCHED));
    let Some(work) = part.work.on_curve() else { return part.fill(|_, _| Err(Status::Failed)) };
    leaving_no_trace::<STACK, _>(|| match work.curve.width {
        28 => Order::cached(&NARROW, work).finish::<28>(work, part, entries, instructions),
        32 => Order::cached(&NARROW, work).finish::<32>(work, part, entries, instructions),
        48 => Order::cached(&WIDE, work).finish::<48>(work, part, entries, instructions),
        66 => Order::cached(&WIDEST, work).finish::<66>(work, part, entries, instructions),
        _ => part.fill(|_, _| Err(Status::Failed)),
    });
}

/// More stack than signing uses, apart from hashing a message.
const STACK: usize = 16 << 10;

/// Beyond this many bytes, the processor fetches ahead by itself.
const PREFETCHED: usize = 2048;

/// From the lowest.
type Words<const WORDS: usize> = [u64; WORDS];

/// An entry for each key type.
type Orders<const WORDS: usize> = [OnceLock<Order<WORDS>>; KeyType::ALL.len()];

struct Order<const WORDS: usize>(Modulus<WORDS>);

/// What signing multiplies by, in Montgomery's form: d for ECDSA, and 1 / (1 + d) for SM2.
type Factor<const WORDS: usize> = Zeroizing<Words<WORDS>>;

impl<const WORDS: usize> Order<WORDS> {
    fn cached<'a>(all: &'a Orders<WORDS>, work: CurveWork<'_>) -> &'a Self {
        all[work.scheme().key_type() as usize]
            .get_or_init(|| Self(Modulus::new(&Integer::from_be(work.curve.order))))
    }

    fn finish<const WIDTH: usize>(
        &self,
        work: CurveWork<'_>,
        part: &mut Part<'_>,
        entries: &[u8],
        instructions: Instructions,
    ) {
        let Range { start, end } = part.range();
        let (is_sm2, wants_low_s) = (work.scheme() == Scheme::Sm2, work.kind().low_s);
        let only_key = match work.keys() {
            KeySet::One(key) => self.factor(key, is_sm2),
            _ => None,
        };
        let digests = work.ready_digests(part.range()).map(|digests| digests.as_chunks().0);
        let (entries, _) = entries.as_chunks::<WIDTH>();
        let load = |index: usize, [key, x, z, secret]: &mut [Words<WORDS>; 4]| {
            let mut digest = [0; WIDTH];
            match digests {
                Some(digests) => digest = digests[index - start],
                None => work.digest(index, &mut digest)?,
            }
            *key = match &only_key {
                Some(key) => **key,
                None => {
                    let own = work.shared_key(index).and_then(|key| self.factor(key, is_sm2));
                    *own.ok_or(Status::InvalidPrivateKey)?
                }
            };
            let entry = &entries[2 * (index - start)..][..2];
            (*x, *z, *secret) = (read(&entry[0]), read(&digest), read(&entry[1]));
            Ok(())
        };
        let mut operands = [[[0; WORDS]; 4]; FINISHED_AT_ONCE];
        let mut loaded = [Ok(()); FINISHED_AT_ONCE];
        let mut products = [[0; WORDS]; FINISHED_AT_ONCE];
        part.fill(|index, signature| {
            let place = (index - start) % FINISHED_AT_ONCE;
            if place == 0 {
                let count = FINISHED_AT_ONCE.min(end - index);
                (0..count).for_each(|next| loaded[next] = load(index + next, &mut operands[next]));
                if !is_sm2 {
                    // s = (d r + z) / k.
                    products = self.0.finish(instructions, &operands, count);
                }
            }
            loaded[place]?;
            let ([key, x, z, secret], s) = (&operands[place], products[place]);
            let pair = match is_sm2 {
                true => self.sm2(key, x, secret, &self.0.lowered(z, 0)),
                false => (!is_zero(&s)).then_some([*x, s]),
            };
            let Some([r, s]) = pair.filter(|_| !is_zero(x)) else {
                let item = Item { work, index };
                return leaving_no_trace::<LIBRARY_STACK, _>(|| {
                    signatures::sign(Library::Fastest, item, signature)
                });
            };
            write(&r, &mut signature[..WIDTH]);
            write(&s, &mut signature[WIDTH..2 * WIDTH]);
            if wants_low_s {
                low_s::apply(work, signature);
            }
            Ok(())
        });
    }

    fn factor(&self, key: &Key, is_sm2: bool) -> Option<Factor<WORDS>> {
        let residue = |bytes: &[u8]| Zeroizing::new(self.0.montgomery_form(&read(bytes)));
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

    /// r = e + x and s = (k + r) / (1 + d) - r, in one multiplication.
    #[inline(always)]
    fn sm2(
        &self,
        key: &Words<WORDS>,
        x: &Words<WORDS>,
        k: &Words<WORDS>,
        e: &Words<WORDS>,
    ) -> Option<[Words<WORDS>; 2]> {
        let r = self.0.add(e, x);
        let sum = self.0.times(key, &self.0.add(k, &r));
        let s = self.0.subtract(&sum, &r);
        (![r, s, sum].iter().any(is_zero)).then_some([r, s])
    }
}

/// The result is public: the signature reveals these values, unless one is zero and the entry is
/// discarded.
fn is_zero<const WORDS: usize>(integer: &Words<WORDS>) -> bool {
    *declassify(&mut (integer.iter().fold(0, |any, word| any | word) == 0))
}

#[inline(always)]
fn read<const WORDS: usize>(big_endian: &[u8]) -> Words<WORDS> {
    Integer::from_be(big_endian).low()
}

#[inline(always)]
fn write<const WORDS: usize>(integer: &Words<WORDS>, big_endian: &mut [u8]) {
    Integer::widened(integer).write_be(big_endian);
}
