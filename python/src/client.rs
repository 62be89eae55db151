//! Connections to a server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use warpseal::{Bytes, Operation, Results};
use warpseal_client::{Config, Error, KeyName};
use warpseal_core::Kind;
use warpseal_wire::admin::check_name;

use crate::column::wiped;
use crate::errors::{Failure, Result};
use crate::key::Key;
use crate::request::{Call, Request, Room, compute};
use crate::results::Pieces;
use crate::waiting::{interruptibly, lock};

/// The connections that one call uses at once.
const THREADS: usize = 4;

/// The attributes of `Settings` in `_client.py`.
#[derive(FromPyObject)]
struct Settings {
    address: String,
    token: String,
    trusted: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
    timeout: f64,
    retry_for: f64,
    allow_plaintext: bool,
}

#[pyclass(frozen)]
pub struct Client(Arc<Pool>);

struct Pool {
    config: Config,
    room: Room,
    idle: Mutex<Vec<warpseal_client::Client>>,
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, settings: Settings) -> Result<Self> {
        let seconds = |name, value| {
            let invalid = |_| Failure::invalid(format!("{name} is not a number of seconds"));
            Duration::try_from_secs_f64(value).map_err(invalid)
        };
        let mut config = Config::new(settings.address.parse()?)
            .token(settings.token)
            .timeout(seconds("timeout", settings.timeout)?)
            .retry_for(seconds("retry_for", settings.retry_for)?)
            .danger_allow_plaintext(settings.allow_plaintext);
        if let Some(pem) = settings.trusted {
            config = config.trust(pem);
        }
        if let Some((chain, key)) = settings.identity {
            config = config.certificate(chain, key);
        }
        interruptibly(py, move |_| {
            let first = warpseal_client::Client::connect(&config)?;
            let limits = first.limits();
            // The other half is for the names of keys, and what else all items share.
            let room =
                Room { items: limits.items as usize, bytes: limits.frame_bytes as usize / 2 };
            Ok(Self(Arc::new(Pool { config, room, idle: vec![first].into() })))
        })
    }

    /// Also gives the version that verified or decrypted each item, or 0, and whether the values are
    /// signatures in DER, which a key's default can make them.
    fn run<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        keys: Vec<(String, u32)>,
    ) -> Result<(Pieces, Bound<'py, PyByteArray>, bool)> {
        let keys = keys.into_iter().map(|(name, version)| key_name(name, version));
        let keys = keys.collect::<Result<_>>()?;
        let (mut request, pool) = (Request::new(py, call, keys)?, self.0.clone());
        let (scheme, operation) = (request.scheme, request.operation);
        let (pieces, versions) = interruptibly(py, move |abandoned| {
            let (pieces, versions) = (request.pieces(pool.room), Mutex::new(Vec::new()));
            // The server tries every version for these. Otherwise all pieces use one, even if a key
            // is rotated meanwhile.
            let tries_versions = matches!(operation, Operation::Verify | Operation::Decrypt);
            if tries_versions {
                lock(&versions).resize(request.len, [0; 4]);
            } else if pieces.len() > 1 {
                let pinned = request.shared_keys.iter().map(|key| match key.version() {
                    0 => Ok(key.clone().with_version(pool.with(|it| it.key(key.clone()))?.version)),
                    _ => Ok(key.clone()),
                });
                request.shared_keys = pinned.collect::<Result<_>>()?;
            }
            let pieces = compute(pieces, THREADS, &abandoned, |piece| {
                let batch = request.batch(piece.clone(), |bytes, is_secret| match is_secret {
                    true => wiped(bytes.to_vec()),
                    false => Bytes::copy_from_slice(bytes),
                })?;
                let reply = pool.with(|client| client.run(&batch))?;
                if tries_versions && !reply.key_versions.is_empty() {
                    let versions = &mut lock(&versions)[piece.clone()];
                    for (place, item) in piece.enumerate() {
                        let version = reply.key_version(place, request.key_of(item));
                        versions[place] = version.unwrap_or(0).to_ne_bytes();
                    }
                }
                Ok(reply.results)
            })?;
            let versions = std::mem::take(&mut *lock(&versions));
            Ok((pieces, versions))
        })?;
        let is_der = |piece: &Results| {
            let fixed = Kind::new(scheme, operation).signature_len();
            piece.iter().flatten().any(|signature| signature.len() > fixed + 1)
        };
        let has_der =
            operation == Operation::Sign && scheme.has_der() && pieces.0.iter().any(is_der);
        Ok((pieces, PyByteArray::new(py, versions.as_flattened()), has_der))
    }

    fn key(&self, py: Python<'_>, name: String, version: u32) -> Result<(u32, Key)> {
        let (pool, name) = (self.0.clone(), key_name(name, version)?);
        let info = interruptibly(py, move |_| pool.with(|client| client.key(name)))?;
        Ok((info.version, Key(info.public_key.into())))
    }
}

/// The text of a key, given by mistake, must not leave the process.
fn key_name(name: String, version: u32) -> Result<KeyName> {
    check_name("key", &name).map_err(|rule| Failure::invalid(rule.message))?;
    Ok(KeyName::new(name).with_version(version))
}

impl Pool {
    /// A connection on which a call has failed is not used again.
    fn with<T>(
        &self,
        call: impl FnOnce(&mut warpseal_client::Client) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        let spare = lock(&self.idle).pop();
        let mut client =
            spare.map_or_else(|| warpseal_client::Client::connect(&self.config), Ok)?;
        let outcome = call(&mut client)?;
        lock(&self.idle).push(client);
        Ok(outcome)
    }
}

#[pyfunction]
pub fn could_be_key(text: &str) -> bool {
    warpseal_wire::admin::could_be_key(text)
}
