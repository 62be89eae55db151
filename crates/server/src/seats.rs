//! Who may keep a connection when there is no room for all.
//!
//! A connection is a stranger's until it has shown a token, and the oldest stranger gives way to a
//! new one. After that it is its party's: a tenant's, or one operator's. When all seats are taken, the
//! party with the most gives one up to a party with fewer.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_wire::{Code, Refusal};

use crate::{Caller, Settings};

/// The memory of a stranger that has sent nothing; what each byte adds, as buffers double; and the
/// most, at which every protocol refuses.
const STRANGER_BYTES: usize = 24 << 10;
const COPIES: usize = 3;
const MOST_BYTES: usize = 256 << 10;

/// Strangers have this much memory, however little the requests have.
const LEAST_LOBBY: usize = 4 << 20;

/// A stranger stays for at least this long for each that there is, so that a flood of them cannot
/// drive one out before it was heard. Meanwhile new connections wait in the kernel.
const GRACE: Duration = Duration::from_micros(50);

/// Connections that have been told to go, and may still be open.
const LEAVING: usize = 32;

pub(crate) struct Seats {
    for_parties: usize,
    lobby_bytes: usize,
    open: AtomicUsize,
    hall: Mutex<Hall>,
}

/// Tickets rise, so each map has its oldest connection first.
#[derive(Default)]
struct Hall {
    last_ticket: u64,
    strangers: BTreeMap<u64, Stranger>,
    strangers_bytes: usize,
    parties: HashMap<u64, BTreeMap<u64, (Arc<Bell>, Caller)>>,
    members: usize,
}

struct Stranger {
    bell: Arc<Bell>,
    since: Instant,
    bytes: usize,
}

/// How other threads reach a connection.
#[derive(Default)]
struct Bell {
    waker: Mutex<Option<Waker>>,
    must_go: AtomicBool,
    is_token_void: AtomicBool,
}

/// One connection's. Only its task changes it.
pub(crate) struct Seat {
    seats: Arc<Seats>,
    bell: Arc<Bell>,
    ticket: AtomicU64,
    /// The numbers of its party and of its token, or 0 for a stranger.
    party: AtomicU64,
    token: AtomicU64,
    has_carried_secret: AtomicBool,
}

impl Seats {
    pub fn new(settings: &Settings) -> Arc<Self> {
        let (for_parties, lobby_bytes) =
            (settings.connections, LEAST_LOBBY.max(settings.memory / 4));
        Arc::new(Self { for_parties, lobby_bytes, open: 0.into(), hall: Mutex::default() })
    }

    pub fn open(&self) -> usize {
        self.open.load(Relaxed)
    }

    /// A seat for a new connection, unless it must wait a moment.
    pub fn admit(self: &Arc<Self>) -> Option<Seat> {
        let for_all = self.for_parties.saturating_add((self.for_parties / 8).max(64));
        let (hall, bell) = (&mut *self.hall.lock(), Arc::<Bell>::default());
        if self.open() >= for_all.saturating_add(LEAVING) {
            return None;
        }
        while hall.members + hall.strangers.len() >= for_all
            || hall.strangers_bytes + STRANGER_BYTES > self.lobby_bytes
        {
            let (_, oldest) = hall.strangers.first_key_value()?;
            if oldest.since.elapsed() < GRACE * hall.strangers.len() as u32 {
                return None;
            }
            hall.drive_out_stranger();
        }
        self.open.fetch_add(1, Relaxed);
        let ticket = hall.add_stranger(bell.clone()).into();
        let (party, token, has_carried_secret) = Default::default();
        Some(Seat { seats: self.clone(), bell, ticket, party, token, has_carried_secret })
    }

    /// Wakes the connections whose tokens are no longer valid.
    pub fn sweep(&self) {
        for (bell, caller) in self.hall.lock().parties.values().flat_map(BTreeMap::values) {
            if caller.check_standing().is_err() {
                bell.ring(&bell.is_token_void);
            }
        }
    }
}

impl Hall {
    fn ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn add_stranger(&mut self, bell: Arc<Bell>) -> u64 {
        let ticket = self.ticket();
        self.strangers
            .insert(ticket, Stranger { bell, since: Instant::now(), bytes: STRANGER_BYTES });
        self.strangers_bytes += STRANGER_BYTES;
        ticket
    }

    fn drive_out_stranger(&mut self) {
        if let Some((_, Stranger { bell, bytes, .. })) = self.strangers.pop_first() {
            self.strangers_bytes -= bytes;
            bell.ring(&bell.must_go);
        }
    }

    /// Frees a seat for `caller`, if a party has more than that would then have. An operator needs
    /// only to have fewer now.
    fn make_room(&mut self, caller: &Caller) -> Option<()> {
        let own = self.parties.get(&party_of(caller)).map_or(0, BTreeMap::len);
        let (&party, largest) = self.parties.iter().max_by_key(|(_, seats)| seats.len())?;
        let has_more = largest.len() > own + usize::from(!caller.is_operator());
        let (&ticket, (bell, _)) = largest.last_key_value().filter(|_| has_more)?;
        bell.ring(&bell.must_go);
        self.remove(party, ticket);
        Some(())
    }

    fn remove(&mut self, party: u64, ticket: u64) {
        if let Some(stranger) = self.strangers.remove(&ticket) {
            self.strangers_bytes -= stranger.bytes;
        } else if let Some(seats) = self.parties.get_mut(&party) {
            self.members -= usize::from(seats.remove(&ticket).is_some());
            if seats.is_empty() {
                self.parties.remove(&party);
            }
        }
    }
}

/// An operator stands apart from its tenant, whose tokens it must be able to revoke.
fn party_of(caller: &Caller) -> u64 {
    if caller.is_operator() { caller.token.number } else { caller.share() }
}

impl Bell {
    fn ring(&self, news: &AtomicBool) {
        let waker = self.waker.lock();
        news.store(true, Relaxed);
        waker.iter().for_each(Waker::wake_by_ref);
    }
}

impl Seat {
    /// Runs a connection to its end, or until it must give way. A stranger has a last word first.
    pub async fn keep<F: Future>(&self, mut connection: Pin<&mut F>) -> Option<F::Output> {
        let mut is_reachable = false;
        poll_fn(|cx| {
            if !std::mem::replace(&mut is_reachable, true) {
                *self.bell.waker.lock() = Some(cx.waker().clone());
            }
            match connection.as_mut().poll(cx) {
                Poll::Pending if self.bell.must_go.load(Relaxed) => Poll::Ready(None),
                polled => polled.map(Some),
            }
        })
        .await
    }

    pub fn is_strangers(&self) -> bool {
        self.token.load(Relaxed) == 0
    }

    /// Whether a sweep has found that its token is no longer valid.
    pub fn is_token_void(&self) -> bool {
        self.bell.is_token_void.load(Relaxed)
    }

    /// Counts what a stranger has sent.
    pub fn count(&self, received: usize) {
        let hall = &mut *self.seats.hall.lock();
        if let Some(own) = hall.strangers.get_mut(&self.ticket.load(Relaxed)) {
            let more = (COPIES * received).min(MOST_BYTES - own.bytes);
            own.bytes += more;
            hall.strangers_bytes += more;
        }
        while hall.strangers_bytes > self.seats.lobby_bytes {
            hall.drive_out_stranger();
        }
    }

    /// Makes it the seat of that caller's party.
    pub fn claim(&self, caller: &Caller) -> Result<(), Refusal> {
        if self.token.load(Relaxed) == caller.token.number {
            return Ok(());
        }
        let (hall, most) = (&mut *self.seats.hall.lock(), self.seats.for_parties);
        let has_seat = !self.is_strangers() && !self.bell.must_go.load(Relaxed);
        if !has_seat && hall.members >= most && hall.make_room(caller).is_none() {
            return Err(Refusal::new(Code::Busy, format!("busy: the limit is {most} connections")));
        }
        self.leave(hall);
        let (party, ticket) = (party_of(caller), hall.ticket());
        hall.parties.entry(party).or_default().insert(ticket, (self.bell.clone(), caller.clone()));
        hall.members += 1;
        self.bell.must_go.store(false, Relaxed);
        self.sit(ticket, party, caller.token.number);
        Ok(())
    }

    /// Makes it a stranger's again.
    pub fn give_up(&self) {
        if !self.is_strangers() {
            let hall = &mut *self.seats.hall.lock();
            self.leave(hall);
            self.sit(hall.add_stranger(self.bell.clone()), 0, 0);
        }
    }

    /// Notes that a secret has come through, for the layers below the front to wipe.
    pub fn note_secret(&self) {
        self.has_carried_secret.store(true, Relaxed);
    }

    /// Whether one has since the last call.
    pub fn take_secret(&self) -> bool {
        self.has_carried_secret.load(Relaxed) && self.has_carried_secret.swap(false, Relaxed)
    }

    fn leave(&self, hall: &mut Hall) {
        hall.remove(self.party.load(Relaxed), self.ticket.load(Relaxed));
    }

    fn sit(&self, ticket: u64, party: u64, token: u64) {
        self.bell.is_token_void.store(false, Relaxed);
        self.ticket.store(ticket, Relaxed);
        self.party.store(party, Relaxed);
        self.token.store(token, Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave(&mut self.seats.hall.lock());
        self.seats.open.fetch_sub(1, Relaxed);
    }
}
