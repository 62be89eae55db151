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
use crate::staging::{Staging, fail};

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
    let indices = pack_keys(staging, kind, parts, launch);
    let keys = launch.keys as usize;
    let (exponentiation, by_key) =
        choice.filter(|_| keys > 0).map(|choice| choice.make(&indices, keys)).unzip();
    let indices = [indices, by_key.unwrap_or_default()].concat();
    let (address, column) = staging.column(indices.len() * size_of::<u32>());
    launch.key_indices = address;
    column.as_chunks_mut().0.iter_mut().zip(indices).for_each(|(slot, i)| *slot = i.to_ne_bytes());

    if (kind.scheme, kind.operation) == (Scheme::RsaPkcs1, Operation::Verify) {
        let (address, column) = staging.column(len - digest_len);
        launch.padding = address;
        padding::lay_pkcs1(hash, column);
    }
    if matches!(kind.operation, Operation::Verify | Operation::Decrypt) {
        pack_padded(staging, kind, parts, launch);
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

/// Lays out each distinct key once, and returns the index of each item's.
fn pack_keys(
    staging: &mut Staging<'_>,
    kind: Kind,
    parts: &mut [Part<'_>],
    launch: &mut Launch,
) -> Vec<u32> {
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
    for (slot, key) in column.chunks_mut(EXPONENT_BYTES + len).zip(&keys) {
        let (key, (start, end)) =
            (key.public_key().rsa().expect(sorted), slot.split_at_mut(EXPONENT_BYTES));
        start.copy_from_slice(&u128::from(key.exponent()).to_le_bytes());
        put_reversed(end, key.modulus());
        launch.exponents |= key.exponent();
    }
    indices
}

fn put_reversed(slot: &mut [u8], number: &[u8]) {
    slot.copy_from_slice(number);
    slot.reverse();
}

/// Lays out signatures or ciphertexts, after what their paddings are checked against.
fn pack_padded(staging: &mut Staging<'_>, kind: Kind, parts: &mut [Part<'_>], launch: &mut Launch) {
    let (len, mut numbers) = (4 * launch.limbs as usize, vec![&[][..]; launch.items as usize]);
    let salt_bytes = if kind.scheme == Scheme::RsaPss { size_of::<u32>() } else { 0 };
    let (width, buffer) = (salt_bytes + launch.digest_length as usize, &mut [0; 64]);
    launch.inputs =
        fill_column(staging, parts, (width, false), |(work, index), key, (place, slot)| {
            let (salt, digest) = slot.split_at_mut(salt_bytes);
            digest.copy_from_slice(work.rsa_digest(index, buffer)?);
            let number = work.rsa_number(index, key)?;
            // That has compared its first bytes. The numbers mostly follow each other.
            bulk::prefetch(number.as_ptr().wrapping_add(16 * len), 1);
            let salt_len = work.salt_len(key)?.map_or(ANY_SALT, |len| len as u32);
            salt.copy_from_slice(&salt_len.to_ne_bytes()[..salt_bytes]);
            numbers[place] = number;
            Ok(())
        });
    launch.numbers = staging.filled_column((numbers.len() * len, false), |column, sum| {
        copying::gather(column, len, &numbers, sum)
    });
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
    statuses: Option<&[u8]>,
    sum: &mut Checksum,
) {
    let mut statuses = statuses.into_iter().flatten();
    for part in parts {
        let own = numbers.split_off(..part.statuses.len() * len).expect("each item has a number");
        // An item whose key cannot be read has no value.
        let is_whole = own.len() == part.values.len();
        if is_whole {
            sum.copy(part.values, own);
        }
        for offset in 0..part.statuses.len() {
            let (status, device) = (part.statuses[offset], statuses.next().unwrap_or(&0));
            part.statuses[offset] = if status == 0 { *device } else { status };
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
