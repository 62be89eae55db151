//! Trying each host and address in turn, with or without TLS as the settings say.

use std::fmt;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::{self, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::{Config, NoTls};

use super::session::{Session, cause};
use super::settings::{Host, Settings, SslMode, Tcp};
use super::{passfile, tls};
use crate::Error;

/// The message that asks a server for TLS: its length, and its code.
const SSL_REQUEST: [u32; 2] = [8, 80_877_103];

enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// Why one attempt failed, which decides what is tried next.
enum Failure {
    /// Nothing usable is there, so the next address is tried.
    Absent(String),
    /// The server refused the session, or TLS failed. `allow` and `prefer` then try the other way.
    Refused(String),
    /// The settings will not do.
    Final(String),
}

/// One way to one server.
struct Attempt<'a> {
    settings: &'a Settings,
    host: &'a Host,
    endpoint: Endpoint,
}

impl Settings {
    /// A session with the first host that is a primary.
    pub async fn connect(&self) -> Result<Session, Error> {
        let mut causes = Vec::new();
        'hosts: for host in &self.hosts {
            let endpoints = within(self.connect_timeout, endpoints(host)).await;
            let endpoints = endpoints.unwrap_or_else(|failure| {
                causes.push(format!("{}: {failure}", host.name));
                Vec::new()
            });
            for endpoint in endpoints {
                let attempt = Attempt { settings: self, host, endpoint };
                let failure = match within(self.connect_timeout, attempt.run()).await {
                    Ok(session) => return Ok(session),
                    Err(failure) => failure,
                };
                causes.push(format!("{}: {failure}", attempt.endpoint));
                if !matches!(failure, Failure::Absent(_)) {
                    break 'hosts;
                }
            }
        }
        Err(Error::Unavailable(causes.join("; ")))
    }

    /// Whether every host is a Unix socket, or has an address of this machine's.
    pub fn is_on_this_host(&self) -> bool {
        let is_own = |address: SocketAddr| UdpSocket::bind(address).is_ok();
        self.hosts.iter().all(|host| match host.address {
            Some(address) => is_own((address, 0).into()),
            None if host.socket().is_some() => true,
            None => (&*host.name, 0).to_socket_addrs().is_ok_and(|mut all| all.any(is_own)),
        })
    }
}

impl Attempt<'_> {
    async fn run(&self) -> Result<Session, Failure> {
        let session = match &self.endpoint {
            Endpoint::Unix(path) => self.plain(UnixStream::connect(path).await?).await?,
            Endpoint::Tcp(address) => self.over_tcp(*address).await?,
        };
        let sql = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";
        let row = session.client.query_typed_one(sql, &[]).await?;
        match (row.try_get(0)?, row.try_get(1)?) {
            // It may lag by any time, and a node would take what it read there for current.
            (true, _) => Err(Failure::Absent("the database is a standby, not the primary".into())),
            (_, true) if self.settings.needs_read_write => {
                Err(Failure::Absent("the database is read-only".into()))
            }
            _ => Ok(session),
        }
    }

    async fn over_tcp(&self, address: SocketAddr) -> Result<Session, Failure> {
        let (tls, is_local) = (&self.settings.tls, address.ip().to_canonical().is_loopback());
        let mode = match tls.mode {
            Some(mode) if !is_local && tls.is_mode_from_variable && mode < SslMode::VerifyCa => {
                let why = "PGSSLMODE allows a connection without verified TLS, which beyond \
                           loopback only sslmode in the URL can do";
                return Err(Failure::Final(why.into()));
            }
            Some(mode) => mode,
            None if is_local => SslMode::Prefer,
            None => return self.by_mode(address, SslMode::VerifyFull).await.map_err(by_default),
        };
        self.by_mode(address, mode).await
    }

    async fn by_mode(&self, address: SocketAddr, mode: SslMode) -> Result<Session, Failure> {
        let open = || self.settings.tcp.connect(address);
        let mut refusal = None;
        if mode <= SslMode::Allow {
            match self.plain(open().await?).await {
                Err(Failure::Refused(why)) if mode == SslMode::Allow => refusal = Some(why),
                outcome => return outcome,
            }
        }
        let mut stream = open().await?;
        stream.write_all(SSL_REQUEST.map(u32::to_be_bytes).as_flattened()).await?;
        // Exactly one byte is read, so nothing that came before the handshake passes for protected.
        match (stream.read_u8().await?, mode) {
            (b'S', _) => {}
            (b'N', SslMode::Prefer) => return self.plain(stream).await,
            (b'N', _) => {
                let why = refusal.unwrap_or("the server does not offer TLS".into());
                return Err(Failure::Refused(why));
            }
            _ => return Err(Failure::Absent("it does not answer as PostgreSQL does".into())),
        }
        match self.secured(stream, mode).await {
            Err(Failure::Refused(first)) if mode == SslMode::Prefer => {
                self.plain(open().await?).await.map_err(|second| match second.to_string() {
                    second if second == first => Failure::Refused(first),
                    second => Failure::Refused(format!("{first}; and without TLS: {second}")),
                })
            }
            outcome => outcome,
        }
    }

    async fn plain(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Session, Failure> {
        start(self.config().ssl_mode(config::SslMode::Disable), stream, NoTls).await
    }

    async fn secured(&self, stream: TcpStream, mode: SslMode) -> Result<Session, Failure> {
        let client = tls::config(&self.settings.tls, mode, &self.host.name);
        let client = client.map_err(|why| Failure::Final(why.to_string()))?;
        let stream = tls::handshake(client, &self.host.name, stream).await;
        let stream = stream.map_err(|why| Failure::Refused(why.to_string()))?;
        // The driver then asks for no TLS of its own.
        let mut config = self.config();
        config.ssl_mode(config::SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        start(&config, stream, tls::Established).await
    }

    fn config(&self) -> Config {
        let (settings, mut config) = (self.settings, Config::new());
        config.user(&settings.user).dbname(&settings.dbname);
        config.application_name(&settings.application_name);
        config.channel_binding(settings.channel_binding);
        if let Some(options) = &settings.options {
            config.options(options);
        }
        let password =
            settings.password.clone().or_else(|| passfile::password(settings, self.host));
        if let Some(password) = password {
            config.password(password.as_bytes());
        }
        config
    }
}

impl Tcp {
    async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, self.keepalives)?;
        let seconds = |count: u32| Duration::from_secs(count.into());
        self.idle_seconds.map(|it| sockopt::set_tcp_keepidle(&stream, seconds(it))).transpose()?;
        self.interval_seconds
            .map(|it| sockopt::set_tcp_keepintvl(&stream, seconds(it)))
            .transpose()?;
        self.count.map(|it| sockopt::set_tcp_keepcnt(&stream, it)).transpose()?;
        self.user_timeout_ms.map(|it| sockopt::set_tcp_user_timeout(&stream, it)).transpose()?;
        Ok(stream)
    }
}

async fn start<S, T>(config: &Config, stream: S, tls: T) -> Result<Session, Failure>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    T: TlsConnect<S, Stream: Send + 'static>,
{
    let (client, connection) = config.connect_raw(stream, tls).await?;
    Ok(Session { client, task: tokio::spawn(connection) })
}

async fn endpoints(host: &Host) -> Result<Vec<Endpoint>, Failure> {
    Ok(match (host.socket(), host.address) {
        (Some(path), _) => vec![Endpoint::Unix(path)],
        (_, Some(address)) => vec![Endpoint::Tcp((address, host.port).into())],
        _ => tokio::net::lookup_host((&*host.name, host.port)).await?.map(Endpoint::Tcp).collect(),
    })
}

async fn within<T>(
    time: Duration,
    future: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silent = |_| Failure::Absent(format!("the database was silent for {time:?}"));
    tokio::time::timeout(time, future).await.map_err(silent)?
}

fn by_default(failure: Failure) -> Failure {
    match failure {
        Failure::Refused(why) | Failure::Final(why) => Failure::Final(format!(
            "{why} (beyond loopback, sslmode is verify-full unless the URL says otherwise)"
        )),
        absent => absent,
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Absent(error.to_string())
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let io = std::error::Error::source(&error).and_then(|it| it.downcast_ref::<io::Error>());
        match (error.code(), io.map(io::Error::kind)) {
            (Some(&SqlState::CANNOT_CONNECT_NOW), _) => Self::Absent(cause(&error)),
            // In TLS 1.3, the alert about a client's certificate comes after the handshake.
            (Some(_), _) | (_, Some(io::ErrorKind::InvalidData)) => Self::Refused(cause(&error)),
            _ if io.is_some() || error.is_closed() => Self::Absent(cause(&error)),
            _ => Self::Final(cause(&error)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Absent(why) | Self::Refused(why) | Self::Final(why)) = self;
        f.write_str(why)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().to_string().replace('\0', "@").fmt(f),
        }
    }
}
