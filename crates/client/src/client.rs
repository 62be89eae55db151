//! The blocking calls.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use warpseal_core::{KeySet, Results};
use warpseal_wire::{
    self as wire, Code, FrameType, HEADER_LEN, Header, KeyInfo, KeyName, Limits, Refusal,
};

use crate::{Batch, Config, Connection, Error};

/// A connection to a server, which can have many requests in flight.
///
/// A forked child must not use its parent's; it may drop it, and connect anew.
pub struct Client {
    connection: Connection,
    scratch: Vec<u8>,
    timeout: Duration,
    limits: Limits,
    process: u32,
    last_id: u64,
    /// The number of items in each request that has not been handed back.
    in_flight: HashMap<u64, usize>,
    /// Replies that came while another was awaited, or while sending.
    arrived: VecDeque<(Header, Bytes)>,
    /// What the server said as it closed the connection.
    farewell: Option<Bytes>,
    broken: bool,
}

/// A server's answer to a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// A status and a value for each item.
    pub results: Results,
    /// The version that was used of each key that the batch named, in order.
    pub key_versions: Vec<u32>,
}

impl Client {
    /// Connects, and presents the token.
    pub fn connect(config: &Config) -> Result<Self, Error> {
        let mut client = Self {
            connection: Connection::open(config)?,
            scratch: Vec::new(),
            timeout: config.timeout,
            limits: Limits::default(),
            process: std::process::id(),
            last_id: 0,
            in_flight: HashMap::new(),
            arrived: VecDeque::new(),
            farewell: None,
            broken: false,
        };
        let id = client.request(0, |out, id| wire::encode_hello(out, id, &config.token))?;
        let welcome = body(client.wait_for(Some(id))?, FrameType::WELCOME)?;
        client.limits = Limits::decode(welcome).map_err(Error::unreadable)?;
        Ok(client)
    }

    /// What the server accepts.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Sends a batch and waits for its reply. Replies to others are kept for
    /// [`receive`](Self::receive).
    pub fn run(&mut self, batch: &Batch) -> Result<Reply, Error> {
        let id = self.send(batch)?;
        let frame = self.wait_for(Some(id))?;
        self.reply(frame)
    }

    /// Sends a batch without waiting for its reply, and returns its id.
    pub fn send(&mut self, batch: &Batch) -> Result<u64, Error> {
        if let (request, KeySet::PerItem(_)) = batch.parts()
            && request.operation.uses_private_keys()
        {
            return Err(Error::Usage(
                "private keys are not sent to a server; name one that it holds".into(),
            ));
        }
        let id = self.request(batch.len(), |out, id| wire::encode_batch(out, id, batch))?;
        self.in_flight.insert(id, batch.len());
        Ok(id)
    }

    /// Waits for the reply to any batch that was [sent](Self::send), and returns its id. The inner
    /// error is that batch's alone; the outer one is the connection's.
    pub fn receive(&mut self) -> Result<(u64, Result<Reply, Error>), Error> {
        if self.in_flight.is_empty() {
            return Err(Error::Usage("no request is in flight".into()));
        }
        let frame = self.wait_for(None)?;
        Ok((frame.0.id, self.reply(frame)))
    }

    /// The public half of a key that the server holds.
    pub fn key(&mut self, key: impl Into<KeyName>) -> Result<KeyInfo, Error> {
        let key = key.into();
        let id = self.request(0, |out, id| wire::encode_get_key(out, id, &key))?;
        KeyInfo::decode(body(self.wait_for(Some(id))?, FrameType::KEY)?).map_err(Error::unreadable)
    }

    /// The connection, once nothing is in flight.
    #[doc(hidden)]
    pub fn into_connection(self) -> Connection {
        self.connection
    }

    fn request(
        &mut self,
        items: usize,
        encode: impl FnOnce(&mut Vec<u8>, u64),
    ) -> Result<u64, Error> {
        self.check_usable()?;
        let (id, out) = (self.last_id + 1, self.connection.outgoing());
        let start = out.len();
        encode(out, id);
        let (len, Limits { frame_bytes, items: most_items, .. }) =
            (out.len() - start - HEADER_LEN, self.limits);
        if len > frame_bytes as usize || items > most_items as usize {
            out.truncate(start);
            let why = format!(
                "{items} items in {len} bytes; the limits are {most_items} and {frame_bytes}"
            );
            return Err(Error::Refused(Refusal::new(Code::TooLarge, why)));
        }
        self.last_id = id;
        self.exchange(|client| !client.connection.is_sending())?;
        Ok(id)
    }

    fn wait_for(&mut self, id: Option<u64>) -> Result<(Header, Bytes), Error> {
        let position = |client: &Self| {
            client.arrived.iter().position(|(header, _)| id.is_none_or(|id| header.id == id))
        };
        if position(self).is_none() {
            self.check_usable()?;
            self.exchange(|client| position(client).is_some())?;
        }
        Ok(position(self).and_then(|index| self.arrived.remove(index)).expect("it has arrived"))
    }

    fn reply(&mut self, frame: (Header, Bytes)) -> Result<Reply, Error> {
        let items = self.in_flight.remove(&frame.0.id);
        let decoded = wire::decode_results(body(frame, FrameType::RESULTS)?);
        let (results, key_versions) = decoded.map_err(Error::unreadable)?;
        match items == Some(results.len()) {
            true => Ok(Reply { results, key_versions }),
            false => Err(Error::Protocol("its results do not match a request".into())),
        }
    }

    fn check_open(&self) -> Result<(), Error> {
        self.farewell.clone().map_or(Ok(()), |body| Err(refusal(body)))
    }

    fn check_usable(&self) -> Result<(), Error> {
        if self.process != std::process::id() {
            return Err(Error::Usage(
                "this client was connected before a fork; connect anew".into(),
            ));
        }
        self.check_open()?;
        match self.broken {
            true => {
                Err(io::Error::new(io::ErrorKind::NotConnected, "the connection has failed").into())
            }
            false => Ok(()),
        }
    }

    /// Sends and reads until `done`. It must read while it sends: a server stops reading from a
    /// client that leaves its replies unread.
    fn exchange(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        self.broken = true;
        if self.scratch.is_empty() {
            self.scratch = Connection::scratch();
        }
        loop {
            // If the server has hung up, what it sent first says why.
            let sent = self.connection.send();
            if sent.is_ok() && done(self) {
                self.broken = false;
                return Ok(());
            }
            self.check_open()?;
            self.wait_for_socket(matches!(sent, Ok(true)))?;
            self.connection.receive(&mut self.scratch)?;
            while let Some(frame) = self.connection.next_frame()? {
                match (frame.0.id, frame.0.frame_type) {
                    (0, FrameType::REFUSAL) => self.farewell = Some(frame.1),
                    _ => self.arrived.push_back(frame),
                }
            }
            if !self.connection.is_sending() && done(self) {
                self.broken = false;
                return Ok(());
            }
        }
    }

    fn wait_for_socket(&self, to_write: bool) -> io::Result<()> {
        let events = if to_write { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let timeout = Timespec::try_from(self.timeout).ok();
        let wait = || poll(&mut [PollFd::new(&self.connection, events)], timeout.as_ref());
        match rustix::io::retry_on_intr(wait)? {
            0 => Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("the server was silent for {:?}", self.timeout),
            )),
            _ => Ok(()),
        }
    }
}

/// The body of a reply that should be of the given type, or the refusal that came in its place.
fn body((header, body): (Header, Bytes), expected: FrameType) -> Result<Bytes, Error> {
    match header.frame_type {
        FrameType::REFUSAL => Err(refusal(body)),
        found if found == expected => Ok(body),
        FrameType(found) => {
            Err(Error::Protocol(format!("a frame of type {found} was not expected")))
        }
    }
}

fn refusal(body: Bytes) -> Error {
    Refusal::decode(body).map_or_else(Error::unreadable, Error::Refused)
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("in_flight", &self.in_flight.len()).finish_non_exhaustive()
    }
}
