//! One service, which authenticates, authorises, meters, runs and records requests, behind three fronts:
//! the native protocol, Vault's Transit API, and AWS KMS's API.
//!
//! This crate is internal; the protocols, the command line, the audit log and the metrics are what is
//! kept stable.

mod audit;
mod budget;
mod clock;
mod context;
mod control;
mod expiry;
mod http;
mod inflow;
mod inlet;
mod jwt;
mod keyring;
mod kms;
mod line;
mod linger;
mod listener;
mod monitor;
mod native;
mod origin;
mod seats;
mod server;
mod service;
mod settings;
mod shards;
mod tls;
mod transit;

pub use audit::{
    AuditKey, AuditSettings, CopyTo, Question, Scope as AuditScope, Verdict,
    public_key as public_audit_key, verify as verify_audit,
};
pub use control::{
    Caller, Control, ControlSettings, FIRST_TENANT, Loss, TOKEN_PREFIX, issue_first_token,
};
pub use keyring::Keyring;
pub use origin::{Origin, RequestId};
pub use server::Server;
pub use service::{Accepted, Credentials, KeyFacts, Reply, Service, Submitted, Unwrapped};
pub use settings::Settings;
pub use tls::{ClientCertificate, Tls, TlsVersion};
pub use warpseal_wire::admin::Purpose;

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl From<warpseal_store::Error> for Error {
    fn from(error: warpseal_store::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<warpseal_wire::Refusal> for Error {
    fn from(refusal: warpseal_wire::Refusal) -> Self {
        Self(refusal.message)
    }
}

fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<std::thread::JoinHandle<()>, Error> {
    let thread = std::thread::Builder::new().name(format!("warpseal-{name}")).spawn(work);
    thread.map_err(|why| Error(format!("cannot start a thread: {why}")))
}
