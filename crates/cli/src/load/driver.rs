//! One thread of a load, with its share of the connections.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hdrhistogram::Histogram;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use warpseal::{Bytes, Status};
use warpseal_client::{Client, Code, Connection, Refusal};
use warpseal_wire::{FrameType, Header};

use super::Shape;
use super::workload::{Sample, Workload};

/// How many results all threads together keep, to be confirmed once the load is over.
const SAMPLES: usize = 1024;

/// How long to wait for the last replies.
const DRAIN: Duration = Duration::from_secs(30);

/// At a fixed rate, a connection that is this far behind is given no more.
const MOST_IN_FLIGHT: usize = 4096;
const MOST_UNSENT_BYTES: usize = 16 << 20;

const TIMER: u64 = u64::MAX;

pub struct Record {
    /// In nanoseconds, of the replies that came while the load was measured.
    pub latencies: Histogram<u64>,
    /// Indexed by the tier's code.
    pub requests_by_tier: [u64; 4],
    pub samples: Vec<Sample>,
    pub busy: u64,
    pub unsent: u64,
    pub wrong: u64,
}

pub struct Driver<'a> {
    shape: &'a Shape,
    workload: &'a Workload,
    /// This thread's number, and how many there are.
    shard: (usize, usize),
    poller: OwnedFd,
    peers: Vec<Peer>,
    sent: u64,
    in_flight: usize,
    record: Record,
}

struct Peer {
    connection: Connection,
    /// The id of each request in flight, and when it was due.
    in_flight: VecDeque<(u64, Instant)>,
    awaits_room: bool,
}

impl<'a> Driver<'a> {
    pub fn connect(
        shape: &'a Shape,
        config: &warpseal_client::Config,
        workload: &'a Workload,
        thread: usize,
        threads: usize,
    ) -> Result<Self> {
        let (poller, mut peers) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Vec::new());
        for _ in (thread..shape.connections).step_by(threads) {
            let connection = Client::connect(config)?.into_connection();
            // Closed in the usual way, it would hold its port for a minute, and the next run finds none.
            rustix::net::sockopt::set_socket_linger(&connection, Some(Duration::ZERO))?;
            epoll::add(
                &poller,
                &connection,
                EventData::new_u64(peers.len() as u64),
                EventFlags::IN,
            )?;
            peers.push(Peer { connection, in_flight: VecDeque::new(), awaits_room: false });
        }
        let record = Record {
            latencies: Histogram::new(3)?,
            requests_by_tier: [0; 4],
            samples: Vec::new(),
            busy: 0,
            unsent: 0,
            wrong: 0,
        };
        Ok(Self {
            shape,
            workload,
            shard: (thread, threads),
            poller,
            peers,
            sent: 0,
            in_flight: 0,
            record,
        })
    }

    pub fn run(mut self) -> Result<Record> {
        let (start, (thread, threads)) = (Instant::now(), self.shard);
        let measured = start + self.shape.warm_up..start + self.shape.warm_up + self.shape.duration;
        // The threads take turns in one schedule.
        let due = |rate: f64, count: usize| {
            start + Duration::from_secs_f64((count * threads + thread) as f64 / rate)
        };
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        epoll::add(
            &self.poller,
            &timer,
            EventData::new_u64(TIMER),
            EventFlags::IN | EventFlags::ET,
        )?;
        for peer in (0..self.peers.len()).filter(|_| self.shape.rate.is_none()) {
            (0..self.shape.in_flight).for_each(|_| self.queue(peer, Instant::now()));
            self.flush(peer)?;
        }

        let (mut events, mut scratch, mut scheduled) =
            (Vec::with_capacity(256), Connection::scratch(), 0);
        loop {
            let now = Instant::now();
            let mut next = self
                .shape
                .rate
                .map(|rate| due(rate, scheduled))
                .filter(|next| *next < measured.end);
            for _ in 0..256 {
                let Some(at) = next.filter(|at| *at <= now) else { break };
                self.send_scheduled(scheduled % self.peers.len(), at)?;
                scheduled += 1;
                next = self
                    .shape
                    .rate
                    .map(|rate| due(rate, scheduled))
                    .filter(|next| *next < measured.end);
            }
            if next.is_none() && self.in_flight == 0 || now > measured.end + DRAIN {
                self.record.wrong += self.in_flight as u64;
                return Ok(self.record);
            }
            if let Some(next) = next {
                let wait =
                    next.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
                let once =
                    Itimerspec { it_interval: Timespec::default(), it_value: wait.try_into()? };
                time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once)?;
            }

            events.clear();
            let patience = Timespec { tv_sec: 1, tv_nsec: 0 };
            rustix::io::retry_on_intr(|| {
                epoll::wait(&self.poller, spare_capacity(&mut events), Some(&patience))
            })?;
            for peer in events.iter().map(|event| event.data.u64()).filter(|peer| *peer != TIMER) {
                let peer = peer as usize;
                self.peers[peer].connection.receive(&mut scratch)?;
                while let Some(frame) = self.peers[peer].connection.next_frame()? {
                    let now = Instant::now();
                    self.take_reply(peer, frame, now, measured.contains(&now))?;
                    if self.shape.rate.is_none() && now < measured.end {
                        self.queue(peer, now);
                    }
                }
                self.flush(peer)?;
            }
        }
    }

    fn send_scheduled(&mut self, peer: usize, due: Instant) -> Result<()> {
        let Peer { connection, in_flight, .. } = &mut self.peers[peer];
        if in_flight.len() >= MOST_IN_FLIGHT || connection.outgoing().len() >= MOST_UNSENT_BYTES {
            self.record.unsent += 1;
            return Ok(());
        }
        self.queue(peer, due);
        self.flush(peer)
    }

    /// A request's id also says which of the workload's it is.
    fn queue(&mut self, peer: usize, due: Instant) {
        self.sent += 1;
        self.in_flight += 1;
        let (id, (thread, threads)) = (self.sent, self.shard);
        let id = id * threads as u64 + thread as u64;
        let (frame, peer) =
            (&self.workload.requests[self.request_of(id)].frame, &mut self.peers[peer]);
        let out = peer.connection.outgoing();
        let start = out.len();
        out.extend_from_slice(frame);
        Header::set_id(&mut out[start..], id);
        peer.in_flight.push_back((id, due));
    }

    fn request_of(&self, id: u64) -> usize {
        (id % self.workload.requests.len() as u64) as usize
    }

    fn flush(&mut self, index: usize) -> Result<()> {
        let peer = &mut self.peers[index];
        let full = peer.connection.send()?;
        if std::mem::replace(&mut peer.awaits_room, full) != full {
            let flags = if full { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.poller, &peer.connection, EventData::new_u64(index as u64), flags)?;
        }
        Ok(())
    }

    fn take_reply(
        &mut self,
        peer: usize,
        (header, body): (Header, Bytes),
        now: Instant,
        measured: bool,
    ) -> Result<()> {
        let refusal = (header.frame_type == FrameType::REFUSAL)
            .then(|| Refusal::decode(body.clone()))
            .transpose()?;
        let is_fatal = |refusal: &&Refusal| !matches!(refusal.code, Code::Busy | Code::OverQuota);
        if let Some(refusal) = refusal.as_ref().filter(is_fatal) {
            bail!("the server refused: {refusal}");
        }
        let in_flight = &mut self.peers[peer].in_flight;
        let position = in_flight.iter().position(|(id, _)| *id == header.id);
        let Some((id, due)) = position.and_then(|position| in_flight.remove(position)) else {
            bail!("the server answered a request that was not made");
        };
        self.in_flight -= 1;
        let (request, record) = (self.request_of(id), &mut self.record);
        if refusal.is_some() {
            record.busy += 1;
            return Ok(());
        }
        let results = warpseal_wire::Reply::decode(body)?.results;
        if results.status_codes() != self.workload.requests[request].statuses {
            record.wrong += 1;
        } else if measured {
            record.latencies.record((now - due).as_nanos() as u64)?;
            record.requests_by_tier[usize::from(results.tier().code())] += 1;
            // Every reply has the same chance of ending among the samples.
            let (allowance, slot) = (
                SAMPLES.div_ceil(self.shard.1),
                fastrand::usize(..record.latencies.len() as usize),
            );
            if slot < allowance {
                let index = fastrand::usize(..results.len());
                let (status, value) =
                    (Status::from_code(results.status_codes()[index]), results.values().get(index));
                record.samples.push(Sample {
                    request,
                    index,
                    status,
                    value: value.unwrap_or_default().into(),
                });
                if record.samples.len() > allowance {
                    record.samples.swap_remove(slot);
                }
            }
        }
        Ok(())
    }
}

impl Record {
    pub fn merged(mut self, other: Self) -> Self {
        self.latencies += other.latencies;
        self.requests_by_tier =
            std::array::from_fn(|tier| self.requests_by_tier[tier] + other.requests_by_tier[tier]);
        self.samples.extend(other.samples);
        self.busy += other.busy;
        self.unsent += other.unsent;
        self.wrong += other.wrong;
        self
    }
}
