//! SM2 key exchange with confirmation (GB/T 32918.3), for many exchanges at once.
//!
//! ```
//! use warpseal::sm2_exchange::{Party, Peers};
//! use warpseal::{Config, Engine, KeyType, PrivateKey};
//!
//! let engine = Engine::new(Config::default())?;
//! let (a, b) = (PrivateKey::generate(KeyType::Sm2)?, PrivateKey::generate(KeyType::Sm2)?);
//! let (alice, bob) = (Party::new(&engine, &a, b"Alice")?, Party::new(&engine, &b, b"Bob")?);
//!
//! let initiator = alice.initiate(3)?;
//! let responder = bob.respond(&Peers::one(b"Alice", a.public_key())?, initiator.points(), 16)?;
//! let (points, confirmations) = (responder.points(), responder.confirmations().values());
//! let agreed = initiator.finish(&Peers::one(b"Bob", b.public_key())?, points, confirmations, 16)?;
//! let keys = responder.finish(agreed.confirmations().values())?;
//! assert!(keys.all_ok() && keys.iter().eq(agreed.keys().iter()));
//! # Ok::<(), warpseal::Error>(())
//! ```
//!
//! An ephemeral key is drawn from the operating system, cannot be read or copied, and is wiped by
//! the one call that uses it. Neither side gets a key before the other's confirmation is checked.
//!
//! ```compile_fail,E0382
//! # use warpseal::{Column, sm2_exchange::*};
//! fn twice(initiator: Initiator, peers: &Peers, points: &Column, confirmations: &Column) {
//!     initiator.finish(peers, points, confirmations, 16);
//!     initiator.finish(peers, points, confirmations, 16);
//! }
//! ```

use std::fmt;
use std::ops::Range;

use warpseal_core::secrecy::declassify;
use warpseal_core::weierstrass::sm2;
use warpseal_core::{Column, Error, KeyType, PrivateKey, PublicKey, Results, Status, fill_random};
use warpseal_cpu::arithmetic::{are_equal, is_sm2_key, sm2_multiply_add};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use zeroize::Zeroizing;

use crate::arithmetic::{Arithmetic, Group, Output};
use crate::engine::Engine;

const SCALAR_LEN: usize = 32;
const HASH_LEN: usize = 32;
const LONGEST_KEY: usize = 1 << 16;
const MOST_KEY_BYTES: usize = 1 << 30;
const MOST_EXCHANGES: usize = 1 << 24;

/// The exchanges that a thread of the CPU hashes at a time.
const PIECE: usize = 256;

/// One side of any number of exchanges: a long-term key and an id.
#[derive(Clone)]
pub struct Party {
    curve: Arithmetic,
    key: PrivateKey,
    identity: [u8; HASH_LEN],
}

/// The other sides' ids and long-term public keys.
#[derive(Clone, Debug)]
pub struct Peers {
    ids: Column,
    public_keys: Column,
}

/// Exchanges that this side has begun. It holds their ephemeral keys.
pub struct Initiator {
    party: Party,
    ephemeral: Ephemeral,
}

/// Exchanges that this side has answered. It holds their keys until they are confirmed.
pub struct Responder {
    curve: Arithmetic,
    points: Column,
    confirmations: Results,
    derived: Derived,
}

/// What an initiator has in the end.
#[derive(Debug)]
pub struct Agreed {
    keys: Results,
    confirmations: Results,
}

struct Ephemeral {
    scalars: Column,
    points: Column,
}

/// For each exchange: the responder's confirmation, the initiator's, and the key.
struct Derived(Results);

#[derive(Clone, Copy)]
enum Role {
    Initiator,
    Responder,
}

impl Party {
    /// `key` is an SM2 key, and `id` has at most 8,191 bytes. Where no other id is agreed, it is
    /// `1234567812345678`.
    pub fn new(engine: &Engine, key: &PrivateKey, id: &[u8]) -> Result<Self, Error> {
        Self::on(engine.arithmetic(Group::Sm2)?, key, id)
    }

    /// Begins `count` exchanges, at most 2^24.
    pub fn initiate(&self, count: usize) -> Result<Initiator, Error> {
        self.initiate_with(random_scalars(count)?)
    }

    /// Answers an exchange for each of the initiators' `points`, for keys of 1 to 65,536 bytes
    /// each and at most 1 GiB in all.
    pub fn respond(
        &self,
        peers: &Peers,
        points: &Column,
        key_len: usize,
    ) -> Result<Responder, Error> {
        self.respond_with(random_scalars(points.len())?, peers, points, key_len)
    }

    /// As `initiate`, with these ephemeral keys.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn danger_initiate_with(&self, scalars: Column) -> Result<Initiator, Error> {
        self.initiate_with(scalars)
    }

    /// As `respond`, with these ephemeral keys.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn danger_respond_with(
        &self,
        scalars: Column,
        peers: &Peers,
        points: &Column,
        key_len: usize,
    ) -> Result<Responder, Error> {
        self.respond_with(scalars, peers, points, key_len)
    }

    /// As `new`, on a handle of SM2.
    #[doc(hidden)]
    pub fn on(curve: Arithmetic, key: &PrivateKey, id: &[u8]) -> Result<Self, Error> {
        check_key(key.public_key())?;
        check_id(id)?;
        Ok(Self {
            curve,
            key: key.clone(),
            identity: sm2::identity(id, key.public_key().as_bytes()),
        })
    }

    pub(crate) fn initiate_with(&self, scalars: Column) -> Result<Initiator, Error> {
        Ok(Initiator { party: self.clone(), ephemeral: self.ephemeral(scalars)? })
    }

    pub(crate) fn respond_with(
        &self,
        scalars: Column,
        peers: &Peers,
        peer_points: &Column,
        key_len: usize,
    ) -> Result<Responder, Error> {
        let ephemeral = self.ephemeral(scalars)?;
        let points = ephemeral.points.clone();
        let derived = self.derive(Role::Responder, ephemeral, peers, peer_points, key_len)?;
        let confirmations = derived.release(&self.curve, Role::Responder.confirmation(), None)?;
        Ok(Responder { curve: self.curve.clone(), points, confirmations, derived })
    }

    fn ephemeral(&self, scalars: Column) -> Result<Ephemeral, Error> {
        let points =
            self.curve.or_on_cpu(|curve| curve.multiply_base(&curve.scalars(&scalars)?)?.read())?;
        Ok(Ephemeral { scalars, points: points.values().clone() })
    }

    fn derive(
        &self,
        role: Role,
        own: Ephemeral,
        peers: &Peers,
        peer_points: &Column,
        key_len: usize,
    ) -> Result<Derived, Error> {
        self.curve.or_on_cpu(|curve| self.derive_on(curve, role, &own, peers, peer_points, key_len))
    }

    /// The shared point is (d + w(R) r) (P' + w(R') R'), where d and r are this side's long-term and
    /// ephemeral keys, R = r G, P' and R' are the peer's public ones, and w is `weight`.
    fn derive_on(
        &self,
        curve: &Arithmetic,
        role: Role,
        own: &Ephemeral,
        peers: &Peers,
        peer_points: &Column,
        key_len: usize,
    ) -> Result<Derived, Error> {
        let count = own.points.len();
        let longest = LONGEST_KEY.min(MOST_KEY_BYTES / count.max(1));
        if !(1..=longest).contains(&key_len) {
            let why = format!("these keys may have 1 to {longest} bytes, not {key_len}");
            return Err(Error::InvalidBatch(why));
        }
        check_count("points", peer_points, count)?;
        for (what, column) in [("ids", &peers.ids), ("public keys", &peers.public_keys)] {
            if column.len() != 1 {
                check_count(what, column, count)?;
            }
        }

        let (keys, points) = (curve.points(&peers.public_keys)?, curve.points(peer_points)?);
        let (peer_keys, peer_points) = (keys.read()?, points.read()?);
        let weights: Vec<_> = peer_points.values().iter().map(weight).collect();
        let weighted = curve.multiply(&curve.scalars(&weights.into())?, &points)?;
        let output = |value_len| curve.shared().map(|shared| Output::new(shared, count, value_len));
        let secrets = output(SCALAR_LEN)?.compute(PIECE, points.tier(), |index, secret| {
            let (key, weight) = (self.key.danger_secret_bytes(), weight(nth(&own.points, index)));
            let sum = sm2_multiply_add(key, &weight, nth(&own.scalars, index));
            secret.copy_from_slice(&sum.ok_or(Status::InvalidScalar)?);
            Ok(())
        })?;
        let shared = curve
            .multiply(&curve.scalars(secrets.values())?, &curve.add(&keys, &weighted)?)?
            .read()?;

        let derived =
            output(2 * HASH_LEN + key_len)?.compute(PIECE, shared.tier(), |index, value| {
                let peer_point = finite(&peer_points, index).ok_or(Status::InvalidPoint)?;
                let peer_key = finite(&peer_keys, index).ok_or(Status::InvalidPublicKey)?;
                let (x, y) =
                    finite(&shared, index).ok_or(Status::InvalidPoint)?[1..].split_at(SCALAR_LEN);
                let identity = sm2::identity(nth(&peers.ids, index), peer_key);
                let [z_a, z_b] = role.initiator_first(&self.identity, &identity);
                let [r_a, r_b] = role.initiator_first(nth(&own.points, index), peer_point);

                let transcript = sm2::hash(&[x, z_a, z_b, &r_a[1..], &r_b[1..]]);
                for (tag, role) in [(2, Role::Responder), (3, Role::Initiator)] {
                    value[role.confirmation()].copy_from_slice(&sm2::hash(&[
                        &[tag],
                        y,
                        &transcript,
                    ]));
                }
                sm2::derive_key(&[x, y, z_a, z_b], &mut value[2 * HASH_LEN..]);
                Ok(())
            });
        derived.map(Derived)
    }
}

impl Peers {
    /// Each column has an item for every exchange, or one for all. A key is a SEC 1 point; one that
    /// is [invalid](Status::InvalidPublicKey) fails only its own exchanges.
    pub fn new(ids: Column, public_keys: Column) -> Result<Self, Error> {
        ids.iter().try_for_each(check_id)?;
        Ok(Self { ids, public_keys })
    }

    /// The same peer in every exchange.
    pub fn one(id: &[u8], public_key: &PublicKey) -> Result<Self, Error> {
        check_key(public_key)?;
        Self::new(Column::from_iter([id]), Column::from_iter([public_key.as_bytes()]))
    }
}

impl Initiator {
    /// The first message of each exchange: R_A, uncompressed.
    pub fn points(&self) -> &Column {
        &self.ephemeral.points
    }

    /// Takes the responders' points and confirmations, and derives keys within the limits of
    /// [`Party::respond`]. The ephemeral keys are gone afterwards, even if it fails.
    pub fn finish(
        self,
        peers: &Peers,
        points: &Column,
        confirmations: &Column,
        key_len: usize,
    ) -> Result<Agreed, Error> {
        let Self { party, ephemeral } = self;
        let derived = party.derive(Role::Initiator, ephemeral, peers, points, key_len)?;
        let release =
            |part| derived.release(&party.curve, part, Some((Role::Responder, confirmations)));
        Ok(Agreed {
            keys: release(derived.key())?,
            confirmations: release(Role::Initiator.confirmation())?,
        })
    }
}

impl Responder {
    /// The first half of each answer: R_B, uncompressed.
    pub fn points(&self) -> &Column {
        &self.points
    }

    /// The second half: S_B, or why the exchange has failed.
    pub fn confirmations(&self) -> &Results {
        &self.confirmations
    }

    /// Takes the initiators' confirmations, and returns the key of each exchange whose confirmation
    /// is right.
    pub fn finish(self, confirmations: &Column) -> Result<Results, Error> {
        self.derived.release(
            &self.curve,
            self.derived.key(),
            Some((Role::Initiator, confirmations)),
        )
    }
}

impl Agreed {
    /// The key of each exchange, or why it has failed. The last user wipes them.
    pub fn keys(&self) -> &Results {
        &self.keys
    }

    /// The last message of each exchange that has a key: S_A.
    pub fn confirmations(&self) -> &Results {
        &self.confirmations
    }
}

impl Derived {
    fn key(&self) -> Range<usize> {
        2 * HASH_LEN..self.0.values().width().unwrap_or_default()
    }

    /// A part of each value. If a side's confirmations are `given`, only where they are right.
    fn release(
        &self,
        curve: &Arithmetic,
        part: Range<usize>,
        given: Option<(Role, &Column)>,
    ) -> Result<Results, Error> {
        let count = self.0.len();
        given.map_or(Ok(()), |(_, column)| check_count("confirmations", column, count))?;
        Output::new(curve.shared()?, count, part.len()).compute(
            PIECE,
            self.0.tier(),
            |index, value| {
                let derived = self.0.item(index)?;
                if given.is_some_and(|(role, column)| {
                    !are_equal(&derived[role.confirmation()], nth(column, index))
                }) {
                    return Err(Status::ConfirmationFailed);
                }
                value.copy_from_slice(&derived[part.clone()]);
                Ok(())
            },
        )
    }
}

impl Role {
    fn initiator_first<T>(self, own: T, peer: T) -> [T; 2] {
        match self {
            Self::Initiator => [own, peer],
            Self::Responder => [peer, own],
        }
    }

    /// Where this side's confirmation lies in a value of [`Derived`].
    fn confirmation(self) -> Range<usize> {
        match self {
            Self::Responder => 0..HASH_LEN,
            Self::Initiator => HASH_LEN..2 * HASH_LEN,
        }
    }
}

impl fmt::Debug for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Party").field(self.key.public_key()).finish()
    }
}

impl fmt::Debug for Initiator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Initiator({} exchanges)", self.points().len())
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Responder({} exchanges)", self.points.len())
    }
}

/// Scalars above zero and below the order.
fn random_scalars(count: usize) -> Result<Column, Error> {
    if count > MOST_EXCHANGES {
        return Err(Error::InvalidBatch(format!(
            "{count} exchanges are more than {MOST_EXCHANGES}"
        )));
    }
    let mut bytes = Zeroizing::new(vec![0; count * SCALAR_LEN]);
    fill_random(&mut bytes)?;
    leaving_no_trace::<LIBRARY_STACK, _>(|| {
        for scalar in bytes.chunks_mut(SCALAR_LEN) {
            while !is_sm2_key(scalar) {
                fill_random(scalar)?;
            }
        }
        Ok::<_, Error>(())
    })?;
    Column::secret(SCALAR_LEN, std::mem::take(&mut bytes))
}

/// 2^127 plus the low 127 bits of an uncompressed point's x.
fn weight(point: &[u8]) -> [u8; SCALAR_LEN] {
    let mut weight = [0; SCALAR_LEN];
    weight[16..].copy_from_slice(&point[17..=SCALAR_LEN]);
    weight[16] |= 0x80;
    weight
}

/// An exchange's item of a column that has one for each, or one for all.
fn nth(column: &Column, index: usize) -> &[u8] {
    column.get(index.min(column.len() - 1)).unwrap_or_default()
}

/// As `nth`, but `None` for an invalid point or infinity. Both are read back as zeros.
fn finite(points: &Results, index: usize) -> Option<&[u8]> {
    // This is public: the exchange's status reveals it.
    Some(nth(points.values(), index)).filter(|point| *declassify(&mut (point[0] != 0)))
}

fn check_key(key: &PublicKey) -> Result<(), Error> {
    match key.key_type() {
        KeyType::Sm2 => Ok(()),
        other => Err(Error::InvalidKey(format!("SM2 key exchange needs an sm2 key, not {other}"))),
    }
}

fn check_id(id: &[u8]) -> Result<(), Error> {
    match id.len() {
        0..=sm2::LONGEST_ID => Ok(()),
        len => Err(Error::InvalidBatch(format!(
            "an id has at most {} bytes, not {len}",
            sm2::LONGEST_ID
        ))),
    }
}

fn check_count(what: &str, column: &Column, count: usize) -> Result<(), Error> {
    match column.len() {
        len if len == count => Ok(()),
        len => Err(Error::InvalidBatch(format!("{len} {what} for {count} exchanges"))),
    }
}
