//! What both tiers know of hashing to P-256 by RFC 9380.

use crate::arithmetic::Group;
use crate::{Error, Hash};

/// The bytes that are reduced to one element of the field.
const ELEMENT_LEN: u16 = 48;

/// A suite, with a domain separation tag.
pub struct Hashing<'a> {
    /// The tag, as the caller gave it.
    pub domain: &'a [u8],
    /// Whether it is `hash_to_curve`, and not `encode_to_curve`.
    pub is_uniform: bool,
    short_domain: Vec<u8>,
}

impl<'a> Hashing<'a> {
    /// Fails if the group has no suite here, or the tag is empty.
    pub fn new(group: Group, domain: &'a [u8], is_uniform: bool) -> Result<Self, Error> {
        if group != Group::P256 {
            return Err(Error::Unsupported(format!("hashing is to p256 only, not to {group}")));
        }
        let short_domain = match domain.len() {
            0 => return Err(Error::InvalidBatch("the domain separation tag is empty".into())),
            1..=255 => domain.to_vec(),
            _ => sha256(&[b"H2C-OVERSIZE-DST-", domain]),
        };
        Ok(Self { domain, is_uniform, short_domain })
    }

    /// The tag, or the digest that stands for one of over 255 bytes.
    pub fn short_domain(&self) -> &[u8] {
        &self.short_domain
    }

    /// b_0 of `expand_message_xmd`: all that the later steps need of a message.
    pub fn first_digest(&self, message: &[u8]) -> Vec<u8> {
        let len = (ELEMENT_LEN << u8::from(self.is_uniform)).to_be_bytes();
        let domain = self.short_domain();
        sha256(&[&[0; 64], message, &len, &[0], domain, &[domain.len() as u8]])
    }
}

fn sha256(pieces: &[&[u8]]) -> Vec<u8> {
    let mut hasher = Hash::Sha256.hasher().expect("it is a hash");
    pieces.iter().for_each(|piece| hasher.update(piece));
    hasher.finish()
}
