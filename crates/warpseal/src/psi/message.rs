//! The bytes that the parties exchange and keep, as docs/psi.md lays them out.

use warpseal_core::{Error, Hash};

use super::{Reveal, Rule};

pub(super) const POINT_LEN: usize = 33;

/// Compressed, as in SEC 1.
pub(super) type Point = [u8; POINT_LEN];

/// The first half of a point's x. Of 2^32 items a side, two differing ones match once in 2^64 runs.
pub(super) type Tag = [u8; 16];

/// A random id that ties a request to its response and its secret.
pub(super) type Run = [u8; 16];

const MAGIC: &[u8] = b"warpseal psi\0";
const CHECKSUM_LEN: usize = 32;

/// The version of every file but a request that names a rule. A request of it means `Rule::Exact`.
const FIRST_VERSION: u8 = 1;

/// The version of a request that names a rule. A reader that knows no rules refuses it.
const VERSION_WITH_RULE: u8 = 2;

/// How a request names `Rule::Text`.
const TEXT_RULE: &[u8] = &[1];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Request = 1,
    Response = 2,
    Secret = 3,
}

pub(super) struct Request<'a> {
    pub run: Run,
    pub rule: Rule,
    pub points: &'a [Point],
}

pub(super) struct Response<'a> {
    pub run: Run,
    pub reveal: Reveal,
    pub tags: &'a [Tag],
    pub points: &'a [Point],
}

pub(super) fn compressed(uncompressed: &[u8]) -> Point {
    let mut point = [0; POINT_LEN];
    point.copy_from_slice(&uncompressed[..POINT_LEN]);
    point[0] = 2 | uncompressed[uncompressed.len() - 1] & 1;
    point
}

pub(super) fn tag(point: &Point) -> &Tag {
    point[1..].first_chunk().expect("a point is longer than a tag")
}

impl Rule {
    /// The rule that a request names.
    pub fn of_request(request: &[u8]) -> Result<Self, Error> {
        Ok(Request::decode(request)?.rule)
    }
}

impl<'a> Request<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let (kind, points) = (Kind::Request, self.points.as_flattened());
        match self.rule {
            Rule::Exact => kind.seal(&self.run, &[points]),
            Rule::Text => kind.seal_as(VERSION_WITH_RULE, &self.run, &[TEXT_RULE, points]),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let kind = Kind::Request;
        if bytes.get(MAGIC.len()) != Some(&VERSION_WITH_RULE) {
            let (run, [points]) = kind.open(bytes)?;
            return Ok(Self { run, rule: Rule::Exact, points: kind.items(points)? });
        }
        match kind.open(bytes)? {
            (run, [TEXT_RULE, points]) => {
                Ok(Self { run, rule: Rule::Text, points: kind.items(points)? })
            }
            _ => Err(kind.refused("names an unknown rule, and needs a newer Warpseal")),
        }
    }
}

impl<'a> Response<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let reveal = [u8::from(self.reveal == Reveal::Size)];
        let parts = [&reveal, self.tags.as_flattened(), self.points.as_flattened()];
        Kind::Response.seal(&self.run, &parts)
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let (kind, (run, [reveal, tags, points])) = (Kind::Response, Kind::Response.open(bytes)?);
        let reveal = match reveal {
            [0] => Reveal::Items,
            [1] => Reveal::Size,
            _ => return Err(kind.malformed()),
        };
        Ok(Self { run, reveal, tags: kind.items(tags)?, points: kind.items(points)? })
    }
}

impl Kind {
    pub fn seal(self, run: &Run, parts: &[&[u8]]) -> Vec<u8> {
        self.seal_as(FIRST_VERSION, run, parts)
    }

    /// Encodes the header, the length-prefixed parts and a checksum. It allocates once, so that no
    /// reallocation leaves a copy of a secret behind.
    fn seal_as(self, version: u8, run: &Run, parts: &[&[u8]]) -> Vec<u8> {
        let header = [MAGIC, &[version, self as u8], run].concat();
        let len: usize = parts.iter().map(|part| size_of::<u64>() + part.len()).sum();
        let mut bytes = Vec::with_capacity(header.len() + len + CHECKSUM_LEN);
        bytes.extend(header);
        for part in parts {
            bytes.extend((part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        bytes.extend(checksum(&bytes));
        bytes
    }

    pub fn open<const PARTS: usize>(self, bytes: &[u8]) -> Result<(Run, [&[u8]; PARTS]), Error> {
        let Some([version, kind, ..]) = bytes.strip_prefix(MAGIC) else {
            return Err(self.refused("was not made by warpseal psi"));
        };
        let newest = if *kind == Self::Request as u8 { VERSION_WITH_RULE } else { FIRST_VERSION };
        if !(FIRST_VERSION..=newest).contains(version) {
            return Err(self.refused(&format!("has version {version}, and needs a newer Warpseal")));
        }
        let known = [Self::Request, Self::Response, Self::Secret];
        match known.into_iter().find(|known| *known as u8 == *kind) {
            Some(found) if found == self => {}
            Some(found) => return Err(self.refused(&format!("is a {}", found.name()))),
            None => return Err(self.malformed()),
        }
        let sealed = bytes.split_last_chunk::<CHECKSUM_LEN>();
        let Some((content, _)) = sealed.filter(|(content, due)| checksum(content) == **due) else {
            return Err(self.refused("is damaged or cut short"));
        };

        let read = || {
            let (run, mut rest) = content.get(MAGIC.len() + 2..)?.split_first_chunk()?;
            let mut parts = [&[][..]; PARTS];
            for part in &mut parts {
                let (len, after) = rest.split_first_chunk()?;
                (*part, rest) = after.split_at_checked(u64::from_le_bytes(*len) as usize)?;
            }
            rest.is_empty().then_some((*run, parts))
        };
        read().ok_or_else(|| self.malformed())
    }

    pub fn items<const LEN: usize>(self, part: &[u8]) -> Result<&[[u8; LEN]], Error> {
        match part.as_chunks() {
            (items, []) => Ok(items),
            _ => Err(self.malformed()),
        }
    }

    pub fn malformed(self) -> Error {
        self.refused("is malformed")
    }

    fn refused(self, why: &str) -> Error {
        Error::InvalidExchange(format!("what was given as the {} {why}", self.name()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Response => "response",
            Self::Secret => "secret",
        }
    }
}

fn checksum(bytes: &[u8]) -> Vec<u8> {
    Hash::Sha256.digest(bytes).expect("it is a hash")
}
