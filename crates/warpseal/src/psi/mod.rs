//! Private set intersection: a requester learns which of its items a responder has too.
//!
//! ```
//! use warpseal::psi::{Party, Reveal};
//! use warpseal::{Column, Config, Engine};
//!
//! let engine = Engine::new(Config::default())?;
//! let (requester, responder) = (Party::new(&engine)?, Party::new(&engine)?);
//!
//! let (request, mut secret) = requester.request_text(["Ash@Example.org", "elm@example.org"])?;
//! let theirs = Column::from_iter(["ash@example.org ", "yew@example.org"]);
//! let response = responder.respond(&theirs, &request, Reveal::Items)?;
//! let common = requester.finish(&mut secret, &response)?;
//! assert!(common.items().unwrap().iter().eq([b"Ash@Example.org"]));
//! # Ok::<(), warpseal::Error>(())
//! ```
//!
//! Each party also learns how many distinct items the other has. Both are assumed to follow the
//! steps: nothing stops one from lying about its set, or from putting guesses in it.
//!
//! The requester sends a H(x) for its items, where H hashes to P-256 and a is a fresh secret. The
//! responder, with a fresh b, returns a tag of each b a H(x), and b H(y) for its own items. The
//! requester multiplies those by a, and compares tags.

mod message;
mod order;
mod reveal;
mod rule;
mod secret;

use std::ops::Range;

use warpseal_core::secrecy::declassify;
use warpseal_core::{Column, Error, KeyType, PrivateKey, fill_random};

use self::message::{POINT_LEN, Point, Request, Response, Run, Tag};
use self::order::{Entry, sorted_without_repeats};
pub use self::reveal::Reveal;
pub use self::rule::Rule;
pub use self::secret::Secret;
use crate::arithmetic::{Arithmetic, Group, Points, spread};
use crate::engine::Engine;

const DOMAIN: &[u8] = b"WARPSEAL-PSI-V01-CS01-with-P256_XMD:SHA-256_SSWU_RO_";

/// A set is processed in pieces. That bounds the memory on a GPU, and overlaps copies with kernels.
const PIECE: usize = 1 << 17;
const PIECES_AT_ONCE: usize = 4;

/// Takes either side of any number of intersections.
#[derive(Clone, Debug)]
pub struct Party(Arithmetic);

/// What a requester has learnt.
#[derive(Clone, Debug)]
pub struct Intersection {
    size: usize,
    /// The common items, and where each stood in the requester's set.
    common: Option<(Column, Vec<u32>)>,
    responder_size: usize,
}

impl Party {
    /// A party that computes on this engine.
    pub fn new(engine: &Engine) -> Result<Self, Error> {
        engine.arithmetic(Group::P256).map(Self)
    }

    /// As `new`, on a handle of P-256.
    #[doc(hidden)]
    pub fn on(curve: Arithmetic) -> Self {
        Self(curve)
    }

    /// The first step, for bytes, which are compared by [`Rule::Exact`].
    pub fn request(&self, items: &Column) -> Result<(Vec<u8>, Secret), Error> {
        self.request_with(items, Rule::Exact)
    }

    /// The first step, for strings, which are compared by [`Rule::Text`].
    pub fn request_text(
        &self,
        items: impl IntoIterator<Item: AsRef<str> + AsRef<[u8]>>,
    ) -> Result<(Vec<u8>, Secret), Error> {
        self.request_with(&items.into_iter().collect(), Rule::Text)
    }

    /// The first step. It gives the message for the responder, and what the requester keeps.
    /// Items that are the same by the rule count once.
    pub fn request_with(&self, items: &Column, rule: Rule) -> Result<(Vec<u8>, Secret), Error> {
        let (key, mut run) = (PrivateKey::generate(KeyType::P256)?, Run::default());
        fill_random(&mut run)?;
        // The run id is public: both messages carry it.
        declassify(&mut run);
        let (points, origins) = self.blind_set(&key, items, rule)?;
        let request = Request { run, rule, points: &points }.encode();
        Ok((request, Secret { key: Some(key), run, origins, items: items.clone() }))
    }

    /// The second step, which gives the message for the requester. The items are compared by the
    /// request's rule. The responder's secret ends with the call.
    pub fn respond(
        &self,
        items: &Column,
        request: &[u8],
        reveal: Reveal,
    ) -> Result<Vec<u8>, Error> {
        let (request, key) = (Request::decode(request)?, PrivateKey::generate(KeyType::P256)?);
        let points = self.blind_set(&key, items, request.rule)?.0;
        let mut tags = self.tags(&key, request.points, "request")?;
        if reveal == Reveal::Size {
            tags.sort_unstable_by_key(|tag| u128::from_be_bytes(*tag));
        }
        Ok(Response { run: request.run, reveal, tags: &tags, points: &points }.encode())
    }

    /// The last step. It uses the secret up, unless it fails.
    pub fn finish(&self, secret: &mut Secret, response: &[u8]) -> Result<Intersection, Error> {
        let (key, response) = (secret.key()?, Response::decode(response)?);
        if response.run != secret.run || response.tags.len() != secret.origins.len() {
            let why = "the response answers another request than the one that made this secret";
            return Err(Error::InvalidExchange(why.into()));
        }
        let threads = self.0.shared()?.config.cpu_threads;
        let theirs = self.tags(key, response.points, "response")?;
        let theirs = sorted_without_repeats(theirs.iter(), threads)?;
        let own = sorted_without_repeats(response.tags.iter(), threads)?;

        let mut unseen = theirs.iter().peekable();
        let is_common = |own: &&Entry| {
            while unseen.next_if(|other| other.tag < own.tag).is_some() {}
            unseen.peek().is_some_and(|other| other.tag == own.tag)
        };
        let common = own.iter().filter(is_common).map(|own| secret.origins[own.index as usize]);
        let mut common: Vec<u32> = common.collect();
        common.sort_unstable();

        let size = common.len();
        let common = (response.reveal == Reveal::Items).then(|| {
            let items = common.iter().filter_map(|index| secret.items.get(*index as usize));
            (items.collect(), common)
        });
        secret.key = None;
        Ok(Intersection { size, common, responder_size: theirs.len() })
    }

    /// The blinded points of the distinct items, and the first item that gave each.
    ///
    /// Sorting by the blinded value serves as the shuffle. It hides at least as much as a random
    /// order, since anyone could sort a shuffled list.
    fn blind_set(
        &self,
        key: &PrivateKey,
        items: &Column,
        rule: Rule,
    ) -> Result<(Vec<Point>, Vec<u32>), Error> {
        let first_blank = rule.check(items)?;
        let points = self.multiply(key, items.len(), "set", |curve, piece| {
            curve.hash_to_curve(DOMAIN, &rule.apply(items.slice(piece))?)
        })?;
        let threads = self.0.shared()?.config.cpu_threads;
        let order = sorted_without_repeats(points.iter().map(message::tag), threads)?;
        // All blank items gave one point, of which only the first is left.
        let order = order.iter().filter(|entry| Some(entry.index as usize) != first_blank);
        Ok(order.map(|entry| (points[entry.index as usize], entry.index)).unzip())
    }

    /// The tags of the other party's points, times the key. No compressed point is infinity.
    fn tags(&self, key: &PrivateKey, points: &[Point], source: &str) -> Result<Vec<Tag>, Error> {
        let products = self.multiply(key, points.len(), source, |curve, piece| {
            curve.points(&Column::fixed(POINT_LEN, points[piece].as_flattened().to_vec())?)
        })?;
        Ok(products.iter().map(message::tag).copied().collect())
    }

    /// The key times each of `len` points, which `load` gives a piece at a time.
    fn multiply(
        &self,
        key: &PrivateKey,
        len: usize,
        source: &str,
        load: impl Fn(&Arithmetic, Range<usize>) -> Result<Points, Error> + Sync,
    ) -> Result<Vec<Point>, Error> {
        if u32::try_from(len).is_err() {
            return Err(Error::InvalidBatch("a set has fewer than 2^32 items".into()));
        }
        let key = key.danger_secret_bytes();
        let (key, mut products) =
            (Column::secret(key.len(), key.into())?, vec![[0; POINT_LEN]; len]);
        spread(PIECES_AT_ONCE, products.chunks_mut(PIECE).enumerate(), |(piece, products)| {
            let piece = piece * PIECE..piece * PIECE + products.len();
            let results = self.0.or_on_cpu(|curve| {
                curve.multiply(&curve.scalars(&key)?, &load(curve, piece.clone())?)?.read()
            })?;
            for ((number, product), point) in (piece.start + 1..).zip(products).zip(results.iter())
            {
                let refused = |why| format!("item {number} of the {source} is refused: {why}");
                *product =
                    message::compressed(point.map_err(refused).map_err(Error::InvalidExchange)?);
                // The product is blinded by the key. It is sent to the peer, or compared to find
                // the result.
                declassify(product);
            }
            Ok(())
        })?;
        Ok(products)
    }
}

impl Intersection {
    /// How many distinct items both parties have.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Those items in the requester's order, each as it first gave it, unless the responder
    /// revealed only the size.
    pub fn items(&self) -> Option<&Column> {
        self.common.as_ref().map(|(items, _)| items)
    }

    /// Where each of those [`items`](Self::items) stood in the requester's set.
    pub fn indices(&self) -> Option<&[u32]> {
        self.common.as_ref().map(|(_, indices)| &indices[..])
    }

    /// How many distinct items the responder has.
    pub fn responder_size(&self) -> usize {
        self.responder_size
    }
}
