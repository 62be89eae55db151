//! What libpq's keywords mean, as types.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};
use tokio_postgres::config::ChannelBinding;
use zeroize::Zeroizing;

use super::url::Keywords;
use crate::Error;

/// How long each address may take to accept a connection, unless `connect_timeout` says.
const CONNECTING: Duration = Duration::from_secs(3);

pub(crate) struct Settings {
    pub(super) hosts: Vec<Host>,
    pub(super) user: String,
    pub(super) dbname: String,
    pub(super) password: Option<Zeroizing<String>>,
    pub(super) passfile: Option<PathBuf>,
    pub(super) options: Option<String>,
    pub(super) application_name: String,
    pub(super) channel_binding: ChannelBinding,
    pub(super) connect_timeout: Duration,
    /// Whether a host whose transactions are read-only by default is passed over.
    pub(super) needs_read_write: bool,
    pub(super) tcp: Tcp,
    pub(super) tls: Tls,
}

pub(super) struct Host {
    /// A name or address, a socket's folder, `@` and an abstract socket's, or empty.
    pub name: String,
    /// Where to connect, in place of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// Where a number is absent, the system's default holds.
pub(super) struct Tcp {
    pub keepalives: bool,
    pub idle_seconds: Option<u32>,
    pub interval_seconds: Option<u32>,
    pub count: Option<u32>,
    pub user_timeout_ms: Option<u32>,
}

pub(super) struct Tls {
    /// Without one, it depends on the address.
    pub mode: Option<SslMode>,
    pub is_mode_from_variable: bool,
    pub roots: Roots,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub key_password: Zeroizing<String>,
    pub sends_name: bool,
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(PartialEq)]
pub(super) enum Roots {
    Unnamed,
    File(PathBuf),
    System,
}

impl Settings {
    /// From a URL, and the environment for what that leaves out.
    pub fn read(url: &str) -> Result<Self, Error> {
        let mut given = Keywords::parse(url)?;
        given.add_environment()?;
        // Of these, only the values that ask for nothing are supported.
        given.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        given.choice("sslcompression", &[("0", ())])?;
        given.choice("sslnegotiation", &[("postgres", ())])?;
        given.choice("load_balance_hosts", &[("disable", ())])?;
        let encoding = given.text("client_encoding").unwrap_or("auto").to_lowercase();
        if !["auto", "utf8", "utf-8", "unicode"].contains(&&*encoding) {
            return Err(given.wrong("client_encoding", "can only be UTF8"));
        }

        let user = match given.text("user") {
            Some(user) => user.into(),
            None => whoami::username().map_err(|_| given.wrong("user", "is missing"))?,
        };
        let names = ["application_name", "fallback_application_name"];
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        // A standby is never a store.
        let sessions = [("any", false), ("primary", false), ("read-write", true)];
        Ok(Self {
            hosts: hosts(&given)?,
            dbname: given.text("dbname").unwrap_or(&user).into(),
            user,
            password: given.text("password").map(|text| Zeroizing::new(text.into())),
            passfile: given.text("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass")),
            options: given.text("options").map(String::from),
            application_name: names
                .iter()
                .find_map(|it| given.text(it))
                .unwrap_or("warpseal")
                .into(),
            channel_binding: given
                .choice("channel_binding", &bindings)?
                .unwrap_or(ChannelBinding::Prefer),
            connect_timeout: match given.number("connect_timeout")? {
                None => CONNECTING,
                Some(..=0) => Duration::MAX,
                Some(seconds) => Duration::from_secs(seconds.max(2) as u64),
            },
            needs_read_write: given.choice("target_session_attrs", &sessions)?.unwrap_or(false),
            tcp: Tcp::read(&given)?,
            tls: Tls::read(&given)?,
        })
    }
}

impl Host {
    /// The folder that libpq is built with: Debian's and Red Hat's, or else its own.
    pub fn usual_folder() -> &'static str {
        Some("/var/run/postgresql").filter(|it| Path::new(it).is_dir()).unwrap_or("/tmp")
    }

    /// The path of its Unix socket, if it is one. That of an abstract socket begins with a zero byte.
    pub fn socket(&self) -> Option<PathBuf> {
        let folder = match self.name.chars().next() {
            _ if self.address.is_some() => return None,
            None => Self::usual_folder().into(),
            Some('/') => self.name.clone(),
            Some('@') => self.name.replacen('@', "\0", 1),
            _ => return None,
        };
        Some(format!("{folder}/.s.PGSQL.{}", self.port).into())
    }
}

impl Tcp {
    fn read(given: &Keywords) -> Result<Self, Error> {
        let positive = |keyword| {
            Ok::<_, Error>(given.number(keyword)?.filter(|it| *it > 0).map(|it| it as u32))
        };
        Ok(Self {
            keepalives: given.number("keepalives")? != Some(0),
            idle_seconds: positive("keepalives_idle")?,
            interval_seconds: positive("keepalives_interval")?,
            count: positive("keepalives_count")?,
            user_timeout_ms: positive("tcp_user_timeout")?,
        })
    }
}

impl Tls {
    fn read(given: &Keywords) -> Result<Self, Error> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let mut mode = given.choice("sslmode", &modes)?;
        let file = |keyword, usual| {
            let usual = || in_home(".postgresql").map(|it| it.join(usual)).filter(|it| it.exists());
            given.text(keyword).map(PathBuf::from).or_else(usual)
        };
        let roots = match given.text("sslrootcert") {
            Some("system") => Roots::System,
            _ => file("sslrootcert", "root.crt").map_or(Roots::Unnamed, Roots::File),
        };
        // Anyone can get a certificate from a public authority, for a name of their own.
        if roots == Roots::System && *mode.get_or_insert(SslMode::VerifyFull) != SslMode::VerifyFull
        {
            return Err(given.wrong("sslmode", "must be verify-full with sslrootcert=system"));
        }

        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let bound = |keyword, words| match given.text(keyword) {
            Some(_) => given.choice(keyword, words),
            None => Ok(None),
        };
        let allowed = bound("ssl_min_protocol_version", &minors[..])?.unwrap_or(2)
            ..=bound("ssl_max_protocol_version", &minors[2..])?.unwrap_or(3);
        if allowed.is_empty() {
            return Err(
                given.wrong("ssl_min_protocol_version", "is above ssl_max_protocol_version")
            );
        }
        let versions = [(3, &TLS13), (2, &TLS12)].into_iter();
        Ok(Self {
            mode,
            is_mode_from_variable: given.variable("sslmode").is_some(),
            roots,
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
            key_password: Zeroizing::new(given.text("sslpassword").unwrap_or_default().into()),
            sends_name: given.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
            versions: versions
                .filter(|(minor, _)| allowed.contains(minor))
                .map(|it| it.1)
                .collect(),
        })
    }
}

pub(super) fn in_home(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(name))
}

fn hosts(given: &Keywords) -> Result<Vec<Host>, Error> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"]
        .map(|keyword| given.text(keyword).map_or(Vec::new(), |it| it.split(',').collect()));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(given.wrong("hostaddr", "must have an address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(given.wrong("port", "must have one port, or one for each host"));
    }
    let host = |index: usize| {
        let address = addresses.get(index).filter(|it| !it.is_empty()).map(|it| it.parse());
        let port = ports.get(index).or(ports.first()).filter(|it| !it.is_empty());
        let port = port.map_or(Some(5432), |it| it.trim().parse().ok()).filter(|port| *port > 0);
        Ok(Host {
            name: names.get(index).copied().unwrap_or_default().into(),
            address: address
                .transpose()
                .map_err(|_| given.wrong("hostaddr", "must be an IP address"))?,
            port: port.ok_or_else(|| given.wrong("port", "must be from 1 to 65535"))?,
        })
    };
    (0..count).map(host).collect()
}
