//! The threads of a server. One accepts; each of the others has a runtime to itself and keeps the
//! connections that it is dealt, so that no request crosses a thread unless the engine takes it.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, watch};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use warpseal_wire::{Address, Code, Refusal};

use crate::budget::{Budget, Grant};
use crate::listener::{Listener, Transport};
use crate::{Caller, ClientCertificate, Error, Service, Settings, monitor, native, transit};

/// rustls reads 4 KiB at a time, and would otherwise make a system call for each.
const TLS_READ_BUFFER: usize = 64 << 10;
const TLS_WRITE_BUFFER: usize = 256 << 10;

/// The most TLS connections that may hold buffers without having shown a token. Others wait.
const HANDSHAKES: usize = 2048;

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

/// What a server's threads share.
pub(crate) struct Context {
    pub service: Service,
    pub settings: Settings,
    pub seats: Arc<Budget>,
    pub stopping: AtomicBool,
    handshakes: Semaphore,
    memory: Arc<Budget>,
    /// Each tenant's part of the memory.
    shares: Mutex<HashMap<u64, Arc<Budget>>>,
}

/// The protocol of a listener.
#[derive(Clone, Copy, PartialEq)]
enum Front {
    Native,
    Transit,
}

/// A connection until it has shown a token.
pub(crate) struct Greeting<'a> {
    pub by: Instant,
    /// The socket and the client's address, if it is TCP's.
    pub socket: Option<RawFd>,
    pub peer: Option<IpAddr>,
    pub certificate: Option<ClientCertificate>,
    pub turn: Option<SemaphorePermit<'a>>,
}

struct Arrival {
    front: Front,
    socket: OwnedFd,
    transport: Transport,
    _seat: Grant,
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
                .map(|address| Listener::bind(address, &settings))
                .collect::<Result<Vec<_>, _>>()?
        };
        let (listeners, addresses): (Vec<_>, _) = bound.into_iter().unzip();
        let context = Arc::new(Context {
            service,
            seats: Budget::new(settings.connections),
            stopping: false.into(),
            handshakes: Semaphore::new(HANDSHAKES),
            memory: Budget::new(settings.memory),
            shares: Mutex::default(),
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
            server.spawn(runtime()?, work(context.clone(), arrivals))?;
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
        &self.addresses[self.context.settings.listen.len()..]
    }

    /// Where it answers for liveness, readiness and metrics.
    pub fn monitor_address(&self) -> Option<SocketAddr> {
        self.monitor.as_ref().map(|(address, ..)| *address)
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

impl Context {
    /// Why it would refuse work, if it would.
    pub fn readiness(&self) -> Result<(), String> {
        match self.service.engine().why_no_gpu() {
            _ if self.stopping.load(Ordering::Relaxed) => Err("the server is shutting down".into()),
            Some(why) if self.settings.needs_gpu => Err(format!("no GPU is in service: {why}")),
            _ => self.service.readiness().map_err(|refusal| refusal.message),
        }
    }

    pub fn memory_of(&self, caller: &Caller) -> Arc<Budget> {
        let half = || self.memory.share(self.settings.memory / 2);
        self.shares.lock().entry(caller.share()).or_insert_with(half).clone()
    }
}

fn runtime() -> Result<Runtime, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|why| Error(format!("cannot start a runtime: {why}")))
}

/// Deals connections round the workers until told to stop. The seats bound their channels.
async fn accept(
    context: Arc<Context>,
    listeners: Vec<Listener>,
    workers: Vec<mpsc::UnboundedSender<Arrival>>,
    mut stopped: watch::Receiver<bool>,
) {
    let deal = async |(index, listener): (usize, &Listener)| {
        let front =
            if index < context.settings.listen.len() { Front::Native } else { Front::Transit };
        for worker in workers.iter().cycle() {
            match (listener.accept().await, context.seats.take(1)) {
                (Ok((socket, transport)), Some(_seat)) => {
                    drop(worker.send(Arrival { front, socket, transport, _seat }))
                }
                (Ok((socket, transport)), None) => turn_away(&context, &socket, transport, front),
                (Err(why), _) => {
                    tracing::warn!("cannot accept a connection: {why}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        _ = join_all(listeners.iter().enumerate().map(&deal)) => {}
        _ = stopped.wait_for(|stopped| *stopped) => {}
    }
}

/// Says why, unless that would take a TLS handshake.
fn turn_away(context: &Context, socket: &OwnedFd, transport: Transport, front: Front) {
    let most = context.settings.connections;
    let refusal = Refusal::new(Code::Busy, format!("busy: the limit is {most} connections"));
    context.service.refused((None, peer_of(socket)), "connection", &refusal);
    if transport != Transport::Tls {
        let mut frame = Vec::new();
        match front {
            Front::Native => refusal.encode(&mut frame, 0),
            Front::Transit => frame = transit::turning_away(&refusal),
        }
        let _ = rustix::net::send(socket, &frame, rustix::net::SendFlags::NOSIGNAL);
    }
}

fn peer_of(socket: &OwnedFd) -> Option<IpAddr> {
    let address = SocketAddr::try_from(rustix::net::getpeername(socket).ok()??);
    Some(address.ok()?.ip().to_canonical())
}

/// Serves what arrives until the acceptor has stopped, then sees its connections out.
async fn work(context: Arc<Context>, mut arrivals: mpsc::UnboundedReceiver<Arrival>) {
    let (stop, _) = watch::channel(false);
    while let Some(arrival) = arrivals.recv().await {
        let (context, stopped) = (context.clone(), stop.subscribe());
        tokio::spawn(async move {
            if let Err(why) = welcome(&context, arrival, stopped).await {
                tracing::debug!("a connection ended: {why}");
            }
        });
    }
    stop.send_replace(true);
    let _ = tokio::time::timeout(context.settings.drain_time, stop.closed()).await;
}

async fn welcome(
    context: &Context,
    arrival: Arrival,
    mut stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (socket, front) = (arrival.socket, arrival.front);
    let mut greeting = Greeting {
        by: Instant::now() + context.settings.greeting_time,
        socket: (arrival.transport != Transport::Unix).then(|| socket.as_raw_fd()),
        peer: peer_of(&socket),
        certificate: None,
        turn: None,
    };
    match (arrival.transport, &context.settings.tls) {
        (Transport::Unix, _) => {
            front.serve(context, UnixStream::from_std(socket.into())?, greeting, stopped).await
        }
        (Transport::Tcp, _) => {
            front.serve(context, TcpStream::from_std(socket.into())?, greeting, stopped).await
        }
        (Transport::Tls, None) => Ok(()),
        // Boxed, so that plain connections do not carry room for the state of TLS.
        (Transport::Tls, Some(tls)) => {
            Box::pin(async move {
                let (stream, by) = (TcpStream::from_std(socket.into())?, greeting.by);
                let handshake = async {
                    stream.readable().await?;
                    greeting.turn = context.handshakes.acquire().await.ok();
                    let stream = BufReader::with_capacity(TLS_READ_BUFFER, stream);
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
        context: &'a Context,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        greeting: Greeting<'a>,
        stopped: watch::Receiver<bool>,
    ) -> io::Result<()> {
        match self {
            Self::Native => native::serve(context, stream, greeting, stopped).await,
            // Boxed, so that native connections do not carry room for it.
            Self::Transit => Box::pin(transit::serve(context, stream, greeting, stopped)).await,
        }
    }
}
