//! The rows of all families in one table, and the methods of `Scheme` and `KeyType` that read them.

use crate::curves::Curve;
use crate::row::{Algorithm, Family, FamilyRows, Input, KeyRow, LowS, Nonces, SchemeRow};
use crate::{
    Error, Hash, KeyType, Operation, Scheme, Setting, Status, curve25519, lattice, rsa, symmetric,
    weierstrass,
};

pub(crate) const FAMILIES: [&FamilyRows; 5] =
    [&weierstrass::ROWS, &curve25519::ROWS, &rsa::ROWS, &lattice::ROWS, &symmetric::ROWS];

/// Lists the families' `$rows` in the order of `$all`. The build fails if a name has no row.
macro_rules! in_order {
    ($all:expr, $rows:ident, $name:ident) => {{
        let mut table = [&FAMILIES[0].$rows[0]; $all.len()];
        let mut family = 0;
        while family < FAMILIES.len() {
            let mut rows = FAMILIES[family].$rows;
            while let [row, rest @ ..] = rows {
                (table[row.$name as usize], rows) = (row, rest);
            }
            family += 1;
        }
        let mut index = 0;
        while index < table.len() {
            assert!(table[index].$name as usize == index, "a name has no row in any family");
            index += 1;
        }
        table
    }};
}

static SCHEMES: [&SchemeRow; Scheme::ALL.len()] = in_order!(Scheme::ALL, schemes, scheme);
static KEY_TYPES: [&KeyRow; KeyType::ALL.len()] = in_order!(KeyType::ALL, keys, key_type);

impl KeyType {
    #[doc(hidden)]
    #[inline]
    pub const fn row(self) -> &'static KeyRow {
        KEY_TYPES[self as usize]
    }

    #[doc(hidden)]
    #[inline]
    pub const fn curve(self) -> Option<&'static Curve> {
        self.row().curve
    }

    /// Whether a key of type `other` will do where this one is asked for.
    #[doc(hidden)]
    pub fn covers(self, other: Self) -> bool {
        self == other || self == other.row().any_size
    }

    /// The smallest size of this kind of key that can be generated.
    #[doc(hidden)]
    pub fn smallest(self) -> Self {
        let sizes = Self::ALL.iter().copied().filter(|other| self.row().any_size.covers(*other));
        sizes.min_by_key(|other| other.row().bits.unwrap_or(usize::MAX)).unwrap_or(self)
    }

    /// The scheme in which such a key does this, unless another is named.
    pub fn scheme_for(self, operation: Operation) -> Option<Scheme> {
        self.schemes_for(operation).next()
    }

    /// Every scheme in which such a key does this.
    #[doc(hidden)]
    pub fn schemes_for(self, operation: Operation) -> impl Iterator<Item = Scheme> {
        Scheme::ALL.iter().copied().filter(move |it| it.takes(self) && it.offers(operation))
    }
}

impl Scheme {
    #[doc(hidden)]
    #[inline]
    pub const fn row(self) -> &'static SchemeRow {
        SCHEMES[self as usize]
    }

    #[doc(hidden)]
    #[inline]
    pub const fn family(self) -> Family {
        self.key_type().row().family
    }

    #[doc(hidden)]
    #[inline]
    pub const fn algorithm(self) -> Algorithm {
        self.row().algorithm
    }

    #[doc(hidden)]
    #[inline]
    pub const fn curve(self) -> Option<&'static Curve> {
        self.key_type().curve()
    }

    /// The kind of key that it takes.
    #[inline]
    pub const fn key_type(self) -> KeyType {
        self.row().key_type
    }

    /// Whether it takes keys of this type: its own, or for RSA any size.
    pub fn takes(self, key_type: KeyType) -> bool {
        self.key_type().covers(key_type)
    }

    /// The hash that usually goes with it.
    pub const fn default_hash(self) -> Hash {
        self.row().default_hash
    }

    /// What it can do.
    pub const fn operations(self) -> &'static [Operation] {
        self.row().operations
    }

    /// Whether it has this operation.
    pub fn offers(self, operation: Operation) -> bool {
        self.operations().contains(&operation)
    }

    /// As [`offers`](Self::offers), with the reason if it does not.
    #[doc(hidden)]
    pub fn check_operation(self, operation: Operation) -> Result<(), Error> {
        Err(Error::Unsupported(match self.row().why_no_encryption {
            _ if self.offers(operation) => return Ok(()),
            Some(why) if operation.has_ciphertexts() => {
                format!("{self} does not {operation}: {why}")
            }
            _ => format!("{self} has no operation {operation}"),
        }))
    }

    /// Whether its nonces can be computed ahead of time.
    pub const fn can_presign(self) -> bool {
        self.row().can_presign
    }

    /// Whether it can derive its nonces from key and input alone.
    pub const fn can_be_deterministic(self) -> bool {
        !matches!(self.row().nonces, Nonces::Random)
    }

    /// Whether a setting has any meaning in this operation.
    #[doc(hidden)]
    #[inline]
    pub fn has_setting(self, setting: Setting, operation: Operation) -> bool {
        let (row, signs, seals) =
            (self.row(), operation.has_signatures(), operation.has_ciphertexts());
        let has_context = row.context.is_some_and(|it| it.setting == setting && it.lengths.1 > 0);
        match setting {
            Setting::Hash => {
                signs || seals || operation.has_macs() || operation == Operation::PublicKey
            }
            Setting::Sm2Id => has_context && signs,
            Setting::Context => has_context && (signs || seals && self.is_symmetric()),
            Setting::OaepLabel => has_context && seals,
            Setting::SaltLength => row.has_salt && signs,
            Setting::Mgf1Hash => row.has_masks && (signs || seals),
            Setting::CiphertextFormat => row.has_ciphertext_formats && seals,
            Setting::Ed25519Rule => row.has_rules && operation == Operation::Verify,
            Setting::Deterministic => self.can_be_deterministic() && operation == Operation::Sign,
            Setting::LowS => row.low_s != LowS::NoChoice && signs,
            Setting::KeyVersion => true,
        }
    }

    /// Whether this operation binds a context, a user id or a label.
    #[doc(hidden)]
    pub fn has_context(self, operation: Operation) -> bool {
        self.row().context.is_some_and(|context| self.has_setting(context.setting, operation))
    }

    /// Whether it signs [strings](Input::String), and not integers.
    #[doc(hidden)]
    #[inline]
    pub const fn signs_whole_messages(self) -> bool {
        matches!(self.row().input, Input::String)
    }

    /// Whether a digest can only be made with the signer's key, and any context, at hand.
    #[doc(hidden)]
    #[inline]
    pub const fn digest_covers_key(self) -> bool {
        self.row().prefix.is_some()
    }

    /// Whether a message that is signed as it is has a digest all the same, which is ML-DSA's mu.
    #[doc(hidden)]
    #[inline]
    pub const fn has_own_digest(self) -> bool {
        self.signs_whole_messages() && self.digest_covers_key()
    }

    /// Why an item has this status, where the family can say more than the status does.
    #[doc(hidden)]
    pub fn explain(self, status: Status) -> String {
        self.key_type().row().layout.explain(self, status).unwrap_or_else(|| status.to_string())
    }

    /// Whether a signature covers the public key.
    #[doc(hidden)]
    pub const fn hashes_public_key(self) -> bool {
        self.signs_whole_messages() || self.digest_covers_key()
    }

    /// Whether two raw public keys are one, perhaps in two encodings. It does no arithmetic.
    #[doc(hidden)]
    pub fn is_same_key(self, a: &[u8], b: &[u8]) -> bool {
        let (a, b) = (self.raw_public_key(a), self.raw_public_key(b));
        a == b || self.key_type().row().forms.is_same(a, b)
    }

    /// A raw public key as this scheme writes it: for some, only the x of a point.
    #[doc(hidden)]
    pub fn raw_public_key(self, key: &[u8]) -> &[u8] {
        let curve = self.curve().filter(|_| self.row().has_x_only_keys);
        curve.filter(|curve| curve.is_point_encoding(key)).map_or(key, |it| &key[1..=it.width])
    }

    /// The `alg` of JOSE for a key with this default hash, and the hash that it stands for.
    #[doc(hidden)]
    pub fn jose_algorithm(self, hash: Option<Hash>) -> Option<(&'static str, Hash)> {
        let all = self.row().jose;
        all.iter().find(|(_, own)| Some(*own) == hash).or(all.first()).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_row_whose_defaults_it_accepts() {
        let count = |len: fn(&FamilyRows) -> usize| FAMILIES.map(len).iter().sum::<usize>();
        assert_eq!(count(|rows| rows.keys.len()), KeyType::ALL.len());
        assert_eq!(count(|rows| rows.schemes.len()), Scheme::ALL.len());
        for scheme in Scheme::ALL {
            let row = scheme.row();
            let named = row.jose.iter().map(|(_, hash)| hash).chain([&row.default_hash]);
            named.for_each(|hash| assert!(row.hashes.contains(hash), "{scheme}: {hash}"));
        }
    }

    #[test]
    fn a_key_is_the_same_in_each_of_its_encodings_and_no_other() {
        let whole = [&[4][..], &[7; 32], &[9; 32]].concat();
        let [odd, even] = [3, 2].map(|tag| [&[tag][..], &[7; 32]].concat());
        let same =
            |scheme: Scheme| [&odd, &even, &odd[1..]].map(|it| scheme.is_same_key(it, &whole));
        assert_eq!(same(Scheme::EcdsaSecp256k1), [true, false, false]);
        assert_eq!(same(Scheme::Bip340), [true, true, true]);
        assert!(!Scheme::Bip340.is_same_key(&[8; 32], &whole));
    }
}
