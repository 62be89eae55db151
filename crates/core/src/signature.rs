//! The encodings of a pair of integers.

use der::asn1::UintRef;
use der::{Decode, Encode, Sequence};

use crate::names::named_enum;
use crate::{Column, MAX_WIDTH, Status};

named_enum! {
    /// How a signature's two integers are written.
    #[derive(Default)]
    SignatureFormat: u8, "signature format" {
        /// r then s, big-endian, each of the curve's width (IEEE P1363, JWS). EC-KCDSA's r is no
        /// longer than its hash.
        #[default]
        Fixed = 0, "fixed";
        /// Strict ASN.1 DER, as in X.509 and OpenSSL.
        Der = 1, "der";
        /// As `Fixed`, then one byte: the recovery id, from 0 to 3, where the scheme recovers. To
        /// verify, the id must be right too.
        Recoverable = 2, "recoverable";
        /// As `Fixed`, with the recovery id in the top bit of s, which is low (EIP-2098).
        Eip2098 = 3, "eip2098";
    }
}

#[derive(Sequence)]
struct Pair<'a> {
    r: UintRef<'a>,
    s: UintRef<'a>,
}

impl SignatureFormat {
    /// Whether it holds a recovery id, which a tier then takes or gives as a last byte.
    #[doc(hidden)]
    pub const fn has_recovery_id(self) -> bool {
        matches!(self, Self::Recoverable | Self::Eip2098)
    }

    /// Writes two big-endian integers to the halves of `fixed`. They may lack leading zeros, or have
    /// more. Fails if one is too wide.
    #[doc(hidden)]
    pub fn join(r: &[u8], s: &[u8], fixed: &mut [u8]) -> Result<(), Status> {
        let (first, second) = fixed.split_at_mut(fixed.len() / 2);
        for (half, integer) in [(first, r), (second, s)] {
            let digits = &integer[integer.iter().take_while(|byte| **byte == 0).count()..];
            let start = half.len().checked_sub(digits.len()).ok_or(Status::MalformedSignature)?;
            half[..start].fill(0);
            half[start..].copy_from_slice(digits);
        }
        Ok(())
    }

    /// Writes `signature` to `fixed` as a tier takes it, with `width` bytes for s. An integer that
    /// is too wide cannot be right, and is written as zero.
    #[doc(hidden)]
    pub fn decode(self, signature: &[u8], fixed: &mut [u8], width: usize) -> Result<(), Status> {
        match self {
            Self::Der => {
                let pair = Pair::from_der(signature).map_err(|_| Status::MalformedSignature)?;
                fixed.fill(0);
                let (r, s) = fixed.split_at_mut(fixed.len() - width);
                for (half, integer) in [(r, pair.r), (s, pair.s)] {
                    if let Some(start) = half.len().checked_sub(integer.as_bytes().len()) {
                        half[start..].copy_from_slice(integer.as_bytes());
                    }
                }
            }
            Self::Eip2098 if signature.len() == 2 * width && fixed.len() == 2 * width + 1 => {
                fixed[..2 * width].copy_from_slice(signature);
                fixed[2 * width] = signature[width] >> 7;
                fixed[width] &= 0x7f;
            }
            Self::Eip2098 => return Err(Status::MalformedSignature),
            _ if signature.len() == fixed.len() => fixed.copy_from_slice(signature),
            _ => return Err(Status::MalformedSignature),
        }
        Ok(())
    }

    /// Converts a tier's fixed-width signatures to this format. In DER, a failed item's value is
    /// empty.
    #[doc(hidden)]
    pub fn encode(self, fixed: Column, statuses: &[u8], width: usize) -> Column {
        if self == Self::Eip2098 {
            return compact(&fixed, width);
        } else if self != Self::Der {
            return fixed;
        }
        let mut bytes = Vec::with_capacity(fixed.as_bytes().len() + 8 * fixed.len());
        let mut offsets = Vec::with_capacity(fixed.len() + 1);
        offsets.push(0);
        let mut buffer = [0; 2 * MAX_WIDTH + 9];
        for (signature, status) in fixed.iter().zip(statuses) {
            if *status == Status::Ok.code() {
                let der = to_der(signature, width, &mut buffer).expect("the buffer fits any pair");
                bytes.extend_from_slice(der);
            }
            offsets.push(bytes.len());
        }
        Column::from_offsets(offsets, bytes.into())
    }
}

/// A recovery id of 2 or 3 would not fit, but on secp256k1 one signature in 2^127 has it.
fn compact(recoverable: &Column, width: usize) -> Column {
    let mut bytes = Vec::with_capacity(2 * width * recoverable.len());
    for signature in recoverable.iter() {
        let start = bytes.len();
        bytes.extend_from_slice(&signature[..2 * width]);
        bytes[start + width] |= signature[2 * width] << 7;
    }
    Column::uniform(recoverable.len(), 2 * width, bytes.into())
}

fn to_der<'a>(fixed: &[u8], width: usize, buffer: &'a mut [u8]) -> der::Result<&'a [u8]> {
    let (r, s) = fixed.split_at(fixed.len() - width);
    Pair { r: UintRef::new(r)?, s: UintRef::new(s)? }.encode_to_slice(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(der: &str) -> Result<[u8; 4], Status> {
        let mut fixed = [0xee; 4];
        SignatureFormat::Der.decode(&hex::decode(der).unwrap(), &mut fixed, 2).map(|()| fixed)
    }

    #[test]
    fn der_is_minimal_both_ways() {
        let der = SignatureFormat::Der.encode(vec![[0, 1, 0x80, 0], [9; 4]].into(), &[0, 6], 2);
        assert_eq!(hex::encode(der.get(0).unwrap()), "30080201010203008000");
        assert_eq!(der.get(1), Some(&[][..]));
        assert_eq!(decode("30080201010203008000"), Ok([0, 1, 0x80, 0]));
    }

    #[test]
    fn the_compact_form_has_the_recovery_id_in_the_top_bit_of_s() {
        let (format, mut fixed) = (SignatureFormat::Eip2098, [0xee; 5]);
        let both = format.encode(vec![[1, 2, 3, 4, 0], [1, 2, 3, 4, 1]].into(), &[0, 0], 2);
        assert_eq!(both.as_bytes(), [1, 2, 3, 4, 1, 2, 0x83, 4]);
        format.decode(&[1, 2, 0x83, 4], &mut fixed, 2).unwrap();
        assert_eq!(fixed, [1, 2, 3, 4, 1]);
        assert_eq!(format.decode(&[1, 2, 3, 4, 1], &mut fixed, 2), Err(Status::MalformedSignature));
    }

    #[test]
    fn a_wide_integer_is_not_cut_to_fit() {
        assert_eq!(decode("30080203010005020107"), Ok([0, 0, 0, 7]));
    }

    #[test]
    fn anything_but_der_is_malformed() {
        for (ber, what) in [
            ("308106020101020102", "long length"),
            ("30800201010201020000", "indefinite length"),
            ("300702020001020102", "leading zero"),
            ("3006020181020102", "negative"),
            ("300602010102010200", "bytes after"),
            ("3009020101020102020103", "a third integer"),
            ("30050200020102", "empty integer"),
            ("3006020101", "cut short"),
            ("", "nothing"),
        ] {
            assert_eq!(decode(ber), Err(Status::MalformedSignature), "{what}");
        }
    }
}
