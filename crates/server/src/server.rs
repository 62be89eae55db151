//! The threads of a server. One accepts; each of the others has a runtime to itself and keeps the
//! connections that it is dealt, so that no request crosses a thread unless the engine takes it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use warpseal_cpu::Wiping;
use warpseal_wire::{Address, Code, Refusal};

use crate::budget;
use crate::context::{Context, Greeting};
use crate::inlet::Inlet;
use crate::line::Line;
use crate::linger::Socket;
use crate::listener::{Listener, Transport};
use crate::seats::{Seat, Seats};
use crate::{
    ClientCertificate, Error, RequestId, Service, Settings, http, kms, monitor, native, transit,
};

const TLS_WRITE_BUFFER: usize = 256 << 10;

/// A thread takes this many ready sockets, and finishes their tasks and earlier replies before it
/// takes more. So a backlog waits in the kernel, and a connection is still in the cache for its reply.
const SOCKETS_A_TURN: usize = 64;
const TASKS_A_TURN: u32 = 200;

/// How soon the connections of a token that was revoked are closed.
const SWEEP: Duration = Duration::from_millis(100);

/// A running server. Dropping it stops it: it takes no new work, answers all that it has accepted,
/// and closes its connections.
pub struct Server {
    context: Arc<Context>,
    addresses: Vec<Address>,
    stop: watch::Sender<bool>,
    threads: Vec<JoinHandle<()>>,
    /// It answers until the others are done, and ends when its channel is dropped.
    monitor: Option<(SocketAddr, watch::Sender<()>, JoinHandle<()>)>,
}

/// The protocol of a listener.
#[derive(Clone, Copy, PartialEq)]
enum Front {
    Native,
    Transit,
    Kms,
}

/// The fronts over HTTP. They are one type, so that the code of a connection is compiled once.
enum HttpFront {
    Transit,
    Kms(kms::Session),
}

struct Arrival {
    front: Front,
    socket: OwnedFd,
    transport: Transport,
}

impl Server {
    /// Listens, and serves from threads of its own.
    pub fn start(service: Service, settings: Settings) -> Result<Self, Error> {
        if !(1..=1024).contains(&settings.threads) {
            return Err(Error(format!("{} network threads; 1 to 1024 will do", settings.threads)));
        }
        let accepting = runtime()?;
        let bound = {
            let _within = accepting.enter();
            settings
                .listen
                .iter()
                .chain(&settings.http)
                .chain(&settings.aws_kms)
                .map(|address| Listener::bind(address, &settings))
                .collect::<Result<Vec<_>, _>>()?
        };
        let (listeners, addresses): (Vec<_>, _) = bound.into_iter().unzip();
        let context = Arc::new(Context {
            service,
            seats: Seats::new(&settings),
            leaving: false.into(),
            stopping: false.into(),
            free_memory: Arc::new(settings.memory.into()),
            shares: Mutex::default(),
            _wiping: Wiping::small_blocks(),
            settings,
        });
        let (stop, stopped) = watch::channel(false);
        let mut server =
            Self { context: context.clone(), addresses, stop, threads: Vec::new(), monitor: None };
        if let Some(address) = &context.settings.monitor {
            let (runtime, (keep, over)) = (runtime()?, watch::channel(()));
            let listener = runtime.block_on(async { monitor::bind(address, &context.settings) })?;
            let bound = listener.local_addr().map_err(|why| Error(why.to_string()))?;
            let task = monitor::serve(context.clone(), listener, over);
            server.monitor =
                Some((bound, keep, crate::spawn("monitor", move || runtime.block_on(task))?));
        }

        let mut workers = Vec::new();
        for _ in 0..context.settings.threads {
            let (worker, arrivals) = mpsc::unbounded_channel();
            let runtime = runtime()?;
            let line = runtime.block_on(async { Line::new() }).map_err(cannot_start)?;
            server.spawn(runtime, work(context.clone(), line.into(), arrivals))?;
            workers.push(worker);
        }
        server.spawn(accepting, accept(context, listeners, workers, stopped))?;
        Ok(server)
    }

    /// Where it listens for the native protocol, with the ports that it got.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses[..self.context.settings.listen.len()]
    }

    /// Where it listens for Transit.
    pub fn http_addresses(&self) -> &[Address] {
        let Settings { listen, http, .. } = &self.context.settings;
        &self.addresses[listen.len()..][..http.len()]
    }

    /// Where it listens for AWS KMS's API.
    pub fn aws_kms_addresses(&self) -> &[Address] {
        &self.addresses[self.addresses.len() - self.context.settings.aws_kms.len()..]
    }

    /// Where it answers for liveness, readiness and metrics.
    pub fn monitor_address(&self) -> Option<SocketAddr> {
        self.monitor.as_ref().map(|(address, ..)| *address)
    }

    /// Turns unready, and has clients over HTTP close their connections after each reply. It still
    /// takes all work.
    pub fn begin_leaving(&self) {
        self.context.leaving.store(true, Ordering::Relaxed);
    }

    /// Its service.
    pub fn service(&self) -> &Service {
        &self.context.service
    }

    fn spawn(
        &mut self,
        runtime: Runtime,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        self.threads.push(crate::spawn("net", move || runtime.block_on(task))?);
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.begin_leaving();
        self.context.stopping.store(true, Ordering::Relaxed);
        self.stop.send_replace(true);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
        if let Some(thread) = self.monitor.take().map(|(.., thread)| thread) {
            let _ = thread.join();
        }
    }
}

fn runtime() -> Result<Runtime, Error> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_io_events_per_tick(SOCKETS_A_TURN).event_interval(TASKS_A_TURN);
    builder.build().map_err(cannot_start)
}

fn cannot_start(why: io::Error) -> Error {
    Error(format!("cannot start a runtime: {why}"))
}

/// Deals connections round the workers until told to stop. The seats bound their channels.
async fn accept(
    context: Arc<Context>,
    listeners: Vec<Listener>,
    workers: Vec<mpsc::UnboundedSender<(Arrival, Seat)>>,
    mut stopped: watch::Receiver<bool>,
) {
    let deal = async |(index, listener): (usize, &Listener)| {
        let front = match index.checked_sub(context.settings.listen.len()) {
            None => Front::Native,
            Some(index) if index < context.settings.http.len() => Front::Transit,
            Some(_) => Front::Kms,
        };
        for worker in workers.iter().cycle() {
            match listener.accept().await {
                Ok((socket, transport)) => {
                    let seat = loop {
                        match context.seats.admit() {
                            Some(seat) => break seat,
                            None => tokio::time::sleep(Duration::from_millis(1)).await,
                        }
                    };
                    drop(worker.send((Arrival { front, socket, transport }, seat)));
                }
                Err(why) => {
                    tracing::warn!("cannot accept a connection: {why}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    let sweep = async {
        let mut seen = 0;
        loop {
            tokio::time::sleep(SWEEP).await;
            let withdrawals = context.service.withdrawals();
            if std::mem::replace(&mut seen, withdrawals) != withdrawals {
                context.seats.sweep();
            }
        }
    };
    tokio::select! {
        _ = sweep => {}
        _ = join_all(listeners.iter().enumerate().map(&deal)) => {}
        _ = stopped.wait_for(|stopped| *stopped) => {}
    }
}

fn peer_of(socket: &OwnedFd) -> Option<IpAddr> {
    let address = SocketAddr::try_from(rustix::net::getpeername(socket).ok()??);
    Some(address.ok()?.ip().to_canonical())
}

/// Serves what arrives until the acceptor has stopped, then sees its connections out.
async fn work(
    context: Arc<Context>,
    line: Arc<Line>,
    mut arrivals: mpsc::UnboundedReceiver<(Arrival, Seat)>,
) {
    let (stop, _) = watch::channel(false);
    tokio::spawn(budget::return_spares());
    let calling = line.clone();
    tokio::spawn(async move { calling.call().await });
    while let Some((arrival, seat)) = arrivals.recv().await {
        let (context, line, stopped) = (context.clone(), line.clone(), stop.subscribe());
        tokio::spawn(async move {
            let peer = peer_of(&arrival.socket);
            match seat.keep(pin!(welcome(&context, arrival, (&seat, &line, peer), stopped))).await {
                Some(Ok(())) => {}
                Some(Err(why)) => tracing::debug!("a connection ended: {why}"),
                None => {
                    let refusal =
                        Refusal::new(Code::Busy, "busy: it gave way to another connection");
                    context.service.refused((None, peer), "connection", &refusal);
                }
            }
        });
    }
    stop.send_replace(true);
    let _ = tokio::time::timeout(context.settings.drain_time, stop.closed()).await;
}

async fn welcome(
    context: &Arc<Context>,
    arrival: Arrival,
    (seat, line, peer): (&Seat, &Line, Option<IpAddr>),
    mut stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (socket, front) = (arrival.socket, arrival.front);
    let mut greeting = Greeting {
        by: Instant::now() + context.settings.greeting_time,
        socket: Socket { fd: socket.as_raw_fd(), is_tcp: arrival.transport != Transport::Unix },
        peer,
        certificate: None,
        seat,
        line,
    };
    match (arrival.transport, &context.settings.tls) {
        (Transport::Unix, _) => {
            let stream = Inlet::new(UnixStream::from_std(socket.into())?, seat, false);
            front.serve(context, stream, greeting, stopped).await
        }
        (Transport::Tcp, _) => {
            let stream = Inlet::new(TcpStream::from_std(socket.into())?, seat, false);
            front.serve(context, stream, greeting, stopped).await
        }
        (Transport::Tls, None) => Ok(()),
        // Boxed, so that plain connections do not carry room for the state of TLS.
        (Transport::Tls, Some(tls)) => {
            Box::pin(async move {
                let (stream, by) = (TcpStream::from_std(socket.into())?, greeting.by);
                let handshake = async {
                    stream.readable().await?;
                    let stream = Inlet::new(stream, seat, true);
                    TlsAcceptor::from(tls.current())
                        .accept_with(stream, |tls| tls.set_buffer_limit(Some(TLS_WRITE_BUFFER)))
                        .await
                };
                let stream = tokio::select! {
                    stream = timeout_at(by, handshake) => stream?,
                    _ = stopped.wait_for(|stopped| *stopped) => return Ok(()),
                };
                let stream = stream.inspect_err(|why| {
                    if why.kind() == io::ErrorKind::InvalidData {
                        let refusal =
                            Refusal::new(Code::Unauthenticated, format!("TLS failed: {why}"));
                        context.service.refused((None, greeting.peer), "connection", &refusal);
                    }
                })?;
                greeting.certificate = ClientCertificate::of(stream.get_ref().1);
                front.serve(context, stream, greeting, stopped).await
            })
            .await
        }
    }
}

impl Front {
    async fn serve<'a>(
        self,
        context: &'a Arc<Context>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        greeting: Greeting<'a>,
        stopped: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let api = match self {
            Self::Native => return native::serve(context, stream, greeting, stopped).await,
            Self::Transit => HttpFront::Transit,
            Self::Kms => HttpFront::Kms(kms::Session::default()),
        };
        // Boxed, so that native connections do not carry room for it.
        Box::pin(http::serve(context, stream, greeting, stopped, api)).await
    }
}

impl http::Api for HttpFront {
    async fn respond(
        &self,
        connection: &http::Connection<'_>,
        request: http::Request,
        id: RequestId,
    ) -> http::Response {
        match self {
            Self::Transit => transit::respond(connection, request, id).await,
            Self::Kms(session) => session.respond(connection, request, id).await,
        }
    }
}
