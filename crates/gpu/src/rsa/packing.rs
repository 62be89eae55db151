//! Lays out a launch as `kernels/rsa/layout.cuh` has it, and hands out its results.

use std::collections::HashMap;

use warpseal_core::rsa::{Private, Public, padding};
use warpseal_core::{
    Key, Kind, Operation, Part, PrivateKey, Scheme, Status, Work, bulk, fill_random,
};
use zeroize::Zeroizing;

use super::launch::Launch;
use super::multiplier::{Choice, Exponentiation};
use crate::copying;
use crate::driver::{Address, Error};
use crate::ledger::Checksum;
use crate::staging::{Staging, fail, take_statuses};

/// The bytes of a public key before its modulus, and the halves in a private one.
const EXPONENT_BYTES: usize = 16;
const HALVES: usize = 5;

/// PSS's input for any length of salt.
const ANY_SALT: u32 = u32::MAX;

/// The most bytes that one item of this kind can take: the case of a key for each.
pub(super) fn item_bytes(kind: Kind) -> usize {
    // An index, a place among those sorted by key, a salt's length, a digest and a status.
    const SMALL_FIELDS: usize = 4 + 8 + 4 + 64 + 1;
    let len = usize::from(kind.key_bits) / 8;
    let key = EXPONENT_BYTES + len + if kind.is_slow() { HALVES * len / 2 } else { 0 };
    key + SMALL_FIELDS + if kind.operation == Operation::Verify { len } else { 2 * len }
}

/// Lays out every input, the numbers last. An item that fails here is zero under the first key.
/// A private operation has a `choice`, and gets its exponentiation.
pub(super) fn pack(
    staging: &mut Staging<'_>,
    kind: Kind,
    parts: &mut [Part<'_>],
    launch: &mut Launch,
    choice: Option<Choice<'_>>,
) -> Result<Option<Exponentiation>, Error> {
    let len = 4 * launch.limbs as usize;
    let (hash, digest_len) = (parts[0].work.rsa_hashes().0, parts[0].work.rsa_digest_len());
    launch.digest_length = digest_len as u32;
    parts.iter_mut().for_each(|part| part.statuses.fill(0));
    let (keys, indices) = pack_keys(staging, kind, parts, launch);
    let choice = choice.filter(|_| !keys.is_empty());
    let (exponentiation, by_key) = choice.map(|it| it.make(&indices, keys.len())).unzip();
    let by_key = by_key.unwrap_or_default();
    let (address, column) = staging.column((indices.len() + by_key.len()) * size_of::<u32>());
    launch.key_indices = address;
    let (first, second) = column.as_chunks_mut().0.split_at_mut(indices.len());
    for (slots, list) in [(first, &indices), (second, &by_key)] {
        slots.iter_mut().zip(list).for_each(|(slot, index)| *slot = index.to_ne_bytes());
    }

    if (kind.scheme, kind.operation) == (Scheme::RsaPkcs1, Operation::Verify) {
        let (address, column) = staging.column(len - digest_len);
        launch.padding = address;
        padding::lay_pkcs1(hash, column);
    }
    if matches!(kind.operation, Operation::Verify | Operation::Decrypt) {
        pack_ready(staging, kind, parts, (&keys, &indices), launch)
            .unwrap_or_else(|| pack_padded(staging, kind, parts, launch));
        return Ok(exponentiation);
    }

    let mut randomness = Randomness::default();
    let is_secret = kind.is_randomized();
    launch.numbers =
        fill_column(staging, parts, (len, is_secret), |(work, index), key, (_, slot)| {
            let buffer = &mut [0; 64];
            match (kind.operation, kind.scheme) {
                (Operation::Sign, Scheme::RsaPkcs1) => {
                    let (start, end) = slot.split_at_mut(len - digest_len);
                    end.copy_from_slice(work.rsa_digest(index, buffer)?);
                    padding::lay_pkcs1(hash, start);
                }
                (Operation::Sign, _) => {
                    let digest = work.rsa_digest(index, buffer)?;
                    let salt = randomness.take(work.salt_len(key)?.unwrap_or_default())?;
                    padding::lay_pss(hash, digest, salt, slot)
                        .map_err(|_| Status::InvalidDigest)?;
                }
                _ => {
                    let (text, label) =
                        (work.rsa_plaintext(index, key)?, work.rsa_digest(index, buffer)?);
                    padding::lay_oaep(randomness.take(digest_len)?, label, text, slot);
                }
            }
            Ok(())
        });
    randomness.failure.map_or(Ok(exponentiation), Err)
}

/// Lays out each distinct key once. Returns their public numbers, and the index of each item's.
fn pack_keys<'a>(
    staging: &mut Staging<'_>,
    kind: Kind,
    parts: &mut [Part<'a>],
    launch: &mut Launch,
) -> (Vec<&'a Public>, Vec<u32>) {
    let (mut keys, mut ordinals) = (Vec::<&Key>::new(), HashMap::new());
    let mut indices = Vec::with_capacity(launch.items as usize);
    // Clones of a key share their bytes, so the address identifies it. A small direct-mapped cache
    // saves most hash map lookups.
    let mut recent = [(0, 0); 64];
    for part in parts {
        let work = part.work;
        for (index, status) in part.range().zip(part.statuses.iter_mut()) {
            let Ok(key) = work.parsed_key(index).inspect_err(|failure| fail(status, *failure))
            else {
                indices.push(0);
                continue;
            };
            let address = key.public_key().as_bytes().as_ptr() as usize;
            let entry = &mut recent[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58];
            if entry.0 != address {
                let ordinal = ordinals.entry(address).or_insert_with(|| {
                    keys.push(key);
                    keys.len() as u32 - 1
                });
                *entry = (address, *ordinal);
            }
            indices.push(entry.1);
        }
    }
    let (len, sorted) = (4 * launch.limbs as usize, "a launch has only keys of its kind");
    launch.keys = keys.len() as u32;

    if kind.is_slow() {
        let (address, column) = staging.secret_column(keys.len() * HALVES * len / 2);
        launch.private_keys = address;
        let halves = keys.iter().flat_map(|key| {
            let key = key.private_key().and_then(PrivateKey::rsa);
            key.and_then(Private::halves).expect(sorted).chunks(len / 2)
        });
        column.chunks_mut(len / 2).zip(halves).for_each(|(slot, half)| put_reversed(slot, half));
    }
    let (address, column) = staging.column(keys.len() * (EXPONENT_BYTES + len));
    launch.public_keys = address;
    let keys = Vec::from_iter(keys.iter().map(|key| key.public_key().rsa().expect(sorted)));
    for (slot, key) in column.chunks_mut(EXPONENT_BYTES + len).zip(&keys) {
        let (start, end) = slot.split_at_mut(EXPONENT_BYTES);
        start.copy_from_slice(&u128::from(key.exponent()).to_le_bytes());
        put_reversed(end, key.modulus());
        launch.exponents |= key.exponent();
    }
    (keys, indices)
}

fn put_reversed(slot: &mut [u8], number: &[u8]) {
    slot.copy_from_slice(number);
    slot.reverse();
}

/// Lays out signatures or ciphertexts, after what their paddings are checked against.
fn pack_padded(staging: &mut Staging<'_>, kind: Kind, parts: &mut [Part<'_>], launch: &mut Launch) {
    let (len, mut numbers) = (4 * launch.limbs as usize, vec![&[][..]; launch.items as usize]);
    let salt_bytes = salt_bytes(kind);
    let (width, buffer) = (salt_bytes + launch.digest_length as usize, &mut [0; 64]);
    launch.inputs =
        fill_column(staging, parts, (width, false), |(work, index), key, (place, slot)| {
            let (salt, digest) = slot.split_at_mut(salt_bytes);
            digest.copy_from_slice(work.rsa_digest(index, buffer)?);
            let number = work.rsa_number(index, key)?;
            // That has compared its first bytes. The numbers mostly follow each other.
            bulk::prefetch(number.as_ptr().wrapping_add(16 * len), 1);
            salt.copy_from_slice(&salt_len(work, key)?[..salt_bytes]);
            numbers[place] = number;
            Ok(())
        });
    launch.numbers = staging.filled_column((numbers.len() * len, false), |column, sum| {
        copying::gather(column, len, &numbers, sum)
    });
}

/// As [`pack_padded`] and in bulk, if every part's digests and signatures lie back to back. A
/// signature that is too large fails here, and goes to the card as it is.
fn pack_ready(
    staging: &mut Staging<'_>,
    kind: Kind,
    parts: &mut [Part<'_>],
    (keys, mut indices): (&[&Public], &[u32]),
    launch: &mut Launch,
) -> Option<()> {
    let (len, digest_len) = (4 * launch.limbs as usize, launch.digest_length as usize);
    let ready = parts.iter().map(|part| {
        let (digests, signatures) = part.work.rsa_ready(part.range(), len)?;
        Some((salt_len(part.work, keys.first()?).ok()?, digests, signatures))
    });
    let ready = ready.collect::<Option<Vec<_>>>()?;

    let (items, counted) = (indices.len(), "the items were counted");
    let width = salt_bytes(kind) + digest_len;
    launch.inputs = staging.filled_column((items * width, false), |mut column, sum| {
        for (salt_len, digests, _) in &ready {
            let slots = column.split_off_mut(..digests.len() / digest_len * width).expect(counted);
            if width == digest_len {
                sum.copy(slots, digests);
                continue;
            }
            let mut digests = digests.chunks_exact(digest_len);
            copying::fill(slots, width, sum, |slot| {
                let (salt, digest) = slot.split_first_chunk_mut().expect("it has both");
                *salt = *salt_len;
                digest.copy_from_slice(digests.next().expect(counted));
            });
        }
    });
    // A piece is compared while it is still in the cache.
    let each = bulk::LARGE.div_ceil(len);
    launch.numbers = staging.filled_column((items * len, false), |mut column, sum| {
        for (part, (.., signatures)) in parts.iter_mut().zip(ready) {
            for (piece, statuses) in
                signatures.chunks(each * len).zip(part.statuses.chunks_mut(each))
            {
                sum.copy(column.split_off_mut(..piece.len()).expect(counted), piece);
                let own = indices.split_off(..statuses.len()).expect(counted);
                for ((number, status), index) in piece.chunks_exact(len).zip(statuses).zip(own) {
                    if number >= keys[*index as usize].modulus() {
                        fail(status, Status::InvalidSignature);
                    }
                }
            }
        }
    });
    Some(())
}

/// How many bytes of the salt's length stand before each digest.
fn salt_bytes(kind: Kind) -> usize {
    if kind.scheme == Scheme::RsaPss { size_of::<u32>() } else { 0 }
}

fn salt_len(work: &Work, key: &Public) -> Result<[u8; 4], Status> {
    Ok(work.salt_len(key)?.map_or(ANY_SALT, |len| len as u32).to_ne_bytes())
}

/// Lays out a slot of `width` bytes for each item, which `write` fills. That is also told the
/// item's place in the launch. A failed item's is zeros.
fn fill_column<'a>(
    staging: &mut Staging<'_>,
    parts: &mut [Part<'a>],
    (width, is_secret): (usize, bool),
    mut write: impl FnMut((&'a Work, usize), &Public, (usize, &mut [u8])) -> Result<(), Status>,
) -> Address {
    let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
    let each = parts.iter_mut().flat_map(|part| {
        let work = part.work;
        part.range().map(move |index| (work, index)).zip(part.statuses.iter_mut())
    });
    let mut each = each.enumerate();
    staging.filled_column((items * width, is_secret), |column, sum| {
        copying::fill(column, width, sum, |slot| {
            let (place, (item, status)) = each.next().expect("the items were counted");
            if *status == 0 {
                let key = item.0.rsa_public(item.1);
                let written = key.and_then(|key| write(item, key, (place, slot)));
                *status = written.err().map_or(0, Status::code);
            }
            if *status != 0 {
                slot.fill(0);
            }
        })
    })
}

/// Salts and seeds from the operating system, many to a call.
#[derive(Default)]
struct Randomness {
    bytes: Zeroizing<Vec<u8>>,
    left: usize,
    failure: Option<Error>,
}

impl Randomness {
    const AT_ONCE: usize = 4096;

    fn take(&mut self, len: usize) -> Result<&[u8], Status> {
        if self.left < len {
            self.bytes.resize(Self::AT_ONCE, 0);
            fill_random(&mut self.bytes).map_err(|error| {
                self.failure = Some(error.into());
                Status::Failed
            })?;
            self.left = Self::AT_ONCE;
        }
        self.left -= len;
        Ok(&self.bytes[self.left..][..len])
    }
}

/// Copies any numbers, each of `len` bytes, and any statuses back to each part, and sums the numbers.
/// A failure found while packing takes precedence.
pub(super) fn unpack(
    parts: &mut [Part<'_>],
    (mut numbers, len): (&[u8], usize),
    mut statuses: Option<&[u8]>,
    sum: &mut Checksum,
) {
    for part in parts {
        let (items, counted) = (part.statuses.len(), "the launch had room for every item");
        if let Some(statuses) = &mut statuses {
            take_statuses(part.statuses, statuses.split_off(..items).expect(counted));
        }
        let own = numbers.split_off(..items * len).expect(counted);
        if own.is_empty() {
            continue;
        }
        // An item whose key cannot be read has no value.
        let is_whole = own.len() == part.values.len();
        if is_whole {
            sum.copy(part.values, own);
        }
        for offset in 0..items {
            let (number, is_done) = (&own[offset * len..][..len], part.statuses[offset] == 0);
            match (is_whole, is_done) {
                (true, _) => {}
                (false, true) => sum.copy(part.value(offset), number),
                (false, false) => sum.add(number),
            }
            if !is_done {
                part.value(offset).fill(0);
            }
        }
    }
}
