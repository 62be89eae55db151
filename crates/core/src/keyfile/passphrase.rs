//! A file's passphrase, and the limit on the work of hashing it.

use std::cell::Cell;

use zeroize::Zeroizing;

use super::refusals::invalid;
use crate::Error;

/// What one file may ask for in all, in rounds of PBKDF2.
pub(super) const MOST_ROUNDS: u64 = 20_000_000;
const MOST_SCRYPT_BYTES: u128 = 1 << 30;
const MOST_BCRYPT_ROUNDS: u64 = 2000;

pub(super) struct Passphrase<'a> {
    given: Option<&'a [u8]>,
    rounds_left: Cell<u64>,
}

/// Work, in rounds of PBKDF2. The limit of each other function counts as [`MOST_ROUNDS`].
#[derive(Clone, Copy)]
pub(super) struct Cost(pub u64);

impl<'a> Passphrase<'a> {
    pub fn new(given: Option<&'a [u8]>, rounds: u64) -> Self {
        Self { given, rounds_left: rounds.into() }
    }

    pub fn is_given(&self) -> bool {
        self.given.is_some()
    }

    /// Fails if this much work is more than the file may still ask for.
    pub fn check(&self, Cost(rounds): Cost) -> Result<(), Error> {
        match rounds <= self.rounds_left.get() {
            true => Ok(()),
            // This reader opens no encrypted file, whatever its cost.
            false if !self.is_given() && self.rounds_left.get() == 0 => {
                Err(Error::PassphraseNeeded)
            }
            false => Err(invalid(
                "the cost of hashing the key's passphrase is over the limit: 20 million rounds of \
                 PBKDF2, 1 GiB for scrypt (128 * N * r * p), or 2,000 rounds of bcrypt",
            )),
        }
    }

    /// The passphrase, for this much work. The cost is judged first, so that nobody is asked for a
    /// passphrase in vain.
    pub fn spend(&self, cost: Cost) -> Result<&'a [u8], Error> {
        self.check(cost)?;
        self.rounds_left.set(self.rounds_left.get() - cost.0);
        self.given.ok_or(Error::PassphraseNeeded)
    }
}

impl Cost {
    pub fn of_scrypt(n: u64, r: u32, p: u32) -> Self {
        // With a tiny N, the buffers and the PBKDF2 around the mixing are most of the cost.
        let bytes = (128 * u128::from(r) * u128::from(p)).saturating_mul(n.max(64).into());
        let rounds = bytes.saturating_mul(MOST_ROUNDS.into()).div_ceil(MOST_SCRYPT_BYTES);
        Self(rounds.try_into().unwrap_or(u64::MAX))
    }

    pub fn of_bcrypt(rounds: u32) -> Self {
        Self(u64::from(rounds) * (MOST_ROUNDS / MOST_BCRYPT_ROUNDS))
    }
}

/// A passphrase as PKCS#12 hashes it: UTF-16BE with a final zero. As in OpenSSL, bytes that are not
/// UTF-8 count as Latin-1.
pub(super) fn wide(passphrase: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut wide = Zeroizing::new(Vec::with_capacity(2 * passphrase.len() + 2));
    match str::from_utf8(passphrase) {
        Ok(text) => wide.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        Err(_) => wide.extend(passphrase.iter().flat_map(|byte| [0, *byte])),
    }
    wide.extend([0, 0]);
    wide
}
