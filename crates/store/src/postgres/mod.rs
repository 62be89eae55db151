//! Connecting to PostgreSQL. Each setting has libpq's meaning, or is refused by name.
//!
//! The driver authenticates and runs statements. The choice of host, and TLS, are made here.

mod certificate;
mod connect;
mod passfile;
mod session;
mod settings;
mod tls;
mod url;

pub(crate) use self::session::{Session, cause};
pub(crate) use self::settings::Settings;
