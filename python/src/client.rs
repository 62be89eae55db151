//! Connections to a server.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use warpseal::Operation;
use warpseal_client::{Config, KeyName, Pool};
use warpseal_core::KeySet;
use warpseal_wire::admin::check_name;

use crate::call::Call;
use crate::errors::{Failure, Result};
use crate::key::Key;
use crate::results::Pieces;
use crate::waiting::interruptibly;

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
        interruptibly(py, move |_| Ok(Self(Pool::connect(config)?.into())))
    }

    /// The keys are names with versions, or else the caller's own `public_keys`.
    ///
    /// Also gives the version that verified or decrypted each item, or 0, and whether the values are
    /// signatures in DER, which a key's default can make them.
    fn run<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        keys: Vec<(String, u32)>,
        public_keys: Vec<Key>,
    ) -> Result<(Pieces, Bound<'py, PyByteArray>, bool)> {
        let keys = keys.into_iter().map(|(name, version)| key_name(name, version));
        let batch = match public_keys.is_empty() {
            true => call.into_batch(py, keys.collect::<Result<_>>()?)?,
            false => {
                let batch =
                    call.into_batch(py, public_keys.into_iter().map(|key| key.0).collect())?;
                py.detach(|| batch.with_raw_public_keys())?
            }
        };
        let pool = self.0.clone();
        let (results, versions, has_der) = interruptibly(py, move |abandoned| {
            let reply = pool.run_while(&batch, &|| !abandoned.load(Ordering::Relaxed))?;
            let (request, keys) = batch.parts();
            let (scheme, operation) = (request.scheme, request.operation);
            let key_of = |item: usize| match keys {
                KeySet::Indexed(_, indices) => indices[item] as usize,
                _ => 0,
            };
            let version = |item| reply.key_version(item, key_of(item)).unwrap_or(0).to_ne_bytes();
            let items = if operation.tries_versions() { batch.len() } else { 0 };
            let versions: Vec<_> = (0..items).map(version).collect();
            let fixed = scheme.fixed_signature_len(scheme.default_hash()).unwrap_or_default();
            let has_der = operation == Operation::Sign
                && scheme.row().has_der
                && reply.results.iter().flatten().any(|signature| signature.len() > fixed + 1);
            Ok((reply.results, versions, has_der))
        })?;
        Ok((results.into(), PyByteArray::new(py, versions.as_flattened()), has_der))
    }

    fn key(&self, py: Python<'_>, name: String, version: u32) -> Result<(u32, Key)> {
        let (pool, name) = (self.0.clone(), key_name(name, version)?);
        let info = interruptibly(py, move |_| Ok(pool.key(name)?))?;
        Ok((info.version, Key(info.public_key.into())))
    }
}

/// The text of a key, given by mistake, must not leave the process.
fn key_name(name: String, version: u32) -> Result<KeyName> {
    check_name("key", &name).map_err(|rule| Failure::invalid(rule.message))?;
    Ok(KeyName::new(name).with_version(version))
}

#[pyfunction]
pub fn could_be_key(text: &str) -> bool {
    warpseal_wire::admin::could_be_key(text)
}
