//! Finds what a raw signed transaction has signed, and its signature. It allocates nothing.

use alloy_rlp::{Decodable, EMPTY_STRING_CODE, Encodable, Header};
use hex_literal::hex;
use sha3::{Digest, Keccak256};

use Shape::{Bytes, Fixed, Integer, List, Recipient, Tuple};

use crate::SignatureFormat;

/// Half the order of secp256k1, rounded down.
const HIGHEST_S: [u8; 32] =
    hex!("7fffffffffffffffffffffffffffffff5d576e7357a4501ddfe92f46681b20a0");

/// The signed fields of each type, by EIP-2930, EIP-1559, EIP-4844 and EIP-7702. v, r and s follow.
const LEGACY: &[Shape] = &[Integer, Integer, Integer, Recipient, Integer, Bytes];
const TYPES: [&[Shape]; 4] = [
    &[Integer, Integer, Integer, Integer, Recipient, Integer, Bytes, ACCESSES],
    &[Integer, Integer, Integer, Integer, Integer, Recipient, Integer, Bytes, ACCESSES],
    &[
        Integer, Integer, Integer, Integer, Integer, ADDRESS, Integer, Bytes, ACCESSES, Integer,
        HASHES,
    ],
    &[Integer, Integer, Integer, Integer, Integer, ADDRESS, Integer, Bytes, ACCESSES, DELEGATIONS],
];
const BLOB_TYPE: u8 = 3;

const ADDRESS: Shape = Fixed(20);
const HASHES: Shape = List(&Fixed(32));
const ACCESSES: Shape = List(&Tuple(&[ADDRESS, HASHES]));
const DELEGATIONS: Shape = List(&Tuple(&[Integer, ADDRESS, Integer, Integer, Integer, Integer]));

/// What [`Batch::recover`](crate::Batch::recover) needs of a transaction to find its sender.
///
/// Only the encoding is checked: not the chain, the fees, the blobs, or the signatures in an
/// authorization list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EthereumTransaction {
    /// The digest that was signed, by [`Hash::Keccak256`](crate::Hash::Keccak256). It is not the
    /// transaction's id.
    pub signing_hash: [u8; 32],
    /// The signature, as [`SignatureFormat::Recoverable`].
    pub signature: [u8; 65],
}

/// Why bytes are no signed transaction. The text follows the word "transaction".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// They are as long as a transaction's id.
    #[error("has 32 bytes, like an id; the raw signed transaction is needed")]
    Id,
    /// The first byte names no type that Ethereum has.
    #[error("has the type {0:#04x}, and only legacy ones and the types 1 to 4 are known")]
    UnknownType(u8),
    /// The RLP is damaged or not minimal, or its fields are not those of the type.
    #[error("is cut short, has bytes to spare, or is not the canonical RLP of its type")]
    Malformed,
    /// It has no signature.
    #[error("is not signed")]
    Unsigned,
    /// Its v is not one that its type has.
    #[error("has a v that its type does not allow")]
    WrongV,
    /// Anyone can make such a signature from a valid one, and so give the transaction another id.
    #[error("has a high s, which Ethereum refuses (EIP-2)")]
    HighS,
}

#[derive(Clone, Copy)]
enum Shape {
    /// Up to 256 bits, with no leading zero.
    Integer,
    Bytes,
    Fixed(usize),
    /// An address, or nothing to create a contract.
    Recipient,
    List(&'static Shape),
    Tuple(&'static [Shape]),
}

type Result<T> = std::result::Result<T, TransactionError>;

impl EthereumTransaction {
    /// Reads a transaction as `eth_sendRawTransaction` takes it: legacy, with or without EIP-155's
    /// chain id, or of the types 1 to 4. One of type 3 may come with its blobs.
    pub fn parse(raw: &[u8]) -> Result<Self> {
        let (prefix, shapes) = match *raw {
            _ if raw.len() == 32 => return Err(TransactionError::Id),
            [kind @ 1..=4, ..] => (&raw[..1], TYPES[usize::from(kind) - 1]),
            [kind @ ..0x80, ..] => return Err(TransactionError::UnknownType(kind)),
            _ => (&raw[..0], LEGACY),
        };
        let mut after = &raw[prefix.len()..];
        let mut fields = Header::decode_bytes(&mut after, true)?;
        ensure(after.is_empty())?;
        if prefix == [BLOB_TYPE] && is_list(fields) {
            fields = without_blobs(fields)?;
        }
        let mut rest = fields;
        shapes.iter().try_for_each(|shape| shape.skip(&mut rest))?;
        let signed = &fields[..fields.len() - rest.len()];
        if rest.is_empty() {
            return Err(TransactionError::Unsigned);
        }
        let (v, r, s) = (u128::decode(&mut rest)?, integer(&mut rest)?, integer(&mut rest)?);
        ensure(rest.is_empty())?;
        let (id, chain) = match (v, prefix.is_empty()) {
            _ if r.is_empty() && s.is_empty() => return Err(TransactionError::Unsigned),
            (0 | 1, false) => (v, None),
            (27 | 28, true) => (v - 27, None),
            (35.., true) => ((v - 35) % 2, Some((v - 35) / 2)),
            _ => return Err(TransactionError::WrongV),
        };
        let mut signature = [id as u8; 65];
        ensure(SignatureFormat::join(r, s, &mut signature[..64]).is_ok())?;
        if signature[32..64] > HIGHEST_S[..] {
            return Err(TransactionError::HighS);
        }
        Ok(Self { signing_hash: signing_hash(prefix, signed, chain), signature })
    }
}

impl Shape {
    /// Moves `rlp` past one item of this shape. It recurses no deeper than the shape does.
    fn skip(self, rlp: &mut &[u8]) -> Result<()> {
        match self {
            Integer => integer(rlp).map(drop),
            Bytes => Ok(Header::decode_bytes(rlp, false).map(drop)?),
            Fixed(len) => ensure(Header::decode_bytes(rlp, false)?.len() == len),
            Recipient => ensure(matches!(Header::decode_bytes(rlp, false)?.len(), 0 | 20)),
            List(shape) => {
                let mut items = Header::decode_bytes(rlp, true)?;
                while !items.is_empty() {
                    shape.skip(&mut items)?;
                }
                Ok(())
            }
            Tuple(shapes) => {
                let mut items = Header::decode_bytes(rlp, true)?;
                shapes.iter().try_for_each(|shape| shape.skip(&mut items))?;
                ensure(items.is_empty())
            }
        }
    }
}

impl From<alloy_rlp::Error> for TransactionError {
    fn from(_: alloy_rlp::Error) -> Self {
        Self::Malformed
    }
}

/// The transaction's own fields, which the network's form follows with a version (since EIP-7594),
/// the blobs, their commitments and their proofs.
fn without_blobs(mut wrapper: &[u8]) -> Result<&[u8]> {
    let fields = Header::decode_bytes(&mut wrapper, true)?;
    if !is_list(wrapper) {
        integer(&mut wrapper)?;
    }
    [List(&Bytes), List(&Fixed(48)), List(&Fixed(48))]
        .iter()
        .try_for_each(|shape| shape.skip(&mut wrapper))?;
    ensure(wrapper.is_empty()).map(|()| fields)
}

/// Hashes the type, and the signed fields as a list. EIP-155 adds the chain's id and two zeros.
fn signing_hash(prefix: &[u8], fields: &[u8], chain: Option<u128>) -> [u8; 32] {
    let (mut head, mut tail) = ([0; 9], [EMPTY_STRING_CODE; 19]);
    let tail_len = chain.map_or(0, |chain| {
        chain.encode(&mut &mut tail[..]);
        chain.length() + 2
    });
    let header = Header { list: true, payload_length: fields.len() + tail_len };
    header.encode(&mut &mut head[..]);
    let mut hasher = Keccak256::new();
    for part in [prefix, &head[..header.length()], fields, &tail[..tail_len]] {
        hasher.update(part);
    }
    hasher.finalize().into()
}

fn integer<'a>(rlp: &mut &'a [u8]) -> Result<&'a [u8]> {
    let bytes = Header::decode_bytes(rlp, false)?;
    ensure(bytes.len() <= 32 && bytes.first() != Some(&0)).map(|()| bytes)
}

fn is_list(rlp: &[u8]) -> bool {
    rlp.first().is_some_and(|first| *first >= alloy_rlp::EMPTY_LIST_CODE)
}

fn ensure(is_well_formed: bool) -> Result<()> {
    is_well_formed.then_some(()).ok_or(TransactionError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of EIP-155.
    const SIGNED: [u8; 110] = hex!(
        "f86c098504a817c800825208943535353535353535353535353535353535353535880de0b6b3a76400008025"
        "a028ef61340bd939bc2195fe537567866003e1a15d3c71ff63e1590620aa636276"
        "a067cbe9d8997f761aecb703304b3800ccf555c9f3dc64214b297fb1966a3b6d83"
    );

    #[test]
    fn the_example_of_eip_155_has_its_signing_hash() {
        let EthereumTransaction { signing_hash, signature } =
            EthereumTransaction::parse(&SIGNED).unwrap();
        let due = hex!("daf5a779ae972f972197303d7b574746c7ef83eadac0f2791ad23db92e4c8e53");
        assert_eq!(signing_hash, due);
        assert_eq!(signature[..], [&SIGNED[45..77], &SIGNED[78..], &[0]].concat());
    }

    #[test]
    fn the_highest_s_is_half_the_order() {
        let with = |s: &[u8]| EthereumTransaction::parse(&[&SIGNED[..78], s].concat()).err();
        let order = crate::weierstrass::SECP256K1.order;
        let carry = |index: usize| index.checked_sub(1).map_or(0, |above| order[above] << 7);
        let mut s: Vec<_> = (0..32).map(|index| carry(index) | order[index] >> 1).collect();
        assert_eq!(with(&s), None);
        s[31] += 1;
        assert_eq!(with(&s), Some(TransactionError::HighS));
    }

    #[test]
    fn no_part_of_a_transaction_is_one() {
        assert!((0..SIGNED.len()).all(|len| EthereumTransaction::parse(&SIGNED[..len]).is_err()));
        assert!(EthereumTransaction::parse(&[&SIGNED[..], &[0x80]].concat()).is_err());
    }
}
