//! The blocking calls.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use warpseal_core::{Column, Inputs, KeySet, Operation, Policy, Settings, Sources};
use warpseal_wire::admin::Act;
use warpseal_wire::{
    self as wire, Code, FrameType, HEADER_LEN, Header, KeyInfo, KeyName, Limits, Refusal, Reply,
};

use crate::retry::{Call, Patience};
use crate::{Batch, Config, Connection, Error};

/// A connection to a server, which can have many requests in flight.
///
/// Within the [retry time](Config::retry_for) it reconnects by itself, and retries what is safe to
/// retry: every batch, and every idempotent administrative call.
///
/// A forked child must not use its parent's; it may drop it, and connect anew.
pub struct Client {
    config: Config,
    connection: Connection,
    scratch: Vec<u8>,
    limits: Limits,
    process: u32,
    last_id: u64,
    /// The batches that were [sent](Self::send), and have not been handed back.
    in_flight: BTreeMap<u64, Batch>,
    /// Replies that came while another was awaited, or while sending.
    arrived: VecDeque<(Header, Bytes)>,
    /// The refusal that the server sent before closing the connection.
    farewell: Option<Bytes>,
    broken: bool,
}

impl Client {
    /// Connects, and presents the token. An address where nothing listens is an error at once.
    pub fn connect(config: &Config) -> Result<Self, Error> {
        let mut patience = Patience::new(config.retry_time);
        loop {
            let mut client = Self {
                connection: Connection::open(config)?,
                config: config.clone(),
                scratch: Vec::new(),
                limits: Limits::default(),
                process: std::process::id(),
                last_id: 0,
                in_flight: BTreeMap::new(),
                arrived: VecDeque::new(),
                farewell: None,
                broken: false,
            };
            match client.greet() {
                Err(error) if Call::Computing.may_repeat(&error) && patience.wait() => {}
                greeted => return greeted.map(|()| client),
            }
        }
    }

    /// What the server accepts.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Sends a batch and waits for its reply, also while the server is busy. Replies to others are
    /// kept for [`receive`](Self::receive).
    pub fn run(&mut self, batch: &Batch) -> Result<Reply, Error> {
        self.persist(Call::Computing, |client| {
            let id = client.send_once(batch)?;
            reply(client.wait_for(Some(id))?, batch)
        })
    }

    /// Signs messages with the scheme, hash and format that are the key's defaults.
    pub fn sign(
        &mut self,
        key: impl Into<KeyName>,
        messages: impl Into<Column>,
    ) -> Result<Reply, Error> {
        let name = key.into();
        let (version, settings) = self.defaults(&name, Operation::Sign)?;
        let inputs = Inputs::messages(settings.hash, messages);
        self.run(&settings.apply(Batch::sign(settings.scheme, &name.with_version(version), inputs)))
    }

    /// Verifies what [`sign`](Self::sign) gave, under any version that the key still allows unless
    /// one is named. [`Reply::key_version`] tells which one fitted.
    pub fn verify(
        &mut self,
        key: impl Into<KeyName>,
        messages: impl Into<Column>,
        signatures: impl Into<Column>,
    ) -> Result<Reply, Error> {
        let name = key.into();
        let (_, settings) = self.defaults(&name, Operation::Verify)?;
        let inputs = Inputs::messages(settings.hash, messages);
        self.run(&settings.apply(Batch::verify(settings.scheme, &name, inputs, signatures)))
    }

    /// The version that a name stands for, and how that key does an operation by default.
    fn defaults(&mut self, name: &KeyName, operation: Operation) -> Result<(u32, Settings), Error> {
        let info = self.key(name.clone())?;
        let sources = Sources { key: (&info.options).into(), ..Sources::default() };
        let policy = Policy::new(operation, Some(info.public_key.key_type()), sources);
        let policy = policy.map_err(|_| Error::Usage(format!("the key {name:?} does not sign")))?;
        Ok((info.version, policy.settings()))
    }

    /// Sends a batch without waiting for its reply, and returns its id. It is sent again if the
    /// connection is lost, but not if it is refused.
    pub fn send(&mut self, batch: &Batch) -> Result<u64, Error> {
        let id = self.persist(Call::Computing, |client| client.send_once(batch))?;
        self.in_flight.insert(id, batch.clone());
        Ok(id)
    }

    /// Waits for the reply to any batch that was [sent](Self::send), and returns its id. The inner
    /// error is that batch's alone; the outer one is the connection's.
    pub fn receive(&mut self) -> Result<(u64, Result<Reply, Error>), Error> {
        if self.in_flight.is_empty() {
            return Err(Error::Usage("no request is in flight".into()));
        }
        let frame = match self.arrived.pop_front() {
            Some(frame) => frame,
            None => self.persist(Call::Computing, |client| client.wait_for(None))?,
        };
        let (id, unasked) = (frame.0.id, || Error::Protocol("it answers no request".into()));
        let batch = self.in_flight.remove(&id).ok_or_else(unasked)?;
        Ok((id, reply(frame, &batch)))
    }

    /// The public half of a key that the server holds. A symmetric key has none, and is refused.
    pub fn key(&mut self, key: impl Into<KeyName>) -> Result<KeyInfo, Error> {
        let key = key.into();
        let reply = self.persist(Call::Computing, |client| {
            let id = client.request(0, |out, id| wire::encode_get_key(out, id, &key))?;
            body(client.wait_for(Some(id))?, FrameType::KEY)
        });
        KeyInfo::decode(reply?).map_err(Error::unreadable)
    }

    /// The connection, once nothing is in flight.
    #[doc(hidden)]
    pub fn into_connection(self) -> Connection {
        self.connection
    }

    pub(crate) fn administer(&mut self, act: &Act) -> Result<Bytes, Error> {
        let call = if act.is_repeatable() { Call::Repeatable } else { Call::Once };
        // Detect a connection that was closed while idle before sending. Afterwards, the outcome of
        // the call would be unknown.
        let has_news = self.in_flight.is_empty() && self.poll(false, Duration::ZERO)?;
        self.broken |= has_news && !self.config.retry_time.is_zero();
        self.persist(call, |client| {
            let sent = client.request(0, |out, id| act.encode(out, id));
            let frame = sent.and_then(|id| client.wait_for(Some(id)));
            body(frame.map_err(|error| call.explain(error))?, FrameType::ANSWER)
        })
    }

    /// The retry loop. It reconnects as needed, and stops on success, on an error that must not be
    /// retried, or when the retry time is up.
    fn persist<T>(
        &mut self,
        call: Call,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut patience = Patience::new(self.config.retry_time);
        loop {
            let error = match self.mend().and_then(|()| attempt(self)) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let was_dismissed = self.farewell.is_some() && Call::Computing.may_repeat(&error);
            if !((call.may_repeat(&error) || was_dismissed) && patience.wait()) {
                return Err(error);
            }
            // Behind a load balancer, a new connection may reach a healthy node.
            self.broken |= error.code() == Some(Code::Unavailable);
        }
    }

    /// Reconnects if the connection has ended, and resends the unanswered batches.
    fn mend(&mut self) -> Result<(), Error> {
        let has_ended = self.broken || self.farewell.is_some();
        if !has_ended || self.config.retry_time.is_zero() || self.process != std::process::id() {
            return Ok(());
        }
        self.connection = Connection::open(&self.config)?;
        (self.broken, self.farewell) = (false, None);
        self.greet().inspect_err(|_| self.broken = true)?;
        for (id, batch) in &self.in_flight {
            if self.arrived.iter().all(|(header, _)| header.id != *id) {
                wire::encode_batch(self.connection.outgoing(), *id, batch);
            }
        }
        self.exchange(|client| !client.connection.is_sending())
    }

    fn greet(&mut self) -> Result<(), Error> {
        let token = self.config.token.clone();
        let id = self.request(0, |out, id| wire::encode_hello(out, id, &token))?;
        let welcome = body(self.wait_for(Some(id))?, FrameType::WELCOME)?;
        self.limits = Limits::decode(welcome).map_err(Error::unreadable)?;
        Ok(())
    }

    fn send_once(&mut self, batch: &Batch) -> Result<u64, Error> {
        if let (request, KeySet::PerItem(_)) = batch.parts()
            && (request.operation.uses_private_keys() || request.scheme.is_symmetric())
        {
            return Err(Error::Usage(
                "private keys are not sent to a server; name one that it holds".into(),
            ));
        }
        self.request(batch.len(), |out, id| wire::encode_batch(out, id, batch))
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

    fn check_open(&self) -> Result<(), Error> {
        self.farewell.clone().map_or(Ok(()), |body| Err(refusal(body)))
    }

    pub(crate) fn check_usable(&self) -> Result<(), Error> {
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
        let timeout = self.config.timeout;
        match self.poll(to_write, timeout)? {
            true => Ok(()),
            false => Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("the server was silent for {timeout:?}"),
            )),
        }
    }

    /// Whether the socket became ready in that time.
    fn poll(&self, to_write: bool, timeout: Duration) -> io::Result<bool> {
        let events = if to_write { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let timeout = Timespec::try_from(timeout).ok();
        let wait = || poll(&mut [PollFd::new(&self.connection, events)], timeout.as_ref());
        Ok(rustix::io::retry_on_intr(wait)? > 0)
    }
}

fn reply(frame: (Header, Bytes), batch: &Batch) -> Result<Reply, Error> {
    let reply = Reply::decode(body(frame, FrameType::RESULTS)?).map_err(Error::unreadable)?;
    match reply.results.len() == batch.len() {
        true => Ok(reply),
        false => Err(Error::Protocol("its results do not match the request".into())),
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
