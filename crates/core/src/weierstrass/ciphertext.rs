//! The layouts of an SM2 ciphertext: a point C1, the masked message C2, and the hash C3.

use der::asn1::{OctetStringRef, UintRef};
use der::{Decode, Encode, Sequence};

use crate::names::named_enum;
use crate::{Column, Curve, Status};

const WIDTH: usize = 32;
const POINT_LEN: usize = 1 + 2 * WIDTH;
const HASH_LEN: usize = 32;

/// What a tier's ciphertexts, which are [`CiphertextFormat::C1c3c2`], add to their plaintexts.
pub(crate) const OVERHEAD: usize = POINT_LEN + HASH_LEN;

named_enum! {
    /// How the parts of an SM2 ciphertext are laid out.
    #[derive(Default)]
    CiphertextFormat: u8, "ciphertext format" {
        /// The point, the hash, the masked message: GB/T 32918.4. The point is written
        /// uncompressed, with its leading 04, and may be read compressed.
        #[default]
        C1c3c2 = 0, "c1c3c2";
        /// Strict ASN.1 DER, as in GM/T 0009 and OpenSSL.
        Der = 1, "der";
        /// The older order, with the hash last.
        C1c2c3 = 2, "c1c2c3";
        /// `C1c3c2` without the leading 04.
        BareC1c3c2 = 3, "bare-c1c3c2";
        /// `C1c2c3` without the leading 04.
        BareC1c2c3 = 4, "bare-c1c2c3";
    }
}

/// The parts of a well-formed ciphertext.
#[derive(Clone, Copy)]
pub struct Ciphertext<'a> {
    point: [u8; POINT_LEN],
    /// C3.
    pub hash: &'a [u8],
    /// C2, which is not empty.
    pub masked: &'a [u8],
}

#[derive(Sequence)]
struct Der<'a> {
    x: UintRef<'a>,
    y: UintRef<'a>,
    hash: &'a OctetStringRef,
    masked: &'a OctetStringRef,
}

impl Ciphertext<'_> {
    /// C1: well encoded, but perhaps off the curve.
    pub fn point(&self) -> &[u8] {
        &self.point[..if self.point[0] == 4 { POINT_LEN } else { 1 + WIDTH }]
    }
}

impl CiphertextFormat {
    /// Reads a ciphertext in the first layout that gives a point of the curve. The hash is taken to
    /// come last only if that is `named`, since nothing but decrypting would show it.
    #[doc(hidden)]
    pub fn detect<'a>(
        named: Option<Self>,
        curve: &Curve,
        bytes: &'a [u8],
    ) -> Option<Ciphertext<'a>> {
        let formats = match named {
            None => &[Self::Der, Self::BareC1c3c2, Self::C1c3c2][..],
            Some(Self::C1c3c2) => &[Self::BareC1c3c2, Self::C1c3c2],
            Some(Self::C1c2c3) => &[Self::BareC1c2c3, Self::C1c2c3],
            Some(ref format) => std::slice::from_ref(format),
        };
        let mut readings = formats.iter().filter_map(|format| format.decode(bytes));
        readings.find(|parts| curve.decompress(parts.point()).is_some())
    }

    #[doc(hidden)]
    pub fn decode(self, bytes: &[u8]) -> Option<Ciphertext<'_>> {
        let mut point = [0; POINT_LEN];
        point[0] = 4;
        let (hash, masked) = if self == Self::Der {
            let der = Der::from_der(bytes).ok()?;
            for (slot, integer) in point[1..].chunks_mut(WIDTH).zip([der.x, der.y]) {
                let digits = integer.as_bytes();
                slot[WIDTH.checked_sub(digits.len())?..].copy_from_slice(digits);
            }
            (der.hash.as_bytes(), der.masked.as_bytes())
        } else {
            let span = match (self.is_bare(), bytes.first()?) {
                (true, _) => 1..POINT_LEN,
                (false, 4) => 0..POINT_LEN,
                (false, 2 | 3) => 0..1 + WIDTH,
                _ => return None,
            };
            let (first, rest) = bytes.split_at_checked(span.len())?;
            point[span].copy_from_slice(first);
            let masked_len = rest.len().checked_sub(HASH_LEN)?;
            match self.has_hash_last() {
                true => (&rest[masked_len..], &rest[..masked_len]),
                false => rest.split_at(HASH_LEN),
            }
        };
        (hash.len() == HASH_LEN && !masked.is_empty()).then_some(Ciphertext { point, hash, masked })
    }

    /// Rewrites a tier's ciphertexts. Failed items have none.
    #[doc(hidden)]
    pub fn encode(self, ciphertexts: Column, statuses: &[u8]) -> Column {
        if self == Self::C1c3c2 && statuses.iter().all(|status| *status == Status::Ok.code()) {
            return ciphertexts;
        }
        let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
        for (ciphertext, status) in ciphertexts.iter().zip(statuses) {
            if *status == Status::Ok.code() {
                self.write(ciphertext, &mut bytes).expect("no plaintext is too long for DER");
            }
            offsets.push(bytes.len());
        }
        Column::from_offsets(offsets, bytes.into())
    }

    fn write(self, ciphertext: &[u8], out: &mut Vec<u8>) -> der::Result<()> {
        let (point, rest) = ciphertext.split_at(POINT_LEN);
        let (hash, masked) = rest.split_at(HASH_LEN);
        if self == Self::Der {
            let (x, y) = (UintRef::new(&point[1..=WIDTH])?, UintRef::new(&point[1 + WIDTH..])?);
            let (hash, masked) = (OctetStringRef::new(hash)?, OctetStringRef::new(masked)?);
            out.extend(Der { x, y, hash, masked }.to_der()?);
        } else {
            out.extend(&point[usize::from(self.is_bare())..]);
            let order = if self.has_hash_last() { [masked, hash] } else { [hash, masked] };
            order.iter().for_each(|part| out.extend(*part));
        }
        Ok(())
    }

    fn is_bare(self) -> bool {
        matches!(self, Self::BareC1c3c2 | Self::BareC1c2c3)
    }

    fn has_hash_last(self) -> bool {
        matches!(self, Self::C1c2c3 | Self::BareC1c2c3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_reads_back_and_nothing_shorter_does() {
        // x has leading zeros, and y a leading one bit.
        let point = [&[4, 0, 0][..], &[7; 30], &[0x80; 32]].concat();
        let whole = [&point[..], &[3; 32], &[2]].concat();
        for format in CiphertextFormat::ALL {
            let encoded = format.encode([&whole, &whole].into_iter().collect(), &[0, 3]);
            let bytes = encoded.item(0);
            let read = format.decode(bytes).unwrap();
            assert_eq!([read.point(), read.hash, read.masked].concat(), whole, "{format}");
            assert!((0..bytes.len()).all(|len| format.decode(&bytes[..len]).is_none()));
            assert!(encoded.item(1).is_empty());
        }
    }
}
